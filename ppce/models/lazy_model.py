"""A language model that loads only if the cache can't answer what is asked of it."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

from ppce import storage
from ppce.cache.store import cached_json, checkpoint_of, entry_path, made_once
from ppce.data.model_names import canonical_model
from ppce.errors import InputError
from ppce.files import PathLike, json_sha256
from ppce.models.lazy_encoder import model_contents
from ppce.probes.schedule import Schedule

if TYPE_CHECKING:
    from ppce.models.language_model import LanguageModel

# Raise it when a change to the code changes what any question of a language model gives.
_RECIPE = 1


class LazyModel:
    """Takes `LanguageModel`'s arguments. A model with no language-model head is refused at once,
    with `instead` as a further way out."""

    def __init__(self, model: PathLike, *, instead: str = "", **options: Any) -> None:
        self.name = canonical_model(model)
        self._options, self._instead = options, instead
        contents = model_contents(self.name, options)
        if None in contents:
            self.loaded  # noqa: B018  It words the failure.
        deciding = {name: str(value) for name, value in options.items() if name != "device"}
        self._identity = [_RECIPE, contents, deciding, version("transformers")]
        self.causal: bool = self.ask(lambda model: model.causal, "causal")
        self.source = {
            "model": self.name,
            "revision": contents[0] if isinstance(contents[0], str) else None,
            "weights": json_sha256(contents)[:16],
        }

    @cached_property
    def loaded(self) -> "LanguageModel":
        from ppce.models.checkpoints import NoHeadError
        from ppce.models.language_model import LanguageModel

        gc.collect()  # A model refers to itself, so the last one may still be there.
        try:
            return LanguageModel(self.name, **self._options)
        except NoHeadError as error:
            raise InputError(f"{error} Or {self._instead}." if self._instead else error) from None

    def unload(self) -> None:
        vars(self).pop("loaded", None)

    def ask(self, question: Callable[["LanguageModel"], Any], *key: Any) -> Any:
        """`question(model)` as JSON gives it back. `key` must hold all that decides it, apart from
        the question's own code; what that code calls is covered by `_RECIPE` alone."""
        whole_key = [self._identity, _instructions(getattr(question, "__code__", None)), key]
        return cached_json("scores", whole_key, lambda: question(self.loaded))

    def save_fine_tuned(
        self,
        folder: Path,
        sentences: Sequence[list[str]],
        labels: np.ndarray,
        *,
        layer: int,
        alpha: float,
        schedule: Schedule,
        seed: int,
    ) -> None:
        """Write a copy after `fine_tune`, with its tokenizer, as transformers saves a model."""
        import torch

        from ppce.models.checkpoints import save
        from ppce.probes.objective import fine_tune

        network = self.loaded.model
        task = [sentences, labels.tolist(), layer, alpha, asdict(schedule), seed]

        def make(path: Path) -> None:
            options: dict[str, Any] = {"layer": layer, "alpha": alpha, "seed": seed}
            more: dict[str, Any] = {"schedule": schedule, "checkpoint": checkpoint_of(path)}
            fine_tune(self.loaded, sentences, labels, **options, **more)
            weights = {name: one.cpu().numpy() for name, one in network.named_parameters()}
            storage.write(path, {"kind": "a cache entry", "about": "fine-tuning"}, weights)

        try:
            entry = entry_path("trainings", [self._identity, "objective", task])
            weights = made_once(entry, read=lambda path: storage.read(path)[1], make=make)
            for name, parameter in network.named_parameters():
                parameter.copy_(torch.from_numpy(weights[name]))
            save(network, self.loaded.tokenizer, folder)
        finally:
            self.unload()  # Its weights are no longer the named model's.


def _instructions(code: object) -> object:
    """A function's code less its place, so that editing a notebook's cell gets a new answer."""
    if not isinstance(code, CodeType):
        return repr(code)
    return [code.co_code.hex(), code.co_names, [_instructions(one) for one in code.co_consts]]

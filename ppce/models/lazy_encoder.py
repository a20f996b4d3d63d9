"""An encoder that loads torch and its weights only if the cache can't answer."""

import gc
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ppce.cache import cached, planning
from ppce.cache.keys import UnknownContentError
from ppce.cache.store import content_sha256
from ppce.data.model_names import canonical_model
from ppce.support.errors import InputError
from ppce.support.files import PathLike
from ppce.support.layers import choose_layers

if TYPE_CHECKING:
    from ppce.models.encoder import Encoder

Model = TypeVar("Model")

_NOT_THE_MODEL = ("optimizer", "scheduler", "rng_state", "events.out")
# The first says only where the model runs, and the others where its content is found.
_NOT_DECIDING = ("device", "revision", "tokenizer")
_SIGNS = 256


class ModelFiles:
    """A model that is not loaded. In a cache key it counts by its files and its options."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.name, self.options = name, options

    @cached_property
    def contents(self) -> list[object]:
        planning.end()
        return model_contents(self.name, self.options)

    def _fingerprint(self) -> object:
        if None in self.contents:
            raise UnknownContentError(f"the revision of {self.name} is unknown")
        deciding = self.options.keys() - _NOT_DECIDING
        return [self.contents, {name: str(self.options[name]) for name in sorted(deciding)}]

    def load(self, kind: Callable[..., Model], **more: Any) -> Model:
        expected = self.contents
        gc.collect()  # A model refers to itself, so the last one may still be there.
        model = kind(self.name, **self.options, **more)
        found = model_contents(self.name, self.options)
        if found != expected and None not in [*found, *expected]:
            raise InputError(f"{self.name} changed during this run. Start the run again.")
        return model


class LazyEncoder:
    """An `Encoder` that is loaded only when the cache lacks the states that are asked of it.

    It takes `Encoder`'s arguments, and `layers` may also be "all", "few" or "last". Making one
    reads nothing. The first use of `dim`, `depth`, `layers`, `causal` or `source` loads the model
    once, and the cache remembers them from then on.

        encoder = LazyEncoder("bert-base-cased", layers="few")
        states = ppce.states(encoder, [["The", "river", "bank"]])
    """

    def __init__(self, model: PathLike, *, layers: Any = None, **options: Any) -> None:
        self.name, self.options = canonical_model(model), options
        self.layers_asked = list(layers) if isinstance(layers, Iterator) else layers
        self._files = ModelFiles(self.name, options)

    @cached_property
    def _facts(self) -> dict[str, Any]:
        if None in self._files.contents:  # Loading words the failure.
            return _facts_of(self._files)
        return cached(_facts_of, kind="encoders")(self._files)

    @cached_property
    def layers(self) -> list[int]:
        return choose_layers(self.layers_asked, range(self.depth + 1))

    @property
    def dim(self) -> int:
        return int(self._facts["dim"])

    @property
    def depth(self) -> int:
        return int(self._facts["depth"])

    @property
    def causal(self) -> bool:
        return bool(self._facts["causal"])

    @property
    def takes_bos(self) -> bool:
        return bool(self._facts["takes_bos"])

    @property
    def _chat_template(self) -> object:
        return self._facts["chat_template"]

    @cached_property
    def source(self) -> dict[str, Any]:
        """What is recorded with results."""
        return {
            **self._facts["source"],
            "model": self.name,
            "weights": self._fingerprint()[:16],
            "depth": self.depth,
            "lineage": self._facts["lineage"],
        }

    def _fingerprint(self) -> str:
        """The loaded encoder's, so that the two share their entries in the cache."""
        return str(self._facts["fingerprint"])

    def load(self) -> "Encoder":
        """The encoder itself. It is not kept, so that several models never fill the memory."""
        return _encoder_of(self._files, layers=self.layers)

    def with_options(self, **options: Any) -> "LazyEncoder":
        """The same model with some options changed, as in `with_options(untrained=True)`."""
        layers = vars(self).get("layers", self.layers_asked)
        return LazyEncoder(self.name, **{"layers": layers, **self.options, **options})

    def __repr__(self) -> str:
        is_known = "layers" in vars(self)
        return f"<Encoder: {self.name}" + (
            f", {len(self.layers)} layers of {self.dim}>" if is_known else ", not loaded>"
        )


def _encoder_of(files: ModelFiles, **more: Any) -> "Encoder":
    from ppce.models.encoder import Encoder

    return files.load(Encoder, **more)


def _facts_of(files: ModelFiles) -> dict[str, Any]:
    encoder = _encoder_of(files)
    return {
        "dim": encoder.dim,
        "depth": encoder.depth,
        "causal": encoder.causal,
        "takes_bos": encoder._pieces.takes_bos,
        "chat_template": encoder._chat_template,
        "fingerprint": encoder._fingerprint(),
        "source": encoder.source,
        "lineage": _lineage(encoder.model),
    }


def _lineage(model: Any) -> dict[str, Any]:
    """What tells a fine-tuned copy from a stranger: fine-tuning flips few weights' signs."""
    table = model.get_input_embeddings().weight.detach()
    rows = np.linspace(0, len(table) - 1, _SIGNS, dtype=int)
    columns = np.arange(_SIGNS) % table.shape[1]
    # Less the column's mean, which even unrelated models may share.
    above = table[rows, columns] > table[rows].mean(dim=0)[columns]
    return {
        "family": model.config.model_type,
        "head": (model.config.architectures or [""])[0],
        "signs": np.packbits(above.cpu().numpy()).tobytes().hex(),
    }


def model_contents(model: str, options: dict[str, Any]) -> list[object]:
    """`content_id` of the model, and of a tokenizer that is named apart from it."""
    contents = [content_id(model, options.get("revision"))]
    if options.get("tokenizer") is not None:
        contents.append(content_id(canonical_model(options["tokenizer"]), None))
    return contents


def content_id(name: str, revision: str | None) -> object:
    """A folder's checksums or the hub's commit; None if loading has an error to explain."""
    if Path(name).is_dir():
        files = (file for file in sorted(Path(name).iterdir()) if file.is_file())
        return {f.name: content_sha256(f) for f in files if not f.name.startswith(_NOT_THE_MODEL)}

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception:  # Encoder meets the same failure, and words it.
        return None

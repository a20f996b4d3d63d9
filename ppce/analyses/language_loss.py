"""A language model's loss on sentences, with its attention heads gated or whole."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ppce.models.language_model import Blanks, LazyModel
from ppce.support.errors import InputError

_PROJECTION = r"(attention|attn)(\.\w+)?\.(dense|out_lin|c_proj|o_proj|out_proj|Wo|o)$"


@dataclass(frozen=True, repr=False)
class LanguageLoss:
    """A model's own loss on some sentences: at each next piece, or with 15% of the pieces masked.

    Args:
        model: A `LazyModel`.
        sentences: Lists of words.
        seed: Of the masks. Models with one tokenizer meet the same ones.

    Example:
        >>> loss = LanguageLoss(LazyModel("gpt2"), [["The", "river", "rose", "."]])
        >>> cached(loss.mean)()
    """

    model: LazyModel
    sentences: Sequence[list[str]]
    _: KW_ONLY
    seed: int = 0

    def mean(self, kept: np.ndarray | None = None) -> float:
        """In nats a piece. `kept`, (layers, heads), is False for each head that is switched off."""
        gates = nullcontext() if kept is None else _gated(self.model, torch.tensor(kept)[None])
        with torch.no_grad(), gates:
            return float(torch.cat([self.model.losses(one)[0] for one in self._batches()]).mean())

    def gate_gradients(self, kept: np.ndarray) -> np.ndarray:
        """(sentences, layers, heads): d loss / d gate, where a gate scales a head's output.

        The sentences come longest first, less any that have no piece to predict.
        """
        found = []
        for batch in self._batches():
            # Gates of its own for each sentence, or gradients of opposite sign would cancel.
            gates = torch.tensor(kept).float().repeat(len(batch), 1, 1).requires_grad_()
            with _gated(self.model, gates):
                losses, _ = self.model.losses(batch)
            found.append(torch.autograd.grad(losses.sum(), gates)[0].numpy())
        return np.concatenate(found, dtype=np.float64)

    def all_heads(self) -> np.ndarray:
        """A `kept` that keeps every head. It refuses a model whose heads can't be gated."""
        heads = self.model.model.config.get_text_config().num_attention_heads
        return np.ones((len(_head_projections(self.model)), heads), bool)

    def _batches(self) -> list[list[Blanks]]:
        model, rng = self.model, np.random.default_rng(self.seed)
        made = (model.exercise(model.pieces.of_words(words).ids, rng) for words in self.sentences)
        if not (blanks := [one for one in made if one.places]):
            raise InputError("No sentence has a word to predict. Give longer ones.")
        batches = model.network.batches([one.ids for one in blanks])
        return [[blanks[place] for place in batch] for batch in batches]


@contextmanager
def _gated(model: LazyModel, gates: torch.Tensor) -> Iterator[None]:
    """Scale each head's output by `gates`, (1 or batch, layers, heads).

    By a hook, as transformers ignores `head_mask` without an error.
    """

    def scale(layer: int, _: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        by_head = inputs[0].unflatten(-1, (gates.shape[2], -1))
        return (by_head * gates[:, None, layer, :, None].to(by_head)).flatten(-2)

    with ExitStack() as hooks:
        for layer, projection in enumerate(_head_projections(model)):
            hooks.enter_context(projection.register_forward_pre_hook(partial(scale, layer)))
        yield


def _head_projections(model: LazyModel) -> list[Any]:
    """By layer, the module that takes the heads' outputs side by side."""
    modules = (model.network.blocks or model.model).named_modules()
    found = {path: one for path, one in modules if re.search(_PROJECTION, path)}
    # Of one kind, since a layer of linear attention has other heads than the config counts.
    if len(found) != model.depth or len({re.sub(r"\d+", "", path) for path in found}) > 1:
        raise InputError(f"The heads of {model.name} can't be gated. Set pruning to false.")
    return list(found.values())

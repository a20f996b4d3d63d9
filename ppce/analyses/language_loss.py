"""A language model's loss on sentences, with its attention heads gated or whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ppce.models.batching import by_length
from ppce.support.errors import InputError

if TYPE_CHECKING:  # Functions import torch themselves, so that a cached answer needs none.
    import torch

    from ppce.models.language_model import Blanks, LanguageModel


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

    model: LanguageModel
    sentences: Sequence[list[str]]
    _: KW_ONLY
    seed: int = 0

    def mean(self, kept: np.ndarray | None = None) -> float:
        """In nats a piece. `kept`, (layers, heads), is False for each head that is switched off."""
        return mean_loss(self.model, exercises(self.model, self.sentences, seed=self.seed), kept)

    def gate_gradients(self, kept: np.ndarray) -> np.ndarray:
        """(sentences, layers, heads): d loss / d gate, where a gate scales a head's output.

        The sentences come longest first, less any that have no piece to predict.
        """
        blanks = exercises(self.model, self.sentences, seed=self.seed)
        return gate_gradients(self.model, blanks, kept)

    def all_heads(self) -> np.ndarray:
        """A `kept` that keeps every head. It refuses a model whose heads can't be gated."""
        return all_heads(self.model)

    def __repr__(self) -> str:
        return f"<LanguageLoss: {self.model.name}, {len(self.sentences):,} sentences>"


def exercises(model: LanguageModel, sentences: Sequence[list[str]], *, seed: int) -> list[Blanks]:
    """The same masks for the same tokenizer and seed, so that losses can be compared."""
    rng = np.random.default_rng(seed)
    made = (model.exercise(model.of_words(words).ids, rng) for words in sentences)
    if not (found := [one for one in made if one.places]):
        raise InputError("No sentence has a word to predict. Give longer ones.")
    return found


@contextmanager
def gated(model: LanguageModel, gates: torch.Tensor) -> Iterator[None]:
    """Scale each head's output by `gates`, (1 or batch, layers, heads).

    By a hook, as transformers ignores `head_mask` without an error.
    """

    def scale(layer: int, _: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        by_head = inputs[0].unflatten(-1, (gates.shape[2], -1))
        return (by_head * gates[:, None, layer, :, None].to(by_head)).flatten(-2)

    with ExitStack() as hooks:
        for layer, projection in enumerate(model.head_projections()):
            hooks.enter_context(projection.register_forward_pre_hook(partial(scale, layer)))
        yield


def all_heads(model: LanguageModel) -> np.ndarray:
    layers = len(model.head_projections())
    return np.ones((layers, model.model.config.get_text_config().num_attention_heads), bool)


def _batches(model: LanguageModel, blanks: Sequence[Blanks]) -> Iterator[list[Blanks]]:
    for batch in by_length([len(one.ids) for one in blanks], model.device.type):
        yield [blanks[place] for place in batch]


def mean_loss(
    model: LanguageModel, blanks: Sequence[Blanks], kept: np.ndarray | None = None
) -> float:
    import torch

    with torch.no_grad(), ExitStack() if kept is None else gated(model, torch.tensor(kept)[None]):
        losses = [model.losses(batch)[0] for batch in _batches(model, blanks)]
    return float(torch.cat(losses).mean())


def gate_gradients(model: LanguageModel, blanks: Sequence[Blanks], kept: np.ndarray) -> np.ndarray:
    import torch

    found = []
    for batch in _batches(model, blanks):
        # Gates of its own for each sentence, or gradients of opposite sign would cancel.
        gates = torch.tensor(kept, dtype=torch.float32).repeat(len(batch), 1, 1).requires_grad_()
        with gated(model, gates):
            losses, _ = model.losses(batch)
        found.append(torch.autograd.grad(losses.sum(), gates)[0].numpy())
    return np.concatenate(found, dtype=np.float64)

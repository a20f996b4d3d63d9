"""A language model's loss on sentences, with its attention heads gated or whole."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from ppce.errors import InputError
from ppce.models.batching import by_length
from ppce.models.language_model import Blanks, LanguageModel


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
    """(layers, heads) of True."""
    return np.ones((len(model.head_projections()), model.model.config.num_attention_heads), bool)


def _batches(model: LanguageModel, blanks: Sequence[Blanks]) -> Iterator[list[Blanks]]:
    for batch in by_length([len(one.ids) for one in blanks], model.device.type):
        yield [blanks[place] for place in batch]


@torch.no_grad()
def mean_loss(
    model: LanguageModel, blanks: Sequence[Blanks], kept: np.ndarray | None = None
) -> float:
    """In nats a blank; with `kept`, (layers, heads), of those heads alone."""
    with ExitStack() if kept is None else gated(model, torch.tensor(kept)[None]):
        losses = [model.losses(batch)[0] for batch in _batches(model, blanks)]
    return float(torch.cat(losses).mean())


def head_importance(model: LanguageModel, blanks: Sequence[Blanks], kept: np.ndarray) -> np.ndarray:
    """Michel et al.'s mean |d loss / d gate| over sentences, of unit length in each layer."""
    total = np.zeros(kept.shape)
    for batch in _batches(model, blanks):
        # Gates of its own for each sentence, or gradients of opposite sign would cancel.
        gates = torch.tensor(kept, dtype=torch.float32).repeat(len(batch), 1, 1).requires_grad_()
        with gated(model, gates):
            losses, _ = model.losses(batch)
        total += torch.autograd.grad(losses.sum(), gates)[0].abs().sum(dim=0).numpy()
    total *= kept
    norms = np.linalg.norm(total, axis=1, keepdims=True)
    return total / np.where(norms > 0, norms, 1)


def pruned(kept: np.ndarray, importance: np.ndarray, share: float) -> np.ndarray:
    """`kept` less its least important heads, so that `share` of all heads are gone."""
    order = np.argsort(np.where(kept, importance, -np.inf), axis=None, kind="stable")
    left = kept.copy()
    left.flat[order[: round(share * kept.size)]] = False
    return left

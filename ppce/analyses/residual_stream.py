"""A decoder's state at every piece and layer: read it, replace it, and decode it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ppce.analyses.interventions import scored
from ppce.cache import cached, planning
from ppce.embeddings.states.states import States, is_list
from ppce.models.batching import Request
from ppce.models.language_model import Blanks, LazyModel
from ppce.support.errors import InputError
from ppce.support.resources import require_memory


class Losses(NamedTuple):
    """For each text: the sum of its next pieces' cross-entropies, and how many pieces that is."""

    nats: np.ndarray
    pieces: np.ndarray


class Lens(NamedTuple):
    """`logits[layer, place]` has a score for each id, as the piece to follow `ids[place]`."""

    ids: np.ndarray
    logits: np.ndarray


@dataclass(frozen=True, repr=False)
class ResidualStream:
    """The states that a causal model hands from layer to layer as it reads some texts.

    A text is read as given, with the special tokens that the tokenizer adds, and is cut at the
    model's limit. `states` and `loss` are cached.

    Args:
        model: A `LazyModel` that reads left to right.
        texts: Strings.

    Example:
        >>> stream = ResidualStream(LazyModel("gpt2"), ["The river rose.", "It had rained."])
        >>> z = stream.states().vectors(layer=3)
        >>> stream.loss(layer=3, states=z.clip(-100, 100)).nats.sum()
    """

    model: LazyModel
    texts: Sequence[str]

    @planning.deferred
    def check(self) -> None:
        """Refuse a model that is no decoder now, before other slow work."""
        _require_decoder(self.model)

    def states(self) -> States:
        """A row for each piece, special tokens included. Its `sentences` spell the pieces."""
        by_layer, spellings = cached(_states)(self.model, list(self.texts))
        lengths, source = np.array(list(map(len, spellings))), self.model.source
        return States(by_layer, lengths, unit="word", sentences=spellings, source=source)

    def loss(self, *, layer: int | None = None, states: np.ndarray | None = None) -> Losses:
        """The model's loss on each text: as it is, or with `states` in the place of one layer's.

        `states` is (pieces, dim), as from `states().vectors(layer=layer)`. All later layers are
        computed from it.
        """
        if (layer is None) != (states is None):
            raise InputError("Give both layer and states to replace a layer, or neither.")
        return cached(_losses)(self.model, list(self.texts), layer, states)


def logit_lens(model: LazyModel, text: str) -> Lens:
    """What a causal model would guess next at each piece of a text, if it stopped at each layer.

    Each layer's state goes through the model's own final normalisation and head (nostalgebraist,
    2020). The last layer's logits are the model's.

    Example:
        >>> lens = logit_lens(model, "The capital of France is")
        >>> model.tokenizer.decode(lens.logits[8, -1].argmax())
    """
    (every,), network = _every_piece(model, [text]), model.network
    require_memory(
        8 * (network.depth + 1) * len(every.places) * len(model.tokenizer),
        f"The lens on {len(every.ids):,} pieces",
        "Give one sentence.",
    )

    def ending_with(state: torch.Tensor, _: Any, __: Any, output: Any) -> Any:
        return (state, *output[1:]) if isinstance(output, tuple) else state

    logits, last_block = [], network.block(network.depth)
    with torch.no_grad():
        # Each stands in for the last block's output, which the model then normalises.
        for state in network.states([every.ids], range(network.depth)):
            with last_block.register_forward_hook(partial(ending_with, state.clone())):
                logits.append(model.outputs([every])[0].cpu())
        logits.append(model.outputs([every])[0].cpu())
    return Lens(np.array(model.pieces.framed(every.ids)), np.stack(logits))


def _require_decoder(model: LazyModel) -> None:
    if not model.causal:
        raise InputError(
            f"{model.name} reads in both directions, and does not guess the next piece. Choose a "
            "decoder, such as openai-community/gpt2."
        )


def _every_piece(model: LazyModel, texts: Sequence[str]) -> list[Blanks]:
    """Each text with a blank at all its places, those of the special tokens too."""
    _require_decoder(model)
    if not (is_list(texts) and texts and all(isinstance(t, str) and t.strip() for t in texts)):
        raise InputError('Give texts that are not empty, such as "The river rose."')
    pieces, network, found = model.pieces, model.network, []
    for whole in pieces.ids(list(texts)):
        ids = whole[: network.width] or [pieces.unknown_id]
        framed = pieces.framed(ids)
        found.append(Blanks(ids, [n - network.offset for n in range(len(framed))], framed[1:]))
    return found


def _states(model: LazyModel, texts: list[str]) -> tuple[dict[int, np.ndarray], list[list[str]]]:
    from ppce.models.passes import stream

    requests = [Request(one.ids, [[n] for n in one.places]) for one in _every_piece(model, texts)]
    count, layers = sum(len(one.places) for one in requests), range(model.depth + 1)
    work = f"Keeping {count:,} pieces"
    require_memory(12 * len(layers) * count * model.dim, work, "Give fewer sentences.")
    found = np.hstack([one for _, one in stream(model.network, requests, layers, total=len(texts))])
    decode = model.tokenizer.decode
    spellings = [[decode([piece]) for piece in model.pieces.framed(one.ids)] for one in requests]
    return dict(enumerate(found)), spellings


def _losses(model: LazyModel, texts: list[str], layer: int | None, states: Any) -> Losses:
    # Nothing follows a text's last piece.
    blanks = [one._replace(places=one.places[:-1]) for one in _every_piece(model, texts)]
    counts, nats = np.array([len(one.places) for one in blanks]), np.zeros(len(blanks))
    if layer is not None and np.shape(states) != (shape := (int(sum(counts + 1)), model.dim)):
        raise InputError(f"states must have the layer's shape, {shape}, not {np.shape(states)}.")
    by_text = [] if layer is None else np.split(np.asarray(states), np.cumsum(counts + 1))
    replace = None if layer is None else lambda number, _: by_text[number]
    for number, _, loss in scored(model, blanks, layer, replace):
        nats[number] = loss
    return Losses(nats, counts)

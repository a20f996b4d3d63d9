"""A decoder's state at every piece and layer: read it, replace it, and decode it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppce.cache import cached, planning
from ppce.embeddings.states.states import States, is_list
from ppce.models.batching import by_length
from ppce.support.errors import InputError, check_layers
from ppce.support.progress import progress
from ppce.support.resources import require_memory

if TYPE_CHECKING:  # Functions import torch themselves, so that a cached answer needs none.
    import torch

    from ppce.models.lazy_model import LazyModel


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

    def check(self) -> None:
        """Refuse a model that is no decoder now, before other slow work."""
        if not planning.is_on():
            _require_decoder(self.model)

    def states(self) -> States:
        """A row for each piece, special tokens included. Its `sentences` spell the pieces."""
        by_layer, spellings = cached(_states)(self.model, list(self.texts))
        source = {**self.model.source, "depth": max(by_layer)}
        lengths = np.array(list(map(len, spellings)))
        return States(by_layer, lengths, unit="word", sentences=spellings, source=source)

    def loss(self, *, layer: int | None = None, states: np.ndarray | None = None) -> Losses:
        """The model's loss on each text: as it is, or with `states` in the place of one layer's.

        `states` is (pieces, dim), as from `states().vectors(layer=layer)`. All later layers are
        computed from it.
        """
        if (layer is None) != (states is None):
            raise InputError("Give both layer and states to replace a layer, or neither.")
        return cached(_losses)(self.model, list(self.texts), layer, states)

    def __repr__(self) -> str:
        return f"<ResidualStream: {self.model.name}, {len(self.texts):,} texts>"


def logit_lens(model: LazyModel, text: str) -> Lens:
    """What a causal model would guess next at each piece of a text, if it stopped at each layer.

    Each layer's state goes through the model's own final normalisation and head (nostalgebraist,
    2020). The last layer's logits are the model's.

    Example:
        >>> lens = logit_lens(model, "The capital of France is")
        >>> model.tokenizer.decode(lens.logits[8, -1].argmax())
    """
    import torch

    (ids,), blocks = _ids(model, [text]), _blocks(model)
    inputs, outputs = model.network.inputs([ids]), []
    require_memory(
        8 * (len(blocks) + 1) * len(ids) * len(model.tokenizer),
        f"The lens on {len(ids):,} pieces",
        "Give one sentence.",
    )

    def ending_with(state: torch.Tensor, _: Any, __: Any, output: Any) -> Any:
        return (state, *output[1:]) if isinstance(output, tuple) else state

    with torch.no_grad():
        # The last of a model's hidden states is already normalised, so the block's own is taken.
        with blocks[-1].register_forward_hook(lambda _, __, output: outputs.append(output)):
            *earlier, _ = model.network._all_states(inputs)
        last = outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]
        logits = []
        for state in (*earlier, last):
            with blocks[-1].register_forward_hook(partial(ending_with, state.clone())):
                logits.append(_logits(model, inputs)[0].cpu().numpy())
    return Lens(inputs["input_ids"][0].cpu().numpy(), np.stack(logits))


def _blocks(model: LazyModel) -> Any:
    if model.network.blocks is None:
        raise InputError(f"The layers of {model.name} can't be replaced. Choose another model.")
    return model.network.blocks


def _require_decoder(model: LazyModel) -> None:
    if not model.causal:
        raise InputError(
            f"{model.name} reads in both directions, and does not guess the next piece. Choose a "
            "decoder, such as openai-community/gpt2."
        )


def _ids(model: LazyModel, texts: Sequence[str]) -> list[list[int]]:
    _require_decoder(model)
    if not (is_list(texts) and texts and all(isinstance(t, str) and t.strip() for t in texts)):
        raise InputError('Give texts that are not empty, such as "The river rose."')
    return [model.pieces.of_text(text).ids[: model.network.width] for text in texts]


def _logits(model: LazyModel, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    logits = model.model(**inputs, **model.network.options).logits.float()
    if not logits.sum(dim=-1).isfinite().all():
        raise InputError(f"{model.name} gave scores that are not finite. Use dtype float32.")
    return logits


def _batches(
    model: LazyModel, ids: list[list[int]], label: str
) -> Iterator[tuple[list[int], dict[str, torch.Tensor], np.ndarray]]:
    """The texts' numbers, the model's inputs, and each real piece's row among all pieces."""
    lengths = _lengths(model, ids)
    starts = np.cumsum(lengths) - lengths
    with progress(label, unit="texts", total=len(ids)) as advance:
        for batch in by_length(lengths.tolist(), model.device.type):
            for texts in [[n] for n in batch] if model.network.minds_padding else [batch]:
                rows = np.concatenate([starts[n] + np.arange(lengths[n]) for n in texts])
                yield texts, model.network.inputs([ids[n] for n in texts]), rows
                advance(len(texts))


def _lengths(model: LazyModel, ids: list[list[int]]) -> np.ndarray:
    frame = model.pieces.frames["input_ids"]
    return np.array(list(map(len, ids))) + len(frame.before) + len(frame.after)


def _states(model: LazyModel, texts: list[str]) -> tuple[dict[int, np.ndarray], list[list[str]]]:
    ids, network = _ids(model, texts), model.network
    shape = (network.depth + 1, int(_lengths(model, ids).sum()), network.dim)
    require_memory(12 * np.prod(shape), f"Keeping {shape[1]:,} pieces", "Give fewer sentences.")
    found = np.empty(shape, np.float32)
    for _, inputs, rows in _batches(model, ids, "Encoding"):
        is_real = inputs["attention_mask"].bool()
        for layer, states in enumerate(network._all_states(inputs)):
            found[layer, rows] = states[is_real].float().cpu().numpy()
    if not np.isfinite(found.mean(axis=-1)).all():
        raise InputError(f"{model.name} gave states that are not finite. Use dtype float32.")
    frame, decode = model.pieces.frames["input_ids"], model.tokenizer.decode
    spellings = [[decode([one]) for one in (*frame.before, *own, *frame.after)] for own in ids]
    return dict(enumerate(found)), spellings


def _losses(
    model: LazyModel, texts: list[str], layer: int | None, states: np.ndarray | None
) -> Losses:
    import torch

    ids = _ids(model, texts)
    lengths, nats = _lengths(model, ids), np.zeros(len(ids))
    if states is not None and np.shape(states) != (
        shape := (int(lengths.sum()), model.network.dim)
    ):
        raise InputError(f"states must have the layer's shape, {shape}, not {np.shape(states)}.")
    for numbers, inputs, rows in _batches(model, ids, "Measuring the loss"):
        is_real = inputs["attention_mask"].bool()
        with torch.no_grad(), ExitStack() as hooks:
            if layer is not None and states is not None:
                new = torch.tensor(np.asarray(states)[rows])
                hooks.enter_context(_replacing(model, layer, partial(_put, new, is_real)))
            chances = _logits(model, inputs).log_softmax(dim=-1)
        of_next = chances[:, :-1].gather(2, inputs["input_ids"][:, 1:, None])[..., 0]
        nats[numbers] = -(of_next * is_real[:, 1:]).sum(dim=1).cpu().numpy()
    return Losses(nats, lengths - 1)


def _put(new: torch.Tensor, is_real: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    return old.index_put((is_real.to(old.device),), new.to(old))


def _replacing(model: LazyModel, layer: int, change: Callable[[Any], Any]) -> Any:
    """A layer's states are the input of the next block or, for the last layer, of the head."""
    check_layers([layer], range(model.network.depth + 1))

    def hook(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args:
            return (change(args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

    def after_the_last(_: Any, __: Any, output: Any) -> None:
        output.last_hidden_state = change(output.last_hidden_state)

    if layer < model.network.depth:
        return _blocks(model)[layer].register_forward_pre_hook(hook, with_kwargs=True)
    # OPT's head goes round its base model, to the decoder inside it.
    body = getattr(model.network.model, "decoder", model.network.model)
    return body.register_forward_hook(after_the_last)

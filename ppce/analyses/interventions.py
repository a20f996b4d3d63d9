"""Edit a layer inside the forward pass, and read what that does to the model's guesses."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax

from ppce.cache import cached
from ppce.embeddings.states.states import units_of
from ppce.models.encoder import LazyEncoder
from ppce.models.language_model import Blanks, LazyModel
from ppce.models.texts import MASK, Reading, TextReader, template_parts
from ppce.support.errors import InputError
from ppce.support.progress import progress
from ppce.support.resources import require_memory

# From a text's number and its states, (pieces, neurons), to the states that take their place.
Edit = Callable[[int, torch.Tensor], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Effect:
    """What `ppce.intervene` returns. Each array has a row for each text.

    Attributes:
        logits: (texts, vocabulary), with the edit: for the next piece, or for the masked one.
        baseline: The same without the edit.
        kl: The divergence between those two guesses, KL(baseline || edited), in nats.
        loss: With the edit, the mean cross-entropy of the text's own pieces, in nats: of each next
            piece, or of 15% of them when they are masked. It is NaN for a text that has none.
        baseline_loss: The same without the edit.
        pieces: How many pieces the loss is a mean of.
    """

    logits: np.ndarray
    baseline: np.ndarray
    kl: np.ndarray
    loss: np.ndarray
    baseline_loss: np.ndarray
    pieces: np.ndarray

    def __repr__(self) -> str:
        losses = (self.baseline_loss, self.loss)
        before, after = (np.nansum(one * self.pieces) / max(1, self.pieces.sum()) for one in losses)
        return (
            f"<Effect: {len(self.kl):,} texts, mean KL {self.kl.mean():.3f}, loss from "
            f"{before:.3f} to {after:.3f}>"
        )


def intervene(
    model: Any,
    texts: Any,
    *,
    layer: int,
    edit: Any,
    site: str = "residual",
    template: str | None = None,
    chat: bool = False,
    seed: int = 0,
    **model_options: Any,
) -> Effect:
    """Change one layer's states, let the model go on from there, and compare its guesses.

    A causal model guesses the piece that follows each text. A masked model guesses the piece at a
    text's first [MASK] or, if it has none, the first of those that are masked for the loss.

    Args:
        model: A masked or causal model with its head, as a hub id, a folder or a model in
            memory. For many calls give a `ppce.models.LazyModel`, which is loaded once.
        texts: Strings or lists of words, which are tokenised as by `ppce.states`.
        layer: The number of the layer that is edited. 0 is the embedding layer.
        edit: A function from one text's states to new ones of the same shape. It gets a float32
            tensor on the CPU, (pieces, neurons), with the special tokens and without padding, and
            returns a tensor or an array. A fitted transform, such as LEACE's, will do too.
        site, template, chat: As for `ppce.states`. A template's pieces count as the text's.
        seed: Of the pieces that are masked for a masked model's loss.
        **model_options: Those of `ppce.Encoder`, such as `tokenizer`, `device` or `dtype`.

    Returns:
        An `Effect`, with `logits`, `baseline`, `kl`, `loss` and `baseline_loss`. The pass without
        the edit is cached.

    Example:
        >>> effect = ppce.intervene("gpt2", ["The film was"], layer=6, edit=lambda h: h + direction)
        >>> effect.logits - effect.baseline
    """
    if isinstance(model, LazyEncoder):
        raise InputError("An Encoder has no head. Give what it was made from, or a LazyModel.")
    if not isinstance(model, LazyModel):
        model = LazyModel(model, **model_options)
    elif model_options:
        raise InputError(f"This LazyModel is already built. Give {min(model_options)} to it.")
    function = _as_function(edit)
    reader = TextReader(model, Reading(*template_parts(template), chat=chat, in_windows=True))
    ids = _ids(reader, texts, is_prompted=chat or template is not None)
    blanks, owners = _blanks(_as_read(model, chat), ids, seed)
    count, vocabulary = owners[-1] + 1, len(model.tokenizer)
    require_memory(16 * count * vocabulary, f"Keeping the logits of {count:,} texts", "Give fewer.")
    edited = model.at_site(site)
    logits, nats = _read_out(edited, chat, blanks, owners, layer, lambda _, h: function(h))
    baseline, baseline_nats = cached(_read_out)(model, chat, blanks, owners)
    pieces = np.bincount(owners, [len(one.answers) for one in blanks]).astype(int)
    divisor = np.where(pieces > 0, pieces, np.nan)
    kl = np.array(list(map(_divergence, baseline, logits)))
    return Effect(logits, baseline, kl, nats / divisor, baseline_nats / divisor, pieces)


def scored(
    model: LazyModel, blanks: Sequence[Blanks], layer: int | None = None, edit: Edit | None = None
) -> Iterator[tuple[int, torch.Tensor, float]]:
    """Each text's number, its logits at its places, and its answers' summed cross-entropy.

    The answers are those of its first places. Only one batch's logits exist at a time.
    """
    network = model.network.at(model.site)
    with progress("Measuring the loss", unit="texts", total=len(blanks)) as advance:
        for batch in network.batches([one.ids for one in blanks]):
            own = [blanks[number] for number in batch]
            editing: Any = nullcontext()
            if edit is not None:
                lengths = {n: len(network.pieces.framed(blanks[n].ids)) for n in batch}
                editing = network.editing(layer, partial(_text_by_text, edit, lengths))
            with editing, torch.no_grad():
                logits, _ = model.outputs(own)
            by_text = logits.split([len(one.places) for one in own])
            for number, one, rows in zip(batch, own, by_text, strict=True):
                gold = torch.tensor(one.answers, dtype=torch.long, device=rows.device)
                nats = torch.nn.functional.cross_entropy(rows[: len(gold)], gold, reduction="sum")
                yield number, rows, float(nats)
            advance(len(batch))


def _text_by_text(edit: Edit, lengths: dict[int, int], states: torch.Tensor) -> torch.Tensor:
    """So that an edit never sees padding, and is the same in any batch and on any device."""
    rows = states.to("cpu", torch.float32, copy=True).reshape(len(lengths), -1, states.shape[-1])
    for row, (number, length) in zip(rows, lengths.items(), strict=True):
        new = edit(number, row[:length].clone())
        if np.shape(new) != (shape := tuple(row[:length].shape)):
            found = "None" if new is None else f"the shape {tuple(np.shape(new))}"
            raise InputError(
                f"edit must return states of the shape that it is given, (pieces, neurons). It was "
                f"given {shape}, and returned {found}."
            )
        row[:length] = new if torch.is_tensor(new) else torch.tensor(np.asarray(new))
        if not row[:length].isfinite().all():
            raise InputError("edit returned states that are NaN or infinite.")
    return rows.reshape(states.shape).to(states)


def _as_function(edit: Any) -> Callable[[torch.Tensor], Any]:
    if callable(getattr(edit, "transform", None)):
        return lambda states: edit.transform(states.numpy())
    if not callable(edit):
        raise InputError(
            "edit must be a function, as in edit=lambda h: h + direction, or a fitted transform."
        )
    return edit  # type: ignore[no-any-return]


def _as_read(model: LazyModel, chat: bool) -> LazyModel:
    """A chat template writes the special tokens itself, so the model must add none."""
    if not chat:
        return model
    bare = model.with_options()
    bare.network = model.network.without_frames()
    return bare


def _ids(reader: TextReader, texts: Any, *, is_prompted: bool) -> list[list[int]]:
    """Without the tokenizer's special tokens, and with a masked model's own token for [MASK]."""
    (unit, sentences), network = units_of(texts), reader.network
    if unit == "pair" or (unit == "word" and is_prompted):
        raise InputError("Give single texts as strings or, with no template or chat, as words.")
    if not network.causal:
        # The space before a mask belongs to the piece that it hides.
        typed = partial(re.sub, f" ?{re.escape(MASK)}", reader.pieces.tokenizer.mask_token)
        sentences = [list(map(typed, units)) for units in sentences]
    if unit == "word":
        found = [reader.pieces.of_words(words).ids for words in sentences]
    else:
        found = list(reader.ids(text for (text,) in sentences))
    for number, ids in enumerate(found):
        if len(ids) > network.width:
            raise InputError(
                f"Item {number} of texts has {len(ids):,} pieces, and {network.name} reads "
                f"{network.width:,}. Leave it out, or shorten it."
            )
    return found


def _blanks(model: LazyModel, texts: list[list[int]], seed: int) -> tuple[list[Blanks], list[int]]:
    """The model's inputs, and the text of each. A place with no answer gives a text's logits."""
    mask = None if model.causal else model.tokenizer.mask_token_id
    blanks, owners = [], []
    for number, ids in enumerate(texts):
        typed = [place for place, piece in enumerate(ids) if piece == mask]
        # A text's masks do not depend on the other texts.
        task = model.exercise(ids, np.random.default_rng([seed, *ids]), spared=typed)
        if typed:  # The loss needs further masks, which must not change this guess.
            own = [task, Blanks(ids, typed[:1], [])]
        else:
            asked = len(ids) - 1 if model.causal else task.places[0]
            own = [task._replace(places=[*task.places, asked])]
        blanks += own
        owners += [number] * len(own)
    return blanks, owners


def _read_out(
    model: LazyModel,
    chat: bool,
    blanks: list[Blanks],
    owners: list[int],
    layer: int | None = None,
    edit: Edit | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """By text: the logits at its place with no answer, and its answers' summed cross-entropy."""
    logits, nats = {}, np.zeros(owners[-1] + 1)
    for number, rows, loss in scored(_as_read(model, chat), blanks, layer, edit):
        nats[owners[number]] += loss
        if len(rows) > len(blanks[number].answers):
            logits[owners[number]] = rows[-1].cpu().numpy().copy()  # A view would keep the batch.
    return np.stack([logits[text] for text in range(len(nats))]), nats


def _divergence(baseline: np.ndarray, edited: np.ndarray) -> float:
    before, after = (log_softmax(one.astype(np.float64)) for one in (baseline, edited))
    return float(np.exp(before) @ (before - after))

"""Cut requests into windows that fit the model, and pack those into even batches."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ppce.models.pieces import Pieces

WORD_POOLINGS = ("mean", "first", "last")
PIECES_PER_BATCH = {"cpu": 1024, "mps": 4096, "cuda": 8192}
# With no padding to pay for, larger batches are a few percent faster.
PIECES_PER_ROW = 2048
# Reading the weights for one more batch costs about as much as padding this share of it.
SHARE_OF_PADDING = 1 / 24


class Room(NamedTuple):
    """The ids in a window, of which the first `head` and the last `tail` are a template's."""

    width: int
    head: int = 0
    tail: int = 0


class Request(NamedTuple):
    """A text's ids without special tokens, and the vectors that are wanted of it.

    Vector n is the mean of the states at `places[n]` or, if n is in `maxima`, their maximum. Places
    count from the first id, so a special token before it has a negative one. `weights`, if any,
    replace the mean's, for one vector's places after another's. `room` replaces the model's own.
    """

    ids: list[int]
    places: Sequence[Any]
    weights: np.ndarray | None = None
    maxima: Sequence[int] = ()
    room: Room | None = None


class Window(NamedTuple):
    """One model input. State `positions[i]`, times `weights[i]`, adds to result `rows[i]`."""

    ids: list[int]
    positions: np.ndarray
    rows: np.ndarray
    weights: np.ndarray


def of_spans(pieces: Pieces, pooling: str) -> Request:
    """A vector for each span: its first piece, its last, or the mean."""
    taken = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}[pooling]
    return Request(pieces.ids, [range(start, end)[taken] for start, end in pieces.spans])


def windows(requests: Sequence[Request], *, width: int, causal: bool) -> list[Window]:
    """Windows of at most `width` pieces. Results are numbered through all requests' vectors."""
    result, first_row = [], 0
    for ids, places, given_weights, _, room in requests:
        sizes = np.array(list(map(len, places)), dtype=np.int64)
        shares = 1 / np.repeat(sizes, sizes) if given_weights is None else given_weights
        positions = np.fromiter(chain(*places), np.int64)
        order = np.argsort(positions, kind="stable")
        positions, weights = positions[order], shares.astype(np.float32)[order]
        rows = np.repeat(np.arange(len(places)) + first_row, sizes)[order]
        first_row += len(places)
        for shown, shift, owned in _layout(ids, room or Room(width), causal):
            own = slice(*np.searchsorted(positions, owned))
            if own.start < own.stop:
                at = positions[own] - shift
                # What follows the last wanted piece can't change a causal model's state for it.
                needed = shown[: max(0, at[-1]) + 1] if causal else shown
                result.append(Window(needed, at, rows[own], weights[own]))
    return result


def _layout(
    ids: list[int], room: Room, causal: bool
) -> Iterator[tuple[list[int], int, tuple[float, float]]]:
    """Each window's ids, how far it is shifted, and the range of places that are read from it.

    Windows overlap by half, and each has the template around its part of the text. A piece is read
    where it has the most context: nearest the middle or, for a causal model, nearest the end. What
    precedes the text is read from the first window, and what follows it from the last.
    """
    width, head, tail = room
    if len(ids) <= width:
        yield ids, 0, (-np.inf, np.inf)
        return
    span, last, first_owned = width - head - tail, len(ids) - width, -np.inf
    for shift, following in pairwise([*range(0, last, max(1, span // 2)), last, last]):
        end = head + shift + span
        shown = ids[:head] + ids[head + shift : end] + ids[len(ids) - tail :]
        stop = end if causal else (end + head + following) // 2
        yield shown, shift, (first_owned, np.inf if shift == last else stop)
        first_owned = stop


def padded_batches(
    lengths: Sequence[int], budget: int, share_of_padding: float = SHARE_OF_PADDING
) -> Iterator[list[int]]:
    """Places in `lengths`, longest first. Padded, a batch has at most `budget` pieces, or one text.

    At most `share_of_padding` of the budget goes on padding.
    """
    batch: list[int] = []
    real = 0
    for place in sorted(range(len(lengths)), key=lambda place: -lengths[place]):
        padded = (len(batch) + 1) * lengths[batch[0] if batch else place]
        real += lengths[place]
        if batch and (padded > budget or padded - real > share_of_padding * budget):
            yield batch
            batch, real = [], lengths[place]
        batch.append(place)
    if batch:
        yield batch

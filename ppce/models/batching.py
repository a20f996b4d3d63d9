"""Cut sentences into windows that fit the model, and pack those into even batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppce.models.pieces import Pieces

PIECES_PER_BATCH = {"cpu": 1024, "mps": 4096, "cuda": 8192}
# With no padding to pay for, larger batches are a few percent faster.
PIECES_PER_ROW = 2048
# Reading the weights for one more batch costs about as much as padding this share of it.
_SHARE_OF_PADDING = 1 / 24


class Window(NamedTuple):
    """One model input. State `positions[i]`, times `weights[i]`, adds to result `rows[i]`."""

    ids: list[int]
    positions: np.ndarray
    rows: np.ndarray
    weights: np.ndarray


def windows(sentences: Sequence[Pieces], *, pooling: str, width: int, causal: bool) -> list[Window]:
    """Windows of at most `width` pieces. Results are numbered through all sentences' spans."""
    result = []
    first_row = 0
    for ids, spans in sentences:
        pooled = [_pooled_pieces(start, end, pooling) for start, end in spans]
        sizes = np.array([len(pieces) for pieces in pooled], dtype=np.int64)
        positions = np.array([piece for pieces in pooled for piece in pieces], dtype=np.int64)
        order = np.argsort(positions, kind="stable")
        positions = positions[order]
        rows = np.repeat(np.arange(len(spans)) + first_row, sizes)[order]
        weights = np.repeat(1 / sizes, sizes).astype(np.float32)[order]
        first_row += len(spans)
        for start, own_start, own_end in _layout(len(ids), width, causal):
            own = slice(*np.searchsorted(positions, [own_start, own_end]))
            if own.start < own.stop:
                # What follows the last wanted piece can't change a causal model's state for it.
                end = positions[own.stop - 1] + 1 if causal else start + width
                result.append(
                    Window(ids[start:end], positions[own] - start, rows[own], weights[own])
                )
    return result


def _pooled_pieces(start: int, end: int, pooling: str) -> range:
    pieces = range(start, end)
    # The special token of "cls" is read from the window that holds the first piece.
    return {"first": pieces[:1], "cls": pieces[:1], "last": pieces[-1:]}.get(pooling, pieces)


def _layout(length: int, width: int, causal: bool) -> Iterator[tuple[int, int, int]]:
    """Each window's start, and the range of pieces whose states are taken from it.

    Windows overlap by half. A piece is read where it has the most context: nearest the
    middle or, for a causal model, nearest the end.
    """
    starts = [*range(0, length - width, max(1, width // 2)), max(0, length - width)]
    own_start = 0
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        if following is None:
            own_end = length
        else:
            own_end = start + width if causal else (start + width + following) // 2
        yield start, own_start, own_end
        own_start = own_end


def batches(all_windows: list[Window], budget: int) -> Iterator[list[Window]]:
    """Longest first, each of at most `budget` pieces with its padding, or of one window."""
    for places in _packed([len(window.ids) for window in all_windows], budget):
        yield [all_windows[place] for place in places]


def unpadded_batches(all_windows: list[Window], budget: int) -> Iterator[list[Window]]:
    """Longest first, and all of about one size, which passes `budget` by less than a window."""
    total, before = sum(len(window.ids) for window in all_windows), 0
    count = -(-total // budget)
    by_number: dict[int, list[Window]] = defaultdict(list)
    for window in sorted(all_windows, key=lambda window: -len(window.ids)):
        by_number[before * count // total].append(window)
        before += len(window.ids)
    return iter(by_number.values())


def by_length(lengths: Sequence[int], device: str) -> Iterator[list[int]]:
    """As `batches`, of places in `lengths`, under the budget of that kind of device."""
    return _packed(lengths, PIECES_PER_BATCH[device])


def _packed(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    batch: list[int] = []
    longest = padding = 0
    for place in sorted(range(len(lengths)), key=lambda place: -lengths[place]):
        padding += longest - lengths[place]
        if batch and ((len(batch) + 1) * longest > budget or padding > _SHARE_OF_PADDING * budget):
            yield batch
            batch = []
        if not batch:
            longest, padding = max(1, lengths[place]), 0
        batch.append(place)
    if batch:
        yield batch

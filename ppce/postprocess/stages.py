"""The two kinds of fitted step: an affine map, and a function of each row that learns nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppce.postprocess.moments import Moments


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each vector on the last axis divided by its length. A zero vector stays zero."""
    lengths = np.sqrt(np.vecdot(rows, rows))[..., None]
    return rows / np.where(lengths > 0, lengths, 1)


def signs(rows: np.ndarray) -> np.ndarray:
    """1 for each value above 0 and else -1, so that the cosine ranks as Hamming's distance does."""
    return np.where(rows > 0, 1, -1).astype(rows.dtype)


def eight_bits(rows: np.ndarray) -> np.ndarray:
    """Each vector scaled so that its largest absolute value is 127, and rounded."""
    largest = np.abs(rows).max(axis=-1, keepdims=True)
    return np.rint(127 * rows / np.where(largest > 0, largest, 1))


ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"sign": signs, "int8": eight_bits}
ROW_BY_ROW = {"ulen": unit_rows, **ROUNDINGS}


@dataclass(frozen=True, eq=False)
class Affine:
    """x * scale + x @ left @ right + offset, with left (dim, rank) and right (rank, dim).

    Diagonal plus low rank: z-score has rank 0 and all-but-the-top rank k, so neither
    pays for a (dim, dim) product. A map to fewer dimensions has an empty `scale`, and so no first
    term, and its `right` is the identity.
    """

    scale: np.ndarray
    left: np.ndarray
    right: np.ndarray
    offset: np.ndarray

    @classmethod
    def per_column(cls, origin: np.ndarray, scale: np.ndarray) -> "Affine":
        """(x - origin) * scale."""
        return cls(scale, np.empty((len(scale), 0)), np.empty((0, len(scale))), -origin * scale)

    @property
    def mixes_columns(self) -> bool:
        return self.left.shape[1] > 0

    @property
    def reduces(self) -> bool:
        return not len(self.scale)

    def _linear(self, rows: np.ndarray) -> np.ndarray:
        if self.reduces:
            return rows @ self.left
        scaled = rows * self.scale
        return scaled + rows @ self.left @ self.right if self.mixes_columns else scaled

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._linear(rows) + self.offset

    def moments_after(self, moments: Moments) -> Moments:
        """The moments of the mapped rows. Their range is NaN once columns have been mixed."""
        if self.mixes_columns:
            low = high = np.full_like(self.offset, np.nan)
        else:
            low, high = self(moments.minimum), self(moments.maximum)
        if moments.factor is not None:
            factor = self._linear(moments.factor)
            squares = np.einsum("ij,ij->j", factor, factor)
            return Moments(moments.count, self(moments.mean), squares, low, high, factor)
        # Right for a diagonal scatter too: that is only kept where no step mixes columns.
        scatter = self._linear(self._linear(moments.scatter).T)
        return Moments(moments.count, self(moments.mean), scatter, low, high)

    def error_after(self, error: np.ndarray) -> np.ndarray:
        """A bound on each output column's error, from one on each input column's."""
        mixed = error @ np.abs(self.left) @ np.abs(self.right)
        return mixed if self.reduces else mixed + error * np.abs(self.scale)


Stage = Callable[[np.ndarray], np.ndarray]  # An Affine, or one of ROW_BY_ROW.


def through(stages: list[Stage], rows: np.ndarray) -> np.ndarray:
    """The rows after each stage in turn, computed in float64."""
    for stage in stages:
        rows = stage(np.asarray(rows, np.float64))
    return rows

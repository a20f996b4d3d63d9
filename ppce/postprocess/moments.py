"""The statistics of a set of vectors that every affine method needs, mergeable block by block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_BLOCK_ROWS = 4096
# With no matrix product to feed, a block is best small enough for the processor's cache.
_BLOCK_VALUES = 1 << 17


@dataclass(frozen=True, eq=False)
class Moments:
    """Count, mean, scatter, minimum and maximum of some rows, in float64.

    `scatter` is the sum of (x - mean)(x - mean)^T, of shape (dim, dim), or only its
    diagonal, (dim,), where no method needs more. `a + b` describes the rows of both.
    """

    count: int
    mean: np.ndarray
    scatter: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, *, covariance: bool = True) -> "Moments":
        """The moments of `rows`, (n, dim). Blocks keep the float64 copy small."""
        size = _BLOCK_ROWS if covariance else max(32, _BLOCK_VALUES // max(1, rows.shape[1]))
        total = cls._of_block(rows[:size], covariance)
        for start in range(size, len(rows), size):
            total += cls._of_block(rows[start : start + size], covariance)
        return total

    @classmethod
    def _of_block(cls, rows: np.ndarray, covariance: bool) -> "Moments":
        block = np.asarray(rows, dtype=np.float64)
        mean = block.mean(axis=0)
        centred = block - mean
        scatter = centred.T @ centred if covariance else np.einsum("ij,ij->j", centred, centred)
        low, high = (end.astype(np.float64) for end in (rows.min(axis=0), rows.max(axis=0)))
        return cls(len(block), mean, scatter, low, high)

    def __add__(self, other: "Moments") -> "Moments":
        # Chan, Golub and LeVeque's pairwise update: sums of raw squares would cancel badly.
        count = self.count + other.count
        gap = other.mean - self.mean
        between = np.outer(gap, gap) if self.scatter.ndim == 2 else gap**2
        return Moments(
            count,
            self.mean + gap * (other.count / count),
            self.scatter + other.scatter + between * (self.count * other.count / count),
            np.minimum(self.minimum, other.minimum),
            np.maximum(self.maximum, other.maximum),
        )

    @property
    def variance(self) -> np.ndarray:
        """The population variance of each column, (dim,)."""
        diagonal = np.diagonal(self.scatter) if self.scatter.ndim == 2 else self.scatter
        return np.maximum(diagonal, 0) / self.count

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance's eigenvalues, largest first, and its eigenvectors as columns."""
        values, vectors = np.linalg.eigh(self.scatter / self.count)
        return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])

"""The statistics of a set of vectors that every affine method needs, mergeable block by block."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import numpy as np

_BLOCK_ROWS = 4096
# With no matrix product to feed, a block is best small enough for the processor's cache.
_BLOCK_VALUES = 1 << 17
# Eigenvalues below this share of the largest are within eigh's own error of zero.
EIGENVALUE_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class Moments:
    """Count, mean, scatter, minimum and maximum of some rows, in float64.

    `scatter` is the sum of (x - mean)(x - mean)^T, of shape (dim, dim), or only its
    diagonal, (dim,), where no method needs more. `a + b` describes the rows of both.

    Fewer rows than columns are better kept than multiplied out. Then `scatter` is the diagonal,
    and the whole matrix is `factor.T @ factor`.
    """

    count: int
    mean: np.ndarray
    scatter: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    factor: np.ndarray | None = None

    @classmethod
    def of(cls, rows: np.ndarray, *, covariance: bool = True) -> "Moments":
        """The moments of `rows`, (n, dim). Blocks keep the float64 copy small."""
        if covariance and len(rows) < rows.shape[1]:
            few = cls.of(rows, covariance=False)
            return replace(few, factor=rows - few.mean)
        size = _BLOCK_ROWS if covariance else max(32, _BLOCK_VALUES // max(1, rows.shape[1]))
        starts = range(0, len(rows), size)
        return reduce(cls.__add__, (cls._of_block(rows[n : n + size], covariance) for n in starts))

    @classmethod
    def of_blocks(cls, blocks: Iterable[np.ndarray], *, covariance: bool) -> "Moments":
        """The moments of all the blocks' rows, with one block in memory at a time."""
        return reduce(cls.__add__, (cls.of(block, covariance=covariance) for block in blocks))

    @classmethod
    def _of_block(cls, rows: np.ndarray, covariance: bool) -> "Moments":
        block = np.asarray(rows, dtype=np.float64)
        mean = block.mean(axis=0)
        centred = block - mean
        scatter = centred.T @ centred if covariance else np.einsum("ij,ij->j", centred, centred)
        low, high = (end.astype(np.float64) for end in (rows.min(axis=0), rows.max(axis=0)))
        return cls(len(block), mean, scatter, low, high)

    def multiplied_out(self) -> "Moments":
        if self.factor is None:
            return self
        return replace(self, scatter=self.factor.T @ self.factor, factor=None)

    def __add__(self, other: "Moments") -> "Moments":
        if self.factor is not None or other.factor is not None:
            return self.multiplied_out() + other.multiplied_out()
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

    # Several methods in a row ask for one layer's. Kept for each layer, it would double the memory.
    @property
    @lru_cache(maxsize=2)  # noqa: B019
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance's eigenvalues, largest first, and its eigenvectors as columns.

        With a `factor`, those of eigenvalue 0 are left out.
        """
        factor = self.factor
        values, vectors = np.linalg.eigh(self.scatter if factor is None else factor @ factor.T)
        values, vectors = np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])
        if factor is not None:
            real = values > EIGENVALUE_FLOOR * values[0]
            values, vectors = values[real], factor.T @ vectors[:, real] / np.sqrt(values[real])
        return values / self.count, vectors

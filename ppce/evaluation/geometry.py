"""The shape of a cloud of vectors. `rows` is always (n, dim)."""

import numpy as np
from scipy import sparse

from ppce.errors import InputError
from ppce.postprocess.stages import unit_rows


def _centred(rows: np.ndarray) -> np.ndarray:
    # Once the mean is out, float32 loses nothing that a summary of shape would show.
    return rows - rows.mean(axis=0, dtype=np.float64).astype(np.result_type(rows, np.float32))


def _scatter(rows: np.ndarray) -> np.ndarray:
    centred = _centred(rows)
    return (centred.T @ centred).astype(np.float64)


def variance(rows: np.ndarray) -> float:
    """Each neuron's population variance over the rows, averaged over neurons."""
    centred = _centred(rows)
    return float(np.vecdot(centred, centred).mean(dtype=np.float64) / rows.shape[1])


def cosine_by_dimension(rows: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Each dimension's part of the mean cosine over all pairs of rows from different groups.

    Exact, and linear in n: the sum over pairs is the square of the sum, less each group's own.
    `groups` numbers the rows' sentences; without it, every pair of different rows counts.
    """
    unit = unit_rows(rows)
    members = np.arange(len(unit))
    groups = members if groups is None else np.unique(groups, return_inverse=True)[1]
    pairs = len(unit) ** 2 - np.sum(np.bincount(groups) ** 2)
    if not pairs:
        raise InputError("A mean cosine needs two or more words or sentences. Use a larger corpus.")
    sums = sparse.csr_array((np.ones(len(unit), unit.dtype), (groups, members))) @ unit
    return (sums.sum(axis=0, dtype=np.float64) ** 2 - np.einsum("ij,ij->j", sums, sums)) / pairs


def anisotropy(rows: np.ndarray, groups: np.ndarray | None = None) -> float:
    """The mean cosine of unrelated rows: 0 if they point every way, 1 if all one way."""
    return float(cosine_by_dimension(rows, groups).sum())


def isoscore(rows: np.ndarray) -> float:
    """(PR - 1) / (dim - 1): 1 if all directions share the variance equally, 0 if one has it all.

    PR, the participation ratio, is the squared sum of eigenvalues over their sum of squares.
    """
    scatter = _scatter(rows)
    if not scatter.any():
        return float("nan")
    participation = np.trace(scatter) ** 2 / np.sum(scatter**2)
    return float((participation - 1) / (len(scatter) - 1))


def variance_shares(rows: np.ndarray) -> np.ndarray:
    """Each principal component's share of the variance, largest first."""
    values = np.linalg.eigvalsh(_scatter(rows))[::-1].clip(0)
    return values / values.sum()


def self_similarity(mean_unit_vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean cosine among each word's occurrences, from its `ulen` vector; NaN for just one."""
    squared = np.sum(np.asarray(mean_unit_vectors, dtype=np.float64) ** 2, axis=1)
    return (counts * squared - 1) / np.where(counts > 1, counts - 1, np.nan)

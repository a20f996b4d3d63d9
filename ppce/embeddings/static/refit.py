"""The arithmetic of a static model: arrays in, arrays out."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from ppce.postprocess.fitting import with_fixed_signs
from ppce.postprocess.stages import unit_rows
from ppce.support.parallel import cores

# Chosen on the dev sets of STS-B and SICK, with MiniLM. From .007 to .05, it hardly matters.
PENALTY = 0.02
_TOLERANCE = 0.01
_COLUMNS_AT_ONCE = 64
_MOST_THREADS = 2  # Each holds its own copies of those columns, for all texts.
_TEXTS_AT_ONCE = 16384
# In finding the main directions, the whole vocabulary counts for as much as so many sentences.
_WEIGHT_OF_VOCABULARY = 100


def main_directions(targets: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """(dim, count): those in which the texts' unit `targets` are largest, from the largest down.

    The `rows` decide where there are too few texts. Nothing is centred, as that is for the method.
    """
    units = unit_rows(rows)
    scatter = targets.T @ targets + units.T @ units * (_WEIGHT_OF_VOCABULARY / len(rows))
    directions = np.linalg.eigh(scatter.astype(np.float64))[1][:, ::-1][:, :count]
    return with_fixed_signs(directions).astype(np.float32)


def refitted(rows: np.ndarray, counts: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """The E that minimises |A E - T|^2 + PENALTY |E - E0|^2.

    Only a text's direction matters to a cosine. So A is the `counts`, (texts, pieces), with each
    text's row scaled to give A E0 length 1. E0 is the `rows`, scaled so that the mean of a text's
    pieces is about that long. T is the `targets`, at the length that suits A E0 on average.
    """
    lengths, cosines = np.empty((2, len(targets)), np.float32)
    for some in gen_batches(len(targets), _TEXTS_AT_ONCE):
        sums = counts[some] @ rows
        lengths[some] = np.linalg.norm(sums, axis=1)
        cosines[some] = np.vecdot(unit_rows(sums), targets[some])
    if not (is_read := lengths > 0).any():  # The texts have only unknown pieces.
        return rows
    typical = np.mean(lengths[is_read] / counts.sum(axis=1)[is_read])
    scales = np.divide(typical, lengths, where=is_read, out=np.zeros_like(lengths))
    seen = np.flatnonzero(counts.sum(axis=0))
    A, E = (sparse.diags_array(scales) @ counts)[:, seen].tocsr(), rows / typical
    # The floor keeps the targets from becoming huge where the first rows hardly resemble them.
    length = 1 / max(cosines[is_read].mean(), 0.5)

    solve = _ridge_solver(A)

    def refit(columns: slice) -> None:
        E[seen, columns] += solve(length * targets[:, columns] - A @ E[seen, columns])

    # SciPy's sparse products use one core each.
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as threads, threadpool_limits(1):
        list(threads.map(refit, gen_batches(E.shape[1], _COLUMNS_AT_ONCE)))
    return E


def _ridge_solver(A: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """From B to (A'A + PENALTY I)^-1 A'B, by conjugate gradients on all columns as one vector."""
    # Not in the function below, which threads share: squaring sorts A in place.
    diagonal, transposed = (A**2).sum(axis=0) + PENALTY, A.T.tocsr()

    def product(x: np.ndarray) -> np.ndarray:
        return (transposed @ (A @ x.reshape(len(diagonal), -1))).ravel() + PENALTY * x

    def solve(B: np.ndarray) -> np.ndarray:
        jacobi = sparse.diags_array(np.repeat(1 / diagonal, B.shape[1]))
        system = LinearOperator(jacobi.shape, product, dtype=np.float32)
        solution, _ = cg(system, (transposed @ B).ravel(), rtol=_TOLERANCE, M=jacobi)
        return solution.reshape(len(diagonal), -1)

    return solve

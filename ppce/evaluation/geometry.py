"""The shape of a cloud of vectors. `rows` is always (n, dim)."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ppce.embeddings.states.states import States
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.evaluation.results import results_table
from ppce.models.sources import label_of
from ppce.postprocess.methods import named_methods
from ppce.postprocess.moments import Moments
from ppce.postprocess.stages import unit_rows
from ppce.support.errors import InputError, unknown
from ppce.support.progress import each

METRICS = ("variance", "anisotropy", "isoscore", "rogue_cosine", "effective_rank", "matrix_entropy")


def geometry(
    states: States | Embeddings,
    *,
    methods: Any = ("raw", "zscore", "abtt"),
    metrics: str | Iterable[str] = METRICS,
    fit_on: Any = None,
) -> pd.DataFrame:
    """Measure the scale and shape of each layer, after each method.

    Args:
        states: From `ppce.states`, or word embeddings from `ppce.extract`.
        methods: Names such as "zscore" and "abtt+zscore", or scikit-learn transformers.
        metrics: Any of these; all by default.
            "variance": a neuron's variance, averaged over the neurons.
            "anisotropy": the mean cosine of two rows from different sentences.
            "isoscore": 1 if all directions share the variance equally, 0 if one has it all.
            "rogue_cosine": the largest part of the anisotropy that one neuron gives.
            "effective_rank": about how many directions are in use, from 1 to all the neurons.
            "matrix_entropy": how evenly the rows' directions spread, in nats; 0 if along one line.
        fit_on: What each method is fitted on, as for `vectors`. By default, all that is measured.

    Returns:
        The results table, with a row for each layer, method and metric.

    Example:
        >>> shape = ppce.geometry(states, methods=["raw", "zscore"], metrics="anisotropy")
        >>> ppce.plot(shape)
    """
    if not isinstance(states, States | Embeddings):
        raise InputError(
            "geometry takes what ppce.states or ppce.extract returns, or ppce.States.of(arrays); "
            f"this is a {type(states).__name__}."
        )
    asked = list(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    if strangers := [name for name in asked if name not in METRICS]:
        raise unknown("metric", strangers[0], METRICS)
    if isinstance(states, States):
        task, sentence = "geometry", states.sentence
    else:
        task, sentence = "word-geometry", None
    measures: dict[str, Callable[[np.ndarray], float]] = {
        "variance": variance,
        "anisotropy": lambda rows: anisotropy(rows, sentence),
        "isoscore": isoscore,
        "rogue_cosine": lambda rows: float(cosine_by_dimension(rows, sentence).max()),
        "effective_rank": effective_rank,
        "matrix_entropy": matrix_entropy,
    }
    options = {} if fit_on is None else {"fit_on": fit_on}
    cells, rows = list(product(states.layers, named_methods(methods).items())), []
    for layer, (label, method) in each(cells, "Measuring", unit="cells"):
        vectors = states.vectors(layer=layer, method=method, **options)
        cell = {"layer": layer, "method": label, "n": len(vectors)}
        rows += [cell | {"metric": m, "value": measures[m](vectors)} for m in asked]
    seed = states.source.get("seed")
    partial = states.source.get("partial", False) or getattr(states, "partial", False)
    return results_table(rows, model=label_of(states.source), task=task, seed=seed, partial=partial)


def _centred(rows: np.ndarray) -> np.ndarray:
    # Once the mean is out, float32 loses nothing that a summary of shape would show.
    return rows - rows.mean(axis=0, dtype=np.float64).astype(np.result_type(rows, np.float32))


def _gram(rows: np.ndarray) -> np.ndarray:
    """The smaller of X'X and XX', which have the same eigenvalues but for zeros."""
    return (rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows).astype(np.float64)


def _eigenvalues(rows: np.ndarray) -> np.ndarray:
    """Those of X'X, largest first."""
    return np.linalg.eigvalsh(_gram(rows))[::-1].clip(0)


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
        raise InputError("A mean cosine needs two or more words or sentences. Give more text.")
    sums = sparse.csr_array((np.ones(len(unit), unit.dtype), (groups, members))) @ unit
    return (sums.sum(axis=0, dtype=np.float64) ** 2 - np.einsum("ij,ij->j", sums, sums)) / pairs


def anisotropy(rows: np.ndarray, groups: np.ndarray | None = None) -> float:
    """The mean cosine of unrelated rows: 0 if they point every way, 1 if all one way."""
    return float(cosine_by_dimension(rows, groups).sum())


def isoscore(rows: np.ndarray) -> float:
    """(PR - 1) / (dim - 1): 1 if all directions share the variance equally, 0 if one has it all.

    PR, the participation ratio, is the squared sum of eigenvalues over their sum of squares.
    """
    scatter = _gram(_centred(rows))
    if not scatter.any():
        return float("nan")
    participation = np.trace(scatter) ** 2 / np.sum(scatter**2)
    return float((participation - 1) / (rows.shape[1] - 1))


def effective_rank(rows: np.ndarray) -> float:
    """exp of the entropy of the centred rows' singular values (Roy and Vetterli, 2007)."""
    # In float64, as a square root would magnify the rounding error of the unused directions.
    singular = np.sqrt(Moments.of(rows).spectrum[0])
    return float(np.exp(stats.entropy(singular))) if singular.any() else float("nan")


def matrix_entropy(rows: np.ndarray) -> float:
    """The entropy of the eigenvalues of U'U, for centred rows U of length 1 (Wei et al., 2024)."""
    values = _eigenvalues(unit_rows(_centred(rows)))
    return float(stats.entropy(values)) if values.any() else float("nan")


def variance_shares(rows: np.ndarray) -> np.ndarray:
    """Each principal component's share of the variance, largest first."""
    values = _eigenvalues(_centred(rows))
    return np.pad(values / values.sum(), (0, rows.shape[1] - len(values)))


def self_similarity(mean_unit_vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean cosine among each word's occurrences, from its `ulen` vector; NaN for just one."""
    squared = np.sum(np.asarray(mean_unit_vectors, dtype=np.float64) ** 2, axis=1)
    return (counts * squared - 1) / np.where(counts > 1, counts - 1, np.nan)

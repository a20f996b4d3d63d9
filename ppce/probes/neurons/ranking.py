"""Rank neurons by a probe's weights, or with no probe."""

from typing import Any

import numpy as np

from ppce.embeddings.states.probe_input import blocks


def rank_by_weights(weights: np.ndarray, *, ties: np.ndarray | None = None) -> np.ndarray:
    """All neurons, the most salient first, by the rule of Dalvi et al. (2019).

    `weights` is (classes, neurons). Neurons that have no weight come last, by falling `ties`.

    >>> rank_by_weights(np.array([[0.0, 5.0, -1.0], [0.0, 0.0, 0.2]]))
    array([1, 2, 0])
    """
    sizes = np.abs(weights).astype(np.float64)
    entry = np.full(sizes.shape[1], np.inf)  # The smallest p at which a class takes each neuron.
    for row in sizes:
        taken = np.argsort(-row, kind="stable")[: np.count_nonzero(row)]
        share_before = (np.cumsum(row[taken]) - row[taken]) / row.sum()
        entry[taken] = np.minimum(entry[taken], share_before)
    # Each class's first neuron enters at p = 0, so the largest weight decides among those.
    return np.lexsort((0 * sizes[0] if ties is None else -ties, -sizes.max(axis=0), entry))


def rank_by_class_means(features: Any, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The probeless ranking (Antverg and Belinkov, 2022): by the summed gaps of class means."""
    classes, counts = np.unique(labels[rows], return_counts=True)
    sums: Any = 0
    for block in blocks(rows):
        members = (labels[block] == classes[:, None]).astype(np.float32)
        sums += (members @ features[block]).astype(np.float64)
    means = sums / counts[:, None]
    gaps = sum(np.abs(means[:index] - mean).sum(axis=0) for index, mean in enumerate(means))
    return np.argsort(-np.asarray(gaps), kind="stable")


def rank_by_covariance(features: Any, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The probeless ranking for numbers. For zeros and ones, it is that by class means."""
    centred = numbers - numbers[rows].mean()
    covariances = sum(centred[block] @ features[block] for block in blocks(rows))
    return np.argsort(-np.abs(covariances), kind="stable")

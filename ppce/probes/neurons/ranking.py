"""Rank neurons by a probe's weights."""

import numpy as np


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
    return np.lexsort((np.zeros(len(entry)) if ties is None else -ties, -sizes.max(axis=0), entry))

"""Whether two systems differ on the same items. All p-values are two-sided."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest


def mcnemar(correct: np.ndarray, other_correct: np.ndarray) -> float:
    """McNemar's exact test: are the items that only one gets right split evenly?"""
    wins, losses = int(np.sum(correct & ~other_correct)), int(np.sum(~correct & other_correct))
    return float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def bootstrap_p_value(differences: np.ndarray) -> float:
    """From a paired bootstrap's differences. It can't fall below 2 / (resamples + 1)."""
    rarer_side = min(np.sum(differences <= 0), np.sum(differences >= 0))
    return float(min(1, 2 * (rarer_side + 1) / (len(differences) + 1)))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment for testing them all."""
    values = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(values)
    stepped = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]

"""Whether two systems differ on the same items. All p-values are two-sided."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from ppce.evaluation.bootstrap import Bootstrap


def mcnemar(correct: np.ndarray, other_correct: np.ndarray) -> float:
    """McNemar's exact test: are the items that only one gets right split evenly?"""
    wins, losses = int(np.sum(correct & ~other_correct)), int(np.sum(~correct & other_correct))
    return float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def bootstrap_p_value(differences: np.ndarray) -> float:
    """From a paired bootstrap's differences. It can't fall below 2 / (resamples + 1)."""
    rarer_side = min(np.sum(differences <= 0), np.sum(differences >= 0))
    return float(min(1, 2 * (rarer_side + 1) / (len(differences) + 1)))


def paired_p_value(
    correct: np.ndarray, other_correct: np.ndarray, sentences: np.ndarray, *, resamples: int = 2000
) -> float:
    """The p-value of the difference between two systems' accuracy on the same items.

    The words of a sentence tend to be right or wrong together, so whole sentences are resampled.
    Where each item is a sentence of its own, it is McNemar's exact test.

    Args:
        correct: For each item, whether the first system gets it right.
        other_correct: The same for the second system.
        sentences: For each item, the number of its sentence.
        resamples: The p-value can't fall below 2 / (resamples + 1). Before Holm's adjustment,
            give at least 200 for each test in the family.

    Example:
        >>> paired_p_value(with_zscore == gold, with_raw == gold, states.sentence[test])
    """
    distinct, numbers = np.unique(sentences, return_inverse=True)
    if len(distinct) == len(numbers):
        return mcnemar(correct, other_correct)
    gains = np.bincount(numbers, correct.astype(float) - other_correct)
    return bootstrap_p_value(Bootstrap(len(gains), resamples).means(gains))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment for testing them all."""
    values = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(values)
    stepped = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]

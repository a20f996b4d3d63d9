"""Whether two systems differ on the same items. All p-values are two-sided."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from ppce.evaluation.bootstrap import group_sums, ratio

_SWAPS_PER_BLOCK = 1 << 20


def mcnemar(correct: np.ndarray, other_correct: np.ndarray) -> float:
    """McNemar's exact test: are the items that only one gets right split evenly?"""
    wins, losses = int(np.sum(correct & ~other_correct)), int(np.sum(~correct & other_correct))
    return float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def swap_test(
    sums: Any,
    other_sums: Any,
    score: Callable[[np.ndarray], np.ndarray],
    resamples: int,
    widen: float = 1,
) -> float:
    """How often the scores lie as far apart if a coin swaps the two systems' answers by group.

    `sums` and `other_sums` are (groups, columns), and `score` takes their totals. This permutation
    test holds its error rate however few the groups are, which a bootstrap does not. With five
    groups or fewer it finds nothing. `widen` multiplies the differences that chance makes.
    """
    moved = other_sums - sums
    is_plain = widen == 1 and score is ratio
    if is_plain and not moved[:, 1].any() and np.isin(moved[:, 0], (-1, 0, 1)).all():
        return mcnemar(moved[:, 0] < 0, moved[:, 0] > 0)  # The same test, with no need to draw.
    own, other = (np.asarray(one.sum(axis=0)) for one in (sums, other_sums))
    # An equal difference counts, however it is rounded.
    observed = (1 - 1e-9) * abs(score(own) - score(other)) / widen
    rng, groups, nearer = np.random.default_rng(0), moved.shape[0], 0
    for block in np.array_split(range(resamples), 1 + resamples * groups // _SWAPS_PER_BLOCK):
        swapped = (rng.random((len(block), groups)) < 0.5).astype(np.float64) @ moved
        nearer += np.sum(abs(score(own + swapped) - score(other - swapped)) < observed)
    return float(max(1 - nearer / (resamples + 1), 2.0 ** (1 - groups)))


def paired_p_value(
    correct: np.ndarray, other_correct: np.ndarray, sentences: np.ndarray, *, resamples: int = 2000
) -> float:
    """The p-value of the difference between two systems' accuracy on the same items.

    The words of a sentence tend to be right or wrong together, so the systems' answers are swapped
    by whole sentences. Where each item is a sentence of its own, it is McNemar's exact test.

    Args:
        correct: For each item, whether the first system gets it right.
        other_correct: The same for the second system.
        sentences: For each item, the number of its sentence.
        resamples: The p-value can't fall below 1 / (resamples + 1). Before Holm's adjustment,
            give at least 200 for each test in the family.

    Example:
        >>> paired_p_value(with_zscore == gold, with_raw == gold, states.sentence[test])
    """
    own, other = (group_sums(sentences, hits, 1) for hits in (correct, other_correct))
    return swap_test(own, other, ratio, resamples)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment for testing them all."""
    values = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(values)
    stepped = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]

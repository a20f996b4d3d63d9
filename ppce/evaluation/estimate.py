"""A score with its uncertainty. Every interval and every paired test comes from here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ppce.evaluation.bootstrap import Bootstrap, group_sums, ratio
from ppce.evaluation.significance import swap_test

# A bootstrap over fewer gives intervals that are far too narrow, down to none at all.
FEWEST_GROUPS = 10

_shared_bootstrap = lru_cache(maxsize=4)(Bootstrap)


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A score with its bootstrap. `a - b` is their difference on the same resamples.

    Attributes:
        value: The score.
        draws: The score in each resample. Without any, there is no interval.
        units: How many independent things were resampled: items, sentences or groups.
        direction: 1 if higher is better, and -1 for an error.
        has_interval: False for a score of fewer than 10 groups. Its draws still serve in a mean.

    Example:
        >>> zscore, raw = (Estimate.of_ratio(guess == gold, groups=sentence) for guess in guesses)
        >>> zscore.row()  # value, ci_low, ci_high
        >>> zscore.gain_over(raw)  # value, ci_low, ci_high, p
    """

    value: float
    draws: np.ndarray = field(default_factory=lambda: np.empty(0))
    units: float = np.inf
    direction: int = 1
    has_interval: bool = True
    # A score that follows from sums over groups keeps them, and its formula, for `p_value`.
    _sums: Any = None
    _score: Any = None
    _overlap: float = 1

    @classmethod
    def of_sums(
        cls,
        sums: Any,
        score: Callable[[np.ndarray], np.ndarray],
        *,
        resamples: int = 1000,
        seed: int = 0,
        direction: int = 1,
        widen: float = 1,
        overlap: float = 1,
    ) -> "Estimate":
        """`score` of the totals of `sums`, which is (groups, columns) and may be sparse.

        `widen` multiplies its standard error, where a plain bootstrap's would be too small.
        `overlap` does so in `p_value` too, for groups that are not independent.
        """
        value, groups = float(score(np.asarray(sums.sum(axis=0)))), sums.shape[0]
        bootstrap = _shared_bootstrap(groups, resamples, seed=seed, widen=widen * overlap)
        draws = score(bootstrap.sums(sums)) if resamples else np.empty(0)
        return cls(value, draws, groups, direction, groups >= FEWEST_GROUPS, sums, score, overlap)

    @classmethod
    def of_ratio(
        cls,
        above: ArrayLike,
        below: ArrayLike = 1,
        groups: ArrayLike | None = None,
        *,
        resamples: int = 1000,
        seed: int = 0,
    ) -> "Estimate":
        """The sum of `above` over that of `below`, which is not negative; by default a mean.

        Each has a number for each item. Whole `groups`, such as sentences, are resampled.
        """
        sums = group_sums(np.arange(np.size(above)) if groups is None else groups, above, below)
        return cls.of_sums(sums, ratio, resamples=resamples, seed=seed)

    @classmethod
    def mean(cls, estimates: Iterable["Estimate"]) -> "Estimate":
        """Over tasks, each with the same weight."""
        parts = list(estimates)
        if len(parts) == 1:
            return parts[0]
        value = float(np.mean([part.value for part in parts]))
        draws = np.mean([part.draws for part in parts], axis=0)
        units = min(part.units for part in parts)
        has_interval = any(part.has_interval for part in parts)
        return cls(value, draws, units, parts[0].direction, has_interval)

    def __sub__(self, other: "Estimate") -> "Estimate":
        gap, draws = self.value - other.value, self.draws - other.draws
        return Estimate(gap, draws, self.units, self.direction, self.has_interval)

    def row(self) -> dict[str, float]:
        """For a results table: `value`, and the 95% interval from `ci_low` to `ci_high`."""
        defined = self.draws[np.isfinite(self.draws) & self.has_interval]
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
        return {"value": float(self.value), "ci_low": float(low), "ci_high": float(high)}

    def p_value(self, other: "Estimate", *, resamples: int = 2000) -> float:
        """Two-sided, for the difference from another system's score on the same items.

        Answers are swapped between the two by whole groups, `resamples` times. For independent
        items that are right or wrong, that is McNemar's exact test. A correlation, or a mean over
        tasks, has no sums to swap, and its p-value comes from the draws.
        """
        if self._score and other._score:
            return swap_test(self._sums, other._sums, self._score, resamples, self._overlap)
        if not self.has_interval:
            return np.nan
        gaps = self.draws - other.draws  # One that is undefined counts for both sides.
        rarer_side = len(gaps) - max(np.sum(gaps > 0), np.sum(gaps < 0))
        return float(min(1, 2 * (rarer_side + 1) / (len(gaps) + 1))) if len(gaps) else np.nan

    def gain_over(self, other: "Estimate") -> dict[str, float]:
        """How much better it is, on the same items: `value`, `ci_low`, `ci_high` and `p`."""
        gain = self - other if self.direction > 0 else other - self
        return gain.row() | {"p": self.p_value(other)}

    def __repr__(self) -> str:
        value, low, high = self.row().values()
        return f"{value:z.3f}" if np.isnan(low) else f"{value:z.3f} [{low:z.3f}, {high:z.3f}]"


def ratio_by_group(above: np.ndarray, below: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """`Estimate.of_ratio` as a row of results, with the number of items as its `n`."""
    return {"n": len(groups)} | Estimate.of_ratio(above, below, groups).row()

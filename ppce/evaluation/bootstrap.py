"""Percentile bootstrap over a benchmark's items. Every layer and method sees the same resamples."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

_WEIGHTS_PER_BLOCK = 1 << 17
_MOST_WEIGHTS_KEPT = 1 << 25


class Bootstrap:
    """Resamples are kept as counts per item, so a statistic needs one sort, not one a resample.

    `widen` multiplies the standard error, by drawing fewer items. Unlike stretching the interval,
    that keeps an accuracy below 1. With `of_rows`, the items are groups, and it numbers each row's.
    A row that is in a `second` group too counts by the product of both; -1 stands for none.
    """

    def __init__(
        self,
        items: int,
        resamples: int,
        *,
        seed: int = 0,
        widen: float = 1,
        of_rows: np.ndarray | None = None,
        second: np.ndarray | None = None,
    ) -> None:
        self._of_rows = np.arange(items) if of_rows is None else of_rows
        self._second = second
        self._items, self._resamples, self._seed = items, resamples, seed
        self._drawn = round(items / widen**2)
        # Those of many items are drawn again at each use, which costs time and no memory.
        self._kept = list(self._draw()) if items * resamples <= _MOST_WEIGHTS_KEPT else None

    def _draw(self) -> Iterator[np.ndarray]:
        rng, items = np.random.default_rng(self._seed), self._items
        size = max(1, _WEIGHTS_PER_BLOCK // max(1, len(self._of_rows)))
        for start in range(0, self._resamples, size):
            block = np.empty((min(size, self._resamples - start), items), dtype=np.uint8)
            for row in block:
                row[:] = np.bincount(rng.integers(items, size=self._drawn), minlength=items)
            yield block

    def _each(self, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`statistic` takes (resamples, rows): how often each row was drawn."""
        blocks = (self._kept or self._draw()) if self._resamples else [np.ones((0, self._items))]
        return np.concatenate([statistic(self._by_row(block)) for block in blocks])

    def _by_row(self, block: np.ndarray) -> np.ndarray:
        weights = block.take(self._of_rows, axis=1).astype(np.float64)
        if self._second is not None:
            weights *= np.where(self._second < 0, 1, block.take(self._second, axis=1))
        return weights

    def sums(self, values: Any) -> np.ndarray:
        """(resamples, columns), from (items, columns), which may be sparse."""
        return self._each(lambda weights: weights @ values)

    def means(self, values: np.ndarray) -> np.ndarray:
        return self._each(lambda weights: weights @ values.astype(np.float64) / weights.sum(axis=1))

    def spearman(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        rank_x, rank_y = _ranker(x), _ranker(y)
        return self._each(lambda weights: _correlation(rank_x(weights), rank_y(weights), weights))

    def pearson(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        def correlation(weights: np.ndarray) -> np.ndarray:
            a, b = (v - (weights @ v / weights.sum(axis=1))[:, None] for v in (x, y))
            return _correlation(a, b, weights)

        return self._each(correlation)

    def average_precision(self, scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
        return self._each(lambda weights: _average_precision(scores, is_positive, weights))


def students_widening(groups: int) -> float:
    """The `widen` that makes an interval over few groups as wide as Student's t interval."""
    return (
        stats.t.ppf(0.975, groups - 1) / 1.96 * np.sqrt(groups / (groups - 1)) if groups > 3 else 1
    )


def _average_precision(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The precision at each positive item's score, averaged; NaN if no item is positive."""
    order = np.argsort(-scores)
    last_of_tie = np.searchsorted(-scores[order], -scores[order], side="right") - 1
    counts = weights.take(order, axis=1)
    hits = counts * is_positive[order]
    precision = (hits.cumsum(axis=1) / counts.cumsum(axis=1).clip(1)).take(last_of_tie, axis=1)
    return np.vecdot(hits, precision) / np.where(hits.any(axis=1), hits.sum(axis=1), np.nan)


def average_precision(scores: np.ndarray, is_positive: np.ndarray) -> float:
    return float(_average_precision(scores, is_positive, np.ones((1, len(scores))))[0])


def _ranker(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Centred average ranks of some values, each repeated as often as its weight says."""
    order = np.argsort(values)
    below, through = (np.searchsorted(values[order], values, side) for side in ("left", "right"))

    def ranks(weights: np.ndarray) -> np.ndarray:
        passed = np.zeros((len(weights), len(values) + 1))
        np.cumsum(weights.take(order, axis=1), axis=1, out=passed[:, 1:])
        return passed.take(below, axis=1) + passed.take(through, axis=1) - passed[:, -1:]

    return ranks


def _correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of centred rows; NaN where one is constant."""
    weighted_a = weights * a
    spread = np.sqrt(np.vecdot(weighted_a, a) * np.vecdot(weights * b, b))
    return np.vecdot(weighted_a, b) / np.where(spread > 0, spread, np.nan)


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    """NaN, with no warning, if either is constant."""
    weights = np.ones((1, len(x)))
    return float(_correlation(_ranker(x)(weights), _ranker(y)(weights), weights)[0])


def pearson(x: np.ndarray, y: np.ndarray) -> float:
    """NaN, with no warning, if either is constant."""
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return float("nan")
    return float(_correlation(x - x.mean(), y - y.mean(), np.ones(len(x))))


def group_sums(groups: ArrayLike, *columns: ArrayLike) -> np.ndarray:
    """(groups, columns), in the order of the groups' names. A column has a number for each item."""
    numbers = np.unique(groups, return_inverse=True)[1]
    weights = (np.broadcast_to(np.asarray(column, np.float64), len(numbers)) for column in columns)
    return np.column_stack([np.bincount(numbers, own) for own in weights])


def ratio(sums: np.ndarray) -> np.ndarray:
    """The first column over the second, which is a count or a weight; 0 if nothing counts."""
    return sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.inf)

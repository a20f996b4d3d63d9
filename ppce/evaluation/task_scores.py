"""Scores of a user's task. Each follows from sums over examples, so one bootstrap serves all."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppce.data.formats.labelled import LabelledData
from ppce.data.formats.tagged import marks_spans, spans_of
from ppce.evaluation.bootstrap import Bootstrap, interval
from ppce.evaluation.significance import bootstrap_p_value, mcnemar
from ppce.support.errors import InputError

_RESAMPLES = 2_000
# A bootstrap over fewer gives intervals that are far too narrow, down to none at all.
_FEWEST_GROUPS = 10


def _f1(sums: np.ndarray) -> np.ndarray:
    """From hits, guesses and truths of each class; the mean over those guessed or true."""
    hits, guesses, truths = np.split(sums, 3, axis=-1)
    seen = guesses + truths
    return (2 * hits / seen.clip(1)).sum(-1) / (seen > 0).sum(-1).clip(1)


def _r2(sums: np.ndarray) -> np.ndarray:
    error, count, total, squares = np.moveaxis(sums, -1, 0)
    spread = squares - total**2 / count
    return 1 - error / np.where(spread > 1e-9 * squares, spread, np.nan)


_FROM_SUMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "accuracy": lambda sums: sums[..., 0] / sums[..., 1],
    "macro_f1": _f1,
    "f1": _f1,
    "rmse": lambda sums: np.sqrt(sums[..., 0] / sums[..., 1]),
    "r2": _r2,
}


def metrics_of(data: LabelledData) -> list[str]:
    """Those that apply, the usual one first."""
    if data.is_numeric:
        return ["rmse", "r2"]
    has_spans = data.unit == "word" and marks_spans(data.classes)
    return ["f1", "accuracy", "macro_f1"] if has_spans else ["accuracy", "macro_f1"]


def choose_metric(data: LabelledData, metric: str | None) -> str:
    """`metric` if it suits these labels; for None, their usual one."""
    if metric is not None and metric not in metrics_of(data):
        choices = " or ".join(metrics_of(data))
        raise InputError(f"The metric {metric} does not suit {data.name}. Choose {choices}.")
    return metric or metrics_of(data)[0]


def direction(metric: str) -> int:
    """1 if higher is better, else -1."""
    return -1 if metric == "rmse" else 1


class TaskScorer:
    """Of one split. Predictions are numbers, or places in `data.classes`, for `data.rows(split)`.

    What is resampled is the distinct sentence, as its words and its copies are not independent;
    or the whole group, if the data has groups and this split at least 10 of them.
    """

    def __init__(self, data: LabelledData, split: str) -> None:
        self.rows = data.rows(split)
        self._sentence = data.sentence[self.rows]
        keys = data.keys[self._sentence]
        if data.groups is not None and len(set(data.groups[self._sentence])) >= _FEWEST_GROUPS:
            keys = data.groups[self._sentence]
        self._group = pd.factorize(keys, sort=True)[0]
        self._gold = data.labels[self.rows]
        if not data.is_numeric:
            # A class that training lacks is numbered too, and is always missed.
            self._names = pd.Index([*data.classes, *sorted(set(self._gold) - set(data.classes))])
            self._gold = self._names.get_indexer(self._gold)

    def _counts(self, *columns: tuple[Any, Any], classes: int = 1) -> Any:
        """(groups, columns x classes), from each column's rows and their classes."""
        shape = (self._group.max() + 1, classes)
        return sparse.hstack(
            [
                sparse.coo_array((np.ones(len(rows)), (self._group[rows], kinds)), shape)
                for rows, kinds in columns
            ]
        )

    def _sums(self, metric: str, predicted: np.ndarray) -> Any:
        """(groups, sums)."""
        gold, everything = self._gold, np.arange(len(self.rows))
        if metric == "macro_f1":
            hits = everything[predicted == gold]
            columns = (hits, gold[hits]), (everything, predicted), (everything, gold)
            return self._counts(*columns, classes=len(self._names))
        if metric == "f1":
            guessed, true = (
                set(spans_of(self._names[tags].tolist(), self._sentence))
                for tags in (predicted, gold)
            )
            starts = (
                np.array([s[0] for s in some], int) for some in (guessed & true, guessed, true)
            )
            return self._counts(*((rows, 0 * rows) for rows in starts))
        if metric == "accuracy":
            parts = [predicted == gold, np.ones(len(gold))]
        else:
            centred = gold - gold.mean()
            parts = [(predicted - gold) ** 2, np.ones(len(gold)), centred, centred**2]
        return np.column_stack([np.bincount(self._group, part) for part in parts])

    def score(self, metric: str, predicted: np.ndarray) -> float:
        return float(_FROM_SUMS[metric](np.asarray(self._sums(metric, predicted).sum(axis=0))))

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self._group.max() + 1, _RESAMPLES)

    def _draws(self, metric: str, predicted: np.ndarray) -> np.ndarray:
        return _FROM_SUMS[metric](self._bootstrap.sums(self._sums(metric, predicted)))

    def row(self, metric: str, predicted: np.ndarray) -> dict[str, Any]:
        """For the results table."""
        cell = {"metric": metric, "value": self.score(metric, predicted), "n": len(self.rows)}
        return cell | interval(self._draws(metric, predicted))

    def gain(self, metric: str, predicted: np.ndarray, baseline: np.ndarray) -> dict[str, float]:
        """How much better than `baseline`, on the same items: value, interval and two-sided p."""
        sign = direction(metric)
        draws = sign * (self._draws(metric, predicted) - self._draws(metric, baseline))
        if metric == "accuracy" and self._group.max() + 1 == len(self.rows):
            p = mcnemar(predicted == self._gold, baseline == self._gold)
        else:
            p = bootstrap_p_value(np.nan_to_num(draws))
        value = sign * (self.score(metric, predicted) - self.score(metric, baseline))
        return {"value": value, **interval(draws), "p": p}

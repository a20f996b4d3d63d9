"""Scores of a user's task. Each follows from sums over examples, so one bootstrap serves all."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppce.data.formats.span_tags import marks_spans, spans_of
from ppce.data.labelled import LabelledData
from ppce.evaluation.bootstrap import group_sums, ratio, students_widening
from ppce.evaluation.estimate import Estimate
from ppce.support.errors import InputError

_RESAMPLES = 2_000
# In cross-validation each of two examples helps to predict the other, so their errors go together.
# At worst, where there is nothing to learn, that doubles the variance of a score.
_OVERLAP_OF_FOLDS = np.sqrt(2)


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
    "accuracy": ratio,
    "log_loss": ratio,
    "macro_f1": _f1,
    "f1": _f1,
    "rmse": lambda sums: np.sqrt(ratio(sums)),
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


class TaskScorer:
    """Of one split. Predictions are numbers, or places in `data.classes`, for `data.rows(split)`.

    What is resampled is the distinct sentence, as its words and its copies are not independent;
    or the whole group, if the data has groups; or all pairs that share a text. With fewer than 10
    of them there is no interval.
    `split` may also be the numbers of rows. For "log_loss", give each row's loss as its prediction.
    """

    def __init__(self, data: LabelledData, split: str | np.ndarray) -> None:
        self.rows = data.rows(split) if isinstance(split, str) else split
        self._sentence = data.sentence[self.rows]
        is_in_folds = data.fold is not None and "train" in data.split[self._sentence[:1]]
        self._overlap = _OVERLAP_OF_FOLDS if is_in_folds else 1.0
        keys = data.families if data.groups is None else data.groups
        self._group = pd.factorize(keys[self._sentence], sort=True)[0]
        self._widen = students_widening(self._group.max() + 1) if data.is_grouped else 1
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
        if metric == "log_loss":
            return group_sums(self._group, predicted, 1)
        if metric == "accuracy":
            return group_sums(self._group, predicted == gold, 1)
        centred = gold - gold.mean()
        return group_sums(self._group, (predicted - gold) ** 2, 1, centred, centred**2)

    def estimate(
        self, metric: str, predicted: np.ndarray, *, resamples: int = _RESAMPLES
    ) -> Estimate:
        """The score with its bootstrap. `row` and `gain` are short for its own methods."""
        return Estimate.of_sums(
            self._sums(metric, predicted),
            _FROM_SUMS[metric],
            resamples=resamples,
            widen=self._widen,
            overlap=self._overlap,
            direction=-1 if metric in ("rmse", "log_loss") else 1,
        )

    def score(self, metric: str, predicted: np.ndarray) -> float:
        return self.estimate(metric, predicted, resamples=0).value

    def row(
        self, metric: str, predicted: np.ndarray, *, resamples: int = _RESAMPLES
    ) -> dict[str, Any]:
        """For the results table."""
        score = self.estimate(metric, predicted, resamples=resamples)
        return {"metric": metric, "n": len(self.rows)} | score.row()

    def gain(self, metric: str, predicted: np.ndarray, baseline: np.ndarray) -> dict[str, float]:
        """How much better than `baseline`, on the same items: value, interval and two-sided p."""
        return self.estimate(metric, predicted).gain_over(self.estimate(metric, baseline))

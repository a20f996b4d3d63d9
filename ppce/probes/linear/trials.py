"""One layer, one method and one probe, tried on a user's task."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from ppce.data.formats.labelled import LabelledData
from ppce.evaluation.task_scores import TaskScorer, direction
from ppce.postprocess.estimators import applied, fresh_copy
from ppce.postprocess.methods import Method
from ppce.postprocess.transformer import fit_method, make_transformer
from ppce.probes.linear.names import MEAN_DIFFERENCE, Probe, estimator_named
from ppce.probes.linear.penalised import Linear, logistic_path, mean_difference, ridge_path
from ppce.support.errors import InputError
from ppce.support.resources import require_memory

_PENALTIES_WITHOUT_GAIN = 2
_COPIES_OF_A_LAYER = 3


@dataclass(frozen=True)
class Trial:
    """`transform` and `probe` have seen the training split alone; dev has chosen the penalty."""

    transform: Any
    probe: Any
    classes: pd.Index | None
    unit: str

    def predict(self, states: np.ndarray) -> np.ndarray:
        """For (rows, dim) as the model gave them: numbers, or places among the classes."""
        guesses = np.ravel(self.probe.predict(_features(self.transform, states, self.unit)))
        if self.classes is None:
            guesses = guesses.astype(float)
        elif not isinstance(self.probe, Linear):
            guesses = self.classes.get_indexer(guesses)
        is_valid = np.isfinite(guesses) if self.classes is None else guesses >= 0
        if len(guesses) != len(states) or not is_valid.all():
            raise InputError(f"{self.probe!r} must give each row one label of the task's kind.")
        return guesses


def _features(transform: Any, states: np.ndarray, unit: str) -> np.ndarray:
    """Of a pair's vectors u and v: u, v, |u - v| and u * v, as in Conneau et al. (2017)."""
    if unit != "pair":
        return applied(transform, states)
    u, v = (applied(transform, half) for half in np.hsplit(states, 2))
    return np.hstack([u, v, np.abs(u - v), u * v])


def _targets(data: LabelledData, split: str) -> np.ndarray:
    labels = data.labels[data.rows(split)]
    return labels if data.is_numeric else pd.Index(data.classes).get_indexer(labels)


def constant_guess(data: LabelledData, split: str) -> np.ndarray:
    """For each row of `split`: the commonest training class, or the mean of numbers."""
    train = _targets(data, "train")
    guess = train.mean() if data.is_numeric else np.bincount(train).argmax()
    return np.full(len(data.rows(split)), guess)


def fit_trial(
    states: np.ndarray, data: LabelledData, *, method: Method, probe: Probe, metric: str
) -> Trial:
    """`states` is one layer's (units, dim)."""
    train, y = data.rows("train"), _targets(data, "train")
    require_memory(
        4 * len(train) * (_COPIES_OF_A_LAYER * states.shape[1] + 8 * len(data.classes)),
        f"A probe on {len(train):,} examples",
        "Give a smaller training split.",
    )
    is_unfit = data.is_numeric and probe == MEAN_DIFFERENCE
    if is_unfit or isinstance(probe, ClassifierMixin if data.is_numeric else RegressorMixin):
        target, kind = ("numbers", "regressor") if data.is_numeric else ("classes", "classifier")
        raise InputError(f"{probe!r} does not predict {target}. Use a {kind}, or set target.")
    # The user's own objects see the labels as written: a class_weight names them so.
    classes = None if data.is_numeric else _as_written(data.classes)
    labels = y if classes is None else classes.to_numpy()[y]
    texts = 2 if data.unit == "pair" else 1  # One transform serves both texts of a pair.
    vectors = states[train].reshape(texts * len(train), -1), labels.repeat(texts)
    is_named = isinstance(method, str)
    transform = fit_method(method, *vectors) if is_named else make_transformer(method).fit(*vectors)
    X = _features(transform, states[train], data.unit)
    if probe == "linear":
        dev = TaskScorer(data, "dev")
        fitted = _best_on_dev(
            (ridge_path if data.is_numeric else logistic_path)(X, y),
            _features(transform, states[dev.rows], data.unit),
            _targets(data, "dev"),
            lambda predicted: direction(metric) * dev.score(metric, predicted),
        )
    elif probe == MEAN_DIFFERENCE:
        fitted = mean_difference(X, y)
    else:
        fitted = fresh_copy(estimator_named(probe, numeric=data.is_numeric, rows=len(y)))
        fitted.fit(X, labels)
    return Trial(transform, fitted, classes, data.unit)


def _as_written(classes: list[str]) -> pd.Index:
    are_whole_numbers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes)
    return pd.Index(list(map(int, classes))) if are_whole_numbers else pd.Index(classes, object)


def _best_on_dev(
    path: Iterable[Linear], X: np.ndarray, y: np.ndarray, score: Callable[[np.ndarray], float]
) -> Linear:
    """From the strongest penalty down, until neither dev's score nor its loss gets better."""
    tried: list[tuple[float, float, Linear]] = []
    for model in path:
        outputs = model.outputs(X)
        if outputs.ndim == 1:
            loss = 0.0  # Each further ridge costs next to nothing.
        else:
            loss = -log_softmax(outputs, axis=1)[np.flatnonzero(y >= 0), y[y >= 0]].mean()
        tried.append((score(model.predict(X)), -loss, model))
        last_gain = np.argmax([one[:2] for one in tried], axis=0).max()
        if loss and len(tried) - 1 - last_gain >= _PENALTIES_WITHOUT_GAIN:
            break
    return max(tried, key=lambda one: one[:2])[2]

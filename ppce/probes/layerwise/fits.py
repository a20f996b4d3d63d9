"""One method and probe on one layer: how they are fitted, and how the penalty is chosen."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from ppce.data.labelled import LabelledData
from ppce.evaluation.estimate import Estimate
from ppce.evaluation.task_scores import TaskScorer
from ppce.postprocess.estimators import applied, fresh_copy
from ppce.postprocess.methods import Method
from ppce.postprocess.transformer import fit_method, make_transformer
from ppce.probes.layerwise import solvers
from ppce.probes.layerwise.solvers import Linear, Probe
from ppce.support.errors import InputError
from ppce.support.resources import require_memory

_PENALTIES_WITHOUT_GAIN = 2
_COPIES_OF_A_LAYER = 3


class Answers(NamedTuple):
    """For each row: a number or a place in the classes, and logistic regression's log loss or 0."""

    guess: np.ndarray
    loss: np.ndarray

    def scored(self, scorer: TaskScorer, criterion: str, resamples: int = 0) -> Estimate:
        own = self.loss if criterion == "log_loss" else self.guess
        return scorer.estimate(criterion, own, resamples=resamples)


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted method and probe. `classes` are as the user's own objects see them."""

    transform: Any
    estimator: Any
    classes: pd.Index
    unit: str

    def features(self, rows: np.ndarray) -> np.ndarray:
        return _features(self.transform, rows, self.unit)

    def guess(self, features: np.ndarray) -> np.ndarray:
        """Numbers, or places in `classes`."""
        guesses = np.ravel(self.estimator.predict(features))
        if self.classes.empty:
            guesses = guesses.astype(float)
        elif not isinstance(self.estimator, Linear):
            guesses = self.classes.get_indexer(guesses)
        is_valid = np.isfinite(guesses) if self.classes.empty else guesses >= 0
        if len(guesses) != len(features) or not is_valid.all():
            raise InputError(f"{self.estimator} must give each row one label of the task's kind.")
        return guesses

    def chances(self, features: np.ndarray) -> np.ndarray:
        """(rows, classes); NaN from a probe that has no probabilities."""
        if isinstance(self.estimator, Linear) and self.estimator.is_logistic:
            return np.exp(log_softmax(self.estimator.outputs(features), axis=1))
        if not hasattr(self.estimator, "predict_proba"):
            return np.full((len(features), len(self.classes)), np.nan)
        own = pd.DataFrame(self.estimator.predict_proba(features), columns=self.estimator.classes_)
        return own.reindex(columns=self.classes, fill_value=0.0).to_numpy()


def criterion_of(data: LabelledData, metric: str, probes: Iterable[Probe]) -> str:
    """On few examples accuracy moves in steps and often ties, so the log loss chooses for it."""
    is_smooth = data.fold is not None and metric == "accuracy"
    return "log_loss" if is_smooth and all(probe == "linear" for probe in probes) else metric


class Fits:
    """Fits of one layer's `rows`, (units, dim), to all of train and dev but some folds.

    A dev split counts as the only fold, number 0. A `step` is a place on the path of penalties,
    from the strongest down. Each fit is made once, and only when it is needed.
    """

    def __init__(self, rows: np.ndarray, data: LabelledData, method: Method, probe: Probe) -> None:
        is_unfit = data.is_numeric and probe == "mean-difference"
        if is_unfit or isinstance(probe, ClassifierMixin if data.is_numeric else RegressorMixin):
            target, kind = (
                ("numbers", "regressor") if data.is_numeric else ("classes", "classifier")
            )
            raise InputError(f"{probe!r} does not predict {target}. Use a {kind}, or set target.")
        self._rows, self._data, self._method, self._probe = rows, data, method, probe
        self._pool = np.union1d(data.rows("train"), data.rows("dev"))
        by_sentence = np.where(data.split == "dev", 0, -1) if data.fold is None else data.fold
        self._fold = by_sentence[data.sentence[self._pool]]
        self.folds = list(range(self._fold.max() + 1))
        self._paths: dict[frozenset[int], Iterator[tuple[Fit, Answers]]] = {}

    def at(self, step: int, *without: int) -> tuple[Fit, Answers]:
        """The fit without those folds. Its answers count only for their rows of the pool."""
        *_, last = islice(self._path(*without), step + 1)
        return last

    def on_train(self, step: int) -> Fit:
        without = self.folds if self._data.fold is None else []
        return self.at(step, *without)[0]

    def tuned(self, metric: str, *without: int) -> tuple[int, Answers, TaskScorer]:
        """The best step when each other fold is held out in turn, its answers, and their scorer.

        Penalties are tried until neither the score nor the loss gets better.
        """
        folds = [fold for fold in self.folds if fold not in without]
        scorer = TaskScorer(self._data, self._pool[np.isin(self._fold, folds)])
        criterion = criterion_of(self._data, metric, [self._probe])
        tried: list[tuple[float, float, Answers]] = []
        for found in zip(*(self._path(fold, *without) for fold in folds), strict=False):
            answers = self.joined(dict(zip(folds, (own for _, own in found), strict=True)))
            score, loss = answers.scored(scorer, criterion), answers.loss.mean()
            tried.append((score.direction * score.value, -loss, answers))
            last_gain = np.argmax([one[:2] for one in tried], axis=0).max()
            # A ridge has no loss. Each further one costs next to nothing, so all are tried.
            if loss and len(tried) - 1 - last_gain >= _PENALTIES_WITHOUT_GAIN:
                break
        step = max(range(len(tried)), key=lambda step: tried[step][:2])
        return step, tried[step][2], scorer

    def joined(self, by_fold: dict[int, Answers]) -> Answers:
        """For the rows of those folds, each from its own fold's answers."""
        is_in = [self._fold == fold for fold in by_fold]
        parts = zip(*by_fold.values(), strict=True)
        return Answers(*(np.select(is_in, part)[np.any(is_in, axis=0)] for part in parts))

    def _path(self, *without: int) -> Iterator[tuple[Fit, Answers]]:
        # Holding out folds i and j serves the inner loops of both, which saves half the fits.
        if (key := frozenset(without)) not in self._paths:
            self._paths[key] = self._answering(np.isin(self._fold, without))
        self._paths[key], from_the_start = tee(self._paths[key])
        return from_the_start

    def _answering(self, is_held: np.ndarray) -> Iterator[tuple[Fit, Answers]]:
        train, held, data = self._pool[~is_held], self._pool[is_held], self._data
        if not len(train):
            raise InputError(f"{data.name} has too few groups to cross-validate. Give more.")
        size = _COPIES_OF_A_LAYER * self._rows.shape[1] + 8 * len(data.classes)
        require_memory(
            4 * len(train) * size * len(self._paths),
            f"A probe on {len(train):,} examples",
            "Give a smaller training split" + (", or folds=0." if len(self._paths) > 1 else "."),
        )
        features, gold = None, data.targets[held]
        for fit in _fit_path(
            self._rows[train], data.targets[train], data, self._method, self._probe
        ):
            answers = Answers(np.zeros(len(is_held), gold.dtype), np.zeros(len(is_held)))
            if len(held):
                features = fit.features(self._rows[held]) if features is None else features
                answers.guess[is_held] = fit.guess(features)
                if self._probe == "linear" and not data.is_numeric:
                    answers.loss[is_held] = fit.estimator.losses(features, gold)
            yield fit, answers


def _fit_path(
    rows: np.ndarray, y: np.ndarray, data: LabelledData, method: Method, probe: Probe
) -> Iterator[Fit]:
    """One fit for each penalty of "linear", and a single one for any other probe."""
    written = _as_written(data.classes)
    labels = y if data.is_numeric else written.to_numpy()[y]
    texts = 2 if data.unit == "pair" else 1  # One transform serves both texts of a pair.
    both = rows.reshape(texts * len(rows), -1), labels.repeat(texts)
    is_named = isinstance(method, str)
    transform = fit_method(method, *both) if is_named else make_transformer(method).fit(*both)
    X = _features(transform, rows, data.unit)
    present, among_them = np.unique(y, return_inverse=True)  # A fold may hold all of a class.
    path: Iterable[Any]
    if probe == "linear" and data.is_numeric:
        path = solvers.ridge_path(X, y)
    elif probe == "linear":
        path = (one.among(present, len(written)) for one in solvers.logistic_path(X, among_them))
    elif probe == "mean-difference" or (len(present) == 1 and not data.is_numeric):
        path = [solvers.mean_difference(X, among_them).among(present, len(written))]
    else:
        path = [fresh_copy(solvers.estimator_named(probe, numeric=data.is_numeric, rows=len(y)))]
        path[0].fit(X, labels)
    return (Fit(transform, estimator, written, data.unit) for estimator in path)


def _features(transform: Any, rows: np.ndarray, unit: str) -> np.ndarray:
    """Of a pair's vectors u and v: u, v, |u - v| and u * v, as in Conneau et al. (2017)."""
    if unit != "pair":
        return applied(transform, rows)
    u, v = (applied(transform, half) for half in np.hsplit(rows, 2))
    return np.hstack([u, v, np.abs(u - v), u * v])


def _as_written(classes: list[str]) -> pd.Index:
    """As the user's own objects see them, since a class_weight names them so."""
    are_whole_numbers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes)
    return pd.Index(list(map(int, classes))) if are_whole_numbers else pd.Index(classes, object)

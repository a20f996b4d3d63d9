"""The search for the best layer and method for a task: choose on dev, and test once.

With few examples, the folds of a cross-validation stand in for dev, and an outer loop for test.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ppce.cache import cached
from ppce.data.labelled import LabelledData
from ppce.data.splits import ENOUGH_FOR_DRAWN_SPLITS
from ppce.embeddings.states.states import States
from ppce.evaluation.choice import Choice, choose, gain_rows, is_clear, ranked, verdict
from ppce.evaluation.estimate import Estimate
from ppce.evaluation.results import results_table
from ppce.evaluation.task_scores import TaskScorer, choose_metric, metrics_of
from ppce.postprocess.methods import Method, named_methods
from ppce.probes.layerwise.fits import Answers, Fits, criterion_of
from ppce.probes.layerwise.folds import in_words, is_nested, with_folds
from ppce.probes.layerwise.labels import labelled, with_other_test
from ppce.probes.layerwise.solvers import Probe, named_probes
from ppce.support.errors import InputError
from ppce.support.progress import each

METHODS = ("raw", "zscore", "abtt")
# Of the examples, the share that may be in another class than in training, for `recentre`.
_MOST_SHIFT = 0.1


class Setting(NamedTuple):
    """Its parts are named as the results table's columns. `variant` is the probe."""

    variant: str
    method: str
    layer: int


class Trial(NamedTuple):
    """All that the search keeps of one setting.

    Attributes:
        step: The place of its penalty on the path.
        dev: Its answers on dev, or in each fold when that was held out.
        elsewhere: Its guesses for further rows, after training on all of train.
        inner: If nested, for each fold its score on the others, with that one unseen.
        outer: If nested, its guesses in each fold, with the penalty that the other folds chose.
    """

    step: int
    dev: Answers
    elsewhere: list[np.ndarray]
    inner: list[float]
    outer: np.ndarray


def probe(
    states: States,
    labels: Any,
    *,
    methods: Any = METHODS,
    splits: Any = None,
    groups: Any = None,
    folds: int | None = None,
    probes: Any = "linear",
    metric: str | None = None,
    target: str = "auto",
    seed: int | None = None,
    task: str | None = None,
    test_sets: Mapping[str, tuple[States, Any]] | None = None,
    recentre: bool = False,
) -> pd.DataFrame:
    """Find how well each layer predicts the labels, after each method.

    Each method and probe is fitted on train and scored on dev. The best is then scored on test,
    once, beside two rivals: the deepest layer of `states` raw, and a guess that ignores them.
    A text or group that is in an earlier split too is not scored. Every fit is cached, so a further
    method costs only its own.

    With fewer than 1,000 examples, five-fold cross-validation replaces the splits that would be
    drawn. A dev score is then over all folds. Unless you give a test split, the test score comes
    from making the whole choice again without each fold, and scoring it on that fold.

    Args:
        states: From `ppce.states`.
        labels: A label for each text or word, a list of labels for each sentence, or what
            `read_labelled` returns. A word whose label is None is left out.
        methods: Names such as "zscore" and "abtt+zscore", or scikit-learn transformers. A dict
            gives them your own names.
        splits: "train", "dev" or "test" for each text, sentence or word. By default those of
            the data set that `labels` or `states` came from. Those still lacking are drawn: 15%
            each, stratified, with a sentence's words and a text's copies kept together.
        groups: A name for each text or sentence, such as its author. Splits that are drawn keep
            each group together, and so do folds.
        folds: Cross-validate with that many, however large the data; or with 0, never.
        probes: "linear" (logistic or ridge regression, its penalty chosen on dev),
            "mean-difference" (the class with the nearest mean), "knn", "mlp1", "mlp2", or
            scikit-learn estimators.
        metric: The one to choose by: "accuracy" or "macro_f1" for classes, "f1" for tags of spans,
            "rmse" or "r2" for numbers. In cross-validation, linear probes are compared by
            log loss in place of accuracy, which ties too often.
        target: "classes" or "numbers". By default strings are classes, and so are up to 20
            different whole numbers. With more of those, you must say.
        seed: For the splits or folds that are drawn; 0 by default.
        task: A name for the `task` column.
        test_sets: Other data sets with the same kind of labels, as {name: (states, labels)}. Every
            layer, method and probe is scored on each, less any texts of train or dev. They play no
            part in the choice.
        recentre: Shift the states of each of `test_sets`, so that their mean is the training
            split's. A set in which the classes are not about as frequent as in training is left as
            it is, since the shift would move its examples across the probe's boundary.

    Returns:
        The results table, for `ppce.plot`. A dev row's `variant` is its probe. On test, `variant`
        is empty for the choice; "raw-last-layer", "majority", "mean" or "random" for a rival; and
        "over-" with a rival's name for the `gain` over it and its `p`. If `states` lack the model's
        last layer, the first rival is "raw-deepest-layer". A "tied" row, with no split, is a
        setting that dev can't tell from the choice. Where dev scores are equal, the method listed
        first and the later layer win. The rows of one of `test_sets` have its name as their `task`,
        and their probe as their `variant`. `attrs["choice"]` has the `best` setting, those `tied`
        with it and a `verdict()`. In sentences, `attrs["validation"]` says where the scores come
        from, `attrs["against_guessing"]` how the blind guess does, and `attrs["notes"]` what was
        left out.

    Example:
        >>> results = ppce.probe(states, labels, methods=["raw", "zscore"])
        >>> results.query("split == 'dev'").pivot(index="layer", columns="method", values="value")
        >>> ppce.plot(results)
    """
    methods, probes = named_methods(methods), named_probes(probes)
    data = labelled(
        states, labels, splits=splits, groups=groups, target=target, seed=seed, folds=folds
    )
    data = with_folds(data, folds)
    metric, name = choose_metric(data, metric), task or data.name
    if not isinstance(test_sets or {}, Mapping) or name in (test_sets or {}):
        raise InputError(f"test_sets must be a dict, with other names than {name}.")
    others = {n: with_other_test(data, states, n, one) for n, one in (test_sets or {}).items()}
    further = [theirs for theirs, _ in (test_sets or {}).values()]
    shifted = [recentre and _labels_are_alike(other) for other in others.values()]
    notes = list(_notes(data, others, [recentre and not one for one in shifted]))
    for note in notes:
        warnings.warn(note, stacklevel=2)

    search = Search(states, data, methods, probes, metric, nested=is_nested(data))
    trials = search.trials(list(zip(further, shifted, strict=True)))
    dev, scores = search.dev, search.scores(trials, resamples=1000)
    choice = choose(scores, usual=Setting(ranked(scores)[0].variant, "raw", max(states.layers)))

    test = dev if search.nested else TaskScorer(data, "test")
    usual = search.test_guesses(choice.usual)
    chosen = search.outer_guesses(trials) if search.nested else search.test_guesses(choice.best)
    choice = choice.tested(test.estimate(metric, chosen), test.estimate(metric, usual))
    choice = choice._replace(is_nested=search.nested)

    rows = [
        one._asdict() | {"split": "dev"} | dev.row(metric, trial.dev.guess, resamples=1000)
        for one, trial in trials.items()
    ]
    rival = "raw-last-layer" if choice.usual.layer == states.depth else "raw-deepest-layer"
    tested, against_guessing = _test_rows(data, test, metric, choice, {"": chosen, rival: usual})
    rows += [*tested, *_rows_of_other_sets(others, metric, trials, offset=len(states))]
    shared = {"task": name, "split": "test", "seed": data.seed, "partial": data.partial}
    table = results_table(rows, model=states.name, **shared)
    table.attrs = {"choice": choice, "against_guessing": against_guessing, "notes": notes}
    table.attrs["validation"] = in_words(data, search.criterion)
    if data.fold is not None:  # For the legend of `ppce.plot`.
        names = {"dev": f"{data.fold.max() + 1}-fold CV", "test": "nested CV"}
        table.attrs["split_names"] = names if search.nested else {"dev": names["dev"]}
    return table


@dataclass(frozen=True, eq=False)
class Search:
    """What is tried, and on what. `methods` and `probes` are by their labels."""

    states: States
    data: LabelledData
    methods: dict[str, Method]
    probes: dict[str, Probe]
    metric: str
    nested: bool = False

    @property
    def criterion(self) -> str:
        return criterion_of(self.data, self.metric, self.probes.values())

    @property
    def dev(self) -> TaskScorer:
        return TaskScorer(self.data, "dev" if self.data.fold is None else "train")

    def trials(self, further: Sequence[tuple[States, bool]] = ()) -> dict[Setting, Trial]:
        """Of every setting. `further` has other sets' states, and whether each is recentred."""
        layers, trials = sorted(self.states.layers, reverse=True), {}
        settings = [Setting(*one) for one in product(self.probes, self.methods, layers)]
        for setting in each(settings, "Probing", unit="cells"):
            theirs = [(one.by_layer[setting.layer], is_shifted) for one, is_shifted in further]
            trials[setting] = self._trial(setting, theirs)
        return trials

    def scores(self, trials: dict[Setting, Trial], *, resamples: int) -> dict[Setting, Estimate]:
        """On dev, in the measure that chooses."""
        dev, criterion = self.dev, self.criterion
        return {one: trial.dev.scored(dev, criterion, resamples) for one, trial in trials.items()}

    def _trial(self, setting: Setting, further: list[tuple[np.ndarray, bool]]) -> Trial:
        method = "raw" if setting.method == "raw" else self.methods[setting.method]
        rows, estimator = self.states.by_layer[setting.layer], self.probes[setting.variant]
        inner = self.criterion if self.nested else None
        # On such small matrices threads only wait for each other, at length on a busy machine.
        is_small = estimator == "linear" and len(self.data.rows("train")) < ENOUGH_FOR_DRAWN_SPLITS
        with threadpool_limits(1 if is_small else None):
            return _tried(rows, self.data, method, estimator, self.metric, inner, further)

    def test_guesses(self, setting: Setting) -> np.ndarray:
        if self.nested:
            return self._trial(setting, []).outer
        test = self.states.by_layer[setting.layer][self.data.rows("test")]
        return self._trial(setting, [(test, False)]).elsewhere[0]

    def outer_guesses(self, trials: dict[Setting, Trial]) -> np.ndarray:
        """In each fold, those of the setting that the search chooses without that fold."""
        folds = np.asarray(self.data.fold)[self.data.sentence[self.data.rows("train")]]
        winners = [
            ranked({setting: Estimate(trial.inner[fold]) for setting, trial in trials.items()})[0]
            for fold in range(folds.max() + 1)
        ]
        return np.array([trials[winners[fold]].outer[row] for row, fold in enumerate(folds)])


@cached
def _tried(
    rows: np.ndarray,
    data: LabelledData,
    method: Method,
    probe: Probe,
    metric: str,
    inner_criterion: str | None,
    further: list[tuple[np.ndarray, bool]],
) -> Trial:
    fits = Fits(rows, data, method, probe)
    step, on_dev, _ = fits.tuned(metric)
    elsewhere = []
    for X, is_shifted in further:
        if is_shifted:
            mean = rows[data.rows("train")].mean(axis=0, dtype=np.float64)
            X = (X + (mean - X.mean(axis=0, dtype=np.float64))).astype(X.dtype)
        fit = fits.on_train(step)
        elsewhere.append(fit.guess(fit.features(X)))
    if inner_criterion is None:
        return Trial(step, on_dev, elsewhere, [], np.empty(0))
    inner, outer = [], {}
    for fold in fits.folds:
        own_step, answers, scorer = fits.tuned(metric, fold)
        score = answers.scored(scorer, inner_criterion)
        inner.append(score.direction * score.value)
        outer[fold] = fits.at(own_step, fold)[1]
    return Trial(step, on_dev, elsewhere, inner, fits.joined(outer).guess)


def _labels_are_alike(data: LabelledData) -> bool:
    """Whether test's classes are about as frequent as in training, or its mean about as high."""
    train, test = (pd.Series(data.labels[data.rows(split)]) for split in ("train", "test"))
    if data.is_numeric:  # Two even classes lie two standard deviations apart.
        return bool(abs(test.mean() - train.mean()) <= 2 * _MOST_SHIFT * train.std())
    ours, theirs = (labels.value_counts(normalize=True) for labels in (train, test))
    return bool(ours.sub(theirs, fill_value=0).abs().sum() / 2 <= _MOST_SHIFT)


def _notes(
    data: LabelledData, others: dict[str, LabelledData], unshifted: list[bool]
) -> Iterator[str]:
    if data.left_out_note:
        yield data.left_out_note
    for (name, other), is_unshifted in zip(others.items(), unshifted, strict=True):
        if count := other.left_out("test"):
            yield f"{count:,} texts of {name} are not scored, as they occur in train or dev."
        if is_unshifted:
            yield f"{name} is not recentred, as its labels are not spread as in training."


def _blind_guesses(data: LabelledData, metric: str, count: int) -> dict[str, np.ndarray]:
    """For that many rows, from the training labels alone. The last is the one to beat."""
    train = data.targets[data.rows("train")]
    if data.is_numeric:
        return {"mean": np.full(count, train.mean())}
    guesses = {"majority": np.full(count, np.bincount(train).argmax())}
    # F1 punishes a constant so hard that a coin beats it.
    if metric != "accuracy":
        guesses["random"] = np.random.default_rng(0).choice(train, count)
    return guesses


def _test_rows(
    data: LabelledData,
    test: TaskScorer,
    metric: str,
    choice: Choice,
    guessed: dict[str, np.ndarray],
) -> tuple[list[dict[str, Any]], str]:
    """The choice and its rivals on test; and in words, how it does against the blind guess.

    `guessed` has the guesses of the choice and of the usual setting, under their variants.
    """
    chosen, usual = guessed[""], list(guessed)[-1]
    blind = _blind_guesses(data, metric, len(test.rows))
    shuffled = np.random.default_rng(0).permutation(chosen)
    if "random" in blind:  # Tagging more words than training does may pay, even blindly.
        blind["random"] = max(blind["random"], shuffled, key=partial(test.score, metric))
    hardest = list(blind)[-1]
    gains = {hardest: test.gain(metric, chosen, blind[hardest])}
    # If test's classes are not as frequent as training's, noise can beat training's majority.
    over_shuffled = test.gain(metric, chosen, shuffled)
    if is_clear(gains[hardest]) and not is_clear(over_shuffled):
        hardest = "shuffled"
        blind[hardest], gains[hardest] = shuffled, over_shuffled
    places = {"": choice.best._asdict(), usual: choice.usual._asdict()}
    rows = [
        places.get(variant, {}) | {"variant": variant} | test.row(one_metric, guesses)
        for variant, guesses in (guessed | blind).items()
        for one_metric in metrics_of(data)
    ]
    size = {"n": len(test.rows)}
    compared = choice.rows(metric, usual=usual, columns=Setting._fields)
    rows += [row | size for row in compared if row["metric"] != metric]
    for rival, gain in gains.items():
        rows += [places[""] | {"variant": f"over-{rival}"} | size | row for row in gain_rows(gain)]
    words = {"random": "guessing at random", "shuffled": "a shuffle of its own guesses"}
    return rows, verdict(gains[hardest], words.get(hardest, f"always guessing the {hardest}"))


def _rows_of_other_sets(
    others: dict[str, LabelledData], metric: str, trials: dict[Setting, Trial], *, offset: int
) -> Iterator[dict[str, Any]]:
    """A trial has guesses for each set, whose rows follow `offset` of the task's."""
    for number, (name, other) in enumerate(others.items()):
        test, about = TaskScorer(other, "test"), {"task": name, "partial": other.partial}
        for setting, trial in trials.items():
            guesses = trial.elsewhere[number][test.rows - offset]
            yield about | setting._asdict() | test.row(metric, guesses)
        for variant, guesses in _blind_guesses(other, metric, len(test.rows)).items():
            yield about | {"variant": variant} | test.row(metric, guesses)

"""The search for the best layer and method for a task: fit on train, choose on dev, test once."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppce.cache import cached
from ppce.data.labelled import LabelledData
from ppce.embeddings.states.states import States
from ppce.evaluation.choice import Choice, choose, gain_rows, ranked, verdict
from ppce.evaluation.results import results_table
from ppce.evaluation.task_scores import TaskScorer, choose_metric, metrics_of
from ppce.postprocess.methods import Method, named_methods
from ppce.probes.linear.estimators import Probe, named_probes
from ppce.probes.linear.fitted import fit_on_train
from ppce.probes.linear.labels import labelled, with_other_test
from ppce.support.errors import InputError
from ppce.support.progress import progress

# Of the examples, the share that may be in another class than in training, for `recentre`.
_MOST_SHIFT = 0.1


class Setting(NamedTuple):
    """Its parts are named as the results table's columns. `variant` is the probe."""

    variant: str
    method: str
    layer: int


def probe(
    states: States,
    labels: Any,
    *,
    methods: Any = ("raw", "zscore", "abtt"),
    splits: Any = None,
    groups: Any = None,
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
    once, beside two rivals: the last layer of `states` raw, and a guess that ignores the states.
    A text or group that is in an earlier split too is not scored. Every fit is cached, so a further
    method costs only its own.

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
            each group together.
        probes: "linear" (logistic or ridge regression, its penalty chosen on dev),
            "mean-difference" (the class with the nearest mean), "knn", "mlp1", "mlp2", or
            scikit-learn estimators.
        metric: The one to choose by: "accuracy" or "macro_f1" for classes, "f1" for tags of spans,
            "rmse" or "r2" for numbers.
        target: "classes" or "numbers". By default strings are classes, and so are up to 20
            different whole numbers. With more of those, you must say.
        seed: For the splits that are drawn; 0 by default.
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
        "over-" with a rival's name for the `gain` over it and its `p`. Where dev scores tie, the
        method listed first and the later layer win. The rows of one of `test_sets` have its name as
        their `task`, and their probe as their `variant`. `attrs["choice"]` has the `best` setting,
        those `tied` with it and a `verdict()`. `attrs["against_guessing"]` is a sentence on the
        blind guess, and `attrs["notes"]` says what was left out.

    Example:
        >>> results = ppce.probe(states, labels, methods=["raw", "zscore"])
        >>> results.query("split == 'dev'").pivot(index="layer", columns="method", values="value")
        >>> ppce.plot(results)
    """
    methods, probes = named_methods(methods), named_probes(probes)
    data = labelled(states, labels, splits=splits, groups=groups, target=target, seed=seed)
    criterion, name = choose_metric(data, metric), task or data.name
    if not isinstance(test_sets or {}, Mapping) or name in (test_sets or {}):
        raise InputError(f"test_sets must be a dict, with other names than {name}.")
    others = {n: with_other_test(data, states, n, one) for n, one in (test_sets or {}).items()}
    further = [theirs for theirs, _ in (test_sets or {}).values()]
    shifted = [recentre and _labels_are_alike(other) for other in others.values()]
    notes = list(_notes(data, others, [recentre and not one for one in shifted]))
    for note in notes:
        warnings.warn(note, stacklevel=2)

    def predicted(setting: Setting, split: str) -> list[np.ndarray]:
        """For that split; and with dev, for each of the other data sets."""
        method = "raw" if setting.method == "raw" else methods[setting.method]
        theirs = [one.by_layer[setting.layer] for one in further if split == "dev"]
        rows, estimator = states.by_layer[setting.layer], probes[setting.variant]
        return _predictions(rows, data, split, method, estimator, criterion, theirs, shifted)

    dev, test = TaskScorer(data, "dev"), TaskScorer(data, "test")
    settings = [Setting(*one) for one in product(probes, methods, sorted(states.layers)[::-1])]
    scores, elsewhere = {}, {}
    with progress("Probing", unit="cells", total=len(settings)) as advance:
        for setting in settings:
            own, *elsewhere[setting] = predicted(setting, "dev")
            scores[setting] = dev.estimate(criterion, own, resamples=1000)
            advance(1)

    on_test = cache(lambda setting: predicted(setting, "test")[0])
    usual = Setting(ranked(scores)[0].variant, "raw", max(states.layers))
    choice = choose(scores, usual=usual, test=lambda one: test.estimate(criterion, on_test(one)))

    on_dev = {"split": "dev", "metric": criterion, "n": len(dev.rows)}
    rows = [one._asdict() | on_dev | {"value": score.value} for one, score in scores.items()]
    tested, against_guessing = _test_rows(data, criterion, choice, on_test)
    rows += tested
    rows += _rows_of_other_sets(others, criterion, elsewhere, offset=len(states))
    shared = {"task": name, "split": "test", "seed": data.seed, "partial": data.partial}
    table = results_table(rows, model=states.name, **shared)
    table.attrs = {"choice": choice, "against_guessing": against_guessing, "notes": notes}
    return table


@cached
def _predictions(
    rows: np.ndarray,
    data: LabelledData,
    split: str,
    method: Method,
    probe: Probe,
    metric: str,
    further: list[np.ndarray],
    shifted: list[bool],
) -> list[np.ndarray]:
    fitted = fit_on_train(rows, data, method, probe, metric)
    found = [fitted._guess(rows[data.rows(split)])]
    for X, is_shifted in zip(further, shifted, strict=False):
        if is_shifted:
            mean = rows[data.rows("train")].mean(axis=0, dtype=np.float64)
            X = (X + (mean - X.mean(axis=0, dtype=np.float64))).astype(X.dtype)
        found.append(fitted._guess(X))
    return found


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


def _blind_guesses(data: LabelledData, metric: str) -> dict[str, np.ndarray]:
    """For the test rows, from the training labels alone. The last is the one to beat."""
    train, count = data.targets[data.rows("train")], len(data.rows("test"))
    if data.is_numeric:
        return {"mean": np.full(count, train.mean())}
    guesses = {"majority": np.full(count, np.bincount(train).argmax())}
    # F1 punishes a constant so hard that a coin beats it.
    if metric != "accuracy":
        guesses["random"] = np.random.default_rng(0).choice(train, count)
    return guesses


def _test_rows(
    data: LabelledData, metric: str, choice: Choice, guessed: Callable[[Setting], np.ndarray]
) -> tuple[list[dict[str, Any]], str]:
    """The choice and its rivals on test; and in words, how it does against the blind guess."""
    test, blind, chosen = (
        TaskScorer(data, "test"),
        _blind_guesses(data, metric),
        guessed(choice.best),
    )
    if "random" in blind:  # Tagging more words than training does may pay, even blindly.
        shuffled = np.random.default_rng(0).permutation(chosen)
        blind["random"] = max(blind["random"], shuffled, key=partial(test.score, metric))
    places = {"": choice.best._asdict(), "raw-last-layer": choice.usual._asdict()}
    rows = [
        places.get(variant, {}) | {"variant": variant} | test.row(one_metric, guesses)
        for variant, guesses in {
            "": chosen,
            "raw-last-layer": guessed(choice.usual),
            **blind,
        }.items()
        for one_metric in metrics_of(data)
    ]
    baseline, guesses = blind.popitem()
    gains = {"raw-last-layer": choice.gain, baseline: test.gain(metric, chosen, guesses)}
    for rival, gain in gains.items():
        over = places[""] | {"variant": f"over-{rival}", "n": len(test.rows)}
        rows += [over | row for row in gain_rows(gain)]
    words = "guessing at random" if baseline == "random" else f"always guessing the {baseline}"
    return rows, verdict(gains[baseline], words)


def _rows_of_other_sets(
    others: dict[str, LabelledData], metric: str, guessed: dict[Setting, Any], *, offset: int
) -> Iterator[dict[str, Any]]:
    """`guessed` has a setting's guesses for each set, whose rows follow `offset` of the task's."""
    for number, (name, other) in enumerate(others.items()):
        test, about = TaskScorer(other, "test"), {"task": name, "partial": other.partial}
        for setting, guesses in guessed.items():
            yield about | setting._asdict() | test.row(metric, guesses[number][test.rows - offset])
        for variant, guesses in _blind_guesses(other, metric).items():
            yield about | {"variant": variant} | test.row(metric, guesses)

"""The search for the best layer and method for a task: fit on train, choose on dev, test once."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppce.cache import cached
from ppce.data.formats.labelled import LabelledData
from ppce.embeddings.states.states import States
from ppce.evaluation.results import results_table
from ppce.evaluation.task_scores import TaskScorer, choose_metric, direction, metrics_of
from ppce.postprocess.methods import Method, named_methods
from ppce.probes.linear.given_labels import labelled, with_other_test
from ppce.probes.linear.names import Probe, named_probes
from ppce.probes.linear.trials import constant_guess, fit_trial
from ppce.support.errors import InputError
from ppce.support.progress import progress


class _Cell(NamedTuple):
    probe: str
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
    once, beside two rivals: the last layer of `states` raw, and a constant guess. Every fit is
    cached, so a further method costs only its own.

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
            different whole numbers.
        seed: For the splits that are drawn; 0 by default.
        task: A name for the `task` column.
        test_sets: Other data sets with the same kind of labels, as {name: (states, labels)}. Every
            layer, method and probe is scored on all rows of each. They play no part in the choice.
        recentre: Shift the states of each of `test_sets`, so that their mean is the training
            split's. That suits sets in which the classes are about as frequent as in training.

    Returns:
        The results table, for `ppce.plot`. A dev row's `variant` is its probe. On test, `variant`
        is empty for the choice; "raw-last-layer", "majority" or "mean" for a rival; and "over-"
        with a rival's name for the `gain` over it and its `p`. Where dev scores tie, the method
        listed first and the later layer win. The rows of one of `test_sets` have its name as
        their `task`, and their probe as their `variant`.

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
    scorers = {other: TaskScorer(joined, "test") for other, (joined, _) in others.items()}

    def predicted(cell: _Cell, split: str) -> list[np.ndarray]:
        """For that split; and with dev, for each of the other data sets."""
        method = "raw" if cell.method == "raw" else methods[cell.method]
        layer, probe = states.by_layer[cell.layer], probes[cell.probe]
        further = [theirs.by_layer[cell.layer] for _, theirs in others.values() if split == "dev"]
        return _predictions(layer, data, split, method, probe, criterion, further, recentre)

    dev, scores, transferred = TaskScorer(data, "dev"), {}, list[dict[str, Any]]()
    cells = [_Cell(*cell) for cell in product(probes, methods, sorted(states.layers)[::-1])]
    with progress("Probing", unit="cells", total=len(cells)) as advance:
        for cell in cells:
            own, *further = predicted(cell, "dev")
            scores[cell] = dev.score(criterion, own)
            for (other, scorer), guesses in zip(scorers.items(), further, strict=True):
                place = {"variant": cell.probe, "method": cell.method, "layer": cell.layer}
                row = scorer.row(criterion, guesses[scorer.rows - len(states)])
                transferred.append({"task": other} | place | row)
            advance(1)
    on_dev = {"split": "dev", "metric": criterion, "n": len(dev.rows)}
    rows = [
        {"variant": cell.probe, "method": cell.method, "layer": cell.layer, "value": value} | on_dev
        for cell, value in scores.items()
    ]

    best = max(cells, key=lambda cell: direction(criterion) * scores[cell])
    usual = _Cell(best.probe, "raw", max(states.layers))
    on_test = {cell: predicted(cell, "test")[0] for cell in {best, usual}}
    rows += _test_rows(data, criterion, best, usual, on_test)
    for other, (joined, _) in others.items():
        constant = {"task": other, "variant": "mean" if data.is_numeric else "majority"}
        transferred.append(constant | scorers[other].row(criterion, constant_guess(joined, "test")))
    rows += [
        row | {"split": "test", "partial": others[row["task"]][0].partial} for row in transferred
    ]
    return results_table(rows, model=states.name, task=name, seed=data.seed, partial=data.partial)


@cached
def _predictions(
    states: np.ndarray,
    data: LabelledData,
    split: str,
    method: Method,
    probe: Probe,
    metric: str,
    further: list[np.ndarray],
    recentre: bool,
) -> list[np.ndarray]:
    trial = fit_trial(states, data, method=method, probe=probe, metric=metric)
    if recentre and further:
        mean = states[data.rows("train")].mean(axis=0, dtype=np.float64)
        further = [(X + (mean - X.mean(axis=0, dtype=np.float64))).astype(X.dtype) for X in further]
    return [trial.predict(X) for X in [states[data.rows(split)], *further]]


def _test_rows(
    data: LabelledData, metric: str, best: _Cell, usual: _Cell, predicted: dict[_Cell, np.ndarray]
) -> Iterator[dict[str, Any]]:
    test = TaskScorer(data, "test")
    on_test = {"split": "test", "n": len(test.rows)}
    choice = {"layer": best.layer, "method": best.method}
    rivals: dict[str, tuple[dict[str, Any], np.ndarray]] = {
        "raw-last-layer": ({"layer": usual.layer, "method": "raw"}, predicted[usual]),
        "mean" if data.is_numeric else "majority": ({}, constant_guess(data, "test")),
    }
    for variant, (place, guesses) in {"": (choice, predicted[best]), **rivals}.items():
        for one_metric in metrics_of(data):
            yield on_test | place | {"variant": variant} | test.row(one_metric, guesses)
    for rival, (_, guesses) in rivals.items():
        gain = test.gain(metric, predicted[best], guesses)
        over, p = on_test | choice | {"variant": f"over-{rival}"}, gain.pop("p")
        yield over | {"metric": "gain"} | gain
        yield over | {"metric": "p", "value": p}

"""The search for the best layer and method for a task: fit on train, choose on dev, test once."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppce.cache import cached
from ppce.data.formats.labelled import LabelledData
from ppce.embeddings.states import States
from ppce.evaluation.results import results_table
from ppce.evaluation.task_scores import TaskScorer, choose_metric, direction, metrics_of
from ppce.postprocess.methods import Method, named_methods
from ppce.probes.given_labels import labelled
from ppce.probes.names import Probe, named_probes
from ppce.probes.trials import constant_guess, fit_trial
from ppce.progress import progress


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
    probes: Any = "linear",
    metric: str | None = None,
    target: str = "auto",
    seed: int | None = None,
    task: str | None = None,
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
        probes: "linear" (logistic or ridge regression, its penalty chosen on dev), "knn", "mlp1",
            "mlp2", or scikit-learn estimators.
        metric: The one to choose by: "accuracy" or "macro_f1" for classes, "f1" for tags of spans,
            "rmse" or "r2" for numbers.
        target: "classes" or "numbers". By default strings are classes, and so are up to 20
            different whole numbers.
        seed: For the splits that are drawn; 0 by default.
        task: A name for the `task` column.

    Returns:
        The results table, for `ppce.plot`. A dev row's `variant` is its probe. On test, `variant`
        is empty for the choice; "raw-last-layer", "majority" or "mean" for a rival; and "over-"
        with a rival's name for the `gain` over it and its `p`. Where dev scores tie, the method
        listed first and the later layer win.

    Example:
        >>> results = ppce.probe(states, labels, methods=["raw", "zscore"])
        >>> results.query("split == 'dev'").pivot(index="layer", columns="method", values="value")
        >>> ppce.plot(results)
    """
    methods, probes = named_methods(methods), named_probes(probes)
    data = labelled(states, labels, splits=splits, target=target, seed=seed)
    criterion = choose_metric(data, metric)

    def predicted(cell: _Cell, split: str) -> np.ndarray:
        method = "raw" if cell.method == "raw" else methods[cell.method]
        layer = states.by_layer[cell.layer]
        return _predictions(layer, data, split, method, probes[cell.probe], criterion)

    dev, scores = TaskScorer(data, "dev"), {}
    cells = [_Cell(*cell) for cell in product(probes, methods, sorted(states.layers)[::-1])]
    with progress("Probing", unit="cells", total=len(cells)) as advance:
        for cell in cells:
            scores[cell] = dev.score(criterion, predicted(cell, "dev"))
            advance(1)
    on_dev = {"split": "dev", "metric": criterion, "n": len(dev.rows)}
    rows = [
        {"variant": cell.probe, "method": cell.method, "layer": cell.layer, "value": value} | on_dev
        for cell, value in scores.items()
    ]

    best = max(cells, key=lambda cell: direction(criterion) * scores[cell])
    usual = _Cell(best.probe, "raw", max(states.layers))
    rows += _test_rows(
        data, criterion, best, usual, {c: predicted(c, "test") for c in {best, usual}}
    )
    name = task or data.name
    return results_table(rows, model=states.name, task=name, seed=data.seed, partial=data.partial)


@cached
def _predictions(
    states: np.ndarray, data: LabelledData, split: str, method: Method, probe: Probe, metric: str
) -> np.ndarray:
    trial = fit_trial(states, data, method=method, probe=probe, metric=metric)
    return trial.predict(states[data.rows(split)])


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

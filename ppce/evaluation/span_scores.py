"""Scores of labelled spans, and Tenney et al.'s (2019) two summaries of where a task lies."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ppce.data.span_tasks import SpanTask
from ppce.evaluation.bootstrap import Bootstrap, interval
from ppce.postprocess.stages import unit_rows

_RESAMPLES = 1000
_LEAST_GAIN = 0.01


def micro_f1(predicted: np.ndarray, gold: np.ndarray) -> float:
    """Of booleans (targets, labels)."""
    return float(2 * (predicted & gold).sum() / (predicted.sum() + gold.sum()))


def _ratio(above: np.ndarray, below: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    numbers = pd.factorize(groups)[0]
    sums = np.column_stack([np.bincount(numbers, part) for part in (above, below)])
    draws = Bootstrap(len(sums), _RESAMPLES).sums(sums)
    value = above.sum() / below.sum()
    return {"value": value, "n": len(groups), **interval(draws[:, 0] / draws[:, 1])}


def f1_on_test(task: SpanTask, predicted: np.ndarray) -> dict[str, Any]:
    """For the results table. The interval is over sentences."""
    targets = task.targets_in(task.splits["test"])
    gold = task.labels[targets]
    hits, both = (predicted & gold).sum(axis=1), predicted.sum(axis=1) + gold.sum(axis=1)
    return _ratio(2 * hits, both, task.sentence[targets])


def majority_guess(task: SpanTask) -> np.ndarray:
    """The commonest training label, for every test target."""
    counts = task.labels[task.targets_in(task.splits["train"])].sum(axis=0)
    tests = len(task.targets_in(task.splits["test"]))
    return np.tile(np.arange(len(counts)) == counts.argmax(), (tests, 1))


def centre_of_gravity(layers: ArrayLike, weights: np.ndarray) -> float:
    return float(np.asarray(layers) @ weights)


def expected_layer(layers: ArrayLike, scores: ArrayLike) -> float:
    """From the scores with all layers up to each. NaN where they gain too little to divide by."""
    gains, later = np.diff(np.asarray(scores)), np.asarray(layers)[1:]
    return float(later @ gains / gains.sum()) if gains.sum() >= _LEAST_GAIN else float("nan")


def resolved_pronouns(task: SpanTask, states: np.ndarray | None) -> dict[str, Any]:
    """How often the noun most like a pronoun is its antecedent; with no `states`, the nearest."""
    pronoun, noun = task.spans[..., 0].T
    likeness = (
        noun if states is None else np.vecdot(unit_rows(states[pronoun]), unit_rows(states[noun]))
    )
    picked = pd.Series(likeness).groupby(pronoun).idxmax().to_numpy()
    right = task.labels[picked, task.classes.index("same")]
    return _ratio(right, np.ones(len(picked)), task.sentence[picked])

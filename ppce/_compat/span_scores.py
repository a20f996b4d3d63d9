"""`ppce.evaluation.span_scores` of release 0.1."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ppce.data.span_tasks import SpanTask
from ppce.evaluation.bootstrap import ratio_by_group
from ppce.postprocess.stages import unit_rows
from ppce.probes.edge import EdgeTask

_LEAST_GAIN = 0.01


def f1_on_test(task: SpanTask, predicted: np.ndarray) -> dict[str, Any]:
    return EdgeTask(**vars(task)).test_f1(predicted)


def majority_guess(task: SpanTask) -> np.ndarray:
    """The commonest training label, for every test target."""
    counts = task.labels[task.targets_in(task.splits["train"])].sum(axis=0)
    tests = len(task.targets_in(task.splits["test"]))
    return np.tile(np.arange(len(counts)) == counts.argmax(), (tests, 1))


def centre_of_gravity(layers: ArrayLike, weights: np.ndarray) -> float:
    return float(np.asarray(layers) @ weights)


def expected_layer(layers: ArrayLike, scores: ArrayLike) -> float:
    """From the scores with all layers up to each.

    NaN where they gain too little to divide by, or where losses throw it outside the layers.
    """
    gains, later = np.diff(np.asarray(scores)), np.asarray(layers)[1:]
    if gains.sum() < _LEAST_GAIN:
        return float("nan")
    expected = round(float(later @ gains / gains.sum()), 9)
    return expected if np.min(layers) <= expected <= later[-1] else float("nan")


def resolved_pronouns(task: SpanTask, states: np.ndarray | None) -> dict[str, Any]:
    """How often the noun most like a pronoun is its antecedent; with no `states`, the nearest."""
    pronoun, noun = task.spans[..., 0].T
    likeness = (
        noun if states is None else np.vecdot(unit_rows(states[pronoun]), unit_rows(states[noun]))
    )
    picked = pd.Series(likeness).groupby(pronoun).idxmax().to_numpy()
    right = task.labels[picked, task.classes.index("same")]
    return ratio_by_group(right, np.ones(len(picked)), task.sentence[picked])

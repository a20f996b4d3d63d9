"""`ppce.runs.trainings` of release 0.1."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppce._compat.cache import at_layers
from ppce.cache import cached
from ppce.data.formats.labelled import LabelledData
from ppce.embeddings.features import Features
from ppce.embeddings.tokens import TokenStates
from ppce.embeddings.words import Embeddings
from ppce.evaluation.task_scores import TaskScorer
from ppce.postprocess.methods import Method
from ppce.probes import neurons as analysis
from ppce.probes.glue import train_on_embeddings
from ppce.probes.glue_tasks import TokenisedTask
from ppce.probes.trials import fit_trial

Arrays = dict[str, np.ndarray]


class Trained(NamedTuple):
    """`predictions` are for the test split; `checks` has rows of step and dev score."""

    predictions: np.ndarray
    checks: np.ndarray
    weights: np.ndarray = np.empty(0)
    bias: np.ndarray = np.empty(0)
    bits: np.ndarray = np.empty(0)

    @property
    def dev_score(self) -> float:
        return float(self.checks[:, 1].max())


def digest(*arrays: np.ndarray) -> str:
    """Notebook 14 records it with its results."""
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(f"{array.dtype} {array.shape}".encode())
        checksum.update(np.ascontiguousarray(array).data)
    return checksum.hexdigest()


def trained_by(train: Callable[..., Arrays], *data: Any, **options: Any) -> Trained:
    """Each `train` imports its probe only when it runs, so that a cached result loads no torch."""
    return Trained(**cached(train, kind="trainings")(*data, **options))


def glue_classifier(
    data: TokenisedTask,
    embeddings: Embeddings,
    *,
    layer: int,
    method: Method,
    fit_on: str = "occurrences",
    **options: Any,
) -> Trained:
    """`options` are `architecture`, `schedule`, `seed` and `device`."""
    one_layer = at_layers(embeddings, [embeddings._one_layer(layer)])
    return trained_by(train_on_embeddings, data, one_layer, method, fit_on, **options)


def linear_probe(features: Features, labels: np.ndarray, rows: Arrays, **options: Any) -> Trained:
    """`options` are `neurons` (all by default), `l1`, `l2`, `schedule`, `seed` and `device`."""
    return trained_by(_linear, features, labels, rows, **options)


def _linear(
    features: Features,
    labels: np.ndarray,
    rows: Arrays,
    neurons: np.ndarray | None = None,
    checkpoint: Path | None = None,
    **options: Any,
) -> Arrays:
    from ppce.probes.linear import train_probe

    inputs = features if neurons is None else features.columns(neurons)
    probe = train_probe(inputs, labels, rows, checkpoint=checkpoint, **options)
    predictions = analysis.predict(inputs, rows["test"], probe["weights"], probe["bias"])
    return probe | {"predictions": predictions}


def dev_score(tokens: TokenStates, data: LabelledData, *, layer: int, **options: Any) -> float:
    """Of `fit_trial`. `options` are `method`, `probe` and `metric`."""
    return cached(_dev_score, kind="scores")(tokens.by_layer[layer], data, **options)


def _dev_score(states: np.ndarray, data: LabelledData, *, metric: str, **options: Any) -> float:
    dev, trial = TaskScorer(data, "dev"), fit_trial(states, data, metric=metric, **options)
    return float(dev.score(metric, trial.predict(states[dev.rows])))

"""`ppce.runs.probings` of release 0.1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ppce._compat.trainings import Arrays, Trained, trained_by
from ppce.data.numbers import NumberTask
from ppce.data.span_tasks import SpanTask
from ppce.data.trees import Tree
from ppce.embeddings.features import Features
from ppce.errors import InputError
from ppce.models.lazy_encoder import LazyEncoder
from ppce.postprocess.estimators import applied, fresh_copy
from ppce.postprocess.methods import Method
from ppce.postprocess.transformer import make_transformer
from ppce.probes.description_length import online_code
from ppce.probes.names import HIDDEN_LAYERS, Probe, estimator_named
from ppce.probes.schedule import Capacity, Schedule

_FEWEST_STEPS_OF_A_PORTION = 200


def lines(
    encoder: LazyEncoder, methods: Mapping[str, Method], *, untrained: bool
) -> dict[str, tuple[LazyEncoder, Method]]:
    """Each line of a figure, by label: its encoder and its method."""
    found = {label: (encoder, method) for label, method in methods.items()}
    if untrained:
        found["untrained"] = (encoder.with_options(untrained=True), "zscore")
    return found


class Inputs:
    """One layer's `states`, (rows, dim), as `values` after a method that is fitted on `train`."""

    def __init__(self, states: np.ndarray, method: Method, *, train: np.ndarray) -> None:
        self.transform = make_transformer(method)
        self.transform.fit(states[train])
        self.values = applied(self.transform, states)


def classifier(
    inputs: Inputs,
    labels: np.ndarray,
    rows: dict[str, np.ndarray],
    *,
    probe: Probe | Capacity,
    schedule: Schedule,
    seed: int,
    by_loss: bool = False,
    device: Any = None,
) -> Trained:
    """A scikit-learn estimator is fitted on class numbers."""
    if isinstance(probe, str) and probe in HIDDEN_LAYERS:
        probe = Capacity(hidden_layers=HIDDEN_LAYERS[probe])
    if not isinstance(probe, Capacity):
        return trained_by(_estimator, inputs.values, labels, rows, probe)
    options = {"schedule": schedule, "seed": seed, "by_loss": by_loss, "device": device}
    return trained_by(_classifier, inputs.values, labels, rows, capacity=probe, **options)


def _estimator(values: np.ndarray, labels: np.ndarray, rows: Arrays, probe: Probe) -> Arrays:
    X = {split: values[some] for split, some in rows.items()}
    fitted = fresh_copy(estimator_named(probe, numeric=False, rows=len(X["train"])))
    fitted.fit(X["train"], labels[rows["train"]])
    dev, test = (np.ravel(fitted.predict(X[split])) for split in ("dev", "test"))
    if len(test) != len(X["test"]) or not np.isin(test, labels).all():
        raise InputError(f"{probe!r} must give each row one class number. Use a classifier.")
    return {"predictions": test, "checks": np.array([[0, np.mean(dev == labels[rows["dev"]])]])}


def _classifier(*data: Any, checkpoint: Path | None = None, **options: Any) -> Arrays:
    from ppce.probes.classifier import train_classifier

    return train_classifier(*data, checkpoint=checkpoint, **options)


def description_length(
    inputs: Inputs, labels: np.ndarray, rows: dict[str, np.ndarray], **options: Any
) -> tuple[float, float]:
    """The training labels' online code under a linear probe, in bits, and its compression.

    `options` are `classifier`'s `schedule`, `seed` and `device`.
    """
    schedule: Schedule = options.pop("schedule")

    def bits(seen: np.ndarray, block: np.ndarray) -> float:
        # A small portion's epoch is a step or two, so it needs many more of them.
        steps = -(-len(seen) // schedule.batch_size)
        longer = replace(schedule, epochs=max(schedule.epochs, _FEWEST_STEPS_OF_A_PORTION // steps))
        portion = {"train": seen, "dev": rows["dev"], "test": block}
        more: dict[str, Any] = {"probe": "linear", "schedule": longer, "by_loss": True}
        return float(classifier(inputs, labels, portion, **more, **options).bits.sum())

    return online_code(rows["train"], int(labels.max()) + 1, bits, seed=options["seed"])


def structural(inputs: Inputs, trees: Sequence[Tree], rows: Arrays, **options: Any) -> np.ndarray:
    """The matrix B, (dim, rank). `options`: `target`, `rank`, `schedule`, `seed` and `device`."""
    return trained_by(_structural, inputs.values, trees, rows, **options).weights


def _structural(*data: Any, checkpoint: Path | None = None, **options: Any) -> Arrays:
    from ppce.probes.structural import train_structural

    return train_structural(*data, checkpoint=checkpoint, **options)


def edge(features: Features, task: SpanTask, **options: Any) -> Trained:
    """`options` are `mix_speed`, `schedule`, `seed` and `device`."""
    return trained_by(_edge, features, task, **options)


def _edge(*data: Any, checkpoint: Path | None = None, **options: Any) -> Arrays:
    from ppce.probes.edge import train_edge

    return train_edge(*data, checkpoint=checkpoint, **options)


def numeracy(task: NumberTask, embedder: np.ndarray | str, **options: Any) -> Trained:
    """`options` are `schedule`, `seed` and `device`."""
    return trained_by(_numeracy, task, embedder, **options)


def _numeracy(*data: Any, checkpoint: Path | None = None, **options: Any) -> Arrays:
    from ppce.probes.numeracy import train_numeracy

    return train_numeracy(*data, checkpoint=checkpoint, **options)

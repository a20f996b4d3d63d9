"""The lecture's probes, each kept in the cache under a checksum of what it is trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ppce._compat.trainings import Arrays, Trained, digest, kept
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
# Its own, so that a change to this probe leaves the costlier trainings in the cache.
_STRUCTURAL_RECIPE = 2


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

    @cached_property
    def checksum(self) -> str:
        return digest(self.values)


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
    """A scikit-learn estimator is fitted afresh, on class numbers, and never kept."""
    if isinstance(probe, str) and probe in HIDDEN_LAYERS:
        probe = Capacity(hidden_layers=HIDDEN_LAYERS[probe])
    if not isinstance(probe, Capacity):
        X = {split: inputs.values[some] for split, some in rows.items()}
        fitted = fresh_copy(estimator_named(probe, numeric=False, rows=len(X["train"])))
        fitted.fit(X["train"], labels[rows["train"]])
        dev, test = (np.ravel(fitted.predict(X[split])) for split in ("dev", "test"))
        if len(test) != len(X["test"]) or not np.isin(test, labels).all():
            raise InputError(f"{probe!r} must give each row one class number. Use a classifier.")
        return Trained(test, np.array([[0, np.mean(dev == labels[rows["dev"]])]]))
    options: dict[str, Any] = {"capacity": probe, "schedule": schedule, "seed": seed}

    def train(checkpoint: Path) -> Arrays:
        from ppce.probes.classifier import train_classifier

        more: dict[str, Any] = {"by_loss": by_loss, "device": device, "checkpoint": checkpoint}
        return train_classifier(inputs.values, labels, rows, **options, **more)

    task = [inputs.checksum, digest(labels, *rows.values())]
    return kept(["classifier", task, asdict(probe), asdict(schedule), seed, by_loss], train)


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


def structural(
    inputs: Inputs,
    trees: Sequence[Tree],
    rows: dict[str, np.ndarray],
    *,
    target: str,
    rank: int,
    schedule: Schedule,
    seed: int,
    device: Any = None,
) -> np.ndarray:
    """The probe's matrix B, (dim, rank)."""

    def train(checkpoint: Path) -> Arrays:
        from ppce.probes.structural import train_structural

        options: dict[str, Any] = {
            "target": target,
            "rank": rank,
            "schedule": schedule,
            "seed": seed,
        }
        return train_structural(
            inputs.values, trees, rows, device=device, checkpoint=checkpoint, **options
        )

    task = [inputs.checksum, digest(*(tree.heads for tree in trees), *rows.values())]
    return kept(
        ["structural", _STRUCTURAL_RECIPE, task, target, rank, asdict(schedule), seed], train
    ).weights


def edge(
    features: Features,
    task: SpanTask,
    *,
    mix_speed: float,
    schedule: Schedule,
    seed: int,
    device: Any = None,
) -> Trained:
    def train(checkpoint: Path) -> Arrays:
        from ppce.probes.edge import train_edge

        options: dict[str, Any] = {"mix_speed": mix_speed, "schedule": schedule, "seed": seed}
        return train_edge(features, task, device=device, checkpoint=checkpoint, **options)

    targets = digest(features.train, task.spans, task.labels, *task.splits.values())
    return kept(["edge", features.identity, targets, mix_speed, asdict(schedule), seed], train)


def numeracy(
    task: NumberTask,
    embedder: np.ndarray | str,
    *,
    schedule: Schedule,
    seed: int,
    device: Any = None,
) -> Trained:
    def train(checkpoint: Path) -> Arrays:
        from ppce.probes.numeracy import train_numeracy

        options: dict[str, Any] = {"schedule": schedule, "seed": seed, "device": device}
        return train_numeracy(task, embedder, checkpoint=checkpoint, **options)

    inputs = [task.numbers, embedder if isinstance(embedder, str) else digest(embedder)]
    examples = digest(task.inputs, task.targets, *task.rows.values())
    return kept(["numeracy", inputs, examples, asdict(schedule), seed], train)

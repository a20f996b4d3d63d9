"""`ppce.runs.probings` of release 0.1."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from ppce.data.numbers import NumberTask
from ppce.data.span_tasks import SpanTask
from ppce.data.trees import Tree
from ppce.embeddings.features import Features
from ppce.models.lazy_encoder import LazyEncoder
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method
from ppce.postprocess.transformer import make_transformer
from ppce.probes.classifier import Classified, train_classifier
from ppce.probes.edge import Mixed, train_edge
from ppce.probes.names import Probe
from ppce.probes.numeracy import train_numeracy
from ppce.probes.schedule import Capacity, Schedule
from ppce.probes.structural import TreeTask

Rows = dict[str, np.ndarray]

_FEWEST_STEPS_OF_A_PORTION = 200
_SHARES = np.array([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100]) / 100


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
    inputs: Inputs, labels: np.ndarray, rows: Rows, *, probe: Probe | Capacity, **options: Any
) -> Classified:
    shape = asdict(probe) if isinstance(probe, Capacity) else {"probe": probe}
    return train_classifier(inputs.values, labels, rows, **shape, **options)


def description_length(
    inputs: Inputs, labels: np.ndarray, rows: Rows, *, schedule: Schedule, **options: Any
) -> tuple[float, float]:
    """The training labels' online code under a linear probe, in bits, and its compression."""
    order = np.random.default_rng(options["seed"]).permutation(rows["train"])
    ends = np.unique(np.maximum(1, (_SHARES * len(order)).astype(int)))

    def bits(start: int, end: int) -> float:
        steps = -(-int(start) // schedule.batch_size)
        longer = replace(schedule, epochs=max(schedule.epochs, _FEWEST_STEPS_OF_A_PORTION // steps))
        part = {"train": order[:start], "dev": rows["dev"], "test": order[start:end]}
        more = {"schedule": longer, "by_loss": True, **options}
        return float(train_classifier(inputs.values, labels, part, **more).bits.sum())

    uniform = np.log2(int(labels.max()) + 1)
    length = ends[0] * uniform + sum(bits(*block) for block in pairwise(ends))
    return float(length), float(len(order) * uniform / length)


def structural(
    inputs: Inputs, trees: Sequence[Tree], rows: Rows, *, rank: int, **options: Any
) -> np.ndarray:
    """The matrix B, (dim, rank). `options` are `target`, `schedule`, `seed` and `device`."""
    from ppce._compat.probe_modules import StructuralProbe

    build = partial(StructuralProbe, inputs.values.shape[1], rank)
    return TreeTask(trees, rows).train(build, inputs.values, **options).weight.detach().numpy().T


def edge(features: Features, task: SpanTask, *, mix_speed: float, **options: Any) -> Mixed:
    """`options` are `schedule`, `seed` and `device`."""
    from ppce._compat.probe_modules import EdgeProbe

    return train_edge(partial(EdgeProbe, mix_speed=mix_speed), features, task, **options)


def numeracy(task: NumberTask, embedder: np.ndarray | str, **options: Any) -> SimpleNamespace:
    """`options` are `schedule`, `seed` and `device`."""
    dev, predictions = train_numeracy(task, embedder, **options)
    return SimpleNamespace(
        dev_score=-dev if task.metric == "rmse" else dev, predictions=predictions
    )

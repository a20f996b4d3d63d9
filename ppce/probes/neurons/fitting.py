"""Fit a linear probe on all layers' neurons: a converged elastic net, or by NeuroX's recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppce.embeddings.states.probe_input import Columns, Features, blocks
from ppce.probes.linguistic.tags import Tags
from ppce.probes.neurons.elastic_net import ElasticNet
from ppce.probes.neurons.losses import loss_of
from ppce.probes.training.schedule import Schedule

PENALTIES = (0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
# Enough for a score to settle. A ranking needs the weights themselves to.
SCORE_TOLERANCE = 0.2
RANKING_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class NeuronProbe:
    """A linear probe, whose outputs are `features @ weights.T + bias`.

    Attributes:
        weights: (classes, neurons), or (1, neurons) for numbers. 0 for a neuron that it can't read.
        bias: One for each output.
        pull: Each neuron's largest slope of the loss: how near an unused one is to being used.
        penalty: The one that dev chose.
        residual: How far the weights are from the minimum; see `ElasticNet.solve`.
        path: For each penalty that was tried, the neurons used, and the loss and score on dev.

    A probe trained by Adam has only the first two.
    """

    weights: np.ndarray
    bias: np.ndarray
    pull: np.ndarray | None = None
    penalty: float | None = None
    residual: float | None = None
    path: pd.DataFrame | None = None

    @property
    def used(self) -> int:
        """How many neurons have a weight."""
        return int(self.weights.any(axis=0).sum())

    def __repr__(self) -> str:
        how = "by Adam" if self.penalty is None else f"penalty {self.penalty:g}"
        return f"<NeuronProbe: uses {self.used:,} of {self.weights.shape[1]:,} neurons, {how}>"


def outputs_of(inputs: Any, rows: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    columns = weights.T.astype(np.float32)
    return np.concatenate([inputs[block] @ columns + bias for block in blocks(rows)])


def fit_elastic_net(
    features: Features,
    tags: Tags,
    neurons: np.ndarray | None,
    penalties: Iterable[float],
    tolerance: float,
) -> NeuronProbe:
    """See `NeuronAnalysis.fit`."""
    inputs = features if neurons is None else Columns(features, neurons)
    targets, centre, scale = _standardised(tags)
    net = ElasticNet(inputs, targets, tags.rows["train"])
    # A class that training lacks has no loss to compare.
    is_known = tags.are_numbers | (targets[tags.rows["dev"]] >= 0)

    def solve(penalty: float, tolerance: float) -> float:
        return net.solve(l1=penalty * net.spread, l2=penalty * net.spread**2, tolerance=tolerance)

    def uncentred() -> tuple[np.ndarray, np.ndarray]:
        return net.point.weights, net.point.bias - net.point.weights @ net.mean

    points, tried = [], []
    for penalty in sorted(penalties, reverse=True):
        solve(penalty, max(tolerance, SCORE_TOLERANCE))
        outputs = outputs_of(inputs, tags.rows["dev"], *uncentred())
        losses = loss_of(targets).values(outputs[is_known], targets[tags.rows["dev"]][is_known])
        points.append(net.point)
        tried.append(
            {
                "penalty": penalty,
                "neurons used": int(net.point.weights.any(axis=0).sum()),
                "dev loss": losses.mean(),
                "its standard error": losses.std() / len(losses) ** 0.5,
                f"dev {tags.metric}": tags.score(centre + scale * outputs, "dev"),
            }
        )
        if _has_levelled_off(path := pd.DataFrame(tried)):
            break

    best = path.loc[path["dev loss"].idxmin()]
    chosen = int(np.argmax(path["dev loss"] <= best["dev loss"] + best["its standard error"]))
    net.point, penalty = points[chosen], float(path["penalty"][chosen])
    residual, (weights, bias) = solve(penalty, tolerance), uncentred()
    return NeuronProbe(
        _widened(scale * weights, neurons, features.width),
        centre + scale * bias,
        _widened(np.abs(net.point.slopes), neurons, features.width).max(axis=0),
        penalty,
        residual,
        path.set_index("penalty"),
    )


def _has_levelled_off(path: pd.DataFrame) -> bool:
    """Gains are small at the path's start too, but there they grow from one penalty to the next."""
    gains = -np.diff(path["dev loss"])
    return len(gains) > 1 and gains[-1] < min(gains[-2], path["its standard error"].iloc[-1])


def fit_by_adam(
    features: Features,
    tags: Tags,
    neurons: np.ndarray | None,
    *,
    epochs: int,
    learning_rate: float,
    checkpoint: Path | None = None,
    **options: Any,
) -> NeuronProbe:
    """See `NeuronAnalysis.fit_adam`."""
    from ppce.probes.neurons.neurox_recipe import (
        train_probe,  # Here, so that a cached probe loads no torch.
    )

    inputs = features if neurons is None else features.columns(neurons)
    targets, centre, scale = _standardised(tags)
    schedule = Schedule(epochs=epochs, batch_size=512, learning_rate=learning_rate)
    found = train_probe(
        inputs, targets, tags.rows, schedule=schedule, checkpoint=checkpoint, **options
    )
    weights = _widened(scale * found["weights"], neurons, features.width)
    return NeuronProbe(weights, centre + scale * found["bias"])


def _standardised(tags: Tags) -> tuple[np.ndarray, float, float]:
    """Numbers are fitted as z-scores, so that their unit changes no penalty's meaning."""
    if not tags.are_numbers:
        return tags.values, 0.0, 1.0
    train = tags.values[tags.rows["train"]]
    centre, scale = float(train.mean()), float(train.std()) or 1.0
    return (tags.values - centre) / scale, centre, scale


def _widened(weights: np.ndarray, neurons: np.ndarray | None, width: int) -> np.ndarray:
    wide = np.zeros((len(weights), width), np.float32)
    wide[:, slice(None) if neurons is None else neurons] = weights
    return wide

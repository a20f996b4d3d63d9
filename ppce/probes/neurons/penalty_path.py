"""Fit the elastic net at one penalty after another, and let dev choose."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppce.embeddings.states.probe_input import blocks
from ppce.probes.linguistic.tags import Tags
from ppce.probes.neurons.elastic_net import ElasticNet
from ppce.probes.neurons.losses import loss_of
from ppce.support.errors import InputError

# Enough for a score to settle. A ranking needs the weights themselves to.
_SCORE_TOLERANCE = 0.2

Reader = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class NeuronProbe:
    """A linear probe, whose outputs are `features @ weights.T + bias`.

    Attributes:
        weights: (classes, neurons), or (1, neurons) for numbers. 0 for a neuron that it can't read.
        bias: One for each output.
        pull: Each neuron's largest slope of the loss: how near an unused one is to being used.
        penalty: The one that dev chose or, if that does not converge, the nearest stronger one.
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


def outputs_of(read: Reader, rows: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    columns = weights.T.astype(np.float32)
    return np.concatenate([read(block) @ columns + bias for block in blocks(rows)])


def fit_elastic_net(
    read: Reader, tags: Tags, penalties: Iterable[float], tolerance: float
) -> NeuronProbe:
    """On the neurons that `read` gives for some rows. See `NeuronAnalysis.fit`."""
    targets = tags.values
    net = ElasticNet(read, targets, tags.rows["train"])
    # A class that training lacks has no loss to compare.
    is_known = tags.are_numbers | (targets[tags.rows["dev"]] >= 0)

    def solve(penalty: float, tolerance: float) -> float:
        return net.solve(l1=penalty * net.spread, l2=penalty * net.spread**2, tolerance=tolerance)

    def uncentred() -> tuple[np.ndarray, np.ndarray]:
        return net.point.weights, net.point.bias - net.point.weights @ net.mean

    points, tried = [], []
    for penalty in sorted(penalties, reverse=True):
        solve(penalty, max(tolerance, _SCORE_TOLERANCE))
        outputs = outputs_of(read, tags.rows["dev"], *uncentred())
        losses = loss_of(targets).values(outputs[is_known], targets[tags.rows["dev"]][is_known])
        points.append(net.point)
        tried.append(
            {
                "penalty": penalty,
                "neurons used": int(net.point.weights.any(axis=0).sum()),
                "dev loss": losses.mean(),
                "its standard error": losses.std() / len(losses) ** 0.5,
                f"dev {tags.metric}": tags.score(outputs, "dev"),
            }
        )
        if _has_levelled_off(path := pd.DataFrame(tried)):
            break

    best = path.loc[path["dev loss"].idxmin()]
    chosen = int(np.argmax(path["dev loss"] <= best["dev loss"] + best["its standard error"]))
    # Weights that have not settled give a false ranking. A stronger penalty settles sooner.
    for place in range(chosen, -1, -1):
        net.point, penalty = points[place], float(path["penalty"][place])
        if (residual := solve(penalty, tolerance)) <= tolerance:
            pull = np.abs(net.point.slopes).max(axis=0)
            return NeuronProbe(*uncentred(), pull, penalty, residual, path.set_index("penalty"))
    raise InputError(
        f"The elastic net did not converge with the penalty {penalty:g}: its residual is "
        f"{residual:.2g}, above {tolerance:g}. Add a stronger one to penalties."
    )


def _has_levelled_off(path: pd.DataFrame) -> bool:
    """Gains are small at the path's start too, but there they grow from one penalty to the next."""
    gains = -np.diff(path["dev loss"])
    return len(gains) > 1 and gains[-1] < min(gains[-2], path["its standard error"].iloc[-1])

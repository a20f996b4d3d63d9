"""Fit the elastic net at one penalty after another, and let dev choose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppce.embeddings.states.probe_input import blocks
from ppce.probes.linguistic.tags import Tags
from ppce.probes.neurons import losses
from ppce.probes.neurons.elastic_net import ElasticNet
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


def outputs_of(read: Reader, rows: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    columns = weights.T.astype(np.float32)
    return np.concatenate([read(block) @ columns + bias for block in blocks(rows)])


def fit_elastic_net(
    read: Reader, tags: Tags, penalties: Sequence[float], tolerance: float
) -> NeuronProbe:
    """On the neurons that `read` gives. `penalties` begins with the strongest."""
    net = ElasticNet(read, tags.values, tags.rows["train"])
    dev_tags = tags.values[tags.rows["dev"]]
    # A class that training lacks has no loss to compare.
    is_known = tags.are_numbers | (dev_tags >= 0)
    if not is_known.any():
        raise InputError("No dev word has a tag that training has. Check the tags of both.")

    def solve(penalty: float, tolerance: float) -> float:
        return net.solve(l1=penalty * net.spread, l2=penalty * net.spread**2, tolerance=tolerance)

    points, tried = {}, {}
    for penalty in penalties:
        solve(penalty, max(tolerance, _SCORE_TOLERANCE))
        outputs = outputs_of(read, tags.rows["dev"], *net.weights_and_bias)
        dev_losses = losses.of_each_row(outputs[is_known], dev_tags[is_known])
        points[penalty] = net.point
        tried[penalty] = {
            "neurons used": int(net.point.weights.any(axis=0).sum()),
            "dev loss": dev_losses.mean(),
            "its standard error": dev_losses.std() / len(dev_losses) ** 0.5,
            f"dev {tags.metric}": tags.score(outputs, "dev"),
        }
        path = pd.DataFrame.from_dict(tried, orient="index").rename_axis("penalty")
        if _has_levelled_off(path):
            break

    best = path.loc[path["dev loss"].idxmin()]
    chosen = path.index[path["dev loss"] <= best["dev loss"] + best["its standard error"]].max()
    # Weights that have not settled give a false ranking. A stronger penalty settles sooner.
    for penalty in sorted(one for one in points if one >= chosen):
        net.point = points[penalty]
        if (residual := solve(penalty, tolerance)) <= tolerance:
            pull = np.abs(net.point.slopes).max(axis=0)
            return NeuronProbe(*net.weights_and_bias, pull, penalty, residual, path)
    raise InputError(
        f"The elastic net did not converge with the penalty {penalty:g}: its residual is "
        f"{residual:.2g}, above {tolerance:g}. Add a stronger one to penalties."
    )


def _has_levelled_off(path: pd.DataFrame) -> bool:
    """Gains are small at the path's start too, but there they grow from one penalty to the next."""
    gains = -np.diff(path["dev loss"])
    return len(gains) > 1 and gains[-1] < min(gains[-2], path["its standard error"].iloc[-1])

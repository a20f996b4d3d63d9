"""Minimise a linear probe's loss + l1 * sum |W| + l2 / 2 * sum W^2, by proximal Newton steps.

A step reads the training rows once, a block at a time, so they need not fit in memory. It then
minimises a quadratic model of the loss. The model is small: it has only the weights that are in
use or about to be, and its curvature comes from a sample of the rows. Its slope and the test of
convergence use every row and every weight, so the sample changes how fast the minimum is reached,
and not where it is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from ppce.embeddings.states.probe_input import Held, blocks
from ppce.postprocess.moments import Moments
from ppce.probes.neurons import losses
from ppce.probes.neurons.quadratic import Quadratic, violations
from ppce.support.progress import progress

_MAX_BYTES_SAMPLED = 1e9
_MAX_STEPS = 200
_MAX_HALVINGS = 20
_MAX_EFFORT = 8
_ROWS_PER_BLOCK = 256
_FIRST_SAMPLE = 2000
_FIRST_WEIGHTS = 500
# Of the objective, which comes from float32 products.
_ROUNDING = 1e-7


class Point(NamedTuple):
    """Weights (outputs, neurons), and what one reading of the training rows says of them.

    `bias` is for neurons less their training mean. The slopes are those of the loss alone.
    """

    weights: np.ndarray
    bias: np.ndarray
    outputs: np.ndarray
    loss: float
    slopes: np.ndarray
    bias_slopes: np.ndarray

    def objective(self, l1: float, l2: float) -> float:
        return float(self.loss + l1 * np.abs(self.weights).sum() + l2 / 2 * np.sum(self.weights**2))


class ElasticNet:
    """The problem of predicting `targets[rows]` from `read(rows)`, a float32 array.

    Integer targets are classes, and floats are numbers. `spread` is the median neuron's standard
    deviation. Each `solve` starts from the last one's answer, so take strong penalties first.
    """

    def __init__(
        self, read: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, rows: np.ndarray
    ) -> None:
        parts = (Moments.of(read(block), covariance=False) for block in blocks(rows))
        moments = sum(parts, next(parts))
        self.mean = mean = moments.mean.astype(np.float32)
        self._centred = Held(lambda places: read(rows[places]) - mean, len(rows))
        self._targets = targets[rows]
        spreads, varies = np.sqrt(moments.variance), moments.maximum > moments.minimum
        self.spread = float(np.median(spreads[varies])) if varies.any() else 1.0
        self._relative_spreads = np.where(varies, spreads / self.spread, 1)
        self._sample_size: float = _FIRST_SAMPLE
        # The sample decides only the way to the minimum, so its seed is no setting.
        self._rng = np.random.default_rng(0)
        bias = losses.best_constant(self._targets)
        self.point = self._at(np.zeros((len(bias), len(self.mean))), bias)

    @property
    def weights_and_bias(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the probe at `point`, for the neurons as `read` gives them."""
        return self.point.weights, self.point.bias - self.point.weights @ self.mean

    def _at(self, weights: np.ndarray, bias: np.ndarray) -> Point:
        count, columns = len(self._targets), weights.T.astype(np.float32)
        outputs = np.empty((count, len(bias)))
        slopes, bias_slopes = np.zeros_like(weights), np.zeros_like(bias)
        for places in gen_batches(count, _ROWS_PER_BLOCK):
            block = self._centred[places]
            outputs[places] = block @ columns + bias
            errors = losses.slopes(outputs[places], self._targets[places]) / count
            slopes += errors.T.astype(np.float32) @ block
            bias_slopes += errors.sum(axis=0)
        loss = float(losses.of_each_row(outputs, self._targets).mean())
        return Point(weights, bias, outputs, loss, slopes, bias_slopes)

    def solve(self, *, l1: float, l2: float, tolerance: float) -> float:
        """Move `point` to the minimum, and return the residual that is left.

        The residual is the largest violation of the conditions for a minimum, as a share of l1.
        Each neuron's is divided by its spread, relative to the median's, because its rounding
        errors grow with that. It is above `tolerance` if the steps have run out.
        """
        units = l1 * self._relative_spreads
        effort, last_residual = 1, np.inf
        label = f"Fitting an elastic net on {len(self.mean):,} neurons"
        with progress(label, unit="steps") as advance:
            for step in range(_MAX_STEPS + 1):
                now = self.point
                faults = violations(now.weights, now.slopes + l2 * now.weights, l1) / units
                residual = float(max(faults.max(), np.abs(now.bias_slopes).max() / l1))
                if residual <= tolerance or step == _MAX_STEPS:
                    break
                # Nearly equal neurons, such as GPT-2's huge ones, make a flat valley. FISTA gathers
                # speed along it, so one long run goes much further than several short ones.
                if residual > 0.8 * last_residual:
                    effort = min(2 * effort, _MAX_EFFORT)
                free, last_residual = _working_set(now.weights, faults), residual
                self._step(free, l1, l2, allowed=residual / 5 * units, effort=effort)
                advance(1)
        return residual

    def _step(
        self, free: np.ndarray, l1: float, l2: float, *, allowed: np.ndarray, effort: int
    ) -> None:
        now, columns = self.point, np.flatnonzero(free.any(axis=0))
        a, b = losses.curvature(now.outputs, self._targets)
        places, shares = self._sample((a - b**2).sum(axis=1), len(columns))
        X = np.empty((len(places), len(columns)), np.float32)
        for part in gen_batches(len(places), _ROWS_PER_BLOCK):
            X[part] = self._centred[places[part]].take(columns, axis=1)
        scaled = a[places] * shares[:, None], b[places] * shares[:, None] ** 0.5
        model = Quadratic(X, *scaled, free=free[:, columns], l2=l2)
        # The model may cost as much as six readings of the rows, or more if that is little.
        steps = int(np.clip(6 * max(len(a) * len(self.mean), 1e7) / X.size, 40, 1000))
        weights, move = now.weights[:, columns], np.zeros_like(now.weights)
        move[:, columns], bias_move = model.best_move(
            weights,
            now.slopes[:, columns] + l2 * weights,
            now.bias_slopes,
            l1=l1,
            allowed=allowed[columns],
            steps=effort * steps,
        )
        for length in 0.5 ** np.arange(_MAX_HALVINGS):
            new = self._at(now.weights + length * move, now.bias + length * bias_move)
            if new.objective(l1, l2) <= now.objective(l1, l2) * (1 + _ROUNDING):
                self.point = new
                break
        # If the loss bends more along this move than the sample foretold, the sample is too small.
        change, ridge = (new.outputs - now.outputs) / length, l2 * np.sum(move**2)
        bends = (a * change**2).sum(axis=1) - (b * change).sum(axis=1) ** 2
        if bends.mean() + ridge > 1.4 * (bends[places] @ shares + ridge):
            self._sample_size *= 1.5

    def _sample(self, curvatures: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, mostly those that the probe is unsure of, and the share each stands for."""
        importance = curvatures + curvatures.mean() / 50 + 1e-12
        size = min(self._sample_size, _MAX_BYTES_SAMPLED / 4 / width)
        chances = np.minimum(1, size * importance / importance.sum())
        places = np.flatnonzero(self._rng.random(len(chances)) < chances)
        return places, 1 / (chances[places] * len(chances))


def _working_set(weights: np.ndarray, faults: np.ndarray) -> np.ndarray:
    """The weights in use, and at most as many more: those that are most wrongly at zero."""
    free = weights != 0
    waiting = np.where(free, 0, faults).ravel()
    worst = np.argsort(-waiting, kind="stable")[: max(_FIRST_WEIGHTS, int(free.sum()))]
    free.flat[worst[waiting[worst] > 0]] = True
    return free

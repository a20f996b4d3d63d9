"""A quadratic model of a linear probe's loss, and its minimum under an L1 penalty."""

import numpy as np
from sklearn.utils import gen_batches

# A block of rows is used twice, and should still be in the processor's cache the second time.
_BYTES_PER_BLOCK = 2_500_000


def violations(weights: np.ndarray, slopes: np.ndarray, l1: float | np.ndarray) -> np.ndarray:
    """How far each weight is from the conditions of Karush, Kuhn and Tucker for a minimum.

    There, the slope of the smooth part cancels that of l1 * |w|, and is at most l1 where w is 0.
    """
    at_zero = np.maximum(np.abs(slopes) - l1, 0)
    return np.where(weights == 0, at_zero, np.abs(slopes + l1 * np.sign(weights)))


class Quadratic:
    """The curvature of a loss over the rows X, plus l2 / 2 * sum W^2.

    Row i has the Hessian diag(a[i]) - outer(b[i], b[i]) in its outputs. The variables are the
    weights that `free` marks, (outputs, neurons), and then the biases, all in one vector.
    """

    def __init__(
        self, X: np.ndarray, a: np.ndarray, b: np.ndarray, *, free: np.ndarray, l2: float
    ) -> None:
        self._X, self._a, self._b = X, a.astype(np.float32), b.astype(np.float32)
        self._free, self._l2 = free, l2
        own = np.maximum(a - b**2, 0).astype(np.float32)
        totals = own.sum(axis=0) + 1e-9
        # Each output measures the neurons from their mean over the rows that it is unsure of.
        # Otherwise every weight would pull on the bias, and all steps would have to be short.
        self._centres = own.T @ X / totals[:, None]
        squares = sum(own[rows].T @ X[rows] ** 2 for rows in gen_batches(len(X), 256))
        spreads = np.maximum(squares - totals[:, None] * self._centres**2, 0)
        # Unlike a weight, a bias has no correlated neighbours, so it can take longer steps.
        self._diagonal = self._vector(spreads + l2, totals / 3)

    def _vector(self, weights: np.ndarray | float, bias: np.ndarray | float) -> np.ndarray:
        weights = np.broadcast_to(weights, self._free.shape)[self._free]
        return np.concatenate([weights, np.broadcast_to(bias, len(self._free))], dtype=float)

    def _weights_and_bias(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = np.zeros(self._free.shape)
        weights[self._free], bias = np.split(vector, [-len(weights)])
        return weights, bias - (weights * self._centres).sum(axis=1)

    def _slopes(self, of_weights: np.ndarray, of_bias: np.ndarray) -> np.ndarray:
        return self._vector(of_weights - of_bias[:, None] * self._centres, of_bias)

    def _hessian_times(self, vector: np.ndarray) -> np.ndarray:
        weights, bias = self._weights_and_bias(vector)
        columns, offsets = weights.T.astype(np.float32, order="C"), bias.astype(np.float32)
        of_weights, of_bias = np.zeros(weights.shape, np.float32), np.zeros(len(bias))
        for rows in gen_batches(len(self._X), max(1, _BYTES_PER_BLOCK // (self._X[0].nbytes or 1))):
            X, a, b = self._X[rows], self._a[rows], self._b[rows]
            outputs = X @ columns + offsets
            pulls = a * outputs - b * np.vecdot(b, outputs)[:, None]
            of_weights += pulls.T @ X
            of_bias += pulls.sum(axis=0)
        return self._slopes(of_weights + self._l2 * weights, of_bias)

    def best_move(
        self,
        weights: np.ndarray,
        slopes: np.ndarray,
        bias_slopes: np.ndarray,
        *,
        l1: float,
        allowed: np.ndarray,
        steps: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The change to `weights` and to the bias that minimises the model plus l1 * sum |W|.

        This is FISTA (Beck and Teboulle, 2009), scaled by the Hessian's diagonal, with restarts
        (O'Donoghue and Candès, 2015). It takes at most `steps`, and ends once no neuron's
        violation is above `allowed`.
        """
        penalties, limits = self._vector(l1, 0), self._vector(allowed, np.median(allowed))
        start = point = ahead = self._vector(weights, 0)
        slope = slope_ahead = self._slopes(slopes, bias_slopes)
        stiffness, age = 8.0, 0
        for _ in range(steps):
            scale = stiffness * self._diagonal
            target = ahead - slope_ahead / scale
            new = np.sign(target) * np.maximum(np.abs(target) - penalties / scale, 0)
            step = new - ahead
            bend = self._hessian_times(step)
            if step @ bend > step @ (scale * step):  # The step was too long to be sure of a gain.
                stiffness *= 2
                continue
            age = 0 if (scale * step) @ (new - point) < 0 else age + 1
            momentum, new_slope = age / (age + 3), slope_ahead + bend
            ahead = new + momentum * (new - point)
            slope_ahead = new_slope + momentum * (new_slope - slope)
            point, slope, stiffness = new, new_slope, 0.9 * stiffness
            if (violations(point, slope, penalties) <= limits).all():
                break
        return self._weights_and_bias(point - start)

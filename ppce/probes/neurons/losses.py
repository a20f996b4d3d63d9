"""The two losses of a linear probe, with the derivatives that Newton's method needs.

`outputs` is (rows, classes), or (rows, 1) for numbers. `targets` is (rows,).
"""

import numpy as np
from scipy.special import log_softmax, softmax


class CrossEntropy:
    """Of class numbers. Each from 0 to the largest must occur in training."""

    def best_constant(self, targets: np.ndarray) -> np.ndarray:
        return np.log(np.bincount(targets) / len(targets))

    def values(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -log_softmax(outputs, axis=1)[np.arange(len(outputs)), targets]

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        errors = softmax(outputs, axis=1)
        errors[np.arange(len(outputs)), targets] -= 1
        return errors

    def curvature(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays a and b, for which row i's Hessian is diag(a[i]) - outer(b[i], b[i])."""
        chances = softmax(outputs, axis=1)
        return chances, chances


class SquaredError:
    """Half the squared distance from a number."""

    def best_constant(self, targets: np.ndarray) -> np.ndarray:
        return targets.mean(keepdims=True)

    def values(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs[:, 0] - targets) ** 2 / 2

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return outputs - targets[:, None]

    def curvature(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(outputs), np.zeros_like(outputs)


def loss_of(targets: np.ndarray) -> CrossEntropy | SquaredError:
    """Floats are numbers, and integers are classes."""
    return SquaredError() if targets.dtype.kind == "f" else CrossEntropy()

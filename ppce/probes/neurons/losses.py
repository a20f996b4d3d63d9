"""The two losses of a linear probe, with the derivatives that Newton's method needs.

Integer targets are classes, and their loss is the cross-entropy. Floats are numbers, and theirs is
half the squared error. `outputs` is (rows, classes), or (rows, 1) for numbers.
"""

import numpy as np
from scipy.special import log_softmax, softmax


def best_constant(targets: np.ndarray) -> np.ndarray:
    """The output with the least loss. Each class from 0 to the largest must occur."""
    if targets.dtype.kind == "f":
        return targets.mean(keepdims=True)
    return np.log(np.bincount(targets) / len(targets))


def of_each_row(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if targets.dtype.kind == "f":
        return (outputs[:, 0] - targets) ** 2 / 2
    return -log_softmax(outputs, axis=1)[np.arange(len(outputs)), targets]


def slopes(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if targets.dtype.kind == "f":
        return outputs - targets[:, None]
    return softmax(outputs, axis=1) - (targets[:, None] == np.arange(outputs.shape[1]))


def curvature(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays a and b, for which row i's Hessian is diag(a[i]) - outer(b[i], b[i])."""
    if targets.dtype.kind == "f":
        return np.ones_like(outputs), np.zeros_like(outputs)
    chances = softmax(outputs, axis=1)
    return chances, chances

"""The probes that can be asked for by name.

"linear" is ridge or logistic regression along a path of L2 penalties, whatever the features' scale.
A probe with one fixed penalty, or one that stops before it has converged, would favour the method
whose scale suits it. So penalties are multiples of the median neuron's variance, and each problem
is solved in the basis of the features' covariance, where it is well conditioned. With fewer rows
than neurons, that basis has only as many directions as there are rows.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ppce.postprocess.estimators import by_label
from ppce.postprocess.moments import Moments
from ppce.support.errors import unknown

# A probe's name, or a scikit-learn estimator.
Probe = Any

HIDDEN_LAYERS = {"linear": 0, "mlp1": 1, "mlp2": 2}
_NEIGHBOURS = 10
_HIDDEN_UNITS = 1000
RIDGE_PENALTIES = 1000 / 3.0 ** np.arange(16)
LOGISTIC_PENALTIES = 10 / 4.0 ** np.arange(10)


def probe_name(name: str) -> str:
    if name.strip().lower() not in (names := [*HIDDEN_LAYERS, "knn", "mean-difference"]):
        raise unknown("probe", name, names)
    return name.strip().lower()


def named_probes(probes: Probe | Iterable[Probe] | Mapping[str, Probe]) -> dict[str, Probe]:
    """Each probe under the label that it gets in tables and figures."""
    return by_label(probes, "probe", probe_name, needs="predict")


def estimator_named(probe: Probe, *, numeric: bool, rows: int) -> Any:
    """scikit-learn's for any name but linear, on that many training rows. The user's own passes."""
    from sklearn import neighbors, neural_network

    if not isinstance(probe, str):
        return probe
    if probe == "mean-difference":
        return neighbors.NearestCentroid()
    if probe == "knn":
        nearest = neighbors.KNeighborsRegressor if numeric else neighbors.KNeighborsClassifier
        return nearest(min(_NEIGHBOURS, rows), metric="cosine")
    network = neural_network.MLPRegressor if numeric else neural_network.MLPClassifier
    return network([_HIDDEN_UNITS] * HIDDEN_LAYERS[probe])


class Linear(NamedTuple):
    """`weights` is (dim,) for a number, or (dim, classes)."""

    mean: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    penalty: float

    def outputs(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean) @ self.weights.astype(np.float32) + self.bias

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.outputs(X) if self.weights.ndim == 1 else self.outputs(X).argmax(axis=1)

    @property
    def is_logistic(self) -> bool:
        """Only then are its outputs logits. The difference of means has no penalty."""
        return self.weights.ndim == 2 and self.penalty > 0

    def losses(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's log loss. It is 0 for a class that training lacked, which no fit can help."""
        logs = log_softmax(self.outputs(X), axis=1)[np.arange(len(y)), y]
        return np.where((y >= 0) & np.isfinite(logs), -logs, 0)

    def among(self, present: np.ndarray, classes: int) -> "Linear":
        """For that many classes, of which it knows those `present` and never guesses another."""
        weights, bias = np.zeros((len(self.mean), classes)), np.full(classes, -np.inf)
        weights[:, present], bias[present] = self.weights, self.bias
        return self._replace(weights=weights, bias=bias)


def mean_difference(X: np.ndarray, y: np.ndarray) -> Linear:
    """The class whose mean is nearest. For two, the direction is the difference of their means."""
    mean = X.mean(axis=0, dtype=np.float64)
    centres = np.stack([X[y == one].mean(axis=0, dtype=np.float64) for one in range(y.max() + 1)])
    centres -= mean
    # After LEACE the means differ by rounding alone, which could still carry the label.
    if np.linalg.norm(centres) <= 1e-5 * np.sqrt(np.einsum("ij,ij", X, X, dtype=float) / len(X)):
        shares = np.bincount(y) / len(y)
        return Linear(mean.astype(np.float32), np.zeros_like(centres.T), shares, 0.0)
    return Linear(mean.astype(np.float32), centres.T, -np.vecdot(centres, centres) / 2, 0.0)


class _Problem:
    def __init__(self, X: np.ndarray) -> None:
        moments = Moments.of(X)
        self.mean = moments.mean.astype(np.float32)
        self.values, self.basis = moments.spectrum
        self.rotated = (X - self.mean) @ self.basis.astype(np.float32)
        varying = moments.variance[moments.maximum > moments.minimum]
        self.typical_variance = float(np.median(varying)) if len(varying) else 1.0


def ridge_path(
    X: np.ndarray, y: np.ndarray, penalties: Iterable[float] = RIDGE_PENALTIES
) -> Iterator[Linear]:
    """Each minimises the mean squared error plus penalty * |w|^2."""
    problem = _Problem(X)
    covariance = np.einsum("i,ij->j", y - y.mean(), problem.rotated) / len(y)
    for penalty in (multiple * problem.typical_variance for multiple in penalties):
        weights = problem.basis @ (covariance / (problem.values + penalty))
        yield Linear(problem.mean, weights, np.array(y.mean()), penalty)


def logistic_path(
    X: np.ndarray, y: np.ndarray, penalties: Iterable[float] = LOGISTIC_PENALTIES
) -> Iterator[Linear]:
    """Each minimises the mean cross-entropy plus penalty / 2 * |W|^2. `y` has class numbers."""
    problem = _Problem(X)
    # In the covariance's basis, with the bias as a last row.
    solution = np.zeros((len(problem.values) + 1, y.max() + 1))
    solution[-1] = np.log(np.bincount(y) / len(y))
    for penalty in (multiple * problem.typical_variance for multiple in penalties):
        solution = _solve_logistic(problem, y, penalty, solution)
        yield Linear(problem.mean, problem.basis @ solution[:-1], solution[-1], penalty)


def _solve_logistic(
    problem: _Problem, y: np.ndarray, penalty: float, start: np.ndarray
) -> np.ndarray:
    X, rows = problem.rotated, np.arange(len(y))

    def log_chances(solution: np.ndarray) -> np.ndarray:
        """(classes, rows). On few rows, scipy's log_softmax would take a third of the time."""
        logits = (X @ solution[:-1].astype(np.float32)).T.astype(float, order="C")
        logits += solution[-1][:, None]
        logits -= logits.max(axis=0)
        return logits - np.log(np.exp(logits).sum(axis=0))

    chances = np.exp(log_chances(start))
    curvature = (chances * (1 - chances)).mean(axis=1) + 1e-6
    step = np.vstack([np.outer(problem.values, curvature) + penalty, curvature]) ** -0.5

    def loss_and_gradient(moves: np.ndarray) -> tuple[float, np.ndarray]:
        solution = start + step * moves.reshape(step.shape)
        logs, weights = log_chances(solution), solution[:-1]
        errors = np.exp(logs)
        errors[y, rows] -= 1
        slope = (errors.astype(np.float32) @ X).T / len(y) + penalty * weights
        loss = penalty / 2 * np.vdot(weights, weights) - logs[y, rows].sum() / len(y)
        return loss, (step * np.vstack([slope, errors.sum(axis=1) / len(y)])).ravel()

    options = {"ftol": 1e-6, "gtol": 1e-5, "maxiter": 500}
    found = minimize(
        loss_and_gradient, np.zeros(step.size), jac=True, method="L-BFGS-B", options=options
    )
    return start + step * found.x.reshape(step.shape)

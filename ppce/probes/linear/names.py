"""The probes that can be asked for by name."""

from collections.abc import Iterable, Mapping
from typing import Any

from ppce.postprocess.estimators import by_label
from ppce.probes.training.schedule import Capacity
from ppce.support.errors import unknown

# A probe's name, or a scikit-learn estimator.
Probe = Any

MEAN_DIFFERENCE = "mean-difference"
HIDDEN_LAYERS = {"linear": 0, "mlp1": 1, "mlp2": 2}
NAMES = (*HIDDEN_LAYERS, "knn", MEAN_DIFFERENCE)
_NEIGHBOURS = 10


def probe_name(name: str) -> str:
    if name.strip().lower() not in NAMES:
        raise unknown("probe", name, NAMES)
    return name.strip().lower()


def named_probes(probes: Probe | Iterable[Probe] | Mapping[str, Probe]) -> dict[str, Probe]:
    """Each probe under the label that it gets in tables and figures."""
    return by_label(probes, "probe", probe_name, needs="predict")


def estimator_named(probe: Probe, *, numeric: bool, rows: int) -> Any:
    """scikit-learn's for knn, mlp1 and mlp2, on that many training rows. The user's own passes."""
    from sklearn import neighbors, neural_network

    if not isinstance(probe, str):
        return probe
    if probe == MEAN_DIFFERENCE:
        return neighbors.NearestCentroid()
    if probe == "knn":
        nearest = neighbors.KNeighborsRegressor if numeric else neighbors.KNeighborsClassifier
        return nearest(min(_NEIGHBOURS, rows), metric="cosine")
    network = neural_network.MLPRegressor if numeric else neural_network.MLPClassifier
    return network([Capacity.width] * HIDDEN_LAYERS[probe])

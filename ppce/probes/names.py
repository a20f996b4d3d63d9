"""The probes that a task of the user's own can be tried with."""

from collections.abc import Iterable, Mapping
from typing import Any

from ppce.errors import unknown
from ppce.postprocess.estimators import by_label

# A probe's name, or a scikit-learn estimator.
Probe = Any

NAMES = ("linear", "knn")


def probe_name(name: str) -> str:
    if name.strip().lower() not in NAMES:
        raise unknown("probe", name, NAMES)
    return name.strip().lower()


def named_probes(probes: Probe | Iterable[Probe] | Mapping[str, Probe]) -> dict[str, Probe]:
    """Each probe under the label that it gets in tables and figures."""
    return by_label(probes, "probe", probe_name, needs="predict")

"""The probe that Adam trains: linear, as in NeuroX, or with Hewitt and Liang's hidden layers."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ppce.cache import cached
from ppce.postprocess.estimators import fresh_copy
from ppce.probes.layerwise.solvers import HIDDEN_LAYERS, Probe, estimator_named, probe_name
from ppce.probes.neurons import losses
from ppce.probes.training.schedule import Schedule
from ppce.probes.training.trainer import train, usual_loss
from ppce.support.errors import InputError


class Classified(NamedTuple):
    dev_score: float
    predictions: np.ndarray
    bits: np.ndarray = np.empty(0)


def train_classifier(
    features: np.ndarray,
    labels: np.ndarray,
    rows: dict[str, np.ndarray],
    *,
    probe: Probe = "linear",
    schedule: Schedule,
    seed: int = 0,
    by_loss: bool = False,
    device: Any = None,
    **capacity: Any,
) -> Classified:
    """Train a probe on frozen vectors, and keep its best epoch on dev. The result is cached.

    Args:
        features: (rows, dim), in float32.
        labels: Each row's class number; -1 for a class that training lacks.
        rows: The numbers of the rows in "train", "dev" and "test".
        probe: "linear", "mlp1" or "mlp2", the shape of a network that Adam trains by `schedule`
            from `seed`; or "knn" or a scikit-learn classifier, which is just fitted.
        by_loss: Choose the epoch by dev's cross-entropy, and not by its accuracy.
        **capacity: A network's `width` (1,000), `dropout` (0) and `weight_decay` (0).

    Returns:
        Its `dev_score`, its `predictions` for the test rows and, for a network, the `bits` that
        each test label costs under it.

    Example:
        >>> trained = train_classifier(X, y, rows, probe="mlp1", width=45, schedule=schedule)
        >>> np.mean(trained.predictions == y[rows["test"]])
    """
    if not isinstance(probe, str) or (probe := probe_name(probe)) not in HIDDEN_LAYERS:
        if capacity:
            raise InputError(f"{min(capacity)} is for the probes {', '.join(HIDDEN_LAYERS)} alone.")
        return cached(_fit_estimator, kind="trainings")(features, labels, rows, probe)
    decay = capacity.pop("weight_decay", 0)
    dev_score, test = train_adam_probe(
        features,
        labels,
        rows,
        dim=features.shape[1],
        hidden=[capacity.pop("width", 1000)] * HIDDEN_LAYERS[probe],
        penalty=lambda net: decay and decay / 2 * sum(p.square().sum() for p in net.parameters()),
        by_loss=by_loss,
        keep=lambda _, logits: (logits.argmax(axis=1), _bits(logits, labels[rows["test"]])),
        schedule=schedule,
        seed=seed,
        device=device,
        **capacity,
    )
    return Classified(dev_score, *test)


def train_adam_probe(
    features: Any,
    labels: np.ndarray,
    rows: dict[str, np.ndarray],
    *,
    dim: int,
    hidden: Sequence[int] = (),
    dropout: float = 0.0,
    penalty: Callable[[Any], Any],
    by_loss: bool = False,
    **training: Any,
) -> tuple[float, Any]:
    """`trainer.train` for `features[some_rows]`, with `penalty(probe)` added to the loss.

    `labels` are class numbers or, as floats, numbers to predict. Dropout is on the input too.
    """
    are_numbers, dev = labels.dtype.kind == "f", labels[rows["dev"]]
    targets = labels.astype(np.float32 if are_numbers else np.int64)

    def build() -> Any:
        from torch import nn

        widths = [dim, *hidden]
        steps: list[nn.Module] = [nn.Dropout(dropout)]
        for inputs, outputs in pairwise(widths):
            steps += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
        classes = 1 if are_numbers else int(labels.max()) + 1
        return nn.Sequential(*steps, zeroed_linear(widths[-1], classes))

    def score(outputs: np.ndarray) -> float:
        if are_numbers:
            return float(-losses.of_each_row(outputs, dev).mean())
        return float(-_bits(outputs, dev).mean() if by_loss else np.mean(outputs.argmax(1) == dev))

    return train(
        build,
        lambda some: [features[some], targets[some]],
        rows,
        loss=lambda probe, *batch: usual_loss(probe, *batch) + penalty(probe),
        score=score,
        label=f"Training a probe on {dim:,} neurons",
        **training,
    )


def zeroed_linear(inputs: int, outputs: int, device: Any = None) -> Any:
    """It begins by giving all classes the same chance, whatever the scale of its inputs."""
    from torch import nn

    layer = nn.Linear(inputs, outputs, device=device)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _bits(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What each label costs. A class that training lacks is not counted."""
    return np.where(labels >= 0, losses.of_each_row(logits, labels), 0) / np.log(2)


def _fit_estimator(
    features: np.ndarray, labels: np.ndarray, rows: dict[str, np.ndarray], probe: Probe
) -> Classified:
    fitted = fresh_copy(estimator_named(probe, numeric=False, rows=len(rows["train"])))
    fitted.fit(features[rows["train"]], labels[rows["train"]])
    dev, test = (np.ravel(fitted.predict(features[rows[split]])) for split in ("dev", "test"))
    if len(test) != len(rows["test"]) or not np.isin(test, labels).all():
        raise InputError(f"{probe!r} must give each row one class number. Use a classifier.")
    return Classified(float(np.mean(dev == labels[rows["dev"]])), test)

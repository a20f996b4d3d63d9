"""Hewitt and Liang's (2019) probes: linear, or with one or two hidden layers."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppce.cache import cached
from ppce.embeddings.states.probe_input import blocks
from ppce.postprocess.estimators import fresh_copy
from ppce.probes.linear.names import HIDDEN_LAYERS, Probe, estimator_named, probe_name
from ppce.probes.training.schedule import Capacity, Schedule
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
        probe: "linear", "mlp1" or "mlp2", which are trained by `schedule` from `seed`; or "knn"
            or a scikit-learn classifier, which is just fitted.
        by_loss: Choose the epoch by dev's cross-entropy, and not by its accuracy.
        **capacity: A network's `width` (1,000), `dropout` (0) and `weight_decay` (0).

    Returns:
        Its `dev_score`, its `predictions` for the test rows and, for a network, the `bits` that
        each test label costs under it.

    Example:
        >>> trained = train_classifier(X, y, rows, probe="mlp1", width=45, schedule=schedule)
        >>> np.mean(trained.predictions == y[rows["test"]])
    """
    if isinstance(probe, str) and (probe := probe_name(probe)) in HIDDEN_LAYERS:
        shape = Capacity(**{"hidden_layers": HIDDEN_LAYERS[probe]} | capacity)
        return _network(features, labels, rows, shape, schedule, seed, by_loss, device)
    if capacity:
        raise InputError(f"{min(capacity)} is for the probes {', '.join(HIDDEN_LAYERS)} alone.")
    return _estimator(features, labels, rows, probe)


@partial(cached, kind="trainings")
def _estimator(
    features: np.ndarray, labels: np.ndarray, rows: dict[str, np.ndarray], probe: Probe
) -> Classified:
    fitted = fresh_copy(estimator_named(probe, numeric=False, rows=len(rows["train"])))
    fitted.fit(features[rows["train"]], labels[rows["train"]])
    dev, test = (np.ravel(fitted.predict(features[rows[split]])) for split in ("dev", "test"))
    if len(test) != len(rows["test"]) or not np.isin(test, labels).all():
        raise InputError(f"{probe!r} must give each row one class number. Use a classifier.")
    return Classified(float(np.mean(dev == labels[rows["dev"]])), test)


@partial(cached, kind="trainings")
def _network(
    features: np.ndarray,
    labels: np.ndarray,
    rows: dict[str, np.ndarray],
    capacity: Capacity,
    schedule: Schedule,
    seed: int,
    by_loss: bool,
    device: Any,
    checkpoint: Path | None = None,
) -> Classified:
    import torch
    from torch import nn
    from torch.nn import functional

    from ppce.probes.training.loop import train, zeroed_linear
    from ppce.support.devices import choose_device

    device = choose_device(device)
    targets = torch.tensor(labels, device=device)

    def build() -> Any:
        widths = [features.shape[1], *[capacity.width] * capacity.hidden_layers]
        steps: list[nn.Module] = [nn.Dropout(capacity.dropout)]
        for inputs, outputs in pairwise(widths):
            steps += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(capacity.dropout)]
        # It starts at the uniform code, whatever the features' scale.
        return nn.Sequential(*steps, zeroed_linear(widths[-1], int(labels.max()) + 1))

    def logits(probe: Any, batch: np.ndarray) -> torch.Tensor:
        return probe(torch.from_numpy(features[batch]).to(device))

    def loss(probe: Any, batch: np.ndarray) -> torch.Tensor:
        error = functional.cross_entropy(logits(probe, batch), targets[batch])
        if not capacity.weight_decay:
            return error
        return error + capacity.weight_decay / 2 * sum(p.square().sum() for p in probe.parameters())

    @torch.no_grad()
    def outcome(probe: Any, split: str) -> tuple[np.ndarray, np.ndarray]:
        found = torch.cat([logits(probe, block) for block in blocks(rows[split])])
        nats = functional.cross_entropy(
            found, targets[rows[split]], ignore_index=-1, reduction="none"
        )
        return found.argmax(1).cpu().numpy(), nats.cpu().numpy() / np.log(2)

    def dev_score(probe: Any) -> float:
        guesses, bits = outcome(probe, "dev")
        return float(-bits.mean() if by_loss else np.mean(guesses == labels[rows["dev"]]))

    probe, history = train(
        build,
        loss,
        dev_score,
        rows=rows["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label="Training a probe",
    )
    return Classified(history.best_score, *outcome(probe, "test"))

"""Hewitt and Liang's (2019) probes: linear, or with one or two hidden layers."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ppce.devices import choose_device
from ppce.embeddings.features import blocks
from ppce.probes.schedule import Capacity, Schedule
from ppce.probes.training import train, zeroed_linear


def _network(dim: int, classes: int, capacity: Capacity) -> nn.Module:
    widths = [dim, *[capacity.width] * capacity.hidden_layers]
    steps: list[nn.Module] = [nn.Dropout(capacity.dropout)]
    for inputs, outputs in pairwise(widths):
        steps += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(capacity.dropout)]
    # It starts at the uniform code, whatever the features' scale.
    return nn.Sequential(*steps, zeroed_linear(widths[-1], classes))


def train_classifier(
    features: np.ndarray,
    labels: np.ndarray,
    rows: dict[str, np.ndarray],
    *,
    capacity: Capacity,
    schedule: Schedule,
    seed: int,
    by_loss: bool = False,
    device: Any = None,
    checkpoint: Path | None = None,
) -> dict[str, np.ndarray]:
    """For each test row, `predictions` and the `bits` that its label costs; and `checks`.

    The best epoch by dev's accuracy is kept or, with `by_loss`, by its cross-entropy.
    """
    device = choose_device(device)
    targets = torch.tensor(labels, device=device)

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
        lambda: _network(features.shape[1], int(labels.max()) + 1, capacity),
        loss,
        dev_score,
        rows=rows["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label="Training a probe",
    )
    predictions, bits = outcome(probe, "test")
    return {"predictions": predictions, "bits": bits, "checks": np.array(history.checks)}

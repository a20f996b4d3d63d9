"""The elastic-net linear probe of Linguistic Correlation Analysis (Dalvi et al., 2019)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ppce.devices import choose_device
from ppce.embeddings.features import blocks
from ppce.probes.schedule import Schedule
from ppce.probes.training import train, zeroed_linear


def train_probe(
    features: Any,
    labels: np.ndarray,
    rows: dict[str, np.ndarray],
    *,
    l1: float,
    l2: float,
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> dict[str, np.ndarray]:
    """`weights` (classes, neurons) and `bias` of the best epoch on dev, and `checks`.

    `features[some_rows]` is a float32 array; `labels` are class numbers; `rows` is by split.
    """
    device = choose_device(device)
    targets = torch.tensor(labels, device=device)
    width, classes = features[rows["train"][:1]].shape[1], int(labels[rows["train"]].max()) + 1

    def build() -> Any:
        # The loss is convex, and a random start would stay in the weights that are ranked.
        return zeroed_linear(width, classes)

    def logits(probe: Any, batch: np.ndarray) -> torch.Tensor:
        return probe(torch.from_numpy(features[batch]).to(device))

    def loss(probe: Any, batch: np.ndarray) -> torch.Tensor:
        # The norm itself, not its square, as in NeuroX.
        penalty = l1 * probe.weight.abs().sum() + l2 * probe.weight.norm()
        return functional.cross_entropy(logits(probe, batch), targets[batch]) + penalty

    def dev_accuracy(probe: Any) -> float:
        hits = (logits(probe, block).argmax(1) == targets[block] for block in blocks(rows["dev"]))
        return float(sum(hit.sum() for hit in hits)) / len(rows["dev"])

    probe, history = train(
        build,
        loss,
        dev_accuracy,
        rows=rows["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training a probe on {width:,} neurons",
    )
    weights, bias = (parameter.detach().cpu().numpy() for parameter in probe.parameters())
    return {"weights": weights, "bias": bias, "checks": np.array(history.checks)}

"""NeuroX's recipe for the linear probe of Dalvi et al. (2019): a few epochs of Adam."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ppce.embeddings.states.probe_input import blocks
from ppce.probes.training.loop import train, zeroed_linear
from ppce.probes.training.schedule import Schedule
from ppce.support.devices import choose_device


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

    `features[some_rows]` is a float32 array; `rows` is by split. `labels` are class numbers or,
    as floats, numbers to predict with a single output.
    """
    device = choose_device(device)
    are_numbers = labels.dtype.kind == "f"
    targets = torch.tensor(labels[:, None].astype(np.float32) if are_numbers else labels).to(device)
    width = features[rows["train"][:1]].shape[1]
    outputs = 1 if are_numbers else int(labels[rows["train"]].max()) + 1
    error = functional.mse_loss if are_numbers else functional.cross_entropy

    def build() -> Any:
        # The loss is convex, and a random start would stay in the weights that are ranked.
        return zeroed_linear(width, outputs)

    def logits(probe: Any, batch: np.ndarray) -> torch.Tensor:
        return probe(torch.from_numpy(features[batch]).to(device))

    def loss(probe: Any, batch: np.ndarray) -> torch.Tensor:
        # The norm itself, not its square, as in NeuroX.
        penalty = l1 * probe.weight.abs().sum() + l2 * probe.weight.norm()
        return error(logits(probe, batch), targets[batch]) + penalty

    def dev_score(probe: Any) -> float:
        found = torch.cat([logits(probe, block) for block in blocks(rows["dev"])])
        if are_numbers:
            return -float(error(found, targets[rows["dev"]]))
        return float((found.argmax(1) == targets[rows["dev"]]).sum()) / len(found)

    probe, history = train(
        build,
        loss,
        dev_score,
        rows=rows["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training a probe on {width:,} neurons",
    )
    weights, bias = (parameter.detach().cpu().numpy() for parameter in probe.parameters())
    return {"weights": weights, "bias": bias, "checks": np.array(history.checks)}

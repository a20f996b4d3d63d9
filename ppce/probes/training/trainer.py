"""The one way to train a network. A probe says what a batch is, and what to keep of the result."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ppce.cache import cached
from ppce.embeddings.states.probe_input import blocks
from ppce.probes.training.schedule import Schedule


def usual_loss(model: Any, *batch: Any) -> Any:
    """By the targets: floats are numbers, integers are classes, and a table marks labels."""
    from torch.nn import functional

    outputs, targets = model(*batch[:-1]), batch[-1]
    if targets.is_floating_point():
        return functional.mse_loss(outputs.view_as(targets), targets)
    if targets.ndim == 1:
        return functional.cross_entropy(outputs, targets)
    return functional.binary_cross_entropy_with_logits(outputs, targets.float())


@partial(cached, kind="trainings")
def train(
    build: Callable[[], Any],
    batch: Callable[[np.ndarray], Sequence[np.ndarray]],
    rows: Mapping[str, np.ndarray],
    *,
    loss: Callable[..., Any] = usual_loss,
    score: Callable[[np.ndarray], float] | None = None,
    keep: Callable[[Any, np.ndarray], Any] | None = None,
    lengths: np.ndarray | None = None,
    schedule: Schedule,
    seed: int,
    device: Any,
    label: str,
    checkpoint: Path | None = None,
) -> tuple[float, Any]:
    """Train a network, and return its best score on dev with what is kept of it at that point.

    The result is cached, with no need of torch to read it, and an interrupted training goes on
    from where it stopped.

    Args:
        build: Makes the torch module.
        batch: For some rows, the module's inputs and, last, their targets.
        rows: Those of each split. With no "dev", the last step's module counts.
        loss: Of the module and a batch's tensors.
        score: Of the outputs for all dev rows; higher is better. By default, minus dev's loss.
        keep: Of the module and its outputs for all test rows. By default, the weights by name.
        lengths: Of the training rows, so that a batch has rows of like length.
    """
    import torch

    from ppce.probes.training.loop import optimise
    from ppce.support.devices import choose_device

    device = choose_device(device)

    def tensors(some: np.ndarray) -> list[torch.Tensor]:
        return [torch.as_tensor(array, device=device) for array in batch(some)]

    @torch.no_grad()
    def outputs(model: Any, split: str) -> np.ndarray:
        found = [model(*tensors(some)[:-1]) for some in blocks(rows[split], schedule.batch_size)]
        return torch.cat(found).cpu().numpy()

    @torch.no_grad()
    def dev_score(model: Any) -> float:
        if score is not None:
            return score(outputs(model, "dev"))
        parts = blocks(rows["dev"], schedule.batch_size)
        return -sum(float(loss(model, *tensors(s))) * len(s) for s in parts) / len(rows["dev"])

    model, history = optimise(
        build,
        lambda model, some: loss(model, *tensors(some)),
        dev_score if "dev" in rows else None,
        rows=rows["train"],
        lengths=lengths,
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=label,
    )
    if keep is not None:
        return history.best_score, keep(model, outputs(model, "test"))
    named = [*model.named_parameters(), *model.named_buffers()]  # Tied weights are listed once.
    return history.best_score, {name: value.detach().cpu().numpy() for name, value in named}


def restored(model: Any, weights: Mapping[str, np.ndarray]) -> Any:
    """The module, with the weights that `train` kept."""
    import torch

    model.load_state_dict({name: torch.tensor(one) for name, one in weights.items()}, strict=False)
    return model.eval()

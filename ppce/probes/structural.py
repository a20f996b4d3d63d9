"""Hewitt and Manning's (2019) probes: a linear map under which a sentence's states are its tree."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ppce.data.trees import Tree
from ppce.devices import choose_device
from ppce.embeddings.features import blocks
from ppce.probes.schedule import Schedule
from ppce.probes.training import train

_SENTENCES_PER_DEV_BATCH = 64


def train_structural(
    features: np.ndarray,
    trees: Sequence[Tree],
    rows: dict[str, np.ndarray],
    *,
    target: str,
    rank: int,
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> dict[str, np.ndarray]:
    """`weights` B, (dim, rank), at dev's lowest loss. `target` is "distance" or "depth".

    `features` is (words, dim) through all the trees, and `rows` has each split's trees.
    """
    device = choose_device(device)
    lengths = np.array([len(tree.heads) for tree in trees])
    starts = np.cumsum(lengths) - lengths

    def build() -> Any:
        probe = torch.nn.Linear(features.shape[1], rank, bias=False)
        torch.nn.init.uniform_(probe.weight, -0.05, 0.05)
        return probe

    def loss(probe: Any, batch: np.ndarray) -> torch.Tensor:
        sizes, longest = lengths[batch], lengths[batch].max()
        words = np.concatenate([features[starts[n] : starts[n] + lengths[n]] for n in batch])
        mapped = probe(torch.from_numpy(words).to(device))
        is_word = np.arange(longest) < sizes[:, None]
        places = torch.from_numpy(np.flatnonzero(is_word)).to(device)
        padded = mapped.new_zeros(is_word.size, rank).index_copy_(0, places, mapped)
        points = padded.view(*is_word.shape, rank)
        # Each real entry weighs 1 / n or 1 / n^2, and padding nothing.
        weights = (is_word / sizes[:, None]).astype(np.float32)
        if target == "depth":
            guess, gold = points.square().sum(-1), np.zeros(weights.shape, np.float32)
            for row, number in zip(gold, batch, strict=True):
                row[: lengths[number]] = trees[number].depths
        else:
            # Centred, so that an offset common to all words is not lost in rounding.
            points = points - torch.from_numpy(weights).to(device)[:, None] @ points
            norms, weights = points.square().sum(-1), weights[:, None] * weights[..., None]
            guess = norms[:, None] + norms[..., None] - 2 * points @ points.mT
            gold = np.zeros(weights.shape, np.float32)
            for square, number in zip(gold, batch, strict=True):
                square[: lengths[number], : lengths[number]] = trees[number].distances
        errors = (guess - torch.from_numpy(gold).to(device)).abs()
        return (errors * torch.from_numpy(weights).to(device)).sum() / len(batch)

    by_length = rows["dev"][np.argsort(lengths[rows["dev"]], kind="stable")]
    dev = blocks(by_length, _SENTENCES_PER_DEV_BATCH)
    # Batches of like length would be faster, but dev's loss then jumps, and the rate falls early.
    probe, history = train(
        build,
        loss,
        lambda probe: -sum(float(loss(probe, some)) * len(some) for some in dev) / len(by_length),
        rows=rows["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training a {target} probe",
    )
    weights = probe.weight.detach().cpu().numpy().T
    return {"predictions": np.empty(0), "weights": weights, "checks": np.array(history.checks)}

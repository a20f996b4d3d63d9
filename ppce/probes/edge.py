"""Tenney et al.'s (2019) edge probe, on a learnt mix of layers."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ppce.data.span_tasks import SpanTask
from ppce.devices import choose_device
from ppce.embeddings.features import Features, blocks
from ppce.evaluation.span_scores import micro_f1
from ppce.probes.schedule import Schedule
from ppce.probes.training import train

_WIDTH = 256
_DROPOUT = 0.3


class EdgeProbe(nn.Module):
    """The mix's logits are `mix` times `mix_speed`, so under Adam they learn that much faster."""

    def __init__(
        self, layers: int, dim: int, spans: int, priors: np.ndarray, mix_speed: float
    ) -> None:
        super().__init__()
        self.mix_speed = mix_speed
        self.mix, self.gamma = nn.Parameter(torch.zeros(layers)), nn.Parameter(torch.ones(()))
        self.projections = nn.ModuleList(nn.Linear(dim, _WIDTH) for _ in range(spans))
        self.attentions = nn.ModuleList(nn.Linear(_WIDTH, 1) for _ in range(spans))
        last = nn.Linear(_WIDTH, len(priors))
        # Each label starts at its rate, which would otherwise take hundreds of steps to learn.
        last.bias = nn.Parameter(torch.logit(torch.tensor(priors, dtype=torch.float32), eps=1e-4))
        self.classifier = nn.Sequential(
            nn.Linear(spans * _WIDTH, _WIDTH),
            nn.Tanh(),
            nn.LayerNorm(_WIDTH),
            nn.Dropout(_DROPOUT),
            last,
        )

    @property
    def weights(self) -> torch.Tensor:
        return torch.softmax(self.mix_speed * self.mix, dim=0)

    def forward(self, states: torch.Tensor, inside: torch.Tensor) -> torch.Tensor:
        """(words, layers, dim) and (spans, targets, words) to logits (targets, labels)."""
        mixed = self.gamma * (self.weights.expand(len(states), 1, -1) @ states)[:, 0]
        pooled = []
        for project, attend, members in zip(self.projections, self.attentions, inside, strict=True):
            words = project(mixed)
            pooled.append(torch.where(members, attend(words).T, -torch.inf).softmax(dim=1) @ words)
        return self.classifier(torch.cat(pooled, dim=1))


def train_edge(
    features: Features,
    task: SpanTask,
    *,
    mix_speed: float,
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> dict[str, np.ndarray]:
    """At dev's best F1: `predictions` (test targets, labels), the layers' `weights`, `checks`."""
    device, layers = choose_device(device), len(features.tokens.layers)
    priors = task.labels[task.targets_in(task.splits["train"])].mean(axis=0)

    def logits(probe: Any, targets: np.ndarray) -> torch.Tensor:
        spans = task.spans[targets]
        words = np.unique(np.concatenate([np.arange(*span) for span in spans.reshape(-1, 2)]))
        inside = ((spans[..., :1] <= words) & (words < spans[..., 1:])).swapaxes(0, 1)
        states = torch.from_numpy(features[words]).view(len(words), layers, -1)
        return probe(states.to(device), torch.from_numpy(inside).to(device))

    def loss(probe: Any, sentences: np.ndarray) -> torch.Tensor:
        targets = task.targets_in(sentences)
        gold = torch.from_numpy(task.labels[targets]).to(device, torch.float32)
        return functional.binary_cross_entropy_with_logits(logits(probe, targets), gold)

    @torch.no_grad()
    def predict(probe: Any, split: str) -> np.ndarray:
        batches = blocks(task.splits[split], schedule.batch_size)
        return torch.cat([logits(probe, task.targets_in(one)) > 0 for one in batches]).cpu().numpy()

    dev_labels = task.labels[task.targets_in(task.splits["dev"])]
    probe, history = train(
        lambda: EdgeProbe(layers, features.dim, task.spans.shape[1], priors, mix_speed),
        loss,
        lambda probe: micro_f1(predict(probe, "dev"), dev_labels),
        rows=task.splits["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training on {task.name}",
    )
    return {
        "predictions": predict(probe, "test"),
        "weights": probe.weights.detach().cpu().numpy(),
        "checks": np.array(history.checks),
    }

"""The two probes that release 0.1 kept in the package. Today's notebooks define their own."""

import numpy as np
import torch
from torch import nn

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


class StructuralProbe(nn.Linear):
    def __init__(self, dim: int, rank: int) -> None:
        super().__init__(dim, rank, bias=False)
        nn.init.uniform_(self.weight, -0.05, 0.05)

    def distance_loss(self, points: torch.Tensor, d: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        points = points - w[:, None] @ points
        norms = points.square().sum(-1)
        guess = norms[:, None] + norms[..., None] - 2 * points @ points.mT
        return ((guess - d).abs() * (w[:, None] * w[..., None])).sum() / len(d)

    def depth_loss(self, points: torch.Tensor, d: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return ((points.square().sum(-1) - d).abs() * w).sum() / len(d)

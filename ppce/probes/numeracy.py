"""Wallace et al.'s (2019) probes of numbers, and their character-level embedders."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ppce.data.numbers import NumberTask
from ppce.devices import choose_device
from ppce.probes.schedule import Schedule
from ppce.probes.training import train

_WIDTH = 100
_CHARACTERS = " 0123456789.-"
_CHARACTER_DIM = 20
_FILTER_SIZES = (2, 3, 4, 5)


class _Characters(nn.Module):
    """(numbers, characters) to (numbers, 100), by a CNN or an LSTM."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.embed = nn.Embedding(len(_CHARACTERS), _CHARACTER_DIM)
        self.lstm = nn.LSTM(_CHARACTER_DIM, _WIDTH, batch_first=True) if kind == "lstm" else None
        self.filters = nn.ModuleList(
            nn.Conv1d(_CHARACTER_DIM, _WIDTH // len(_FILTER_SIZES), size)
            for size in (_FILTER_SIZES if kind == "cnn" else ())
        )

    def forward(self, spellings: torch.Tensor) -> torch.Tensor:
        characters = self.embed(spellings)
        if self.lstm is not None:
            return self.lstm(characters)[0][:, -1]
        return torch.cat([one(characters.mT).relu().amax(dim=2) for one in self.filters], dim=1)


class _Maximum(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(dim, _WIDTH, batch_first=True, bidirectional=True)
        self.score = nn.Linear(2 * _WIDTH, 1)

    def forward(self, lists: torch.Tensor) -> torch.Tensor:
        return self.score(self.lstm(lists)[0])[..., 0]


def _regressor(dim: int) -> nn.Module:
    hidden = [nn.Linear(dim, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(_WIDTH, 1), nn.Flatten(0))


def _spellings(numbers: list[str]) -> torch.Tensor:
    """Padded on the left, so that a digit's place is its distance from the end."""
    length = max(*_FILTER_SIZES, *map(len, numbers))
    return torch.tensor([list(map(_CHARACTERS.index, one.rjust(length))) for one in numbers])


def train_numeracy(
    task: NumberTask,
    embedder: np.ndarray | str,
    *,
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> dict[str, np.ndarray]:
    """Test `predictions` at the best epoch on dev, and `checks`.

    `embedder` is frozen vectors, (numbers, dim); "char-cnn" or "char-lstm", which learn with the
    probe; or "untrained-cnn" or "untrained-lstm", which do not.
    """
    device = choose_device(device)
    table = _spellings(task.numbers) if isinstance(embedder, str) else torch.tensor(embedder)
    table, dim = table.to(device), _WIDTH if isinstance(embedder, str) else embedder.shape[1]
    is_maximum, seen = task.metric == "accuracy", task.targets[task.rows["train"]]
    # Values are standardised, so that one learning rate suits every range.
    centre, scale = seen.mean(), seen.std()
    scaled = task.targets if is_maximum else ((task.targets - centre) / scale).astype(np.float32)
    targets = torch.tensor(scaled, device=device)

    def build() -> Any:
        embed: Any = nn.Identity()
        if isinstance(embedder, str):
            state, kind = embedder.split("-")
            embed = _Characters(kind).requires_grad_(state == "char")
        head = _Maximum(dim) if is_maximum else _regressor(dim * task.inputs.shape[1])
        return nn.ModuleList([embed, head])

    def outputs(probe: Any, rows: np.ndarray) -> torch.Tensor:
        distinct, places = np.unique(task.inputs[rows], return_inverse=True)
        return probe[1](probe[0](table[distinct])[places.reshape(len(rows), -1)])

    def loss(probe: Any, rows: np.ndarray) -> torch.Tensor:
        error = functional.cross_entropy if is_maximum else functional.mse_loss
        return error(outputs(probe, rows), targets[rows])

    @torch.no_grad()
    def predict(probe: Any, split: str) -> np.ndarray:
        found = outputs(probe, task.rows[split]).cpu().numpy()
        return found.argmax(1) if is_maximum else found.astype(float) * scale + centre

    probe, history = train(
        build,
        loss,
        lambda probe: (1 if is_maximum else -1) * task.score(predict(probe, "dev"), "dev"),
        rows=task.rows["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training on {task.kind}",
    )
    return {"predictions": predict(probe, "test"), "checks": np.array(history.checks)}

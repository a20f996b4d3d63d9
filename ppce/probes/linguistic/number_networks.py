"""Wallace et al.'s (2019) probes of numbers, and their character-level embedders."""

import torch
from torch import nn

WIDTH = 100
_CHARACTERS = " 0123456789.-"
_CHARACTER_DIM = 20
_FILTER_SIZES = (2, 3, 4, 5)


class Characters(nn.Module):
    """(numbers, characters) to (numbers, 100), by a CNN or an LSTM."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.embed = nn.Embedding(len(_CHARACTERS), _CHARACTER_DIM)
        self.lstm = nn.LSTM(_CHARACTER_DIM, WIDTH, batch_first=True) if kind == "lstm" else None
        self.filters = nn.ModuleList(
            nn.Conv1d(_CHARACTER_DIM, WIDTH // len(_FILTER_SIZES), size)
            for size in (_FILTER_SIZES if kind == "cnn" else ())
        )

    def forward(self, spellings: torch.Tensor) -> torch.Tensor:
        characters = self.embed(spellings)
        if self.lstm is not None:
            return self.lstm(characters)[0][:, -1]
        return torch.cat([one(characters.mT).relu().amax(dim=2) for one in self.filters], dim=1)


class Maximum(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(dim, WIDTH, batch_first=True, bidirectional=True)
        self.score = nn.Linear(2 * WIDTH, 1)

    def forward(self, lists: torch.Tensor) -> torch.Tensor:
        return self.score(self.lstm(lists)[0])[..., 0]


def regressor(dim: int) -> nn.Module:
    hidden = [nn.Linear(dim, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(WIDTH, 1), nn.Flatten(0))


def spellings_of(numbers: list[str]) -> torch.Tensor:
    """Padded on the left, so that a digit's place is its distance from the end."""
    length = max(*_FILTER_SIZES, *map(len, numbers))
    return torch.tensor([list(map(_CHARACTERS.index, one.rjust(length))) for one in numbers])

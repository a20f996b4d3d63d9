"""Wallace et al.'s (2019) probes of numbers, and their character-level embedders."""

import torch
from torch import nn

WIDTH = 100
_CHARACTER_DIM = 20
_FILTER_SIZES = (2, 3, 4, 5)


class Characters(nn.Module):
    """(numbers, characters) to (numbers, 100), by a CNN or an LSTM."""

    def __init__(self, kind: str, alphabet: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(alphabet, _CHARACTER_DIM)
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


class NumberProbe(nn.Module):
    """A BiLSTM that gives each number of a list a logit, or an MLP that gives one value.

    `reader` is the width of frozen vectors, or names a character network, such as "char-cnn".
    """

    def __init__(self, reader: int | str, alphabet: int, inputs: int, is_maximum: bool) -> None:
        super().__init__()
        self.embed: nn.Module = nn.Identity()
        if isinstance(reader, str):
            state, kind = reader.split("-")
            self.embed = Characters(kind, alphabet).requires_grad_(state == "char")
        dim = WIDTH if isinstance(reader, str) else reader
        self.lstm = None
        if is_maximum:
            self.lstm = nn.LSTM(dim, WIDTH, batch_first=True, bidirectional=True)
            self.head: nn.Module = nn.Linear(2 * WIDTH, 1)
        else:
            hidden = [nn.Linear(dim * inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()]
            self.head = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(WIDTH, 1))

    def forward(self, numbers: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        """`places`, (examples, inputs), says which of the distinct `numbers` each example has."""
        vectors = self.embed(numbers)[places]
        return self.head(vectors if self.lstm is None else self.lstm(vectors)[0])[..., 0]

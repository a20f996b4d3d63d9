"""The states of every token of some sentences."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class TokenStates:
    """`states` is (tokens, layers, dim), sentence after sentence; `lengths` is (sentences,).

    `identity` is the same for the same model, settings and sentences.
    """

    states: np.ndarray
    layers: list[int]
    lengths: np.ndarray
    identity: str

    @classmethod
    def of(cls, states: np.ndarray) -> "TokenStates":
        """From an array in memory, taken as one sentence with layers numbered from 0."""
        identity = hashlib.sha256(f"{states.shape}".encode() + states.tobytes()).hexdigest()
        layers = list(range(states.shape[1]))
        return cls(states.astype(np.float32), layers, np.array([len(states)]), identity)

    def by_sentence(self) -> Iterator[np.ndarray]:
        """Each sentence's (layers, words, dim), as the encoder gave it."""
        for part in np.split(self.states, np.cumsum(self.lengths)[:-1]):
            yield part.transpose(1, 0, 2)

    def layer(self, layer: int) -> np.ndarray:
        """(tokens, dim), in memory."""
        return np.array(self.states[:, self.layers.index(layer)])

    @property
    def sentence(self) -> np.ndarray:
        """Each token's sentence number."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def position(self) -> np.ndarray:
        """Each token's place in its sentence."""
        starts = np.cumsum(self.lengths) - self.lengths
        return np.arange(len(self.states)) - starts[self.sentence]

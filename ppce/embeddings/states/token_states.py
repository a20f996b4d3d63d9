"""The states of every token of some sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ppce.cache import fingerprint
from ppce.support.errors import check_layers


@dataclass(frozen=True, eq=False, repr=False)
class TokenStates:
    """`by_layer[layer]` is (tokens, dim), sentence after sentence; `lengths` is (sentences,)."""

    by_layer: dict[int, np.ndarray]
    lengths: np.ndarray

    @classmethod
    def of(cls, states: np.ndarray) -> "TokenStates":
        """From (tokens, layers, dim) in memory, as one sentence with layers numbered from 0."""
        by_layer = dict(enumerate(np.ascontiguousarray(states.transpose(1, 0, 2), np.float32)))
        return cls(by_layer, np.array([len(states)]))

    def __repr__(self) -> str:
        return (
            f"<TokenStates: {len(self):,} tokens of {len(self.lengths):,} sentences, "
            f"{len(self.layers)} layers of {self.dim}>"
        )

    @property
    def identity(self) -> str:
        """A checksum of what it holds now."""
        return fingerprint(self.by_layer, self.lengths)

    @property
    def layers(self) -> list[int]:
        return list(self.by_layer)

    @property
    def dim(self) -> int:
        return int(self.by_layer[self.layers[0]].shape[1])

    def __len__(self) -> int:
        return len(self.by_layer[self.layers[0]])

    def only(self, layers: int | Iterable[int]) -> "TokenStates":
        kept = check_layers(layers, self.layers)
        return replace(self, by_layer={layer: self.by_layer[layer] for layer in kept})

    def by_sentence(self) -> Iterator[np.ndarray]:
        """Each sentence's (layers, words, dim), as the encoder gave it."""
        for start, length in zip(self.starts, self.lengths, strict=True):
            yield np.stack([states[start : start + length] for states in self.by_layer.values()])

    def layer(self, layer: int) -> np.ndarray:
        """(tokens, dim), in memory."""
        return np.array(self.by_layer[layer])

    def sentence_means(self, layer: int) -> np.ndarray:
        """(sentences, dim)."""
        sums = np.add.reduceat(self.by_layer[layer], self.starts)
        return sums / self.lengths[:, None].astype(np.float32)

    @property
    def starts(self) -> np.ndarray:
        """Each sentence's first token."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def sentence(self) -> np.ndarray:
        """Each token's sentence number."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def position(self) -> np.ndarray:
        """Each token's place in its sentence."""
        return np.arange(len(self)) - self.starts[self.sentence]

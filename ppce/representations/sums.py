"""All that is kept of a layer's occurrences."""

from dataclasses import dataclass

import numpy as np

from ppce.postprocess.moments import Moments
from ppce.postprocess.stages import unit_rows

_MOMENT_PARTS = ("mean", "scatter", "minimum", "maximum")


@dataclass(eq=False)
class LayerSums:
    """Each word's sum of vectors and of unit vectors, (words, dim) in float32, and the moments
    of all occurrences. Affine methods commute with the mean, so nothing more is needed.
    """

    sums: np.ndarray
    unit_sums: np.ndarray
    moments: Moments

    @classmethod
    def of(cls, word_count: int, words: np.ndarray, states: np.ndarray) -> "LayerSums":
        """From a first block of occurrences: `states[i]` is one of word number `words[i]`."""
        shape = (word_count, states.shape[1])
        layer = cls(np.zeros(shape, np.float32), np.zeros(shape, np.float32), Moments.of(states))
        layer._add_to_words(words, states)
        return layer

    def add(self, words: np.ndarray, states: np.ndarray) -> None:
        self.moments += Moments.of(states)
        self._add_to_words(words, states)

    def _add_to_words(self, words: np.ndarray, states: np.ndarray) -> None:
        # Summed in float64 first, so that float32 rounds once a block, not once an occurrence.
        order = np.argsort(words, kind="stable")
        distinct, starts = np.unique(words[order], return_index=True)
        rows = states[order].astype(np.float64)
        self.sums[distinct] += np.add.reduceat(rows, starts)
        self.unit_sums[distinct] += np.add.reduceat(unit_rows(rows), starts)

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        parts = {"sums": self.sums, "unit_sums": self.unit_sums}
        parts |= {part: getattr(self.moments, part) for part in _MOMENT_PARTS}
        return {f"{prefix}.{part}": tensor for part, tensor in parts.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], prefix: str, count: int) -> "LayerSums":
        moments = Moments(count, *(tensors[f"{prefix}.{part}"] for part in _MOMENT_PARTS))
        return cls(tensors[f"{prefix}.sums"], tensors[f"{prefix}.unit_sums"], moments)

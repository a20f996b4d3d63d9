"""All that is kept of the occurrences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppce.postprocess.moments import Moments

MOMENT_PARTS = ("mean", "scatter", "minimum", "maximum")


@dataclass(eq=False)
class LayerSums:
    """Each word's sum of vectors and of unit vectors, (words, dim) in float32, and the moments
    of all occurrences. Affine methods commute with the mean, so nothing more is needed.
    """

    sums: np.ndarray
    unit_sums: np.ndarray
    moments: Moments

    def tensors(self, layer: int) -> dict[str, np.ndarray]:
        parts = {"sums": self.sums, "unit_sums": self.unit_sums}
        parts |= {part: getattr(self.moments, part) for part in MOMENT_PARTS}
        return {f"{layer}.{part}": tensor for part, tensor in parts.items()}

    @classmethod
    def from_tensors(
        cls, tensors: dict[str, np.ndarray], layer: int, words: int | None = None
    ) -> "LayerSums":
        """The moments are of the first `words` words' occurrences, or of all."""
        count = int(tensors["counts"][:words].sum())
        moments = Moments(count, *(tensors[f"{layer}.{part}"] for part in MOMENT_PARTS))
        return cls(tensors[f"{layer}.sums"], tensors[f"{layer}.unit_sums"], moments)


# The sums over some sentences, as a file holds them: a checkpoint, a shard or a whole extraction.
# Its header has the seconds that they took, and its tensors are named as in an embeddings file.
Tally = tuple[dict[str, Any], dict[str, np.ndarray]]


def empty_tensors(words: int, layers: list[int], dim: int) -> dict[str, np.ndarray]:
    tensors = {"counts": np.zeros(words, np.int64)}
    for layer in layers:
        ends = np.full(dim, np.inf), np.full(dim, -np.inf)
        moments = Moments(0, np.zeros(dim), np.zeros((dim, dim)), *ends)
        sums, unit_sums = (np.zeros((words, dim), np.float32) for _ in range(2))
        tensors |= LayerSums(sums, unit_sums, moments).tensors(layer)
    return tensors


def merged(whole: Tally, part: Tally) -> Tally:
    """`whole`, once it has taken in the sums over other sentences. `part` may be empty."""
    (header, ours), (other, theirs) = whole, part
    for layer in header["layers"]:
        a, b = (LayerSums.from_tensors(one, layer) for one in (ours, theirs))
        total = LayerSums(a.sums + b.sums, a.unit_sums + b.unit_sums, a.moments + b.moments)
        ours |= total.tensors(layer)
    ours["counts"] += theirs["counts"]
    return header | {"seconds": header["seconds"] + other["seconds"]}, ours


def tally_bytes(words: int, layers: int, dim: int) -> int:
    """In memory or on disk: two float32 sums a word, and a float64 scatter."""
    return 8 * layers * dim * (words + dim)

"""All that is kept of the occurrences."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ppce.postprocess.moments import Moments
from ppce.support import storage
from ppce.support.errors import InputError

_MOMENT_PARTS = ("mean", "scatter", "minimum", "maximum")
_UNFINISHED = "an unfinished extraction"


@dataclass(eq=False)
class LayerSums:
    """Each word's sum of vectors and of unit vectors, (words, dim) in float32, and the moments
    of all occurrences. Affine methods commute with the mean, so nothing more is needed.
    """

    sums: np.ndarray
    unit_sums: np.ndarray
    moments: Moments

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        parts = {"sums": self.sums, "unit_sums": self.unit_sums}
        parts |= {part: getattr(self.moments, part) for part in _MOMENT_PARTS}
        return {f"{prefix}.{part}": tensor for part, tensor in parts.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], prefix: str, count: int) -> "LayerSums":
        moments = Moments(count, *(tensors[f"{prefix}.{part}"] for part in _MOMENT_PARTS))
        return cls(tensors[f"{prefix}.sums"], tensors[f"{prefix}.unit_sums"], moments)


@dataclass(eq=False)
class Tally:
    """The sums over some blocks of sentences: a checkpoint, a shard or a whole extraction."""

    counts: np.ndarray
    layers: dict[int, LayerSums] = field(default_factory=dict)
    blocks: int = 0
    seconds: float = 0.0
    job: str = ""

    def merge(self, other: "Tally") -> None:
        """Take in a tally of other sentences. Either may be empty."""
        for number, theirs in other.layers.items():
            own = self.layers.setdefault(number, theirs)
            if own is not theirs:
                own.sums += theirs.sums
                own.unit_sums += theirs.unit_sums
                own.moments += theirs.moments
        self.counts += other.counts
        self.blocks += other.blocks
        self.seconds += other.seconds

    def save(self, file: Path) -> None:
        header = {"job": self.job, "blocks": self.blocks, "seconds": self.seconds}
        tensors = {"counts": self.counts}
        for number, layer in self.layers.items():
            tensors |= layer.tensors(str(number))
        storage.write(file, {"kind": _UNFINISHED, "layers": list(self.layers), **header}, tensors)

    @classmethod
    def load(cls, file: Path, *, job: str | None = None) -> "Tally":
        header, tensors = storage.read(file)
        if header["kind"] != _UNFINISHED or job not in (None, header["job"]):
            raise InputError(f"{file} is not a checkpoint of this extraction. Name another file.")
        counts = tensors["counts"]
        layers = {
            number: LayerSums.from_tensors(tensors, str(number), int(counts.sum()))
            for number in header["layers"]
        }
        return cls(counts, layers, header["blocks"], header["seconds"], header["job"])


def tally_bytes(words: int, layers: int, dim: int) -> int:
    """In memory or on disk: two float32 sums a word, and a float64 scatter."""
    return 8 * layers * dim * (words + dim)

"""Every token's states in a file that is mapped, not read, so that its size is no limit."""

import os
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ppce import storage
from ppce.representations.extraction import SECONDS_BETWEEN_CHECKPOINTS
from ppce.runs.store import read_json, write_json

if TYPE_CHECKING:
    from ppce.representations.encoder import Encoder

_BYTES_PER_READ = 1 << 24


@dataclass(frozen=True, eq=False)
class TokenStates:
    """`states` is (tokens, layers, dim), sentence after sentence; `lengths` is (sentences,)."""

    states: np.ndarray
    layers: list[int]
    lengths: np.ndarray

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


def write(
    entry: Path, encoder: "Encoder", sentences: Sequence[Sequence[str]], spaced: bool
) -> None:
    """Append the states to a raw file, then write `entry`, which vouches for it."""
    data, checkpoint = entry.with_suffix(".float32"), entry.with_suffix(".checkpoint")
    mark = {"sentences": 0, "bytes": 0, "crc32": 0}
    if checkpoint.exists():
        with suppress(storage.DamagedFileError):
            mark = _verified(checkpoint, data)
    saved = time.monotonic()
    remaining = sentences[mark["sentences"] :]
    # Written, not mapped: a full disk then raises an error in place of a bus fault.
    with data.open("ab") as file:
        file.truncate(mark["bytes"])
        for states in encoder.iter_encode(remaining, spaced=spaced):
            rows = states.transpose(1, 0, 2).tobytes()
            file.write(rows)
            mark["sentences"] += 1
            mark["bytes"] += len(rows)
            mark["crc32"] = zlib.crc32(rows, mark["crc32"])
            if time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
                file.flush()
                os.fsync(file.fileno())
                write_json(checkpoint, mark)
                saved = time.monotonic()
    write_json(entry, mark)
    checkpoint.unlink(missing_ok=True)


def read(entry: Path, layers: list[int], dim: int, lengths: np.ndarray) -> TokenStates:
    data = entry.with_suffix(".float32")
    _verified(entry, data)
    shape = (int(lengths.sum()), len(layers), dim)
    return TokenStates(np.memmap(data, np.float32, "r", shape=shape), layers, lengths)


def _verified(marker: Path, data: Path) -> dict[str, int]:
    mark: dict[str, int] = read_json(marker)
    crc, left = 0, mark["bytes"]
    with suppress(FileNotFoundError), data.open("rb") as file:
        while block := file.read(min(left, _BYTES_PER_READ)):
            crc, left = zlib.crc32(block, crc), left - len(block)
    if left or crc != mark["crc32"]:
        raise storage.DamagedFileError(f"{data} does not match its checksum.")
    return mark

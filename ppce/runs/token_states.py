"""Every token's states in a file that is mapped, not read, so that its size is no limit."""

import os
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ppce import storage
from ppce.representations.extraction import SECONDS_BETWEEN_CHECKPOINTS
from ppce.representations.tokens import TokenStates
from ppce.runs.store import checkpoint_of, read_json, write_json

_BYTES_PER_READ = 1 << 24


def write(entry: Path, states_from: Callable[[int], Iterable[np.ndarray]]) -> None:
    """Append the states to a raw file, then write `entry`, which vouches for it.

    `states_from(n)` yields an array (layers, words, dim) for each sentence from number n on.
    """
    data, checkpoint = entry.with_suffix(".float32"), checkpoint_of(entry)
    mark = {"sentences": 0, "bytes": 0, "crc32": 0}
    if checkpoint.exists():
        with suppress(storage.DamagedFileError):
            mark = _verified(checkpoint, data)
    saved = time.monotonic()
    # Written, not mapped: a full disk then raises an error in place of a bus fault.
    with data.open("ab") as file:
        file.truncate(mark["bytes"])
        for states in states_from(mark["sentences"]):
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


def read(entry: Path, layers: list[int], dim: int, lengths: np.ndarray) -> TokenStates:
    data = entry.with_suffix(".float32")
    _verified(entry, data)
    shape = (int(lengths.sum()), len(layers), dim)
    return TokenStates(np.memmap(data, np.float32, "r", shape=shape), layers, lengths, entry.stem)


def _verified(marker: Path, data: Path) -> dict[str, int]:
    mark: dict[str, int] = read_json(marker)
    crc, left = 0, mark["bytes"]
    with suppress(FileNotFoundError), data.open("rb") as file:
        while block := file.read(min(left, _BYTES_PER_READ)):
            crc, left = zlib.crc32(block, crc), left - len(block)
    if left or crc != mark["crc32"]:
        raise storage.DamagedFileError(f"{data} does not match its checksum.")
    return mark

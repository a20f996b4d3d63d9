"""Every token's states in a file a layer, mapped and not read, so that their size is no limit."""

import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ppce.cache.sealed_arrays import sealed
from ppce.cache.store import checkpoint_of, layers_in, read_json, write_json
from ppce.support import storage
from ppce.support.checkpoint_timer import CheckpointTimer
from ppce.support.resources import require_disk

_BYTES_PER_READ = 1 << 24


def _data_file(entry: Path, layer: int) -> Path:
    return entry.with_suffix(f".{layer}.float32")


def write(
    entry: Path,
    states_from: Callable[[int], Iterable[np.ndarray]],
    *,
    shape: tuple[int, int],
    about: str,
) -> None:
    """Append each layer's states, of `shape` in all, to a raw file. `entry` vouches for them.

    `states_from(n)` yields an array (layers, words, dim) for each sentence from number n on.
    """
    layers, checkpoint, timer = layers_in(entry), checkpoint_of(entry), CheckpointTimer()
    mark: dict[str, Any] = {"sentences": 0, "bytes": 0, "crc32": [0] * len(layers)}
    if checkpoint.exists():
        with suppress(storage.DamagedFileError):
            mark = _verified(checkpoint, layers)
    # Written, not mapped: a full disk then raises an error in place of a bus fault.
    with ExitStack() as stack:
        files = [stack.enter_context(_data_file(entry, layer).open("ab")) for layer in layers]
        for file in files:
            file.truncate(mark["bytes"])
        require_disk(
            entry.parent,
            len(layers) * (4 * shape[0] * shape[1] - mark["bytes"]),
            f"Keeping {shape[0]:,} states at {len(layers)} layers",
            "Ask for fewer layers or sentences, run ppce cache prune, or move PPCE_CACHE.",
        )

        def commit(marker: Path) -> None:
            for file in files:
                file.flush()
                os.fsync(file.fileno())
            write_json(marker, mark, about=about)
            timer.restart()

        for states in states_from(mark["sentences"]):
            for index, (file, rows) in enumerate(zip(files, states, strict=True)):
                file.write(data := rows.tobytes())
                mark["crc32"][index] = zlib.crc32(data, mark["crc32"][index])
            mark["sentences"] += 1
            mark["bytes"] += states[0].nbytes
            if timer.is_due:
                commit(checkpoint)
        commit(entry)


def read(entry: Path, layers: list[int], shape: tuple[int, int]) -> dict[int, np.ndarray]:
    crc32 = dict(zip(layers_in(entry), _verified(entry, layers)["crc32"], strict=True))
    key = entry.stem.rpartition("-")[0]
    return {
        layer: sealed(
            np.memmap(_data_file(entry, layer), np.float32, "r", shape=shape),
            identity=f"{key} {layer} {crc32[layer]}",
        )
        for layer in layers
    }


def _verified(marker: Path, layers: list[int]) -> dict[str, Any]:
    mark: dict[str, Any] = read_json(marker)
    expected = dict(zip(layers_in(marker), mark["crc32"], strict=True))
    for layer in layers:
        data, crc = _data_file(marker, layer), None
        with suppress(FileNotFoundError):
            # A notebook asks again for each cell, so a large file is read once until it changes.
            checksum = _remembered_crc32 if mark["bytes"] > _BYTES_PER_READ else _crc32
            crc = checksum(data, mark["bytes"], data.stat().st_ctime_ns)
        if crc != expected[layer]:
            raise storage.DamagedFileError(f"{data} does not match its checksum.")
    return mark


def _crc32(data: Path, size: int, _changed_at: int) -> int | None:
    """Of the first `size` bytes; None if there are fewer."""
    crc, left = 0, size
    with data.open("rb") as file:
        while block := file.read(min(left, _BYTES_PER_READ)):
            crc, left = zlib.crc32(block, crc), left - len(block)
    return None if left else crc


_remembered_crc32 = cache(_crc32)

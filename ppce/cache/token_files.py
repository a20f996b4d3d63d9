"""Every token's states in a file a layer, mapped and not read, so that their size is no limit."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ppce.cache.result_files import read_result, write_result
from ppce.cache.sealed_arrays import sealed
from ppce.cache.store import content_sha256, from_checkpoint, layers_in
from ppce.support.checkpoint_timer import CheckpointTimer
from ppce.support.resources import require_disk
from ppce.support.storage import DamagedFileError

StatesFrom = Callable[[int], Iterable[np.ndarray]]


def _data_file(entry: Path, layer: int) -> Path:
    return entry.with_suffix(f".{layer}.float32")


def write(entry: Path, states_from: StatesFrom, *, shape: tuple[int, int]) -> None:
    """Each layer's states, of `shape` in all, as a raw file. `entry` has their checksums.

    `states_from(n)` yields an array (layers, words, dim) for each sentence from number n on.
    """
    paths = {layer: _data_file(entry, layer) for layer in layers_in(entry)}
    from_checkpoint(entry, lambda file: _append(list(paths.values()), states_from, shape, file))
    write_result(entry, {layer: content_sha256(path) for layer, path in paths.items()})


def _append(
    paths: list[Path], states_from: StatesFrom, shape: tuple[int, int], checkpoint: Path
) -> None:
    done, size = read_result(checkpoint) if checkpoint.exists() else (0, 0)
    whole, timer = 4 * shape[0] * shape[1], CheckpointTimer()
    # Written, not mapped: a full disk then raises an error in place of a bus fault.
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("ab")) for path in paths]
        for file in files:
            if file.tell() < size:
                raise DamagedFileError(f"{file.name} is shorter than its checkpoint says.")
            file.truncate(size)
        require_disk(
            checkpoint.parent,
            len(files) * (whole - size),
            f"Keeping {shape[0]:,} states at {len(files)} layers",
            "Ask for fewer layers or sentences, run ppce cache prune, or move PPCE_CACHE.",
        )
        for count, states in enumerate(states_from(done), start=done + 1):
            for file, rows in zip(files, states, strict=True):
                file.write(rows.tobytes())
            size += states[0].nbytes
            if timer.is_due or size == whole:
                for file in files:
                    file.flush()
                    os.fsync(file.fileno())
                write_result(checkpoint, (count, size))
                timer.restart()


def read(entry: Path, layers: list[int], shape: tuple[int, int]) -> dict[int, np.ndarray]:
    checksums = read_result(entry)
    return {layer: _mapped(_data_file(entry, layer), checksums[layer], shape) for layer in layers}


def _mapped(file: Path, checksum: str, shape: tuple[int, int]) -> np.ndarray:
    if not file.exists() or content_sha256(file) != checksum:
        raise DamagedFileError(f"{file} does not match its checksum.")
    return sealed(np.memmap(file, np.float32, "r", shape=shape), identity=checksum)

"""The cache's mechanics: an entry is made once, under a lock, and made again if it is damaged."""

import json
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from ppce import storage
from ppce.files import cache_root, json_sha256
from ppce.storage import DamagedFileError

T = TypeVar("T")


def entry_path(kind: str, key: object) -> Path:
    return cache_root() / kind / f"{json_sha256(key)[:32]}.safetensors"


def checkpoint_of(entry: Path) -> Path:
    """Where unfinished work on an entry is kept, until the entry itself is safely stored."""
    return entry.with_suffix(".checkpoint")


def cached(path: Path, *, read: Callable[[Path], T], make: Callable[[Path], object]) -> T:
    """Read the entry, after `make` has written it if need be.

    A new entry is read back too, so that the first asking and later ones can't differ.
    """
    if path.exists():
        with suppress(DamagedFileError):
            return read(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The operating system releases this lock when its holder dies.
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(timeout=5)
    except Timeout:
        _tell(f"Waiting for another process that is making the same {path.parent.name}.")
        lock.acquire()
    try:
        if path.exists():
            try:
                return read(path)
            except DamagedFileError:
                _tell(f"A cache entry of {path.parent.name} was damaged, and is made again.")
        for left_by_a_kill in path.parent.glob(f".*.{path.stem}.*"):
            left_by_a_kill.unlink()
        make(path)
        checkpoint_of(path).unlink(missing_ok=True)
        return read(path)
    finally:
        lock.release()


def write_json(path: Path, value: object) -> None:
    packed = zlib.compress(json.dumps(value).encode(), level=1)
    storage.write(path, {"kind": "a cache entry"}, {"json": np.frombuffer(packed, np.uint8)})


def read_json(path: Path) -> Any:
    return json.loads(zlib.decompress(storage.read(path)[1]["json"].data))


def cached_json(kind: str, key: object, compute: Callable[[], object]) -> Any:
    return cached(
        entry_path(kind, key), read=read_json, make=lambda path: write_json(path, compute())
    )


def _tell(message: str) -> None:
    print(f"  {message}", file=sys.__stderr__, flush=True)

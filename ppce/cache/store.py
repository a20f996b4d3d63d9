"""The cache's mechanics: an entry is made once, under a lock, and made again if it is damaged.

All of an entry's files share the name before the first dot. It starts with "ppce-", since the
cache's folder may also hold files of the user's.
"""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ppce.cache import kept_warnings
from ppce.cache.locks import holding
from ppce.support import storage
from ppce.support.files import cache_root, file_sha256, json_sha256
from ppce.support.progress import tell
from ppce.support.storage import DamagedFileError

T = TypeVar("T")

KINDS = (
    "results",
    "embeddings",
    "shards",
    "tokens",
    "trainings",
    "contexts",
    "scores",
    "encoders",
    "checksums",
)
BYTES_HASHED_AFRESH = 4_000_000
_OWN_FILE = re.compile(
    r"(?:\.[0-9a-f]{8}\.)?(ppce-[0-9a-f]{32}(?:-[0-9a-f]+(?:-\d+of\d+)?)?)"
    r"\.(?:safetensors|warnings|\d+\.float32|checkpoint.*)"
)


def entry_path(kind: str, key: object) -> Path:
    return cache_root() / kind / f"ppce-{json_sha256(key)[:32]}.safetensors"


def entry_name(file: Path) -> str | None:
    """Of the entry that a file is part of, or was to become. None for a stranger's file."""
    match = _OWN_FILE.fullmatch(file.name)
    return match[1] if match else None


def layered_entry(kind: str, key: object, layers: Iterable[int]) -> Path:
    """The smallest entry that has these layers, or else the place for one with just them."""
    base, wanted = entry_path(kind, key), set(layers)
    entries = sorted(base.parent.glob(f"{base.stem}-*.safetensors"))
    enough = (entry for entry in entries if wanted.issubset(layers_in(entry)))
    own = base.with_stem(f"{base.stem}-{sum(1 << layer for layer in wanted):x}")
    return min(enough, key=lambda entry: len(layers_in(entry)), default=own)


def layers_in(entry: Path) -> list[int]:
    mask = int(entry.stem.split("-")[2], 16)
    return [layer for layer in range(mask.bit_length()) if mask >> layer & 1]


def checkpoint_of(entry: Path) -> Path:
    """Where unfinished work on an entry is kept, until the entry itself is safely stored."""
    return entry.with_suffix(".checkpoint")


def drop_checkpoints(entry: Path) -> None:
    """With those of the processes that shared the work, whose names start the same."""
    for file in entry.parent.glob(f"{checkpoint_of(entry).name}*"):
        file.unlink(missing_ok=True)


def lock_of(entry: Path) -> Path:
    return entry.with_suffix(".lock")


def made_once(path: Path, *, read: Callable[[Path], T], make: Callable[[Path], object]) -> T:
    """Read the entry, after `make` has written it if need be.

    A new entry is read back too, so that the first asking and later ones can't differ.
    """
    try:
        return _read_or_made(path, read, make)
    finally:
        kept_warnings.raise_again(path.with_suffix(".warnings"))


def _read_or_made(path: Path, read: Callable[[Path], T], make: Callable[[Path], object]) -> T:
    # Its time of change is its time of last use, by which it is pruned.
    with suppress(OSError):
        os.utime(path)
    with suppress(DamagedFileError, FileNotFoundError):
        return read(path)
    with holding(lock_of(path), waiting_for=f"is making the same {path.parent.name}"):
        if path.exists():
            try:
                return read(path)
            except DamagedFileError:
                tell(f"A cache entry of {path.parent.name} was damaged, and is made again.")
        for left_by_a_kill in path.parent.glob(f".*.{path.stem}.*"):
            left_by_a_kill.unlink()
        with kept_warnings.keeping(path.with_suffix(".warnings")):
            make(path)
        drop_checkpoints(path)
        return read(path)


def from_checkpoint(entry: Path, work: Callable[[Path], T]) -> T:
    """`work(checkpoint)`, started afresh if the entry's checkpoint proves to be damaged."""
    try:
        return work(checkpoint_of(entry))
    except DamagedFileError:
        drop_checkpoints(entry)
        return work(checkpoint_of(entry))


def write_json(path: Path, value: object, *, about: str = "") -> None:
    storage.write_json(path, {"kind": "a cache entry", "about": about}, value)


def read_json(path: Path) -> Any:
    return storage.read_json(path)[1]


def content_sha256(file: Path) -> str:
    """A file's checksum. That of a large one is remembered until the file is written to."""
    status = file.stat()
    if status.st_size < BYTES_HASHED_AFRESH:
        return file_sha256(file)
    # Unlike mtime, ctime can't be carried over by cp -p or rsync.
    key = [str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    entry = entry_path("checksums", key)
    return str(
        made_once(entry, read=read_json, make=lambda _: write_json(entry, file_sha256(file)))
    )

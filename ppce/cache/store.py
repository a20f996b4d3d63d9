"""The cache's mechanics: an entry is made once, under a lock, and made again if it is damaged.

All of an entry's files share the name before the first dot. It starts with "ppce-", since the
cache's folder may also hold files of the user's.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from ppce.cache import kept_warnings
from ppce.cache.result_files import read_result, write_result
from ppce.support.errors import unknown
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


def folder_of(kind: str) -> Path:
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    return cache_root() / kind


def entry_path(kind: str, key: object) -> Path:
    return folder_of(kind) / f"ppce-{json_sha256(key)[:32]}.safetensors"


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


def drop_checkpoints(entry: Path) -> None:
    """With those of the processes that shared the work, whose names start the same."""
    for file in entry.parent.glob(f"{entry.stem}.checkpoint*"):
        file.unlink(missing_ok=True)


def lock_of(entry: Path) -> Path:
    return entry.with_suffix(".lock")


def holding(file: Path, *, waiting_for: str) -> AbstractContextManager[object]:
    """A lock that the operating system releases when its holder dies."""
    try:
        return FileLock(file).acquire(timeout=5)
    except Timeout:
        tell(f"Waiting for another process that {waiting_for}.")
        return FileLock(file).acquire()


def made_once(path: Path, *, read: Callable[[Path], T], make: Callable[[Path], object]) -> T:
    """Read the entry, after `make` has written it if need be.

    A new entry is read back too, so that the first asking and later ones can't differ.
    """
    warnings_file = path.with_suffix(".warnings")
    # Its time of change is its time of last use, by which it is pruned.
    with suppress(OSError):
        os.utime(path)
    try:
        with suppress(DamagedFileError, FileNotFoundError):
            return read(path)
        with holding(lock_of(path), waiting_for=f"is making the same {path.parent.name}"):
            if path.exists():
                with suppress(DamagedFileError):
                    return read(path)
                tell(f"A cache entry of {path.parent.name} was damaged, and is made again.")
            for left_by_a_kill in path.parent.glob(f".*.{path.stem}.*"):
                left_by_a_kill.unlink()
            with kept_warnings.keeping(warnings_file):
                make(path)
            drop_checkpoints(path)
            return read(path)
    finally:
        kept_warnings.raise_again(warnings_file)


def from_checkpoint(entry: Path, work: Callable[[Path], T]) -> T:
    """`work(checkpoint)`, started afresh if the entry's checkpoint proves to be damaged.

    Unfinished work is kept at that path, until the entry itself is safely stored.
    """
    checkpoint = entry.with_suffix(".checkpoint")
    try:
        return work(checkpoint)
    except DamagedFileError:
        drop_checkpoints(entry)
        return work(checkpoint)


def remembered(kind: str, key: object, compute: Callable[[], object]) -> Any:
    """What `compute` gave when this key was first asked for."""
    entry = entry_path(kind, key)
    return made_once(entry, read=read_result, make=lambda _: write_result(entry, compute()))


def content_sha256(file: Path) -> str:
    """A file's checksum. That of a large one is remembered until the file is written to."""
    status = file.stat()
    if status.st_size < BYTES_HASHED_AFRESH:
        return file_sha256(file)
    # Unlike mtime, ctime can't be carried over by cp -p or rsync.
    key = [str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return str(remembered("checksums", key, lambda: file_sha256(file)))

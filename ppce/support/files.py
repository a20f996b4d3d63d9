"""Whole-or-nothing writes, checksums, and the folders that ppce uses."""

import bz2
import errno
import gzip
import hashlib
import json
import lzma
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from ppce.support.errors import MissingFileError

PathLike = str | os.PathLike[str]

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def cache_root() -> Path:
    return Path(os.environ.get("PPCE_CACHE") or platformdirs.user_cache_dir("ppce")).expanduser()


def existing_file(path: PathLike) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        problem = "is a folder, not a file" if file.is_dir() else "does not exist"
        raise MissingFileError(f"{file} {problem}. Check the path.")
    return file


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block has succeeded."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    # The name ends as the target's does, because writers choose their format by it.
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        with naming_a_full_disk(target):
            temporary.touch()
            shared_mode = temporary.stat().st_mode
            yield temporary
            # safetensors writes mode 0600, which would lock a lab out of its shared cache.
            temporary.chmod(shared_mode)
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def naming_a_full_disk(target: Path) -> Iterator[None]:
    """The system says that a disk is full, but not which."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()

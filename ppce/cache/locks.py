"""A lock that the operating system releases when its holder dies."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from ppce.support.progress import tell


def holding(file: Path, *, waiting_for: str) -> AbstractContextManager[object]:
    try:
        return FileLock(file).acquire(timeout=5)
    except Timeout:
        tell(f"Waiting for another process that {waiting_for}.")
        return FileLock(file).acquire()

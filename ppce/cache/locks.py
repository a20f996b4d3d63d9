"""Locks that the operating system releases when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ppce.support.progress import tell


@contextmanager
def holding(file: Path, *, waiting_for: str) -> Iterator[None]:
    lock = FileLock(file)
    try:
        lock.acquire(timeout=5)
    except Timeout:
        tell(f"Waiting for another process that {waiting_for}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def trying(file: Path) -> Iterator[bool]:
    """Yields whether the lock was free, and if so holds it."""
    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()

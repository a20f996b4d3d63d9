"""See what the cache holds, and remove what is not used.

Only files that ppce named count: PPCE_CACHE may point at a folder with other things in it.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ppce.cache.store import KINDS, folder_of, lock_of
from ppce.support.files import cache_root
from ppce.support.resources import free_disk, size_text

_SECONDS_PER_DAY = 86_400
# A part of an entry, or a hidden file that was to become one.
_OWN_FILE = re.compile(
    r"(?:\.[0-9a-f]{8}\.)?(ppce-[0-9a-f]{32}(?:-[0-9a-f]+(?:-\d+of\d+)?)?)"
    r"\.(?:safetensors|warnings|\d+\.float32|checkpoint.*)"
)


def _entries(kinds: Iterable[str] = ()) -> dict[Path, dict[Path, os.stat_result]]:
    """The files of each entry, finished or not, less its lock."""
    entries: dict[Path, dict[Path, os.stat_result]] = defaultdict(dict)
    for folder in map(folder_of, kinds or KINDS):
        for file in sorted(folder.glob("*")):
            if match := _OWN_FILE.fullmatch(file.name):
                with suppress(FileNotFoundError):
                    status = file.stat()
                    entries[folder / f"{match[1]}.safetensors"][file] = status
    return entries


def saved_work() -> set[object]:
    """It gains an item whenever any process stores an entry or a checkpoint."""
    # An entry's own time of change is that of its last use.
    return {
        (file, status.st_mtime_ns) if ".checkpoint" in file.name else file
        for files in _entries().values()
        for file, status in files.items()
        if not file.name.startswith(".")
    }


def listing() -> Iterator[str]:
    """A line for each kind."""
    yield f"{cache_root()}: {size_text(free_disk(cache_root()))} free"
    for kind in KINDS:
        if entries := _entries([kind]).values():
            size = sum(status.st_size for files in entries for status in files.values())
            yield f"{kind:12}{size_text(size):>10}  in {len(entries)}"
    if downloads := [file for file in (cache_root() / "data").rglob("*") if file.is_file()]:
        size = sum(file.stat().st_size for file in downloads)
        yield f"{'downloads':12}{size_text(size):>10}  in {len(downloads)}, never pruned"


def prune(kinds: Iterable[str], *, days: float, dry_run: bool) -> Iterator[int]:
    """Entries unused for `days`, and what killed writers left. Yields the bytes freed by each."""
    for entry, files in _entries(kinds).items():
        last_use = max(status.st_mtime for status in files.values())
        is_stale = max(0, time.time() - last_use) >= days * _SECONDS_PER_DAY
        if spare := [file for file in files if is_stale or file.name.startswith(".")]:
            with suppress(Timeout), FileLock(lock_of(entry), timeout=0):
                for file in [] if dry_run else spare:
                    file.unlink(missing_ok=True)
                yield sum(files[file].st_size for file in spare)

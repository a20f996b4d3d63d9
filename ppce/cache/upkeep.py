"""See what the cache holds, and remove what is not used."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from filelock import FileLock, Timeout

from ppce.cache.store import KINDS, entry_name, lock_of
from ppce.support import storage
from ppce.support.errors import InputError, unknown
from ppce.support.files import cache_root
from ppce.support.resources import free_disk, size_text

_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Entry:
    """`path` is missing while the entry is unfinished. `files` leaves out its lock."""

    kind: str
    path: Path
    files: dict[Path, int]
    days_unused: float

    @property
    def size(self) -> int:
        return sum(self.files.values())

    @property
    def about(self) -> str:
        if not self.path.exists():
            return "unfinished"
        try:
            header = storage.read_header(self.path)
        except InputError:
            return "damaged"
        if header.get("kind") != "embeddings":
            return str(header.get("about", ""))
        sizes = f"{len(header['words']):,} words at {len(header['layers'])} layers"
        about = "{model} on {corpus}, {max_contexts} contexts, seed {seed}"
        return f"{about.format(**header['source'])}, {sizes}"


def entries(kinds: Iterable[str] = ()) -> Iterator[Entry]:
    """Only files that ppce named: PPCE_CACHE may point at a folder with other things in it."""
    for kind in list(kinds) or KINDS:
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
        folder = cache_root() / kind
        by_name: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
        for file in sorted(folder.glob("*")):
            if name := entry_name(file):
                with suppress(FileNotFoundError):
                    by_name[name][file] = file.stat()
        for name, found in by_name.items():
            used = max(status.st_mtime for status in found.values())
            sizes = {file: status.st_size for file, status in found.items()}
            days = max(0, time.time() - used) / _SECONDS_PER_DAY
            yield Entry(kind, folder / f"{name}.safetensors", sizes, days)


def saved_work() -> set[object]:
    """It gains an item whenever any process stores an entry or a checkpoint."""
    work: set[object] = set()
    for file in filter(entry_name, cache_root().glob("*/ppce-*")):
        with suppress(FileNotFoundError):  # An entry's time of change is that of its last use.
            work.add((file, file.stat().st_mtime_ns) if ".checkpoint" in file.name else file)
    return work


def listing() -> Iterator[str]:
    """A line for each kind, and below it one for each entry that took a model's pass to make."""
    yield f"{cache_root()}: {size_text(free_disk(cache_root()))} free"
    for kind, group in groupby(entries(), key=lambda entry: entry.kind):
        found = sorted(group, key=lambda entry: -entry.size)
        yield f"{kind:12}{size_text(sum(entry.size for entry in found)):>10}  in {len(found)}"
        for entry in found if kind in ("embeddings", "tokens") else []:
            yield f"{size_text(entry.size):>22}  {entry.about}; unused {entry.days_unused:.0f} days"
    if downloads := [file for file in (cache_root() / "data").rglob("*") if file.is_file()]:
        size = size_text(sum(file.stat().st_size for file in downloads))
        yield f"{'downloads':12}{size:>10}  in {len(downloads)}, never pruned"


def prune(kinds: Iterable[str], *, days: float, dry_run: bool) -> Iterator[tuple[Entry, int]]:
    """Entries unused for `days`, and what killed writers left. Yields each with the bytes freed."""
    for entry in entries(kinds):
        is_stale = entry.days_unused >= days or entry.about == "damaged"
        files = [file for file in entry.files if is_stale or file.name.startswith(".")]
        if files:
            with suppress(Timeout), FileLock(lock_of(entry.path), timeout=0):
                # The entry itself first, so that it never vouches for files that are gone.
                for file in [] if dry_run else sorted(files, key=lambda file: file != entry.path):
                    file.unlink(missing_ok=True)
                yield entry, sum(entry.files[file] for file in files)

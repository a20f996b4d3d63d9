"""ppce replaces or deletes only what it wrote.

Files are made in a hidden folder, and `publish` moves them into place. It lists their checksums in
a hidden file that is named for the `kind` of output, such as "run" or "report". A file is ppce's
only while it matches that list, so a file that the user has edited is theirs.
"""

import itertools
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ppce.support.errors import InputError
from ppce.support.files import file_sha256, naming_a_full_disk, write_text
from ppce.support.progress import tell

_STAGING = ".unfinished-"
# Version 0.1 kept no list. By kind: a file that it wrote, and some words that this always has.
_UNLISTED = {
    "run": ("run.json", b'"format_version"'),
    "report": ("report.html", b"<title>ppce report"),
    "sweep": ("*.plan.json", b"{"),
}


def check_files(folder: Path, kind: str, names: Iterable[str]) -> None:
    """Before any work: refuse if a file of the user's has one of these names in `folder`."""
    own = _listed(folder, kind)
    for name in [] if _is_unlisted(folder, kind) else names:
        if os.path.lexists(folder / name) and name not in own:
            raise InputError(
                f"{folder / name} is in the way: ppce did not write it, or it was edited since. "
                "Move it, or choose another folder."
            )


def check_folder(folder: Path, kind: str) -> None:
    """Before any work: refuse unless `folder` is new, empty, or holds ppce's own `kind`."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Move it, or choose another name.")
    is_own = _list_file(folder, kind).exists() or _is_unlisted(folder, kind)
    if not is_own and any(not one.name.startswith(_STAGING) for one in folder.glob("*")):
        raise InputError(
            f"{folder} already exists, and is no {kind} of ppce's. Move it, or choose another name."
        )


def claim(folder: Path, kind: str) -> None:
    """Check a folder in which ppce writes as it goes, such as one for logs, and mark it."""
    check_folder(folder, kind)
    folder.mkdir(parents=True, exist_ok=True)
    _list_file(folder, kind).touch()


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """A new hidden folder inside `folder`. Those that killed processes left there are cleared."""
    for lock in folder.glob(f"{_STAGING}{'[0-9a-f]' * 8}.lock"):
        # A lock with no folder yet may belong to a process that is about to take it.
        if lock.with_suffix("").exists():
            with suppress(OSError), FileLock(lock, timeout=0):
                _clear(lock)
    lock = folder.resolve() / f"{_STAGING}{uuid.uuid4().hex[:8]}.lock"
    with naming_a_full_disk(folder), FileLock(lock):
        try:
            staging = lock.with_suffix("") / "new"
            staging.mkdir(parents=True)
            yield staging
        finally:
            _clear(lock)


def _clear(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    lock.unlink(missing_ok=True)


def publish(staging: Path, folder: Path, kind: str, *, last: str = "") -> None:
    """Move the files of `staging` into `folder`, in place of ppce's earlier ones of that `kind`.

    All other files stay, and one that is in the way gets a new name. `last` names the file that
    vouches for the rest: it is the first to go and the last to come.
    """
    paths = sorted(staging.rglob("*"), key=lambda path: (path == staging / last, path))
    new = {str(path.relative_to(staging)): file_sha256(path) for path in paths if path.is_file()}
    if not os.path.lexists(folder):
        _write_list(staging, kind, new.items())
        with suppress(OSError):  # Another process may have been quicker.
            staging.rename(folder)
            return
    old = _listed(folder, kind)
    # With both listed, a process that is killed from here on leaves nothing that looks foreign.
    _write_list(folder, kind, [*old.items(), *new.items()])
    for name in sorted(old, key=lambda name: name != last):
        (folder / name).unlink(missing_ok=True)
    for path in paths:
        _move(path, folder / path.relative_to(staging))
    _write_list(folder, kind, new.items())


def _move(path: Path, target: Path) -> None:
    if os.path.lexists(target) and not (path.is_dir() and target.is_dir()):
        names = (target.with_stem(f"{target.stem}.yours-{n}") for n in itertools.count(1))
        kept = target.rename(next(name for name in names if not os.path.lexists(name)))
        tell(f"{target.name} was in the way and may be your own, so it is now {kept}.")
    if path.is_dir():
        target.mkdir(exist_ok=True)
    else:
        shutil.move(path, target)  # The folder may be a link to another disk.


def _list_file(folder: Path, kind: str) -> Path:
    return folder / f".ppce-{kind}.sha256"


def _write_list(folder: Path, kind: str, files: Iterable[tuple[str, str]]) -> None:
    if lines := "".join(f"{checksum}  {name}\n" for name, checksum in files):
        write_text(_list_file(folder, kind), lines)
    else:
        _list_file(folder, kind).unlink(missing_ok=True)


def _listed(folder: Path, kind: str) -> dict[str, str]:
    """The checksum of each listed file that is still as ppce wrote it."""
    file = _list_file(folder, kind)
    lines = file.read_text("utf-8", "replace").splitlines() if file.is_file() else []
    return {
        name: checksum
        for checksum, _, name in (line.partition("  ") for line in lines)
        if _is_file_in(folder, folder / name) and file_sha256(folder / name) == checksum
    }


def _is_unlisted(folder: Path, kind: str) -> bool:
    """Whether version 0.1 wrote here. Its files may have been edited, so they are set aside."""
    if kind not in _UNLISTED or _list_file(folder, kind).exists():
        return False
    pattern, words = _UNLISTED[kind]
    return any(words in file.read_bytes() for file in folder.glob(pattern))


def _is_file_in(folder: Path, file: Path) -> bool:
    """ppce makes no links, and a list that came with someone's folder has no say outside it."""
    is_inside = file.is_relative_to(folder) and ".." not in file.relative_to(folder).parts
    return is_inside and file.is_file() and not file.is_symlink()

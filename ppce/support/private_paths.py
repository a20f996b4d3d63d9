"""Keep this machine's folders, which name their user, out of the files that are meant for sending.

/home/ann/models/best becomes folder:3fa2c1/best. The digits are a checksum of the folder, so two
files of one name stay distinct, and one file has the same name in every run.
"""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

from ppce.support.files import PathLike, cache_root, json_sha256, write_text

T = TypeVar("T")

HIDDEN = "folder:"
_PART = r"""/[^\s/\\"'`<>()\[\]{},;:&“”]+"""


def without_paths(value: T, *, given: Any = ()) -> T:
    """A text, or dicts and lists of them, with each absolute path hidden. Twice is as once.

    A path must start in a folder of this machine, so a label such as /person/artist stays.
    `given` has values, such as a run's parameters, that may be paths of another machine.
    """
    home = Path.home()
    known = {"/home", "/Users", *re.findall(r"""['"](/[^/'"]+)/""", repr(given))}
    # These two are spelt out, because they may hold spaces.
    starts = [rf"{re.escape(str(one))}(?![\w-])" for one in (Path.cwd(), home) if " " in str(one)]
    pattern = re.compile(rf"(?<![\w/.~<*)\]}}-])({'|'.join([*starts, _PART])})({_PART})*")

    def hide(found: re.Match[str]) -> str:
        path = Path(text := found[0].rstrip("."))
        if path == home:
            return found[0].replace(text, "~")
        is_path = found[1] in known or os.path.lexists(Path(*path.parts[:3]))
        return found[0].replace(text, _hidden(path)) if is_path and path.parts[2:] else found[0]

    def visit(item: Any) -> Any:
        if isinstance(item, dict):
            return {visit(name): visit(one) for name, one in item.items()}
        if isinstance(item, list | tuple):
            return [visit(one) for one in item]
        return pattern.sub(hide, str(item)) if isinstance(item, str | Path) else item

    return visit(value)


def _hidden(path: Path) -> str:
    if path.name == Path.home().name:  # As in /scratch/ann.
        path /= "_"
    return f"{HIDDEN}{json_sha256(str(path.parent))[:6]}/{path.name}"


def remember_path(path: PathLike) -> str:
    """The hidden name of a file or folder that a stored file must find again, such as a model."""
    whole = Path(path).expanduser().resolve()
    write_text(_note_of(name := _hidden(whole)), str(whole))
    return name


def recall_path(name: str) -> Path | None:
    """Where a remembered path lies. The note is in the cache, so on another machine it is None."""
    note = _note_of(name)
    return Path(note.read_text(encoding="utf-8")) if note.is_file() else None


def _note_of(name: str) -> Path:
    return cache_root() / "paths" / f"{json_sha256(name)[:16]}.txt"

"""Keep this machine's folders, which name their user, out of the files that are meant for sending.

/home/ann/models/best becomes folder:3fa2c1/best. The digits are a checksum of the folder, so two
files of one name stay distinct, and one file has the same name in every run.
"""

import html
import os
import re
from pathlib import Path
from typing import Any, TypeVar

from ppce.support.files import PathLike, cache_root, json_sha256, write_text

T = TypeVar("T")

HIDDEN = "folder:"
# A slash that goes on from no word or address; a colour code or an escaped line end is neither.
_START = re.compile(
    r"(?:(?<![\w/.~<*)\]}-])|(?<=\\[nt])|(?<=\dm)|(?<=file://)|(?<=\A/))/(?=[^\s/])"
)
_PLAIN_PARTS = re.compile(r"""(/[^\s/\\"'`<>()\[\]{},;:&“”\x1b]+)*""")
_PROSE = re.compile(r"[.,:;]\s|\n|\.$")
_LONGEST_NAME = 256


def without_paths(value: T, *, given: Any = ()) -> T:
    """A text, or dicts and lists of them, with each absolute path hidden. Twice is as once.

    A path must start in a folder of this machine, so a label such as /person/artist stays.
    `given` has values, such as a run's parameters, that may be paths of another machine.
    """
    paths = map(Path, re.findall(r"""(?<=['"])/[^'"]+""", repr(given)))
    known = {"/home", "/Users", *(str(folder) for path in paths for folder in path.parents)}

    def visit(item: Any) -> Any:
        if isinstance(item, dict):
            return {visit(name): visit(one) for name, one in item.items()}
        if isinstance(item, list | tuple):
            return [visit(one) for one in item]
        return _in_text(str(item), known) if isinstance(item, str | Path) else item

    return visit(value)


def _in_text(text: str, known: set[str]) -> str:
    pieces, done = [], 0
    for start in (found.start() for found in _START.finditer(text)):
        if start >= done and (found := _path_at(text, start, known)):
            pieces += [
                text[done:start],
                "~" if Path(found) == Path.home() else _hidden(Path(found)),
            ]
            done = start + len(found)
    return "".join([*pieces, text[done:]])


def _path_at(text: str, start: int, known: set[str]) -> str | None:
    """A folder's name may hold spaces or brackets, so real and `known` folders mark its end."""
    end, home = start, str(Path.home())
    while (slash := text.find("/", end + 1, end + _LONGEST_NAME)) > 0:
        folder = html.unescape(text[start:slash])
        if folder not in known and not os.path.isdir(folder):  # noqa: PTH112  Path refuses some.
            break
        end = slash
    found = (text[start:end] + _PLAIN_PARTS.match(text, end)[0]).rstrip(".")  # type: ignore[index]
    if len(home) > 1 and len(found) <= len(home) and text.startswith(home, start):
        return home
    parts = Path(found).parts
    if not (parts[2:] and (f"/{parts[1]}" in known or os.path.lexists(Path(*parts[:3])))):
        return None
    # A value that is nothing but a path, which may be gone or of another machine.
    is_whole = start == 0 and not (_PROSE.search(text) or os.path.lexists(found))
    return text if is_whole else found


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

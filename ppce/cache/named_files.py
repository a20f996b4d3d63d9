"""The files and folders that strings may name, for a key."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from ppce.cache.store import BYTES_HASHED_AFRESH, content_sha256
from ppce.support.files import cache_root

_MOST_FILES = 10_000
_LONGEST_PATH = 1000
_MOST_SETTINGS = 100  # A larger dict is data, such as a vocabulary.


class UnknownContentError(TypeError):
    """An object of which ppce can't tell whether it has changed."""


def named_files(texts: set[object], given: Iterable[object]) -> Iterator[object]:
    """The name and checksum of each file that one of the `texts` names.

    Running text holds words such as "data" and ".". So a string counts as a folder or a pattern
    only if it has a slash, or if it stands by itself in `given`.
    """
    alone = {text for value in given for text in _standing_alone(value)}
    # One listing spares a network file system a question for each word of a corpus.
    starts = {"", ".", "..", "~", *(file.name.lower() for file in Path().iterdir())}
    here = {t for t in texts if isinstance(t, str) and t.partition("/")[0].lower() in starts}
    for text in sorted(
        t for t in alone | here if 0 < len(t.strip("/")) < _LONGEST_PATH and t.isprintable()
    ):
        path = os.path.expanduser(text)  # noqa: PTH111  Path refuses an unknown user, as in "~5".
        if os.path.isfile(path):  # noqa: PTH113  Path refuses a name that is too long.
            yield text, content_sha256(Path(path))
        elif text in alone or re.search(r"\w/|/\w", text):
            yield from _files_at(text, path)


def _standing_alone(value: object) -> Iterator[str]:
    """A string itself, those of a dict of settings, and a list in which each is a path."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping) and len(value) <= _MOST_SETTINGS:
        for item in (list(value), *value.values()):
            yield from _standing_alone(item)
    elif isinstance(value, list | tuple | set | frozenset) and all(map(_is_a_path, value)):
        yield from value


def _is_a_path(value: object) -> bool:
    return isinstance(value, str) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111


def _files_at(text: str, path: str) -> Iterator[object]:
    """The string may be a mere word, so a large file is not read: it counts by its last change."""
    pattern = f"{glob.escape(path)}/**" if os.path.isdir(path) else path  # noqa: PTH112
    found = list(islice(glob.iglob(pattern, recursive=True), _MOST_FILES + 1))  # noqa: PTH207
    if len(found) > _MOST_FILES:
        raise UnknownContentError(f"{text!r} names more than {_MOST_FILES:,} files")
    cache = cache_root().absolute()
    for file in map(Path, sorted(found)):
        if file.is_file() and not file.absolute().is_relative_to(cache):
            status = file.stat()
            is_small = status.st_size < BYTES_HASHED_AFRESH
            yield str(file), content_sha256(file) if is_small else status.st_ctime_ns

"""Text from a file, one spelling for text that looks the same, and numbers as people type them."""

import io
import lzma
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from ppce.support.errors import InputError, unreadable
from ppce.support.files import COMPRESSED

# With the soft hyphen and the word joiner, which only tell a typesetter where a line may end.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u2060\ufeff\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_SIGNS = str.maketrans("\u2212－．，", "--.,")


@contextmanager
def unpacked(path: Path, *, if_not_utf8: str = "Save it as UTF-8.") -> Iterator[IO[bytes]]:
    """The bytes of a file that may be .gz, .bz2 or .xz. A failure to read or decode names it."""
    try:
        with COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. {if_not_utf8}") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise unreadable(path, error) from error


def read_lines(path: Path, *, most_chars: int = -1) -> Iterator[str]:
    """A line of over `most_chars` comes in parts."""
    with unpacked(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        yield from iter(partial(text.readline, most_chars), "")


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def clean(text: str) -> str:
    """Composed accents, single spaces and no control characters."""
    text = text.strip()
    if text.isprintable() and "  " not in text:  # Most lines, for which the rest is slow.
        return unicodedata.normalize("NFC", text)
    return " ".join(unicodedata.normalize("NFC", _CONTROL.sub("", text)).split())


def trimmed(cells: Iterable[str]) -> list[str]:
    """Clean cells, without the empty ones at the end."""
    kept = list(map(clean, cells))
    while kept and not kept[-1]:
        kept.pop()
    return kept


def parse_number(cell: str) -> float | None:
    """A finite number, with a decimal point or comma. "nan" and "infinity" are words."""
    text = cell.translate(_SIGNS)
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
    return number if math.isfinite(number) else None


def as_given(text: str) -> str:
    """A text for a model, with its line breaks and inner spaces. One line loses its padding."""
    text = unicodedata.normalize("NFC", _CONTROL.sub("", text)).replace("\xa0", " ")
    return text if "\n" in text else text.strip()


def straight_apostrophes(text: str) -> str:
    """Word processors curl them as one types."""
    return text.replace("’", "'")


def lower_case(text: str, language: str) -> str:
    if language in ("tr", "az"):  # These have an i with a dot and one without, in both cases.
        text = text.replace("İ", "i").replace("I", "\u0131")
    return text.lower()  # Not casefold(): "Maße" and "Masse" are different words.


def lookup_key(word: str, *, case_sensitive: bool, language: str = "en") -> str:
    key = straight_apostrophes(clean(word))
    return key if case_sensitive else lower_case(key, language)

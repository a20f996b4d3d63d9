"""Text from a file, and one spelling for text that looks the same."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ppce.errors import InputError

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ufeff\ud800-\udfff]")


def read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def clean(text: str) -> str:
    """Composed accents, single spaces and no control characters."""
    text = text.strip()
    if text.isprintable() and "  " not in text:  # Most lines, for which the rest is slow.
        return unicodedata.normalize("NFC", text)
    return " ".join(unicodedata.normalize("NFC", _CONTROL.sub("", text)).split())


def straight_apostrophes(text: str) -> str:
    """Word processors curl them as one types."""
    return text.replace("’", "'")


def lookup_key(word: str, *, case_sensitive: bool) -> str:
    # lower(), not casefold(): "Maße" and "Masse" are different words.
    key = straight_apostrophes(clean(word))
    return key if case_sensitive else key.lower()

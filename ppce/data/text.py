"""One spelling for text that looks the same."""

import re
import unicodedata

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ufeff]")


def clean(text: str) -> str:
    """Composed accents, single spaces and no control characters."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _CONTROL.sub("", text))
    return " ".join(text.split())


def lookup_key(word: str, *, case_sensitive: bool) -> str:
    # lower(), not casefold(): "Maße" and "Masse" are different words.
    return clean(word) if case_sensitive else clean(word).lower()

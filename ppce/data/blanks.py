"""Sentences with one blank: as people type them, or made from a treebank."""

import random
import re

from ppce.data.formats.text import clean
from ppce.data.treebanks import Treebank
from ppce.support.errors import InputError

BLANK = "[MASK]"

_ANY_BLANK = re.compile(r"\[mask\]|<mask>|_{3,}", re.IGNORECASE)
_FEWEST_WORDS_BEFORE = 5
_MOST_WORDS = 20


def with_one_blank(text: str) -> str | None:
    """With `BLANK` for whichever blank was typed; None unless there is just one."""
    query, count = _ANY_BLANK.subn(BLANK, clean(text))
    return query if count == 1 else None


def typed_query(text: str) -> str:
    if (query := with_one_blank(text)) is None:
        raise InputError(f"text needs one blank, written {BLANK} or ___, and is {text[:60]!r}.")
    return query


def blanked_sentences(bank: Treebank, count: int, *, seed: int) -> list[list[str]]:
    """Short test sentences, each with a noun, verb or adjective blanked, well after its start."""
    rng, found = random.Random(seed), []
    for tokens in bank.splits["test"]:
        words = [token.form for token in tokens]
        places = [n for n, token in enumerate(tokens) if token.upos in ("NOUN", "VERB", "ADJ")]
        places = [place for place in places if place >= _FEWEST_WORDS_BEFORE]
        if places and len(words) <= _MOST_WORDS and BLANK not in words:
            words[rng.choice(places)] = BLANK
            found.append(words)
    if not found:
        raise InputError(
            f"{bank.name} has no test sentence of up to {_MOST_WORDS} words with a NOUN, VERB or "
            f"ADJ after the first {_FEWEST_WORDS_BEFORE}. Choose another treebank."
        )
    rng.shuffle(found)
    return found[:count]

"""How a sentence becomes tokens, and how to tell cheaply which words it might hold."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain, filterfalse
from typing import Any

from ppce.support.errors import InputError, unknown

Split = Callable[[str], Iterable[str]]
SegmenterLike = str | Split | None

_UNSPACED_LANGUAGES = {"zh", "ja", "th", "lo", "km", "my", "bo", "yue", "wuu"}
_ASCII_SEPARATORS = bytes(c if chr(c).isalnum() or c >= 128 else 32 for c in range(256))
# Moses puts spaces around these, whatever stands beside them.
_PADDED_AS_SPACES = bytes.maketrans(b'()[]";:?!/', b" " * 10)


class Segmenter:
    """Splits a text into words.

    Args:
        spaced: Whether spaces stand between the words.
        clues: Gives strings of a lower-cased text, such that every clue of a word is also a clue of
            any sentence that holds it. None for a user's function, of which nothing is known.
    """

    def __init__(self, name: str, split: Split, *, spaced: bool, clues: Split | None) -> None:
        self.name, self._split, self.spaced, self.clues = name, split, spaced, clues

    def tokens(self, text: str) -> list[str]:
        tokens = self._split(text)
        if isinstance(tokens, str):
            raise InputError("A segmenter must return a list of tokens, not a string.")
        return list(tokens)

    def surely_holds(self, text: str, word: str) -> bool:
        """True only if `word` is certain to be among the tokens of `text`."""
        return False


class Moses(Segmenter):
    def __init__(self, language: str) -> None:
        moses = _moses_tokenizer(language)
        super().__init__(
            "moses", partial(moses.tokenize, escape=False), spaced=True, clues=self._clues
        )
        self._language = language
        self._letter_runs = re.compile(f"[{moses.IsAlnum}]+")
        self._abbreviations = {prefix.lower() for prefix in moses.NONBREAKING_PREFIXES}

    def __reduce__(self) -> tuple[Any, ...]:
        return Moses, (self._language,)

    def _clues(self, lowered: str) -> list[str]:
        # Moses never cuts between two characters that it counts as letters or digits.
        parts = lowered.encode().translate(_ASCII_SEPARATORS).decode().split()
        if lowered.isascii():
            return parts
        # The pattern lists all of Unicode's letters, and is too slow for whole sentences.
        others = " ".join(filterfalse(str.isascii, parts))
        return [*filter(str.isascii, parts), *self._letter_runs.findall(others)]

    def surely_holds(self, text: str, word: str) -> bool:
        # Moses turns DOTMULTI, its own placeholder, into dots.
        if not (word.isascii() and word.isalnum()) or "dotmulti" in word.lower():
            return False
        spaced = f" {text} ".encode().translate(_PADDED_AS_SPACES).decode()
        if f" {word} " in spaced or f" {word}, " in spaced:
            return True
        return spaced.endswith(f" {word}. ") and word.lower() not in self._abbreviations


@cache
def _marks() -> str:
    """Combining marks and joiners, which belong to the character before them."""
    characters = map(chr, chain(range(0x20000), range(0xE0100, 0xE01F0)))
    return "".join(c for c in characters if unicodedata.category(c)[0] == "M") + "\u200c\u200d"


@cache
def _moses_tokenizer(language: str) -> Any:
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(lang=language)
    # Moses would take most marks for punctuation, and cut a word there.
    symbol = rf"[^{moses.IsAlnum}{_marks()}\s.'`,-][{_marks()}]*"
    moses.PAD_NOT_ISALNUM = re.compile(f"({symbol})"), r" \1 "
    # These two rebuild a set of every letter in Unicode on each call.
    letters, lower_case = frozenset(moses.IsAlpha), frozenset(moses.IsLower)
    moses.isanyalpha = lambda text: not letters.isdisjoint(text)
    moses.islower = lower_case.issuperset
    split_periods = moses.handles_nonbreaking_prefixes

    def from_the_first_period(text: str) -> str:
        # Moses would try a pattern on every token before it too.
        start = text.rfind(" ", 0, text.find(".")) + 1
        return text[:start] + str(split_periods(text[start:]))

    moses.handles_nonbreaking_prefixes = from_the_first_period
    return moses


def language_code(language: str) -> str:
    """The bare code: "pt" for "pt-BR"."""
    match = re.fullmatch(r"([a-z]{2,3})([-_]\w+)?", str(language).strip().lower())
    if match is None:
        raise InputError(f"Unknown language {language!r}. Give a code such as en, de or zh.")
    return match[1]


def is_spaced(language: str) -> bool:
    """Whether it is written with spaces between words."""
    return language_code(language) not in _UNSPACED_LANGUAGES


def make_segmenter(segmenter: SegmenterLike, language: str) -> Segmenter:
    """What splits a text into words: the `segmenter` given or, for None, the language's own."""
    spaced = is_spaced(language)
    if callable(segmenter):
        return Segmenter("segmenter", segmenter, spaced=spaced, clues=None)
    match segmenter or ("moses" if spaced else "characters"):
        case "moses":
            return Moses(language_code(language))
        case "characters":  # A word is then found wherever it is a substring.
            split = re.compile(f".[{_marks()}]*").findall
            return Segmenter("characters", split, spaced=False, clues=list)
        case "whitespace":
            return Segmenter("whitespace", str.split, spaced=spaced, clues=str.split)
    raise unknown("segmenter", segmenter, ("moses", "characters", "whitespace"))

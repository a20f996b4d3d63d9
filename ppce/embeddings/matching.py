"""Where the words of a vocabulary stand in a sentence."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ppce.data.formats.text import clean, lookup_key, straight_apostrophes
from ppce.embeddings.segmentation import Segmenter
from ppce.errors import InputError

# The clue of words that have none, such as "&", and so of every sentence.
_ANY = ""


class WordFinder:
    """Finds the vocabulary in a sentence, and segments it only where cheaper tests leave doubt.

    Every word that a sentence holds is in `by_clue` under one of the sentence's `clues`.
    """

    def __init__(self, words: Iterable[str], segmenter: Segmenter, case_sensitive: bool) -> None:
        self.segmenter = segmenter
        self._case_sensitive = case_sensitive
        self._fold = str if case_sensitive else str.lower
        self.words = _distinct_words(words, case_sensitive)
        self.keys = [lookup_key(word, case_sensitive=case_sensitive) for word in self.words]
        self._forms = [self._token_forms(clean(word)) for word in self.words]
        self.by_clue: dict[str, list[int]] = defaultdict(list)
        # Nothing is known of a user's function, so its tokens are the only clues.
        self.is_users_own = type(segmenter) is Segmenter
        for index, key in enumerate(self.keys):
            if self.is_users_own:
                clues = {form[0] for form in self._forms[index]}
            else:
                clues = {max(segmenter.clues(_loosely(key)), key=len, default=_ANY)}
            for clue in clues:
                self.by_clue[clue].append(index)
        self.segment = lru_cache(maxsize=1)(self._segment)

    def __reduce__(self) -> tuple[Any, ...]:
        return WordFinder, (self.words, self.segmenter, self._case_sensitive)

    def _token_forms(self, word: str) -> list[list[str]]:
        if self.segmenter.surely_holds(word, word):
            return [[self._fold(word)]]
        # "city's" is two Moses tokens; "etc." is two at the end of a sentence and one inside it.
        spellings = {word, straight_apostrophes(word), word.replace("'", "’")}
        splitters = (self.segmenter.tokens, str.split)
        forms = {tuple(split(spelling)) for spelling in spellings for split in splitters}
        return [[self._fold(token) for token in form] for form in forms if form]

    def _segment(self, text: str) -> tuple[list[str], list[str]]:
        tokens = self.segmenter.tokens(text)
        return tokens, [self._fold(token) for token in tokens]

    def clues(self, text: str) -> list[str]:
        if self.is_users_own:
            return self.segment(text)[1]
        return [_ANY, *self.segmenter.clues(_loosely(text))]

    def holds(self, text: str, word: int) -> bool:
        key = self.keys[word]
        if self.segmenter.surely_holds(self._fold(text), key):
            return True
        # The built-in segmenters only move spaces; a user's may change the text itself.
        keeps_text = not self.is_users_own
        if keeps_text and _loosely(key).replace(" ", "") not in _loosely(text).replace(" ", ""):
            return False
        return bool(self.spans(text, word))

    def spans(self, text: str, word: int) -> list[tuple[int, int]]:
        _, folded = self.segment(text)
        return sorted(
            (start, start + len(form))
            for form in self._forms[word]
            for start, token in enumerate(folded)
            if token == form[0] and folded[start : start + len(form)] == form
        )


def _loosely(text: str) -> str:
    """Lower case that does not depend on neighbours, as that of a Greek sigma otherwise does."""
    return straight_apostrophes(text.lower().replace("ς", "σ"))


def _distinct_words(words: Iterable[str], case_sensitive: bool) -> list[str]:
    if isinstance(words, str):
        raise InputError(f"words must be a list, as in [{words!r}], not a string.")
    distinct: dict[str, str] = {}
    for word in sorted(words, key=str) if isinstance(words, set | frozenset) else words:
        if not isinstance(word, str) or not clean(word):
            raise InputError(f"Each word must be a string that is not blank; found {word!r}.")
        distinct.setdefault(lookup_key(word, case_sensitive=case_sensitive), str(word))
    if not distinct:
        raise InputError("words is empty. Give at least one word.")
    return list(distinct.values())

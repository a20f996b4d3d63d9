"""Where the words of a vocabulary stand in a sentence."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

from ppce.data.formats.text import clean, lookup_key, lower_case, straight_apostrophes
from ppce.embeddings.words.segmentation import Segmenter
from ppce.support.errors import InputError

# The clue of words that have none, such as "&", and so of every sentence.
_ANY = ""


class WordFinder:
    """Finds the vocabulary in a sentence, and segments it only where cheaper tests leave doubt.

    Every word that a sentence holds is in `by_clue` under one of the sentence's `clues`.
    """

    def __init__(
        self, words: Iterable[str], segmenter: Segmenter, case_sensitive: bool, language: str
    ) -> None:
        self.segmenter = segmenter
        self._case = case_sensitive, language
        self._fold = str if case_sensitive else partial(lower_case, language=language)
        by_key: dict[str, str] = {}
        for word in _checked(words):
            key = lookup_key(word, case_sensitive=case_sensitive, language=language)
            by_key.setdefault(key, str(word))
        self.keys, self.words = list(by_key), list(by_key.values())
        self._forms = [self._token_forms(clean(word)) for word in self.words]
        self.by_clue: dict[str, list[int]] = defaultdict(list)
        self.is_users_own = segmenter.clues is None
        for index, key in enumerate(self.keys):
            if segmenter.clues is None:  # Then its tokens are the only clues.
                clues = {form[0] for form in self._forms[index]}
            else:
                clues = {max(segmenter.clues(_loosely(key)), key=len, default=_ANY)}
            for clue in clues:
                self.by_clue[clue].append(index)
        self.segment = lru_cache(maxsize=1)(self._segment)

    def __reduce__(self) -> tuple[Any, ...]:
        return WordFinder, (self.words, self.segmenter, *self._case)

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
        if self.segmenter.clues is None:
            return self.segment(text)[1]
        return [_ANY, *self.segmenter.clues(_loosely(text))]

    def suspects(self, text: str) -> list[int]:
        """Every word that the text holds, and a few that it does not."""
        clues = self.by_clue.keys() & self.clues(text)
        return sorted({word for clue in clues for word in self.by_clue[clue]})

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
    """Lower case that depends on neither neighbours, as a sigma's does, nor language, as an I's."""
    lowered = text.lower().replace("ς", "σ").replace("\u0131", "i").replace("\u0307", "")
    return straight_apostrophes(lowered)


def _checked(words: Iterable[str]) -> list[str]:
    if isinstance(words, str):
        raise InputError(f"words must be a list, as in [{words!r}], not a string.")
    listed = sorted(words, key=str) if isinstance(words, set | frozenset) else list(words)
    for word in listed:
        if not isinstance(word, str) or not clean(word):
            raise InputError(f"Each word must be a string that is not blank; found {word!r}.")
    if not listed:
        raise InputError("words is empty. Give at least one word.")
    return listed

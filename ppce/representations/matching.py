"""Where the words of a vocabulary stand in a sentence."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from ppce.data.text import clean, lookup_key, straight_apostrophes
from ppce.errors import InputError
from ppce.representations.segmentation import Segmenter


class WordFinder:
    """Finds the vocabulary in a sentence, and segments it only where cheaper tests leave doubt."""

    def __init__(self, words: Iterable[str], segmenter: Segmenter, case_sensitive: bool) -> None:
        self.segmenter = segmenter
        self._fold = str if case_sensitive else str.lower
        self.words = _distinct_words(words, case_sensitive)
        self.keys = [lookup_key(word, case_sensitive=case_sensitive) for word in self.words]
        self._forms = [self._token_forms(clean(word)) for word in self.words]
        self._by_clue: dict[str, list[int]] = defaultdict(list)
        self._clueless: list[int] = []
        # Nothing is known of a user's function, so its tokens are the only clues.
        self._is_users_own = type(segmenter) is Segmenter
        for index, key in enumerate(self.keys):
            if self._is_users_own:
                for first in {form[0] for form in self._forms[index]}:
                    self._by_clue[first].append(index)
                continue
            clues = segmenter.clues(_loosely(key))
            (self._by_clue[max(clues, key=len)] if clues else self._clueless).append(index)
        self._clues = set(self._by_clue)
        self.segment = lru_cache(maxsize=1)(self._segment)

    def _token_forms(self, word: str) -> list[list[str]]:
        # "city's" is two Moses tokens; "etc." is two at the end of a sentence and one inside it.
        spellings = {word, straight_apostrophes(word), word.replace("'", "’")}
        splitters = (self.segmenter.tokens, str.split)
        forms = {tuple(split(spelling)) for spelling in spellings for split in splitters}
        return [[self._fold(token) for token in form] for form in forms if form]

    def _segment(self, text: str) -> tuple[list[str], list[str]]:
        tokens = self.segmenter.tokens(text)
        return tokens, [self._fold(token) for token in tokens]

    def suspects(self, text: str) -> list[int]:
        """Every word that the sentence holds, and some that it does not."""
        if self._is_users_own:
            firsts = self._clues.intersection(self.segment(text)[1])
            return list({index for first in firsts for index in self._by_clue[first]})
        clues = self._clues.intersection(self.segmenter.clues(_loosely(text)))
        return [index for clue in clues for index in self._by_clue[clue]] + self._clueless

    def holds(self, text: str, word: int) -> bool:
        key = self.keys[word]
        if self.segmenter.surely_holds(self._fold(text), key):
            return True
        # The built-in segmenters only move spaces; a user's may change the text itself.
        keeps_text = not self._is_users_own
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

"""For each word, the sentences with the smallest keys among those that hold it."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain
from typing import Any

from ppce.embeddings.words.matching import WordFinder

Keyed = tuple[int, str]

_ABOVE_EVERY_KEY = 1 << 64


def key_of(seed: int, text: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}\n{text}".encode(), digest_size=8).digest())


class Reservoirs:
    """`kept[word]` is in key order. `resumed` is what `as_json` gave, or None."""

    def __init__(self, finder: WordFinder, capacity: int, resumed: Any) -> None:
        self.kept: list[list[Keyed]] = [[] for _ in finder.words]
        self._finder, self._capacity = finder, capacity
        if resumed is not None:
            entries = [(key, text) for key, text in resumed["sentences"]]
            self.kept = [[entries[number] for number in numbers] for numbers in resumed["kept"]]
        self._bar = [
            kept[-1][0] if len(kept) == capacity else _ABOVE_EVERY_KEY for kept in self.kept
        ]

    def as_json(self) -> dict[str, Any]:
        numbers: dict[Keyed, int] = {}
        kept = [[numbers.setdefault(entry, len(numbers)) for entry in own] for own in self.kept]
        return {"sentences": list(numbers), "kept": kept}

    def offer(self, sentences: list[str], seed: int) -> None:
        """In key order, a word that turns one sentence away would turn all later ones away.

        So its clue is dropped, and most sentences cost one look at a small set.
        """
        finder, bar = self._finder, self._bar
        wanted = set(finder.by_clue)
        keys = [key_of(seed, text) for text in sentences]
        for place in sorted(range(len(keys)), key=keys.__getitem__):
            key, text = keys[place], sentences[place]
            for clue in wanted.intersection(finder.clues(text)):
                takers = [word for word in finder.by_clue[clue] if key < bar[word]]
                if not takers:
                    wanted.remove(clue)
                for word in takers:
                    self._keep(word, key, text)

    def _keep(self, word: int, key: int, text: str) -> None:
        kept, entry = self.kept[word], (key, text)
        place = bisect_left(kept, entry)
        if kept[place : place + 1] != [entry] and self._finder.holds(text, word):
            kept.insert(place, entry)
            del kept[self._capacity :]
            if len(kept) == self._capacity:
                self._bar[word] = kept[-1][0]


def merged(parts: Iterable[list[list[Keyed]]], capacity: int) -> list[list[Keyed]]:
    """What one pass over all the parts of a corpus would have kept."""
    return [sorted(set(chain(*own)))[:capacity] for own in zip(*parts, strict=True)]

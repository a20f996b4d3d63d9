"""Choose each word's contexts in one pass over a corpus.

Every distinct sentence gets a pseudo-random key from the seed and its text, and a word keeps
the sentences with the smallest keys. So its sample is uniform and independent of file order, a
smaller sample lies inside a larger one, and words tend to choose the same sentences.
"""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from heapq import nsmallest
from pathlib import Path
from typing import Any

from ppce.data.corpora import CorpusLike, find_corpus
from ppce.errors import InputError, check_integer
from ppce.progress import progress
from ppce.representations.absence import ABSENT, reasons_for_absence
from ppce.representations.contexts import Contexts, Occurrence, Sample, Sentence
from ppce.representations.matching import WordFinder
from ppce.representations.reading import Reading
from ppce.representations.segmentation import (
    SegmenterLike,
    language_code,
    make_segmenter,
)

_ABOVE_EVERY_KEY = 1 << 64


class NoContextsError(InputError):
    """The corpus has text, but too little of it for every word asked for."""

    def __init__(self, message: str, reasons: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = reasons or {}


def sample_contexts(
    corpus: CorpusLike,
    words: Iterable[str],
    *,
    min_contexts: int = 1,
    max_contexts: int = 200,
    seed: int = 0,
    language: str = "en",
    case_sensitive: bool = False,
    segmenter: SegmenterLike = None,
    _checkpoint: Path | None = None,
) -> Contexts:
    """Sample up to `max_contexts` distinct sentences a word, with one occurrence in each.

    `corpus` is a path, folder, glob or name, or a list of them. `segmenter` is "moses",
    "characters", "whitespace" or a function from text to tokens; by default `language` decides.
    Words that differ only in case are one word, spelt as first given, unless `case_sensitive`.
    """
    min_contexts = check_integer("min_contexts", min_contexts, minimum=1)
    max_contexts = check_integer("max_contexts", max_contexts, minimum=min_contexts)
    seed = check_integer("seed", seed, minimum=0)
    language = language_code(language)
    finder = WordFinder(words, make_segmenter(segmenter, language), case_sensitive)
    found = find_corpus(corpus)

    reading = Reading(found, language, _checkpoint)
    reservoirs = _Reservoirs(finder, max_contexts, reading.resumed)
    for chunk in reading.chunks(reservoirs.as_json):
        # In key order a word's reservoir fills with the chunk's best, and turns the rest away.
        for key, text in sorted((_hash(seed, text), text) for text in chunk):
            reservoirs.offer(key, text)

    counts = dict(zip(finder.words, map(len, reservoirs.kept), strict=True))
    kept = [index for index, chosen in enumerate(reservoirs.kept) if len(chosen) >= min_contexts]
    absent = [word for word, count in counts.items() if not count]
    why_absent = reasons_for_absence(absent, reading.opening, case_sensitive=case_sensitive)
    reasons = {
        word: why_absent.get(word, f"only {count} of the {min_contexts} contexts needed")
        for word, count in counts.items()
        if count < min_contexts
    }
    if not kept:
        word, reason = max(reasons.items(), key=lambda item: item[1] != ABSENT)
        raise NoContextsError(
            f"No word has {min_contexts} or more contexts in {found.name} ({word}: {reason}). "
            "Lower min_contexts, give a larger corpus, or check language, segmenter and "
            "case_sensitive.",
            reasons,
        )
    source = {
        "corpus": found.name,
        "corpus_sentences": reading.count,
        "partial": found.partial,
        "language": language,
        "segmenter": type(finder.segmenter).__name__.lower(),
        "case_sensitive": bool(case_sensitive),
        "min_contexts": min_contexts,
        "max_contexts": max_contexts,
        "seed": seed,
    }
    sentences = _place_words(reservoirs, kept, seed)
    kept_words = [finder.words[index] for index in kept]
    return Contexts(kept_words, sentences, counts, reasons, finder.segmenter.spaced, source)


def sample_sentences(
    corpus: CorpusLike,
    count: int,
    *,
    seed: int = 0,
    language: str = "en",
    segmenter: SegmenterLike = None,
    _checkpoint: Path | None = None,
) -> Sample:
    """Up to `count` distinct sentences, drawn uniformly and tokenised."""
    language = language_code(language)
    splitter, found = make_segmenter(segmenter, language), find_corpus(corpus)
    reading = Reading(found, language, _checkpoint)
    chosen = [(key, text) for key, text in reading.resumed or []]
    for chunk in reading.chunks(lambda: chosen):
        chosen[:] = nsmallest(count, {*chosen, *((_hash(seed, text), text) for text in chunk)})
    sentences = [[token for token in splitter.tokens(text) if token.strip()] for _, text in chosen]
    return Sample(sentences, splitter.spaced, {"corpus": found.name, "partial": found.partial})


def _hash(seed: int, text: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}\n{text}".encode(), digest_size=8).digest())


class _Reservoirs:
    """For each word, the (key, sentence) pairs with the smallest keys so far, in key order."""

    def __init__(self, finder: WordFinder, capacity: int, resumed: Any) -> None:
        self.finder = finder
        self.kept: list[list[tuple[int, str]]] = [[] for _ in finder.words]
        self._capacity = capacity
        if resumed is not None:
            entries = [(key, text) for key, text in resumed["sentences"]]
            self.kept = [[entries[number] for number in numbers] for numbers in resumed["kept"]]
        self._bar = [
            kept[-1][0] if len(kept) == capacity else _ABOVE_EVERY_KEY for kept in self.kept
        ]

    def as_json(self) -> dict[str, Any]:
        numbers: dict[tuple[int, str], int] = {}
        kept = [[numbers.setdefault(entry, len(numbers)) for entry in own] for own in self.kept]
        return {"sentences": list(numbers), "kept": kept}

    def offer(self, key: int, text: str) -> None:
        bar, entry = self._bar, (key, text)
        for word in [word for word in self.finder.suspects(text) if key < bar[word]]:
            kept = self.kept[word]
            place = bisect_left(kept, entry)
            if kept[place : place + 1] != [entry] and self.finder.holds(text, word):
                kept.insert(place, entry)
                del kept[self._capacity :]
                if len(kept) == self._capacity:
                    bar[word] = kept[-1][0]


def _place_words(reservoirs: _Reservoirs, kept: list[int], seed: int) -> list[Sentence]:
    finder = reservoirs.finder
    choosers = defaultdict(list)
    for number, word in enumerate(kept):
        for entry in reservoirs.kept[word]:
            choosers[entry].append((number, word))
    sentences = []
    with progress("Tokenising", unit="sentences", total=len(choosers)) as advance:
        for (key, text), words in sorted(choosers.items()):
            occurrences = []
            for number, word in words:
                spans = finder.spans(text, word)
                # Always taking the first of several occurrences would favour position 0.
                pick = _hash(seed, f"{key} {finder.keys[word]}") % len(spans)
                occurrences.append(Occurrence(number, *spans[pick]))
            sentences.append(Sentence(finder.segment(text)[0], occurrences))
            advance(1)
    return sentences

"""Among candidate sentences, choose a few short ones that give every word its contexts."""

import heapq
from collections.abc import Iterator
from itertools import chain

from ppce.embeddings.words.matching import WordFinder
from ppce.embeddings.words.reservoirs import Keyed
from ppce.support.progress import progress

# In UTF-8 bytes, which follow a tokenizer's pieces across scripts better than characters do.
# A shorter line is most often a heading or a fragment, so it is taken only for want of sentences.
_SHORTEST_SENTENCE = 40


def candidates_for(contexts: int) -> int:
    """How many sentences a word has to choose from. Three times as many save 5% of the reading."""
    return contexts + min(20 * contexts, 400)


def cover(
    finder: WordFinder, candidates: list[list[Keyed]], *, contexts: int, extra: int
) -> list[list[Keyed]]:
    """Each word's sentences, in key order: `contexts` of them if it has so many candidates, and
    up to `extra` more among those that were chosen for other words.
    """
    chosen: list[list[Keyed]] = [[] for _ in candidates]
    missing = [min(len(own), contexts) for own in candidates]
    with progress("Choosing sentences", unit="contexts", total=sum(missing)) as advance:
        for sentence in _best_first(finder, candidates, missing):
            text = sentence[1]
            for word in finder.suspects(text):
                has_room = candidates[word] and len(chosen[word]) < contexts + extra
                if has_room and finder.holds(text, word):
                    chosen[word].append(sentence)
                    if missing[word]:
                        missing[word] -= 1
                        advance(1)
    return list(map(sorted, chosen))


def _best_first(
    finder: WordFinder, candidates: list[list[Keyed]], missing: list[int]
) -> Iterator[Keyed]:
    """Again and again, the sentence with the most `missing` words for its length.

    The caller lowers `missing` after each. A sentence's worth can then only fall, so the heap
    looks at it again only when it comes to the top.
    """
    # A rare word needs all of its sentences, so whatever else they hold is free.
    pairs = zip(candidates, missing, strict=True)
    certain = set(chain(*(own for own, needed in pairs if len(own) == needed)))
    yield from sorted(certain)

    def ranked(sentence: Keyed, words: list[int]) -> tuple[bool, float, Keyed, list[int]]:
        size = len(sentence[1].encode())
        return size < _SHORTEST_SENTENCE, -len(words) / size, sentence, words

    pairs = zip(candidates, missing, strict=True)
    heap = [
        ranked(sentence, [word for word in finder.suspects(sentence[1]) if missing[word]])
        for sentence in set(chain(*(own for own, needed in pairs if needed))) - certain
    ]
    heapq.heapify(heap)
    while heap:
        _, _, sentence, counted = heapq.heappop(heap)
        words = [word for word in counted if missing[word]]
        if words == counted:  # Only now is it worth making sure of them.
            words = [word for word in words if finder.holds(sentence[1], word)]
        if words and words == counted:
            yield sentence
        elif words:
            heapq.heappush(heap, ranked(sentence, words))

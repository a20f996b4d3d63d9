"""A reservoir is a list of the sentences with the smallest keys so far, in key order."""

import hashlib
import math
from bisect import bisect_left
from heapq import nsmallest

from ppce.embeddings.words.matching import WordFinder

Keyed = tuple[int, str]
Reservoirs = list[list[Keyed]]

_SHORT = 140  # Characters.


def key_of(seed: int, text: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}\n{text}".encode(), digest_size=8).digest())


def offer_to_one(
    kept: Reservoirs, sentences: list[str], *, capacity: int, seed: int, short: bool = False
) -> None:
    """`kept` has a single reservoir, which takes any sentence, and with `short` long ones last."""
    keys = (key_of(seed, one) + ((short and len(one) > _SHORT) << 64) for one in sentences)
    kept[0] = nsmallest(capacity, {*kept[0], *zip(keys, sentences, strict=True)})


def offer_to_words(
    kept: Reservoirs, sentences: list[str], *, capacity: int, seed: int, finder: WordFinder
) -> None:
    """`kept` has a reservoir for each of the finder's words, which takes sentences that hold it.

    Sentences are offered in key order, so a word that turns one away for its key would turn all
    later ones away. Its clue is then dropped, and most sentences cost one look at a small set.
    """
    largest = [own[-1][0] if len(own) == capacity else math.inf for own in kept]
    wanted = set(finder.by_clue)
    keys = [key_of(seed, text) for text in sentences]
    for number in sorted(range(len(keys)), key=keys.__getitem__):
        key, text = entry = keys[number], sentences[number]
        for clue in wanted.intersection(finder.clues(text)):
            takers = [word for word in finder.by_clue[clue] if key < largest[word]]
            if not takers:
                wanted.remove(clue)
            for word in takers:
                own, place = kept[word], bisect_left(kept[word], entry)
                if own[place : place + 1] != [entry] and finder.holds(text, word):
                    own.insert(place, entry)
                    del own[capacity:]
                    largest[word] = own[-1][0] if len(own) == capacity else math.inf

"""Why a corpus gave a word no context, judged from the text that is most like the word."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from ppce.data.corpora import Corpus
from ppce.data.formats.corpus_files import read_files
from ppce.data.formats.text import lookup_key, lower_case

ABSENT = "not in the corpus"

_SENTENCES_READ = 100_000
_NEAR_MISSES_READ = 100
_ACCENTS = re.compile("[\u0300-\u036f\u200c\u200d]")  # And the joiners.
_LOOKALIKES = {"’": "'", "œ": "oe", "æ": "ae", "\u0131": "i"}
_AROUND = re.compile(r"^\W+|\W+$")
_CHARACTERS_SHOWN = 12


def _plain(text: str) -> str:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    for character, usual in _LOOKALIKES.items():
        plain = plain.replace(character, usual)
    return plain


class _Texts:
    """Searched without regard to case and accents."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._joined = _plain("\n".join(texts))
        self._ends = list(accumulate(len(text) + 1 for text in self._joined.split("\n")))

    def holding(self, word: str) -> Iterator[str]:
        wanted, start = _plain(word), 0
        while wanted and (place := self._joined.find(wanted, start)) >= 0:
            number = bisect_right(self._ends, place)
            yield self._texts[number]
            start = self._ends[number]


def reasons_for_absence(
    words: Sequence[str], corpus: Corpus, case_sensitive: bool, language: str
) -> dict[str, str]:
    """For words with no context. Only the corpus's first sentences are looked at."""
    if not words:
        return {}
    lines = list(islice(read_files(corpus.files, language), _SENTENCES_READ))
    # The shortest first, as they are the likeliest to be the word itself.
    between_spaces = {piece for line in lines for piece in line.split()}
    pieces = _Texts(sorted(between_spaces, key=lambda piece: (len(piece), piece)))
    whole = _Texts(lines if any(" " in word for word in words) else [])
    near = {word: (whole if " " in word else pieces).holding(word) for word in words}
    return {word: _reason(word, near[word], case_sensitive, language) for word in words}


def _reason(word: str, near_misses: Iterator[str], case_sensitive: bool, language: str) -> str:
    key = lookup_key(word, case_sensitive=True)
    lowered = lower_case(key, language)
    reasons: dict[int, str] = {}  # By rank: the lowest is the nearest miss.
    for text in islice(near_misses, _NEAR_MISSES_READ):
        runs = re.findall(r"\w+", text)
        length = len(re.findall(r"\w+", key)) or 1
        forms = [_AROUND.sub("", text), *(" ".join(runs[n : n + length]) for n in range(len(runs)))]
        for form in (form for form in forms if _plain(form) == _plain(key) and form != key):
            if lower_case(form, language) != lowered:
                reasons.setdefault(2, f"only in another spelling, as in “{form}”")
            elif case_sensitive:
                reasons.setdefault(1, f"only in another letter case, as in “{form}”")
        if (place := lower_case(text, language).find(lowered)) >= 0:
            shown = text[max(0, place - _CHARACTERS_SHOWN) : place + len(key) + _CHARACTERS_SHOWN]
            reasons.setdefault(3, f"only inside a longer token, as in “{shown}”")
    return reasons[min(reasons)] if reasons else ABSENT

"""The sentences chosen for a vocabulary, and where each word stands in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from ppce.support.cards import card, some_of
from ppce.support.files import json_sha256


class Occurrence(NamedTuple):
    """`words[word]` is `tokens[start:end]`: "city's" and "ice cream" span two tokens."""

    word: int
    start: int
    end: int


class Sentence(NamedTuple):
    tokens: list[str]
    occurrences: list[Occurrence]


@dataclass(frozen=True)
class Sample:
    """Whole sentences, for analyses of every token."""

    sentences: list[list[str]]
    spaced: bool
    source: dict[str, Any]


@dataclass(frozen=True, repr=False)
class Contexts:
    """What `sample_contexts` returns.

    `counts` has the contexts found for every word asked for, `words` those with enough of them,
    and `reasons` says why each of the others was dropped.
    `spaced` is False where the tokens join without spaces. `source` records corpus and settings.
    """

    words: list[str]
    sentences: list[Sentence]
    counts: dict[str, int]
    reasons: dict[str, str]
    spaced: bool
    source: dict[str, Any]

    @property
    def dropped(self) -> list[str]:
        """The words with fewer than `min_contexts` contexts."""
        return list(self.reasons)

    def __len__(self) -> int:
        return sum(len(sentence.occurrences) for sentence in self.sentences)

    def __repr__(self) -> str:
        return (
            f"<Contexts: {len(self):,} occurrences of {len(self.words):,} words in "
            f"{len(self.sentences):,} sentences of {self.source['corpus']}; "
            f"{len(self.dropped):,} words dropped>"
        )

    def _repr_html_(self) -> str:
        source, extra = self.source, self.source.get("extra_contexts")
        case = "exact case" if source["case_sensitive"] else "any case"
        facts = {
            "Words": some_of(self.words),
            "Occurrences": f"{len(self):,}, in {len(self.sentences):,} sentences",
            "Contexts a word": f"{source['min_contexts']} to {source['max_contexts']}",
            "Sampling": source.get("sampling", "uniform")
            + (f", with up to {extra} extra contexts" if extra else ""),
            "Corpus": f"{source['corpus']}, {source['corpus_sentences']:,} sentences"
            + (" (partial)" if source["partial"] else ""),
            "Matching": f"{source['language']}, {source['segmenter']}, {case}",
            "Seed": source["seed"],
            "Dropped": some_of([f"{word} ({why})" for word, why in self.reasons.items()]),
        }
        return card("Contexts", facts)

    def to_frame(self) -> pd.DataFrame:
        """A row an occurrence: the word is `tokens[position : position + length]`."""
        rows = sorted(
            (word, number, start, end)
            for number, sentence in enumerate(self.sentences)
            for word, start, end in sentence.occurrences
        )
        return pd.DataFrame(
            [
                (self.words[word], list(self.sentences[number].tokens), start, end - start)
                for word, number, start, end in rows
            ],
            columns=["word", "tokens", "position", "length"],
        )

    @cached_property
    def checksum(self) -> str:
        """Of all that decides the vectors extracted from these contexts."""
        return json_sha256([self.words, self.sentences, self.spaced])

    @classmethod
    def _from_json(cls, stored: dict[str, Any]) -> "Contexts":
        sentences = [
            Sentence(tokens, [Occurrence(*occurrence) for occurrence in occurrences])
            for tokens, occurrences in stored["sentences"]
        ]
        return cls(**{**stored, "sentences": sentences})

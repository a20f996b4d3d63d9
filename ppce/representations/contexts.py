"""The sentences chosen for a vocabulary, and where each word stands in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from ppce.files import json_sha256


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

    `counts` has the contexts found for every word asked for, `words` those with enough of them.
    `spaced` is False where the tokens join without spaces. `source` records corpus and settings.
    """

    words: list[str]
    sentences: list[Sentence]
    counts: dict[str, int]
    spaced: bool
    source: dict[str, Any]

    @property
    def dropped(self) -> list[str]:
        """The words with fewer than `min_contexts` contexts."""
        kept = set(self.words)
        return [word for word in self.counts if word not in kept]

    def __len__(self) -> int:
        return sum(len(sentence.occurrences) for sentence in self.sentences)

    def __repr__(self) -> str:
        return (
            f"<Contexts: {len(self):,} occurrences of {len(self.words):,} words in "
            f"{len(self.sentences):,} sentences of {self.source['corpus']}; "
            f"{len(self.dropped):,} words dropped>"
        )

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

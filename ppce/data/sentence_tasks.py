"""What a sentence embedding is scored on: pairs of texts, or queries and documents."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppce.support.errors import InputError
from ppce.support.files import json_sha256

_DEV_SHARE = 1 / 3
_FEWEST_ITEMS = 3


@dataclass(frozen=True, eq=False, repr=False)
class PairTask:
    """Pairs of texts, each with a score. Of only two scores, the higher marks duplicates.

    Attributes:
        pairs: The two texts of each.
        scores: One for each pair.
        texts: Each distinct text once. Give a scorer one vector for each.
        notes: What was decided in reading it.
        has_dev: Whether its files have a dev split too.
    """

    name: str
    pairs: Sequence[tuple[str, str]]
    scores: np.ndarray
    notes: tuple[str, ...] = ()
    split: str = "test"
    has_dev: bool = False

    def __post_init__(self) -> None:
        if len(self.pairs) < _FEWEST_ITEMS or np.ptp(self.scores) == 0:
            raise InputError(
                f"{self.name} has {len(self.pairs):,} pairs with {len(set(self.scores))} distinct "
                "scores, too few to rank. A useful answer takes hundreds of pairs."
            )

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"<PairTask {self.name}: {len(self):,} pairs, {self.metric}>"

    @property
    def metric(self) -> str:
        return "average_precision" if len(np.unique(self.scores)) == 2 else "spearman"

    @cached_property
    def texts(self) -> list[str]:
        return sorted({text for pair in self.pairs for text in pair})

    @property
    def checksum(self) -> str:
        return json_sha256([self.pairs, self.scores.tolist()])

    def dev_and_test(self, *, seed: int) -> tuple[Self, Self]:
        """A third of the pairs, and the rest. A pair's copies stay together, in either order."""
        is_dev = _drawn((tuple(sorted(pair)) for pair in self.pairs), seed)
        dev, test = (
            replace(self, pairs=[self.pairs[n] for n in rows.tolist()], scores=self.scores[rows])
            for rows in (np.flatnonzero(is_dev), np.flatnonzero(~is_dev))
        )
        return replace(dev, split="dev"), test


@dataclass(frozen=True, eq=False, repr=False)
class RetrievalTask:
    """Queries, the documents to search, and how relevant each judged document is to a query.

    Attributes:
        documents, queries: Texts by id.
        grades: By query id and then document id. A grade above 0 is relevant. Only the queries
            that are here are scored.
        texts: Each distinct text once. Give a scorer one vector for each.
        notes: What was decided in reading it.
        has_dev: Whether its files have a dev split too.
    """

    name: str
    documents: dict[str, str]
    queries: dict[str, str]
    grades: dict[str, dict[str, float]]
    notes: tuple[str, ...] = ()
    split: str = "test"
    has_dev: bool = False
    metric: str = field(default="ndcg@10", init=False)

    def __post_init__(self) -> None:
        if not self.grades:
            raise InputError(f"{self.name} has too few judged queries. Give dozens or more.")

    def __len__(self) -> int:
        return len(self.grades)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} queries, {len(self.documents):,} documents"
        return f"<RetrievalTask {self.name}: {sizes}>"

    @cached_property
    def texts(self) -> list[str]:
        return sorted({*self.documents.values(), *self.queries.values()})

    @property
    def checksum(self) -> str:
        return json_sha256([self.documents, self.queries, self.grades])

    def dev_and_test(self, *, seed: int) -> tuple[Self, Self]:
        """A third of the queries, and the rest. Both search all the documents."""
        is_dev = _drawn((self.queries[query] for query in self.grades), seed)
        dev, test = (
            replace(
                self, grades={q: self.grades[q] for q in np.array([*self.grades], object)[rows]}
            )
            for rows in (is_dev, ~is_dev)
        )
        return replace(dev, split="dev"), test


SentenceTask = PairTask | RetrievalTask


def _drawn(keys: Iterable[object], seed: int) -> np.ndarray:
    """Which items are dev's. It goes by their content, so the order of a file does not matter."""
    lots = np.array([json_sha256([seed, key]) for key in keys])
    distinct = np.unique(lots)
    return lots < distinct[round(_DEV_SHARE * len(distinct))]

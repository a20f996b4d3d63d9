"""What a sentence embedding is scored on: pairs of texts, or queries and documents."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from ppce.support.errors import InputError
from ppce.support.files import json_sha256

_DEV_SHARE = 1 / 3
_FEWEST_ITEMS = 3


@dataclass(frozen=True, eq=False)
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
    pairs: Sequence[tuple[str, str]] = field(repr=False)
    scores: np.ndarray = field(repr=False)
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

    @property
    def metric(self) -> str:
        return "average_precision" if len(np.unique(self.scores)) == 2 else "spearman"

    @cached_property
    def texts(self) -> list[str]:
        return sorted({text for pair in self.pairs for text in pair})

    @property
    def checksum(self) -> str:
        return json_sha256([self.pairs, self.scores.tolist()])

    @property
    def items(self) -> list[list[str]]:
        """What makes each pair the same as another: its two texts, in either order."""
        return list(map(sorted, self.pairs))

    def only(self, kept: np.ndarray) -> Self:
        return replace(self, pairs=list(compress(self.pairs, kept)), scores=self.scores[kept])


@dataclass(frozen=True, eq=False)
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
    documents: dict[str, str] = field(repr=False)
    queries: dict[str, str] = field(repr=False)
    grades: dict[str, dict[str, float]] = field(repr=False)
    notes: tuple[str, ...] = ()
    split: str = "test"
    has_dev: bool = False
    metric: str = field(default="ndcg@10", init=False)

    def __post_init__(self) -> None:
        if not self.grades:
            raise InputError(f"{self.name} has too few judged queries. Give dozens or more.")

    def __len__(self) -> int:
        return len(self.grades)

    @cached_property
    def texts(self) -> list[str]:
        return sorted({*self.documents.values(), *self.queries.values()})

    @property
    def checksum(self) -> str:
        return json_sha256([self.documents, self.queries, self.grades])

    @property
    def items(self) -> list[str]:
        """The text of each query that is scored."""
        return [self.queries[query] for query in self.grades]

    def only(self, kept: np.ndarray) -> Self:
        """Those queries, which still search all the documents."""
        return replace(self, grades=dict(compress(self.grades.items(), kept)))


SentenceTask = PairTask | RetrievalTask


def dev_and_test(task: SentenceTask, *, seed: int) -> tuple[SentenceTask, SentenceTask]:
    """A third of the items, and the rest. It goes by their content, so copies stay together and
    the order of a file does not matter.
    """
    lots = np.array([json_sha256([seed, item]) for item in task.items])
    distinct = np.unique(lots)
    is_dev = lots < distinct[round(_DEV_SHARE * len(distinct))]
    return task.only(is_dev), task.only(~is_dev)


def apart_from(dev: SentenceTask, tests: Iterable[SentenceTask]) -> SentenceTask:
    """`dev` without the items that are in a test set, which must not help to choose a setting."""
    tested = {_key(item) for test in tests for item in test.items}
    is_new = np.array([_key(item) not in tested for item in dev.items])
    items = "pairs" if isinstance(dev, PairTask) else "queries"
    note = f"{(~is_new).sum():,} of the {len(dev):,} dev {items} of {dev.name} are in a test set"
    if is_new.all():
        return dev
    if is_new.sum() < _FEWEST_ITEMS:
        raise InputError(f"{note} too. Give others to choose a setting on.")
    return replace(dev.only(is_new), notes=(*dev.notes, f"{note} too, and are left out."))


def _key(item: str | list[str]) -> frozenset[str]:
    return frozenset(map(letters_of, [item] if isinstance(item, str) else item))


def letters_of(text: str) -> str:
    """The same for copies of a text. STS-B, for one, changed the spacing of the pairs it took."""
    return re.sub(r"\W", "", text.casefold()) or text

"""One scorer for each kind of lexical benchmark. Words are looked up once, for all layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ppce.data.benchmarks import Benchmark
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.evaluation import analogy
from ppce.evaluation.bootstrap import Bootstrap, spearman
from ppce.evaluation.estimate import Estimate
from ppce.support.errors import InputError

_PAIRS_PER_BLOCK = 1024


class Scorer:
    """`rows` scores unit vectors (words + 1, dim), whose last row stands for missing words."""

    def __init__(
        self, benchmark: Benchmark, embeddings: Embeddings, *, missing: str, resamples: int
    ) -> None:
        self.benchmark = benchmark
        self.resamples = resamples
        self.stand_in = len(embeddings.words)
        found = np.column_stack(
            [embeddings.rows(benchmark.items[c]) for c in benchmark.word_columns]
        )
        self.covered = np.asarray((found >= 0).all(axis=1))
        kept = self.covered | (missing == "mean")
        self.items = benchmark.items[kept]
        self.words = np.where(found < 0, self.stand_in, found)[kept]

    def _require(self, enough: bool) -> None:
        if not enough:
            raise InputError(
                f"Only {self.covered.sum()} of the {len(self.covered)} items of "
                f"{self.benchmark.name} have vectors for all their words, too few to score. Use a "
                "larger corpus or a lower min_contexts, and check language and case_sensitive."
            )

    def rows(self, unit: np.ndarray) -> Iterator[dict[str, Any]]:
        raise NotImplementedError


class SimilarityScorer(Scorer):
    def __init__(self, benchmark: Benchmark, embeddings: Embeddings, **options: Any) -> None:
        super().__init__(benchmark, embeddings, **options)
        self._require(self.covered.sum() >= 2)
        self._gold = self.items["score"].to_numpy()
        if np.ptp(self._gold) == 0:
            raise InputError(
                f"All pairs of {benchmark.name} have one score. Check its score column."
            )
        self._bootstrap = Bootstrap(len(self._gold), self.resamples)

    def rows(self, unit: np.ndarray) -> Iterator[dict[str, Any]]:
        cosines = np.empty(len(self.words))
        for start in range(0, len(cosines), _PAIRS_PER_BLOCK):
            first, second = self.words[start : start + _PAIRS_PER_BLOCK].T
            cosines[start : start + _PAIRS_PER_BLOCK] = np.vecdot(unit[first], unit[second])
        # Pairs of one word with itself must tie, or rounding would decide their ranks.
        cosines[self.words[:, 0] == self.words[:, 1]] = 1
        draws = self._bootstrap.spearman(cosines, self._gold)
        yield {
            "metric": "spearman",
            "estimate": Estimate(spearman(cosines, self._gold), draws, len(cosines)),
            "n": len(cosines),
            "coverage": self.covered.mean(),
        }


class AnalogyScorer(Scorer):
    def __init__(
        self,
        benchmark: Benchmark,
        embeddings: Embeddings,
        *,
        rule: str,
        categories: bool,
        **options: Any,
    ) -> None:
        super().__init__(benchmark, embeddings, **options)
        self._require(bool(self.covered.any()))
        self._rule = rule
        self._same_word = embeddings.rows(embeddings.words)
        # Of the words added on top of the vocabulary, a benchmark sees only its own.
        own = embeddings.rows(benchmark.words)
        self.candidates = np.union1d(np.arange(embeddings.vocabulary_size), own[own >= 0])

        self._parts = [("", np.ones(len(self.items), bool), self.covered.mean())]
        for name in filter(None, self.items["category"].unique() if categories else []):
            coverage = self.covered[benchmark.items["category"] == name].mean()
            self._parts.append((name, (self.items["category"] == name).to_numpy(), coverage))
        self._bootstraps = [Bootstrap(part.sum(), self.resamples) for _, part, _ in self._parts]

    def rows(self, unit: np.ndarray) -> Iterator[dict[str, Any]]:
        questions, expected = self.words[:, :3], self.words[:, 3]
        answers = analogy.answer(unit, questions, self.candidates, self._same_word, self._rule)
        for (name, part, coverage), bootstrap in zip(self._parts, self._bootstraps, strict=True):
            correct = (answers == expected)[part]
            yield {
                "variant": name,
                "metric": "accuracy",
                "estimate": Estimate(correct.mean(), bootstrap.means(correct), len(correct)),
                "n": len(correct),
                "coverage": coverage,
            }


class RelationScorer(Scorer):
    """SemEval-2012: how well a pair's offset matches the mean of its relation's prototypes."""

    def __init__(self, benchmark: Benchmark, embeddings: Embeddings, **options: Any) -> None:
        super().__init__(benchmark, embeddings, **options)
        gold = self.items["score"].to_numpy()
        self._relations = []
        for members in self.items.groupby("relation").indices.values():
            is_prototype = np.isnan(gold[members])
            prototypes, rated = members[is_prototype], members[~is_prototype]
            if len(prototypes) and len(set(gold[rated])) >= 2:
                self._relations.append((self.words[prototypes], self.words[rated], gold[rated]))
        self._require(bool(self._relations) and bool(self.covered.any()))
        self._bootstrap = Bootstrap(len(self._relations), self.resamples)
        rated_in_full = sum(
            (words != self.stand_in).all(axis=1).sum() for _, words, _ in self._relations
        )
        self._coverage = rated_in_full / len(benchmark.scored_items)

    def rows(self, unit: np.ndarray) -> Iterator[dict[str, Any]]:
        def offsets(pairs: np.ndarray) -> np.ndarray:
            return unit[pairs[:, 0]] - unit[pairs[:, 1]]

        correlations = [
            spearman(np.vecdot(offsets(rated), offsets(prototypes).mean(axis=0)), gold)
            for prototypes, rated, gold in self._relations
        ]
        # A relation whose words all got the stand-in ranks nothing, and earns nothing.
        scores = np.nan_to_num(correlations)
        yield {
            "metric": "spearman",
            "estimate": Estimate(scores.mean(), self._bootstrap.means(scores), len(scores)),
            "n": sum(len(gold) for _, _, gold in self._relations),
            "coverage": self._coverage,
        }

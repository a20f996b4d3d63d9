"""Score word embeddings on similarity and analogy benchmarks, by layer and method.

Each kind of benchmark has a scorer, which looks its words up once, for all layers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.benchmarks import EMBEDDED, Benchmark, BenchmarkLike, load_benchmarks
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.evaluation.analogy import RULES, answer
from ppce.evaluation.bootstrap import Bootstrap, spearman
from ppce.evaluation.estimate import Estimate
from ppce.evaluation.results import results_table
from ppce.models.sources import label_of
from ppce.postprocess.methods import Method, named_methods
from ppce.postprocess.stages import unit_rows
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.layers import choose_layers
from ppce.support.progress import each

_MISSING_RULES = ("skip", "mean")
_PAIRS_PER_BLOCK = 1024

# Rows of results, from unit vectors (words + 1, dim) whose last row stands for missing words.
Scorer = Callable[[np.ndarray], Iterator[dict[str, Any]]]


def evaluate_lexical(
    embeddings: Embeddings,
    *,
    benchmarks: BenchmarkLike | Iterable[BenchmarkLike] = EMBEDDED,
    methods: Iterable[Method] | Mapping[str, Method] = ("raw", "zscore", "abtt"),
    layers: int | str | Iterable[int] | None = None,
    fit_on: str = "occurrences",
    missing: str = "skip",
    analogy: str = "3cosadd",
    categories: bool = False,
    resamples: int = 1000,
    estimates: bool = False,
) -> pd.DataFrame:
    """A tidy table with a row for each benchmark (a name or a file), layer and method.

    A method is a name or a scikit-learn transformer; a mapping gives each its label. An item with
    a word that has no vector is left out (`missing="skip"`) or gets the mean vector ("mean").
    `categories` adds a row for each analogy category. `resamples=0` leaves out the intervals.
    `estimates` adds the column `estimate`, with each row's `Estimate`, to average or to choose by.
    """
    if missing not in _MISSING_RULES:
        raise unknown("rule for missing words", missing, _MISSING_RULES)
    if str(analogy).lower() not in RULES:
        raise unknown("analogy rule", analogy, RULES)
    layers = choose_layers(layers, embeddings.layers, embeddings.source.get("depth"))
    methods = named_methods(methods)
    resamples = check_integer("resamples", resamples, minimum=0)
    of_kind: dict[str, Callable[[Items, int], Scorer]] = {
        "similarity": similarity,
        "relations": relations,
        "analogy": partial(analogies, rule=analogy.lower(), categories=categories),
    }
    scorers = [
        (benchmark, of_kind[benchmark.kind](Items(benchmark, embeddings, missing), resamples))
        for benchmark in load_benchmarks(benchmarks)
    ]

    source, rows = embeddings.source, list[dict[str, Any]]()
    for layer, (name, method) in each([*product(layers, methods.items())], "Scoring", unit="cells"):
        vectors = embeddings.vectors(layer=layer, method=method, fit_on=fit_on)
        unit = _unit_with_stand_in(vectors, embeddings.vocabulary_size)
        for benchmark, scorer in scorers:
            cell = {
                "task": benchmark.name,
                "layer": layer,
                "method": name,
                "partial": benchmark.partial or source.get("partial", False),
            }
            rows += [cell | row for row in scorer(unit)]
    scores = [row.pop("estimate") for row in rows]
    rows = [row | score.row() for row, score in zip(rows, scores, strict=True)]
    table = results_table(rows, model=label_of(source), split="test", seed=source.get("seed"))
    return table.assign(estimate=scores) if estimates else table


def _unit_with_stand_in(vectors: np.ndarray, vocabulary_size: int) -> np.ndarray:
    vocabulary = vectors[:vocabulary_size]
    mean = vocabulary.mean(axis=0, dtype=np.float64)
    # The mean of centred vectors is rounding error, which must not become a direction.
    if np.abs(mean).max() < 1e-6 * np.abs(vocabulary).max():
        mean[:] = 0
    return unit_rows(np.vstack([vectors, mean], dtype=np.float32, casting="same_kind"))


class Items:
    """The items of a benchmark that are scored: their `table`, and their `words` as rows."""

    def __init__(self, benchmark: Benchmark, embeddings: Embeddings, missing: str) -> None:
        self.benchmark, self.embeddings = benchmark, embeddings
        found = np.column_stack(
            [embeddings.rows(benchmark.items[column]) for column in benchmark.word_columns]
        )
        self.covered = np.asarray((found >= 0).all(axis=1))
        kept = self.covered | (missing == "mean")
        self.table = benchmark.items[kept]
        self.words = np.where(found < 0, len(embeddings.words), found)[kept]

    def require(self, enough: Any) -> None:
        if not enough:
            raise InputError(
                f"Only {self.covered.sum()} of the {len(self.covered)} items of "
                f"{self.benchmark.name} have vectors for all their words, too few to score. Use a "
                "larger corpus or a lower min_contexts, and check language and case_sensitive."
            )


def similarity(items: Items, resamples: int) -> Scorer:
    items.require(items.covered.sum() >= 2)
    words, gold = items.words, items.table["score"].to_numpy()
    if np.ptp(gold) == 0:
        raise InputError(
            f"All pairs of {items.benchmark.name} have one score. Check its score column."
        )
    bootstrap = Bootstrap(len(gold), resamples)

    def rows(unit: np.ndarray) -> Iterator[dict[str, Any]]:
        blocks = np.array_split(words, 1 + len(words) // _PAIRS_PER_BLOCK)
        cosines = np.concatenate([np.vecdot(*unit[block.T]) for block in blocks], dtype=float)
        # Pairs of one word with itself must tie, or rounding would decide their ranks.
        cosines[words[:, 0] == words[:, 1]] = 1
        yield {
            "metric": "spearman",
            "estimate": Estimate(
                spearman(cosines, gold), bootstrap.spearman(cosines, gold), len(gold)
            ),
            "n": len(gold),
            "coverage": items.covered.mean(),
        }

    return rows


def analogies(items: Items, resamples: int, *, rule: str, categories: bool) -> Scorer:
    items.require(items.covered.any())
    embeddings, category = items.embeddings, items.table["category"]
    same_word = embeddings.rows(embeddings.words)
    # Of the words added on top of the vocabulary, a benchmark sees only its own.
    own = embeddings.rows(items.benchmark.words)
    candidates = np.union1d(np.arange(embeddings.vocabulary_size), own[own >= 0])

    parts = [("", np.ones(len(category), bool), items.covered.mean())]
    for name in filter(None, category.unique() if categories else []):
        coverage = items.covered[items.benchmark.items["category"] == name].mean()
        parts.append((name, (category == name).to_numpy(), coverage))
    bootstraps = [Bootstrap(part.sum(), resamples) for _, part, _ in parts]

    def rows(unit: np.ndarray) -> Iterator[dict[str, Any]]:
        answers = answer(unit, items.words[:, :3], candidates, same_word, rule)
        for (name, part, coverage), bootstrap in zip(parts, bootstraps, strict=True):
            correct = (answers == items.words[:, 3])[part]
            yield {
                "variant": name,
                "metric": "accuracy",
                "estimate": Estimate(correct.mean(), bootstrap.means(correct), len(correct)),
                "n": len(correct),
                "coverage": coverage,
            }

    return rows


def relations(items: Items, resamples: int) -> Scorer:
    """SemEval-2012: how well a pair's offset matches the mean of its relation's prototypes."""
    ratings, usable = items.table["score"].to_numpy(), []
    for members in items.table.groupby("relation").indices.values():
        prototypes, rated = (members[np.isnan(ratings[members]) == side] for side in (True, False))
        if len(prototypes) and len(set(ratings[rated])) >= 2:
            usable.append((items.words[prototypes], items.words[rated], ratings[rated]))
    items.require(usable and items.covered.any())
    bootstrap = Bootstrap(len(usable), resamples)
    has_vectors = np.concatenate([rated for _, rated, _ in usable]) < len(items.embeddings.words)

    def rows(unit: np.ndarray) -> Iterator[dict[str, Any]]:
        def offsets(pairs: np.ndarray) -> np.ndarray:
            return unit[pairs[:, 0]] - unit[pairs[:, 1]]

        correlations = [
            spearman(np.vecdot(offsets(rated), offsets(prototypes).mean(axis=0)), gold)
            for prototypes, rated, gold in usable
        ]
        # A relation whose words all got the stand-in ranks nothing, and earns nothing.
        scores = np.nan_to_num(correlations)
        yield {
            "metric": "spearman",
            "estimate": Estimate(scores.mean(), bootstrap.means(scores), len(scores)),
            "n": len(has_vectors),
            "coverage": has_vectors.all(axis=1).sum() / len(items.benchmark.scored_items),
        }

    return rows

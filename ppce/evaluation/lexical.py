"""Score word embeddings on similarity and analogy benchmarks, by layer and method."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.benchmarks import EMBEDDED, BenchmarkLike, load_benchmarks
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.evaluation.analogy import RULES
from ppce.evaluation.lexical_scorers import Items, Scorer, analogies, relations, similarity
from ppce.evaluation.results import results_table
from ppce.models.sources import label_of
from ppce.postprocess.methods import Method, named_methods
from ppce.postprocess.stages import unit_rows
from ppce.support.errors import check_integer, unknown
from ppce.support.layers import choose_layers
from ppce.support.progress import progress

_MISSING_RULES = ("skip", "mean")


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
    with progress("Scoring", unit="cells", total=len(layers) * len(methods)) as advance:
        for layer in layers:
            for name, method in methods.items():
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
                advance(1)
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

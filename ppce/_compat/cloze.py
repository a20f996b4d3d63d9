"""`ppce.evaluation.cloze` of release 0.1. Notebook 15 now has its own scores."""

from typing import Any

import numpy as np
import pandas as pd

from ppce.analyses.cloze import answer
from ppce.evaluation.bootstrap import Bootstrap, interval

__all__ = ["METRICS", "answer", "frequency_ranks", "scores"]

METRICS = {
    "p@1": lambda ranks: ranks <= 1,
    "p@10": lambda ranks: ranks <= 10,
    "mrr": lambda ranks: 1 / ranks,
}

_RESAMPLES = 1000


def frequency_ranks(facts: pd.DataFrame) -> pd.Series:
    """The ranks of a guesser that gives each relation's commonest answers, whatever is asked."""

    def ranks(answers: pd.Series) -> pd.Series:
        order = answers.value_counts().index
        return pd.Series(order.get_indexer(answers) + 1, answers.index)

    return facts.groupby("relation")["answer"].transform(ranks).astype(int)


def scores(ranks: pd.Series, relations: pd.Series) -> list[dict[str, Any]]:
    """Each metric within a relation, then unweighted over them. Facts are resampled in each."""
    groups = [some.to_numpy(float) for _, some in ranks.groupby(relations)]
    # A seed each, or relations of one size would be resampled in step.
    resampling = [Bootstrap(len(some), _RESAMPLES, seed=n) for n, some in enumerate(groups)]
    rows = []
    for metric, measure in METRICS.items():
        values = [measure(some) for some in groups]
        draws = [one.means(some) for one, some in zip(resampling, values, strict=True)]
        mean = np.mean([some.mean() for some in values])
        rows.append(
            {"metric": metric, "value": mean, "n": len(ranks)} | interval(np.mean(draws, 0))
        )
    return rows

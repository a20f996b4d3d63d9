"""How well the cosines of sentence vectors rank a task's pairs, or its documents."""

import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.sentence_sets import read_tests
from ppce.data.sentence_tasks import PairTask, RetrievalTask, SentenceTask
from ppce.embeddings.states.probe_input import blocks
from ppce.evaluation.bootstrap import Bootstrap, average_precision, interval, spearman
from ppce.evaluation.results import results_table
from ppce.postprocess.stages import unit_rows
from ppce.support.errors import InputError, check_integer, unknown

_RANKS = 10
_COSINES_AT_ONCE = 1 << 24


class Estimate:
    """A score's `value`, with its bootstrap. `a - b` is their difference on the same resamples."""

    def __init__(self, value: float, draw: Callable[[], np.ndarray]) -> None:
        self.value, self._draw = value, draw

    @cached_property
    def _draws(self) -> np.ndarray:
        return self._draw()

    @classmethod
    def mean(cls, estimates: Iterable["Estimate"]) -> "Estimate":
        """Over tasks, each with the same weight."""
        parts = list(estimates)
        value = float(np.mean([part.value for part in parts]))
        return cls(value, lambda: np.mean([part._draws for part in parts], axis=0))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, lambda: self._draws - other._draws)

    def row(self) -> dict[str, float]:
        """For a results table: `value`, and the 95% interval from `ci_low` to `ci_high`."""
        return {"value": self.value, **interval(self._draws)}

    def __repr__(self) -> str:
        value, low, high = self.row().values()
        return f"{value:z.3f} [{low:z.3f}, {high:z.3f}]"


class SentenceScorer:
    """Scores any vectors on one task, all on the same bootstrap resamples of its pairs or queries.

    >>> scorer = SentenceScorer(task)
    >>> gain = scorer.score(embedder.encode(task.texts)) - scorer.score(other.encode(task.texts))
    >>> gain.row()  # value, ci_low, ci_high
    """

    def __init__(self, task: SentenceTask, *, resamples: int = 1000) -> None:
        self.task, self._row_of = task, {text: row for row, text in enumerate(task.texts)}
        resamples = check_integer("resamples", resamples, minimum=0)
        # Another seed for each size of task, so that a mean over tasks has independent parts.
        self._bootstrap = Bootstrap(len(task), resamples, seed=len(task.texts))

    def __repr__(self) -> str:
        return f"<SentenceScorer: {self.task.name}, {self.task.metric}>"

    def score(self, vectors: np.ndarray) -> Estimate:
        """The task's `metric`, from a vector for each of `task.texts`."""
        task, bootstrap, vectors = self.task, self._bootstrap, np.asarray(vectors)
        if vectors.ndim != 2 or len(vectors) != len(task.texts) or not np.isfinite(vectors).all():
            raise InputError(f"Give one finite vector for each of {len(task.texts):,} task.texts.")
        if isinstance(task, RetrievalTask):
            by_query = self._ndcg(task, vectors)
            return Estimate(float(by_query.mean()), lambda: bootstrap.means(by_query))
        cosines, gold = self._cosines(task, vectors), task.scores
        if task.metric == "spearman":
            return Estimate(spearman(cosines, gold), lambda: bootstrap.spearman(cosines, gold))
        marks = cosines, gold == gold.max()
        return Estimate(average_precision(*marks), lambda: bootstrap.average_precision(*marks))

    def _units(self, texts: Iterable[str], vectors: np.ndarray) -> np.ndarray:
        # In float64, as the cosines of GPT-2's raw vectors differ only in their last digits.
        return unit_rows(vectors[[self._row_of[text] for text in texts]].astype(np.float64))

    def _cosines(self, task: PairTask, vectors: np.ndarray) -> np.ndarray:
        parts = []
        for block in blocks(np.arange(len(task))):
            first, second = zip(*(task.pairs[number] for number in block), strict=True)
            parts.append(np.vecdot(self._units(first, vectors), self._units(second, vectors)))
        # Or rounding would rank the pairs of identical texts among themselves.
        return np.concatenate(parts).round(12)

    def _ndcg(self, task: RetrievalTask, vectors: np.ndarray) -> np.ndarray:
        """For each query, as trec_eval's ndcg_cut_10: a tie goes to the id that sorts later."""
        ids, found = sorted(task.documents, reverse=True), []
        documents = self._units((task.documents[one] for one in ids), vectors)
        discounts = 1 / np.log2(np.arange(_RANKS) + 2)
        for block in blocks(np.array([*task.grades], object), max(1, _COSINES_AT_ONCE // len(ids))):
            queries = self._units((task.queries[query] for query in block), vectors)
            for query, cosines in zip(block, (queries @ documents.T).round(12), strict=True):
                ranked = [ids[place] for place in _highest(cosines, _RANKS + 1)]
                if task.documents.get(query) == task.queries[query]:  # It must not find itself.
                    ranked = [one for one in ranked if one != query]
                gains = {one: max(grade, 0) for one, grade in task.grades[query].items()}
                own, ideal = [gains.get(one, 0) for one in ranked], sorted(gains.values())[::-1]
                dcg, best = (np.dot(g[:_RANKS], discounts[: len(g)]) for g in (own, ideal))
                found.append(dcg / best if best else 0.0)
        return np.array(found)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """Their places, from the highest down; of equal values, the earlier first."""
    count = min(count, len(values))
    near_the_top = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return near_the_top[np.argsort(-values[near_the_top], kind="stable")[:count]]


def evaluate_sts(
    embedder: Any, tasks: Any = "stsb", *, fit_on: str | None = None, resamples: int = 1000
) -> pd.DataFrame:
    """Score an embedder on sentence similarity, duplicates or retrieval.

    This scores test data. To choose among several embedders, use notebook 08, or give the dev sets
    of `ppce.data.read_sentence_tasks` as `tasks`.

    Args:
        embedder: A `ppce.Embedder`. It is scored as it was fitted.
        tasks: Names ("sts12" to "sts16", "stsb", "sickr", "cranfield"), whose test split is scored;
            or your own files of two texts and a score, or folders for retrieval. One with no
            splits is scored whole.
        fit_on: "task" fits a copy of the embedder on each task's own texts, without their scores.
        resamples: Of the bootstrap; 0 for no intervals.

    Returns:
        The results table, with a row for each task. Its metric is "spearman" for scored pairs,
        "average_precision" for duplicates (scores with two values), and "ndcg@10" for retrieval.

    Example:
        >>> embedder = ppce.Embedder("bert-base-uncased", layers=[1, 12], method="whiten:256")
        >>> ppce.evaluate_sts(embedder, tasks=["stsb", "my_pairs.csv"], fit_on="task")
    """
    if not hasattr(embedder, "source"):
        raise InputError(f"embedder must be a ppce.Embedder, not a {type(embedder).__name__}.")
    if fit_on not in (None, "task"):
        raise unknown("fit_on", fit_on, ["task"])
    rows = []
    for scorer in [SentenceScorer(task, resamples=resamples) for task in read_tests(tasks)]:
        task = scorer.task
        if isinstance(task, RetrievalTask) and task.notes:  # Judged documents are missing.
            warnings.warn(" ".join(task.notes), stacklevel=2)
        encode = embedder.with_options().fit_transform if fit_on else embedder.encode
        about = {"task": task.name, "metric": task.metric, "n": len(task), "split": task.split}
        rows.append(about | scorer.score(encode(task.texts)).row())
    source = embedder.source
    cell = {"model": source["model"], "layer": max(source["layers"]), "method": source["method"]}
    return results_table(rows, **cell)

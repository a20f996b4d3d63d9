"""How well the similarities of sentence vectors rank a task's pairs, or its documents."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import paired_distances, pairwise_distances
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import safe_sparse_dot

from ppce.data.sentence_sets import read_tests
from ppce.data.sentence_tasks import PairTask, RetrievalTask, SentenceTask
from ppce.evaluation.bootstrap import Bootstrap, average_precision, spearman, students_widening
from ppce.evaluation.estimate import FEWEST_GROUPS, Estimate
from ppce.evaluation.results import results_table
from ppce.models.sources import label_of
from ppce.support.errors import InputError, check_integer, unknown

_RANKS = 10
_MANY_ANCHORS = 5
_PAIRS_AT_ONCE = 4096
_SIMILARITIES_AT_ONCE = 1 << 24
_PRODUCTS = ("cosine", "dot")
# Or rounding would rank identical texts among themselves.
_DIGITS = 12


class SentenceScorer:
    """Scores any vectors on one task, all on the same bootstrap resamples of its pairs or queries.

    `queries` has the texts of a retrieval task's judged queries. For pairs it is empty.

    >>> scorer = SentenceScorer(task)
    >>> gain = scorer.score(embedder.encode(task.texts)) - scorer.score(other.encode(task.texts))
    >>> gain.row()  # value, ci_low, ci_high
    """

    def __init__(self, task: SentenceTask, *, resamples: int = 1000) -> None:
        self.task, self._row_of = task, {text: row for row, text in enumerate(task.texts)}
        self.queries = (
            [task.queries[q] for q in task.grades] if isinstance(task, RetrievalTask) else []
        )
        # Another seed for each size of task, so that a mean over tasks has independent parts.
        self._resampling = {
            "resamples": check_integer("resamples", resamples, minimum=0),
            "seed": len(task.texts),
        }
        if isinstance(task, PairTask):
            self._groups, second = _groups_of(task)
            count = max(self._groups.max(), second.max()) + 1
            widen = students_widening(count) if count < len(task) else 1
            self._bootstrap = Bootstrap(
                count, of_rows=self._groups, second=second, widen=widen, **self._resampling
            )

    def score(self, vectors: Any, *, similarity: str = "cosine") -> Estimate:
        """The task's `metric`, from a vector for each of `task.texts`. They may be sparse.

        If queries are read with a prompt of their own, a vector for each of `queries` follows.
        `similarity` is "cosine", "dot", "euclidean" or "manhattan".
        """
        task, count = self.task, len(self.task.texts)
        vectors = sparse.csr_array(vectors) if sparse.issparse(vectors) else np.asarray(vectors)
        is_whole = vectors.ndim == 2 and vectors.shape[0] in (count, count + len(self.queries))
        if not is_whole or not np.isfinite(vectors.sum(dtype=np.float64)):
            raise InputError(f"Give one finite vector for each of {count:,} task.texts.")
        if isinstance(task, RetrievalTask):
            return Estimate.of_ratio(self._ndcg(task, vectors, similarity), **self._resampling)
        found, gold = self._of_pairs(task, vectors, similarity), task.scores
        if task.metric == "spearman":
            value, draws = spearman(found, gold), self._bootstrap.spearman(found, gold)
            units = self._groups.max() + 1
        else:
            marks = found, gold == gold.max()
            value, draws = average_precision(*marks), self._bootstrap.average_precision(*marks)
            units = len(set(self._groups[gold == gold.max()]))  # The duplicates decide the score.
        return Estimate(value, draws, units, has_interval=bool(units >= FEWEST_GROUPS))

    def _rows(self, texts: Iterable[str]) -> list[int]:
        return [self._row_of[text] for text in texts]

    def _of_pairs(self, task: PairTask, vectors: np.ndarray, similarity: str) -> np.ndarray:
        found = np.empty(len(task))
        for block in gen_batches(len(task), _PAIRS_AT_ONCE):
            sides = zip(*task.pairs[block], strict=True)
            a, b = (_prepared(vectors[self._rows(side)], similarity) for side in sides)
            is_product = similarity in _PRODUCTS
            found[block] = (
                (a * b).sum(axis=1) if is_product else -paired_distances(a, b, metric=similarity)
            )
        return found.round(_DIGITS)

    def _ndcg(self, task: RetrievalTask, vectors: np.ndarray, similarity: str) -> np.ndarray:
        """For each query, as trec_eval's ndcg_cut_10: a tie goes to the id that sorts later."""
        ids, judged, found = sorted(task.documents, reverse=True), list(task.grades), []
        documents = _prepared(vectors[self._rows(task.documents[one] for one in ids)], similarity)
        own = vectors[len(task.texts) :]
        queries = _prepared(own if own.shape[0] else vectors[self._rows(self.queries)], similarity)
        for block in gen_batches(len(judged), max(1, _SIMILARITIES_AT_ONCE // len(ids))):
            table = (
                safe_sparse_dot(queries[block], documents.T, dense_output=True)
                if similarity in _PRODUCTS
                else -pairwise_distances(queries[block], documents, metric=similarity)
            )
            for query, row in zip(judged[block], table.round(_DIGITS), strict=True):
                ranked = [ids[place] for place in _highest(row, _RANKS + 1)]
                ranked = [one for one in ranked if one != query or not _is_itself(task, query)]
                grades = task.grades[query]
                ideal = _dcg(sorted(grades.values(), reverse=True))
                found.append(_dcg([grades.get(one, 0) for one in ranked]) / ideal if ideal else 0.0)
        return np.array(found)


def _groups_of(task: PairTask) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that share a text are not independent, so each goes with its more repeated text.

    Its other text is a second group, and else -1, if that meets many, as a list of candidates does.
    """
    counts = Counter(text for pair in task.pairs for text in pair)
    ordered = [sorted(pair, key=lambda text: (-counts[text], text)) for pair in task.pairs]
    anchors, others = (pd.Series(side, dtype=object) for side in zip(*ordered, strict=True))
    meets_many = anchors.groupby(others).transform("nunique") >= _MANY_ANCHORS
    first, second = pd.factorize(pd.concat([anchors, others.where(meets_many)]))[0].reshape(2, -1)
    return first, second


def _dcg(grades: list[float]) -> float:
    """Discounted cumulative gain, of the grades of some results in their order."""
    return sum(max(grade, 0) / np.log2(rank + 2) for rank, grade in enumerate(grades[:_RANKS]))


def _prepared(vectors: np.ndarray, similarity: str) -> np.ndarray:
    # In float64, as the cosines of GPT-2's raw vectors differ only in their last digits.
    rows = vectors.astype(np.float64)
    return normalize(rows) if similarity == "cosine" else rows


def _is_itself(task: RetrievalTask, query: str) -> bool:
    """Whether the document with a query's id is that query, but for a title or a prefix.

    The id alone can't tell: many collections number both their queries and documents from 1.
    """
    asked, document = task.queries[query], task.documents[query]
    unprefixed = re.split(r"[:\]>]\s*(?=\S)", asked)[-1]  # As in "query: " or "[Q] ".
    is_relevant = task.grades[query].get(query, 0) > 0
    return document == asked or (document.endswith(unprefixed) and not is_relevant)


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
        embedder: A `ppce.Embedder`, or what `ppce.distill` returns. It is scored as it was fitted,
            by its model's similarity. A search uses its prompts for queries and documents.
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
    rows, source = [], embedder.source
    if fit_on and source.get("distilled"):
        raise InputError("A static model is fitted when it is distilled. Leave fit_on out.")
    for scorer in [SentenceScorer(task, resamples=resamples) for task in read_tests(tasks)]:
        task = scorer.task
        if isinstance(task, RetrievalTask) and task.notes:  # Judged documents are missing.
            warnings.warn(" ".join(task.notes), stacklevel=2)
        role = "document" if scorer.queries else "text"
        own = embedder.with_options() if fit_on else embedder
        vectors = (own.fit_transform if fit_on else own.encode)(task.texts, role=role)
        vectors = np.concatenate([vectors, own.encode(scorer.queries, role="query")])
        about = {"task": task.name, "metric": task.metric, "n": len(task), "split": task.split}
        rows.append(about | scorer.score(vectors, similarity=source["similarity"]).row())
    cell = {"model": label_of(source), "layer": max(source["layers"]), "method": source["method"]}
    return results_table(rows, **cell)

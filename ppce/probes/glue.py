"""A GLUE task as word numbers, the size of its classifier, and its scores."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ppce.data.formats.text import clean, lookup_key
from ppce.data.glue import GlueTask
from ppce.embeddings.segmentation import Moses
from ppce.embeddings.words import Embeddings
from ppce.evaluation.bootstrap import Bootstrap, interval, pearson, spearman
from ppce.evaluation.significance import bootstrap_p_value, mcnemar
from ppce.probes.schedule import Schedule

# Enough for p to reach 0.005 after a correction for 13 layers by 4 methods.
_TEST_RESAMPLES = 20_800


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The defaults are the paper's. The BiLSTM after attention has half of `hidden_size`."""

    hidden_size: int = 1024
    lstm_layers: int = 2
    attention: bool = True
    head_size: int = 512
    dropout: float = 0.2


def jiant_schedule(*, epochs: int, learning_rate: float) -> Schedule:
    return Schedule(
        epochs=epochs,
        learning_rate=learning_rate,
        batch_size=32,
        amsgrad=True,
        clip=5,
        check_every=1000,
        patience=6,
        decay=0.5,
        min_learning_rate=1e-6,
    )


@dataclass(frozen=True, eq=False)
class TokenisedTask:
    """`texts[column][example]` are rows of `vocabulary`; one past its end is any other word."""

    task: GlueTask
    vocabulary: list[str]
    texts: list[list[np.ndarray]]

    @classmethod
    def of(
        cls,
        task: GlueTask,
        *,
        vocabulary_size: int = 30_000,
        max_length: int = 150,
        case_sensitive: bool = False,
    ) -> "TokenisedTask":
        """The vocabulary is the commonest Moses tokens of all splits; no label enters it."""
        moses = Moses("en")
        columns = [task.examples[column].tolist() for column in task.text_columns]
        tokens = {}
        for text in {text for column in columns for text in column}:
            spaced = " ".join(moses.tokens(clean(text))[:max_length])
            tokens[text] = lookup_key(spaced, case_sensitive=case_sensitive).split()
        counts = Counter(word for column in columns for text in column for word in tokens[text])
        vocabulary = sorted(counts, key=lambda word: (-counts[word], word))[:vocabulary_size]
        row_of, other = {word: row for row, word in enumerate(vocabulary)}, len(vocabulary)
        numbered = {
            text: np.array([row_of.get(word, other) for word in words] or [other])
            for text, words in tokens.items()
        }
        return cls(task, vocabulary, [[numbered[text] for text in column] for column in columns])

    def _rows_in(self, embeddings: Embeddings) -> np.ndarray:
        return np.append(embeddings.rows(self.vocabulary), -1)

    def input_vectors(self, embeddings: Embeddings, vectors: np.ndarray) -> np.ndarray:
        """(vocabulary + 1, dim). A word with no vector gets the mean of those with one.

        The mean moves with the method, so it suits all alike. jiant's N(0, 1) rows would suit
        z-scored vectors alone.
        """
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        return np.vstack([vectors, mean])[self._rows_in(embeddings)]

    def coverage(self, embeddings: Embeddings) -> float:
        """The share of the task's tokens that have a vector."""
        tokens = np.concatenate([text for column in self.texts for text in column])
        return float(np.mean(self._rows_in(embeddings)[tokens] >= 0))


def score(gold: np.ndarray, predicted: np.ndarray, *, regression: bool) -> float:
    """Accuracy, or the mean of Pearson's and Spearman's correlation. A constant guess earns 0."""
    if regression:
        return float(np.nan_to_num((pearson(gold, predicted) + spearman(gold, predicted)) / 2))
    return float(np.mean(gold == predicted))


class GlueScorer:
    """Scores predictions for a task's test split, all on the same resamples.

    `resamples` is for intervals. The paired test has its own, so that a p-value is the same
    however a grid is cut into runs.
    """

    def __init__(self, task: GlueTask, *, resamples: int) -> None:
        self.metric = "accuracy" if task.classes else "corr"
        self._gold = task.labels("test")
        self._for_intervals = Bootstrap(len(self._gold), resamples)
        self._for_tests = Bootstrap(len(self._gold), 0 if task.classes else _TEST_RESAMPLES)

    def _draws(self, predicted: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
        gold = self._gold
        if self.metric == "accuracy":
            return bootstrap.means(gold == predicted)
        both = bootstrap.pearson(gold, predicted) + bootstrap.spearman(gold, predicted)
        return np.nan_to_num(both / 2)

    def row(self, predicted: np.ndarray) -> dict[str, object]:
        value = score(self._gold, predicted, regression=self.metric == "corr")
        row = {"split": "test", "metric": self.metric, "value": value, "n": len(predicted)}
        return row | interval(self._draws(predicted, self._for_intervals))

    def p_value(self, predicted: np.ndarray, baseline: np.ndarray) -> float:
        """Two-sided: McNemar's exact test, or a paired bootstrap for a correlation."""
        if self.metric == "accuracy":
            return mcnemar(predicted == self._gold, baseline == self._gold)
        own, other = (self._draws(one, self._for_tests) for one in (predicted, baseline))
        return bootstrap_p_value(own - other)

"""The paper's GLUE classifier: its sizes, its cost, its cached trainings and their scores."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from ppce.data.splits import SPLITS
from ppce.embeddings.words.extraction import one_layer
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.evaluation.bootstrap import Bootstrap, pearson, spearman
from ppce.evaluation.estimate import Estimate
from ppce.postprocess.methods import Method
from ppce.probes.glue.tasks import TokenisedTask
from ppce.probes.training.schedule import BYTES_PER_WEIGHT, Schedule
from ppce.probes.training.trainer import train
from ppce.support.errors import unknown

# Enough for p to reach 0.005 after a correction for 13 layers by 4 methods. It is fixed, so that
# a p-value is the same however a grid is cut into runs.
_TEST_RESAMPLES = 20_800
_EPOCHS_UNTIL_STALLED = 15
_OPERATIONS_PER_WEIGHT_AND_WORD = 9
_HEAD_SIZE = 512


@dataclass(frozen=True, eq=False)
class Predictions:
    """A trained classifier's `values` for the task's test split, and its best score on dev."""

    task: TokenisedTask
    values: np.ndarray
    dev_score: float

    @property
    def correct(self) -> np.ndarray:
        """Whether each test example's class is right."""
        return self.values == self.task.targets[self.task.rows("test")]

    @property
    def majority(self) -> np.ndarray:
        """As `correct`, for a classifier that always guesses the commonest training label."""
        train, test = (self.task.targets[self.task.rows(split)] for split in ("train", "test"))
        return test == np.bincount(train).argmax()

    def scores(self, *, resamples: int = 1000) -> list[dict[str, Any]]:
        """Two rows of results: the test score with its 95% interval, and the dev score."""
        metric, test = "accuracy" if self.task.classes else "corr", self._estimate(resamples)
        return [
            {"split": split, "metric": metric, "n": len(self.task.rows(split))} | found
            for split, found in [("test", test.row()), ("dev", {"value": self.dev_score})]
        ]

    def bootstrap_p_value(self, baseline: "Predictions") -> float:
        """Two-sided, from scoring both on the same resamples of the distinct test examples."""
        once = self.task.first_copies
        own, other = (one._estimate(_TEST_RESAMPLES, once) for one in (self, baseline))
        return own.p_value(other)

    def _estimate(self, resamples: int, places: Any = slice(None)) -> Estimate:
        gold, values = self.task.targets[self.task.rows("test")][places], self.values[places]
        drawn = Bootstrap(len(gold), resamples)
        if self.task.classes:
            draws = drawn.means(gold == values)
        else:
            draws = np.nan_to_num((drawn.pearson(gold, values) + drawn.spearman(gold, values)) / 2)
        return Estimate(_score(gold, values), draws, len(gold))


def _score(gold: np.ndarray, predicted: np.ndarray) -> float:
    """Accuracy, or the mean of Pearson's and Spearman's correlation. A constant guess earns 0."""
    if gold.dtype.kind != "f":
        return float(np.mean(gold == predicted))
    return float(np.nan_to_num((pearson(gold, predicted) + spearman(gold, predicted)) / 2))


@dataclass(frozen=True, kw_only=True)
class GlueClassifier:
    """A BiLSTM over frozen word embeddings, trained as in jiant. The sizes are the paper's.

    Attributes:
        hidden_size: The units in each direction. The BiLSTM after attention has half as many.
        lstm_layers: How many BiLSTMs are stacked.
        attention: Whether each sentence of a pair attends to the other.
        epochs: The most passes over the training split. It stops sooner once dev stalls.
        learning_rate: Adam's at the start. It is halved whenever dev stalls.
        missing: What a word with no vector gets. The "mean" vector moves with the method, so it
            suits all alike. "jiant", the paper's toolkit, draws a vector from N(0, 1) for each such
            word, and for a start and an end token. That scale suits z-scored vectors best.

    Example:
        >>> classifier = GlueClassifier(hidden_size=128, lstm_layers=1, epochs=4)
        >>> predictions = classifier.train(mrpc, embeddings, layer=8, method="zscore")
        >>> ppce.results_table(predictions.scores(), task="mrpc", layer=8, method="zscore")
    """

    hidden_size: int = 1024
    lstm_layers: int = 2
    attention: bool = True
    epochs: int = 1000
    learning_rate: float = 1e-4
    missing: Literal["mean", "jiant"] = "mean"

    def __post_init__(self) -> None:
        if self.missing not in ("mean", "jiant"):
            raise unknown("missing", self.missing, ["mean", "jiant"])

    def train(
        self,
        task: TokenisedTask,
        embeddings: Embeddings,
        *,
        layer: int | None = None,
        method: Method = "raw",
        fit_on: str = "occurrences",
        seed: int = 0,
        device: Any = None,
    ) -> Predictions:
        """Train on one of `read_glue`'s tasks, with `embeddings.vectors(layer, method, fit_on)`.

        The result is cached, and an interrupted training goes on from where it stopped. `seed`
        decides the first weights, the batches, the dropout and any vectors that are drawn.
        """
        of_layer = one_layer(embeddings, layer)
        labels = np.asarray(task.targets, np.int64 if task.classes else np.float32)
        lengths, as_in_jiant = task.lengths.max(axis=0), self.missing == "jiant"
        # Like lengths are scored together, which spares padding.
        dev, test = (
            rows[np.argsort(lengths[rows], kind="stable")] for rows in map(task.rows, SPLITS[1:])
        )

        # Made inside the training, so that its key has the embeddings and the method. The
        # vectors that those give differ in their last bits with the number of threads.
        @cache
        def vectors() -> np.ndarray:
            known = of_layer.vectors(method=method, fit_on=fit_on)
            if as_in_jiant:
                return task.jiant_vectors(of_layer, known, seed)
            return task.input_vectors(of_layer, known)

        def build() -> Any:
            from ppce.probes.glue.bilstm import SentenceClassifier

            return SentenceClassifier(
                of_layer.dim,
                len(task.classes) or 1,
                pair=len(task.lengths) == 2,
                hidden_size=self.hidden_size,
                lstm_layers=self.lstm_layers,
                attention=self.attention,
            )

        def batch(some: np.ndarray) -> list[np.ndarray]:
            texts = [task.padded(n, some, marked=as_in_jiant) for n in range(len(task.lengths))]
            return [*(vectors()[w] for w in texts), *(w >= 0 for w in texts), labels[some]]

        def guesses(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
            found = outputs.argmax(axis=1) if task.classes else outputs[:, 0].astype(np.float64)
            return found[np.argsort(rows)]

        dev_score, values = train(
            build,
            batch,
            {"train": task.rows("train"), "dev": dev, "test": test},
            score=lambda outputs: _score(task.targets[np.sort(dev)], guesses(outputs, dev)),
            keep=lambda model, outputs: guesses(outputs, test),
            lengths=lengths[task.rows("train")],
            schedule=Schedule(
                epochs=self.epochs,
                learning_rate=self.learning_rate,
                batch_size=32,
                amsgrad=True,
                clip=5,
                check_every=1000,
                patience=6,
                decay=0.5,
                min_learning_rate=1e-6,
            ),
            seed=seed,
            device=device,
            label=f"Training on {task.name}",
        )
        return Predictions(task, values, dev_score)

    def cost(self, tasks: list[TokenisedTask], *, trainings: int) -> dict[str, Any]:
        """For `run.expect`: roughly what so many `trainings` on each task and layer take."""
        passes = trainings * min(self.epochs, _EPOCHS_UNTIL_STALLED)
        per_weight = _OPERATIONS_PER_WEIGHT_AND_WORD * passes * sum(len(t.words) for t in tasks)
        return {
            "operations": lambda dim, layers: layers * per_weight * self._weights(dim),
            "memory": lambda dim, layers: BYTES_PER_WEIGHT * self._weights(dim),
        }

    def _weights(self, dim: int) -> int:
        hidden, encoded = self.hidden_size, 2 * self.hidden_size + dim
        encoder = 8 * hidden * (dim + hidden + 3 * hidden * (self.lstm_layers - 1))
        attending = 4 * hidden * (2 * encoded + hidden // 2)
        return encoder + (attending if self.attention else _HEAD_SIZE * encoded)

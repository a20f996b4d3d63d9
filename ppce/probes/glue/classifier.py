"""The paper's GLUE classifier: its sizes, its cost, its cached trainings and their scores."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ppce.cache import cached
from ppce.data.glue import GlueTask
from ppce.embeddings.words.extraction import one_layer
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.evaluation.bootstrap import Bootstrap, interval
from ppce.evaluation.significance import bootstrap_p_value
from ppce.postprocess.methods import Method
from ppce.probes.glue.tasks import TokenisedTask, score
from ppce.probes.training.schedule import BYTES_PER_WEIGHT, Schedule

# Enough for p to reach 0.005 after a correction for 13 layers by 4 methods. It is fixed, so that
# a p-value is the same however a grid is cut into runs.
_TEST_RESAMPLES = 20_800
_EPOCHS_UNTIL_STALLED = 15
_OPERATIONS_PER_WEIGHT_AND_WORD = 9
_HEAD_SIZE = 512

_bootstrap = lru_cache(maxsize=2)(Bootstrap)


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


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """A trained classifier's `values` for the task's test split, and its best score on dev."""

    task: GlueTask
    values: np.ndarray
    dev_score: float

    def __repr__(self) -> str:
        return f"<Predictions for {self.task.name}: {self.dev_score:.3f} on dev>"

    @property
    def correct(self) -> np.ndarray:
        """Whether each test example's class is right."""
        return self.values == self.task.labels("test")

    def _draws(self, resamples: int) -> np.ndarray:
        gold, bootstrap = self.task.labels("test"), _bootstrap(len(self.values), resamples)
        if self.task.classes:
            return bootstrap.means(self.correct)
        both = bootstrap.pearson(gold, self.values) + bootstrap.spearman(gold, self.values)
        return np.nan_to_num(both / 2)

    def scores(self, *, resamples: int = 1000) -> list[dict[str, Any]]:
        """Two rows of results: the test score with its 95% interval, and the dev score."""
        metric = "accuracy" if self.task.classes else "corr"
        by_split = {"test": score(self.task, "test", self.values), "dev": self.dev_score}
        test, dev = (
            {"split": split, "metric": metric, "value": value, "n": len(self.task.rows(split))}
            for split, value in by_split.items()
        )
        return [test | interval(self._draws(resamples)), dev]

    def bootstrap_p_value(self, baseline: "Predictions") -> float:
        """Two-sided, from scoring both on the same resamples of the test split."""
        return bootstrap_p_value(self._draws(_TEST_RESAMPLES) - baseline._draws(_TEST_RESAMPLES))


@dataclass(frozen=True, kw_only=True)
class GlueClassifier:
    """A BiLSTM over frozen word embeddings, trained as in jiant. The defaults are the paper's.

    Attributes:
        hidden_size: The units in each direction. The BiLSTM after attention has half as many.
        lstm_layers: How many BiLSTMs are stacked.
        attention: Whether each sentence of a pair attends to the other.
        epochs: The most passes over the training split. It stops sooner once dev stalls.
        learning_rate: Adam's at the start. It is halved whenever dev stalls.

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
        decides the first weights, the batches and the dropout.
        """
        sizes = ("hidden_size", "lstm_layers", "attention")
        # The key has the embeddings and the method, and not the vectors that they give: those
        # differ in their last bits with the number of threads.
        trained = cached(train_on_embeddings, kind="trainings")(
            task,
            one_layer(embeddings, layer),
            method,
            fit_on,
            architecture={name: getattr(self, name) for name in sizes},
            schedule=jiant_schedule(epochs=self.epochs, learning_rate=self.learning_rate),
            seed=seed,
            device=device,
        )
        return Predictions(task, trained["predictions"], float(trained["checks"][:, 1].max()))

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


def train_on_embeddings(
    task: TokenisedTask,
    embeddings: Embeddings,
    method: Method,
    fit_on: str,
    checkpoint: Path | None = None,
    **options: Any,
) -> dict[str, np.ndarray]:
    from ppce.probes.glue.training import train_classifier  # A cached result loads no torch.

    vectors = task.input_vectors(embeddings, embeddings.vectors(method=method, fit_on=fit_on))
    return train_classifier(task, vectors, checkpoint=checkpoint, **options)

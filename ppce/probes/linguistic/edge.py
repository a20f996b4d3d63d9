"""Train and score an edge probe (Tenney et al., 2019), which labels spans from a mix of layers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppce.data.labelled import LabelledData
from ppce.data.span_tasks import read_span_task
from ppce.data.splits import SPLITS
from ppce.embeddings.states.probe_input import Features
from ppce.embeddings.states.states import States
from ppce.evaluation.estimate import ratio_by_group
from ppce.postprocess.methods import Method
from ppce.probes.training.schedule import Schedule
from ppce.probes.training.task import Task
from ppce.probes.training.trainer import train
from ppce.support.errors import InputError, check_distinct_tasks


class Mixed(NamedTuple):
    dev_score: float
    predictions: np.ndarray
    weights: np.ndarray


class EdgeTask(Task):
    """Spans of `sentences` to label. Its targets stand in the order of their sentences.

    Attributes:
        spans: (targets, 1 or 2, start and end), with the words numbered through all sentences.
        sentence: Each target's sentence number.
        labels: (targets, classes), of booleans: a span may be an S and a VP at once.
        splits: The numbers of each split's sentences that have a target, and are in no earlier one.
        train_words: The numbers of the words that a method is fitted on.

    Example:
        >>> (task,) = EdgeTask.read(["dependencies"], sentences=400)
        >>> states = ppce.states("bert-base-cased", task.sentences)
        >>> task.test_f1(task.train(MyProbe, states, schedule=schedule).predictions)
    """

    def __init__(self, data: LabelledData) -> None:
        marks = pd.Series(data.labels).str.get_dummies("\n")
        self.data, self.corpus = data, data.notes[0]
        self.labels, self.classes = marks.to_numpy(bool), list(marks)
        self.splits = {split: np.unique(data.sentence[data.rows(split)]) for split in SPLITS}
        if not all(map(len, self.splits.values())):
            raise InputError(f"{data.name} has nothing to score. {data.left_out_note}")
        self.train_words = np.arange(sum(map(len, data.sentences[: self.splits["train"][-1] + 1])))

    @classmethod
    def read(
        cls, tasks: Sequence[str], *, sentences: int | None = None, seed: int = 0
    ) -> list["EdgeTask"]:
        """From names, or name:folder for your own files, with so many training `sentences` each."""
        check_distinct_tasks(task.partition(":")[0].lower() for task in tasks)
        return [cls(read_span_task(task, sentences=sentences, seed=seed)) for task in tasks]

    @classmethod
    def of_words(cls, name: str, labels: np.ndarray) -> "EdgeTask":
        """A made-up task with a class number for each word, in sentences of five."""
        words, count = np.arange(len(labels)), len(labels) // 5
        split = np.repeat(SPLITS, np.diff([0, count * 3 // 5, count * 4 // 5, count]))
        sentences, names = words.reshape(-1, 5).astype(str).tolist(), labels.astype(str)
        spans = np.column_stack([words, words + 1])[:, None]
        return cls(LabelledData(name, "span", sentences, names, split, (name,), spans=spans))

    def targets_in(self, sentences: np.ndarray) -> np.ndarray:
        first, after = (self.sentence.searchsorted(sentences, side) for side in ("left", "right"))
        return np.concatenate(list(map(np.arange, first, after)))

    def train(
        self,
        probe: Callable[..., Any],
        states: States,
        *,
        method: Method = "raw",
        schedule: Schedule,
        seed: int = 0,
        device: Any = None,
    ) -> Mixed:
        """Train with a sigmoid for each label, to dev's best micro-F1. The result is cached.

        Args:
            probe: `probe(layers, dim, spans, priors)` builds a torch module, where `priors` has
                each label's training rate. The module maps states, (words, layers, dim), and a
                mask of each target's words, (spans, targets, words), to logits, (targets, labels).
                Its attribute `weights` is its mix of the layers.
            states: Of the task's `sentences`, at the layers to mix.
            method: Is fitted on each layer's training words.

        Returns:
            The `dev_score`, the test targets' `predictions` as booleans, and the `weights`.
        """
        features = Features(states, method, train=self.train_words)
        taught, dev = (self.labels[self.rows(one)] for one in ("train", "dev"))

        def batch(sentences: np.ndarray) -> list[np.ndarray]:
            targets = self.targets_in(sentences)
            spans = self.spans[targets]
            words = np.unique(np.concatenate([np.arange(*span) for span in spans.reshape(-1, 2)]))
            inside = ((spans[..., :1] <= words) & (words < spans[..., 1:])).swapaxes(0, 1)
            z = features[words].reshape(len(words), -1, features.dim)
            return [z, inside, self.labels[targets]]

        dev_f1, (predictions, weights) = train(
            lambda: probe(len(features.layers), features.dim, self.spans.shape[1], taught.mean(0)),
            batch,
            self.splits,
            score=lambda logits: 2 * (logits[dev] > 0).sum() / ((logits > 0).sum() + dev.sum()),
            keep=lambda model, logits: (logits > 0, model.weights.detach().cpu().numpy()),
            schedule=schedule,
            seed=seed,
            device=device,
            label=f"Training on {self.name}",
        )
        return Mixed(dev_f1, predictions, weights)

    def test_f1(self, predicted: np.ndarray) -> dict[str, Any]:
        """Micro-F1 of (test targets, labels): `value`, `n`, and an interval over sentences."""
        gold = self.labels[self.rows("test")]
        hits, both = (predicted & gold).sum(axis=1), predicted.sum(axis=1) + gold.sum(axis=1)
        return ratio_by_group(2 * hits, both, self.test_groups)

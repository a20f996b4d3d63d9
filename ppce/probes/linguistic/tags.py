"""What a probe should predict for each word of a treebank: a class or a number."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ppce.data.labelled import LabelledData
from ppce.data.splits import SPLITS
from ppce.data.treebanks import Treebank
from ppce.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Tags:
    """Labelled words as the arrays that a probe takes. Make one with `Tags.read`.

    Attributes:
        values: Places in `classes`, with -1 for a class that training lacks; or floats.
        rows: For "train", "dev" and "test", the numbers of the words that have a tag. A sentence
            that occurs in an earlier split is left out.
        classes: Those of the training split; none for numbers.
        notes: What was decided in reading the tags, as sentences.
    """

    values: np.ndarray
    rows: dict[str, np.ndarray]
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, bank: Treebank, column: str = "upos", *, target: str = "auto") -> "Tags":
        """The tags in one of a treebank's columns.

        `target` is "classes", "numbers" or "auto", under which real numbers are numbers and whole
        ones are classes.

        >>> tags = Tags.read(ppce.read_treebank("ewt"), "upos")
        >>> tags.classes[:2], tags.metric
        (('ADJ', 'ADP'), 'accuracy')
        """
        return cls.of(bank.labelled(column, target=target))

    @classmethod
    def of(cls, data: LabelledData) -> "Tags":
        """Of what `ppce.read_labelled` returns, say. Classes are numbered in sorted order."""
        data = replace(data, class_order=sorted(data.classes))
        rows = {split: data.rows(split) for split in SPLITS}
        for split in SPLITS if data.is_numeric else ["train"]:
            if len(set(data.labels[rows[split]])) < 2:
                raise InputError(f"All {split} labels of {data.name} are the same. Choose others.")
        notes = filter(None, [*data.notes, data.left_out_note])
        return cls(data.targets, rows, tuple(data.classes), tuple(notes))

    @property
    def are_numbers(self) -> bool:
        return self.values.dtype.kind == "f"

    @property
    def metric(self) -> str:
        return "r2" if self.are_numbers else "accuracy"

    def score(self, outputs: np.ndarray, split: str) -> float:
        """The `metric` of a probe's outputs for that split's words, (words, classes or 1)."""
        truth = self.values[self.rows[split]]
        if not self.are_numbers:
            return float(np.mean(outputs.argmax(axis=1) == truth))
        error = np.mean((outputs[:, 0] - truth) ** 2)
        return float(1 - error / truth.var()) if np.ptp(truth) else np.nan

    @property
    def baseline(self) -> float:
        """The test score of always giving the commonest training class, or the training mean."""
        train = self.values[self.rows["train"]]
        outputs = train.mean(keepdims=True) if self.are_numbers else np.bincount(train)
        return self.score(np.tile(outputs, (len(self.rows["test"]), 1)), "test")

    def control(self, words: np.ndarray, *, seed: int) -> "Tags":
        """Hewitt and Liang's (2019) control task: each word type has one random training tag."""
        type_of_word, types = pd.factorize(words, sort=True)
        seen = self.values[self.rows["train"]]
        values = np.random.default_rng(seed).choice(seen, size=len(types))[type_of_word]
        if self.are_numbers:
            return replace(self, values=values)
        # A rare class may be drawn for no training word.
        drawn = np.unique(values[self.rows["train"]])
        classes = tuple(self.classes[n] for n in drawn)
        return replace(self, values=pd.Index(drawn).get_indexer(values), classes=classes)

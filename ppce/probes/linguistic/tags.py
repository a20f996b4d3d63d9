"""What a probe should predict for each word of a treebank: a class or a number."""

from dataclasses import dataclass, replace

import numpy as np

from ppce.data.formats.targets import read_targets
from ppce.data.treebanks import Treebank
from ppce.probes.linguistic.labels import control_labels, number_labels
from ppce.support.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Tags:
    """The target of each word, and the words of each split. Make one with `Tags.read`.

    Attributes:
        values: Places in `classes`, with -1 for a class that training lacks; or floats.
        rows: For "train", "dev" and "test", the numbers of the words that have a tag.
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

        def where(word: int) -> str:
            split = bank.split_of_words[word]
            ends = np.cumsum(list(map(len, bank.annotated)))
            sentences = bank.split_of_sentences[: np.searchsorted(ends, word, side="right") + 1]
            place = "" if bank.partial else f", sentence {(sentences == split).sum()}"
            return f"The {split} file of {bank.name}{place}"

        rows = bank.rows(column)
        values, notes = read_targets(list(bank.tags(column)), target, where, are_tags=True)
        if values.dtype.kind != "f":
            classes, numbers = number_labels(values, rows["train"])
            return cls(numbers, rows, tuple(classes), tuple(notes))
        for split, some in rows.items():
            if np.ptp(values[some]) == 0:
                raise InputError(f"Every {split} word has the same number. Choose other tags.")
        return cls(values, rows, notes=tuple(notes))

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
        values = control_labels(words, self.values, self.rows["train"], seed=seed)
        if self.are_numbers:
            return replace(self, values=values)
        # A rare class may be drawn for no training word.
        drawn = np.unique(values[self.rows["train"]])
        places = np.where(np.isin(values, drawn), np.searchsorted(drawn, values), -1)
        return replace(self, values=places, classes=tuple(self.classes[n] for n in drawn))

    def __repr__(self) -> str:
        kind = "numbers" if self.are_numbers else f"{len(self.classes)} classes"
        sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in self.rows.items())
        return f"<Tags: {kind}; {sizes} words>"

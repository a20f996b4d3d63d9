"""The one record of labelled data, whatever it was read from, and which of its rows are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ppce.data import splits
from ppce.data.formats.targets import MOST_CLASSES
from ppce.data.formats.text import clean
from ppce.data.splits import SPLITS
from ppce.support.cards import card, some_of
from ppce.support.errors import InputError
from ppce.support.files import json_sha256

_FEWEST_IN_A_SPLIT = 2
_LARGEST_FAMILY = 0.2  # Of the pairs. One that is larger would not fit into a fold.


@dataclass(frozen=True, eq=False, repr=False)
class LabelledData:
    """Texts, words or spans with a label each, in three splits, as `read_labelled` returns them.

    Attributes:
        unit: What has a label: a "text", a "pair" of texts, or a "word". In the named probing
            tasks it may also be a "sentence" that is given as words, or a "span".
        texts: What `ppce.states` takes: a string for each text, or each sentence's list of words.
        sentences: Lists of strings: a sentence's words, one whole text alone, or a pair's two.
        labels: One for each unit, through all sentences: floats, or the names of classes. A word
            that is not annotated has NaN or None.
        classes: The names of the training split's classes, sorted; empty for numbers.
        split: "train", "dev" or "test", for each sentence.
        notes: What was decided in reading, such as which splits were drawn.
        partial: Whether this is only a part of its data set.
        seed: That of the splits, if any was drawn.
        groups: For each sentence its group, such as its author, if groups were given.
        class_order: The classes, where a data set numbers them in an order of its own.
        spans: (units, 1 or 2, start and end), with the words numbered through all sentences.
        checksums: Of the files that it was read from, by name, for a named data set.
        given_splits: The names of the splits that came with the data. Any others were drawn.
        fold: For each sentence its fold, or -1, once `ppce.probes.with_folds` has made folds.
    """

    name: str
    unit: str
    sentences: list[list[str]]
    labels: np.ndarray
    split: np.ndarray
    notes: tuple[str, ...] = ()
    partial: bool = False
    seed: int | None = None
    groups: np.ndarray | None = None
    class_order: Sequence[str] = ()
    spans: np.ndarray | None = None
    checksums: dict[str, str] = field(default_factory=dict)
    given_splits: Sequence[str] = SPLITS
    fold: np.ndarray | None = None

    def __repr__(self) -> str:
        labels = "numbers" if self.is_numeric else f"{len(self.classes):,} classes"
        return f"LabelledData({self.name!r}, {len(self.labels):,} {self.unit}s, {labels})"

    def _repr_html_(self) -> str:
        sizes = ", ".join(f"{len(self.rows(split)):,} {split}" for split in SPLITS)
        labels = some_of(self.classes)
        if self.is_numeric:
            labels = f"numbers from {np.nanmin(self.labels):g} to {np.nanmax(self.labels):g}"
        notes = " ".join([*self.notes, self.left_out_note])
        are_drawn = not {"dev", "test"} <= set(self.given_splits)
        if are_drawn and len(self.labels) < splits.ENOUGH_FOR_DRAWN_SPLITS:
            notes += " With so few examples, ppce.probe cross-validates in place of drawn splits."
        facts = {f"labelled {self.unit}s": sizes, "labels": labels, "notes": notes}
        return card(f"LabelledData: {self.name}", facts)

    @property
    def texts(self) -> list[str] | list[list[str]]:
        return [text for (text,) in self.sentences] if self.unit == "text" else self.sentences

    @property
    def is_numeric(self) -> bool:
        return self.labels.dtype.kind == "f"

    @cached_property
    def classes(self) -> list[str]:
        found = [] if self.is_numeric else self.labels[self.rows("train")]
        return list(self.class_order) or sorted(set(found), key=lambda name: (name.lower(), name))

    @cached_property
    def targets(self) -> np.ndarray:
        """The labels as numbers, or as places in `classes`. A class that training lacks is -1."""
        return self.labels if self.is_numeric else pd.Index(self.classes).get_indexer(self.labels)

    @cached_property
    def sentence(self) -> np.ndarray:
        """Each unit's sentence number."""
        counts = units_in_each(self.unit if self.spans is None else "word", self.sentences)
        numbers = np.repeat(np.arange(len(self.sentences)), counts)
        return numbers if self.spans is None else numbers[self.spans[:, 0, 0]]

    @cached_property
    def keys(self) -> np.ndarray:
        """By sentence; the same for those that differ only in letter case or spacing."""
        parts = map(sorted, self.sentences) if self.unit == "pair" else self.sentences
        return np.array([clean(" ".join(units)).lower() for units in parts], dtype=object)

    @cached_property
    def families(self) -> np.ndarray:
        """By sentence; the same for those that are drawn into one split or fold.

        These are copies, the members of a group or, without groups, pairs that share a text: a
        probe would know such a pair's label from that text. Where shared texts chain too many pairs
        together, only those of one column count, the more repeated one if it can.
        """
        if self.groups is not None:
            return splits.linked(self.keys, self.groups)
        if self.unit != "pair":
            return self.keys
        table = pd.DataFrame(self.sentences).map(clean).map(str.lower)
        # A text that is in too many pairs to be kept apart must not free the others from the rule.
        shares = table.apply(lambda column: column.map(column.value_counts(normalize=True)))
        texts = np.where(shares > _LARGEST_FAMILY, self.keys[:, None], table.to_numpy(object))
        by_both = splits.linked(texts.ravel(), self.keys.repeat(2))[::2]
        by_one = [splits.linked(column, self.keys) for column in texts.T]
        for families in [by_both, *sorted(by_one, key=lambda one: len(set(one)))]:
            of_distinct_pairs = pd.Series(families).groupby(self.keys).first()
            if of_distinct_pairs.value_counts(normalize=True).max() <= _LARGEST_FAMILY:
                return families
        return self.keys

    @property
    def is_grouped(self) -> bool:
        """Whether a family may hold more than the copies of one example."""
        return self.groups is not None or bool((self.families != self.keys).any())

    @cached_property
    def checksum(self) -> str:
        """Of the examples and labels, whatever the file's form and the seed."""
        return json_sha256([self.sentences, self.labels.tolist()])

    @cached_property
    def seen(self) -> np.ndarray:
        """By sentence: whether it, or its group, is in an earlier split too.

        A probe is trained on train and chosen on dev, so its score on such a sentence would show
        what it remembers. A word that recurs in another sentence is a new example.
        """
        seen = splits.in_an_earlier_split(self.keys, self.split)
        if self.groups is not None:
            seen = seen | splits.in_an_earlier_split(self.groups, self.split)
        return seen

    def rows(self, split: str) -> np.ndarray:
        """The numbers of a split's units to train on or score: labelled, and not `seen`."""
        counted = (self.split == split) & ~self.seen
        return np.flatnonzero(counted[self.sentence] & pd.notna(self.labels))

    def left_out(self, split: str) -> int:
        """How many of the split's texts, pairs or sentences are `seen`, and so not scored."""
        return int(self.seen[self.split == split].sum())

    @property
    def left_out_note(self) -> str:
        """Those counts as a sentence, or "" if every example is scored."""
        counts = [f"{self.left_out(one):,} {one}" for one in SPLITS if self.left_out(one)]
        kind = f"{self.unit}s" if self.unit in ("text", "pair") else "sentences"
        who = "they" if self.groups is None else "they or their groups"
        note = f"{' and '.join(counts)} {kind} are not scored, as {who} occur in an earlier split."
        return note if counts else ""

    def with_all_splits(self, seed: int) -> "LabelledData":
        """Those that it lacks are drawn, and its `seed` and `notes` then say so."""
        strata, by_group = splits.strata(self.labels, self.sentence), self.is_grouped
        split, notes = splits.completed(self.split, self.families, strata, seed, by_group=by_group)
        drawn_by = seed if (split != self.split).any() else self.seed
        given = tuple(name for name in self.given_splits if name in self.split)
        notes = [*self.notes, *notes]
        return replace(self, split=split, notes=tuple(notes), seed=drawn_by, given_splits=given)

    def take(self, numbers: Sequence[int] | np.ndarray) -> "LabelledData":
        """Those sentences, in that order. Not for spans, which are sampled as they are read."""
        numbers = np.asarray(numbers, dtype=int)
        labels = np.split(self.labels, np.cumsum(units_in_each(self.unit, self.sentences)))
        return replace(
            self,
            sentences=[self.sentences[number] for number in numbers],
            labels=np.concatenate([labels[number] for number in numbers]),
            split=self.split[numbers],
            groups=None if self.groups is None else self.groups[numbers],
            partial=self.partial or len(numbers) < len(self.sentences),
        )

    def sample(self, sentences: int | None, *, seed: int) -> "LabelledData":
        """At most `sample_size` sentences of each split, at random."""
        rng = np.random.default_rng(seed)
        drawn = [
            rng.permutation(np.flatnonzero(self.split == one))[: splits.sample_size(one, sentences)]
            for one in SPLITS
        ]
        return self.take(np.sort(np.concatenate(drawn)))


def units_in_each(unit: str, sentences: list[list[str]]) -> np.ndarray:
    return np.array([len(one) if unit == "word" else 1 for one in sentences], dtype=int)


def with_rows_in_every_split(data: LabelledData, source: str, lacking: str) -> LabelledData:
    """`data`, unless a split has nothing to train on or score. `lacking` ends the message."""
    for split in SPLITS:
        if not len(data.rows(split)):
            problem = f"The {split} split of {source} has no {lacking}."
            raise InputError(f"{problem} {data.left_out_note}" if data.left_out(split) else problem)
    return data


def checked(data: LabelledData) -> LabelledData:
    """`data`, unless nothing could be learnt from it or scored on it."""
    train, classes = data.labels[data.rows("train")], len(data.classes)
    if classes > MOST_CLASSES or classes > max(20, 0.7 * len(train)):
        cause = f"over {MOST_CLASSES:,}" if classes > MOST_CLASSES else "too few examples of each"
        raise InputError(
            f"{data.name} has {classes:,} classes in {len(train):,} training examples: {cause}. "
            "Check label_column and target."
        )
    for split in SPLITS:
        if (count := len(set(data.sentence[data.rows(split)]))) < _FEWEST_IN_A_SPLIT:
            advice = "Give more; a useful answer takes hundreds."
            if data.left_out(split):
                advice = f"{data.left_out_note} Leave the splits out to have them drawn."
            raise InputError(
                f"The {split} split of {data.name} has {count} labelled examples, of "
                f"{len(set(data.keys)):,} distinct ones. {advice}"
            )
    if len(set(train)) < 2:
        raise InputError(f"Every training label of {data.name} is {train[0]}. Check label_column.")
    for split in SPLITS[1:]:
        labels = pd.Index(data.labels[data.rows(split)])
        unseen = labels[~labels.isin(train)]
        if 2 * len(unseen) > len(labels) and (classes or labels.nunique() == 1):
            raise InputError(
                f"Most {split} labels of {data.name}, such as {unseen[0]}, are not among the "
                f"training labels. If the {split} labels are hidden, leave that split out."
            )
    return data

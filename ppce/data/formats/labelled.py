"""A user's labelled texts or tagged words, split into train, dev and test."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from ppce.cards import card, some_of
from ppce.data import splits
from ppce.data.formats import columns, tagged, targets
from ppce.data.formats.tables import check_file
from ppce.data.formats.tagged import Tagged
from ppce.data.glue import load_tasks
from ppce.data.splits import SPLITS
from ppce.data.treebanks import sample_size
from ppce.errors import InputError, unknown
from ppce.files import PathLike, json_sha256

EXAMPLE = "sst2-sample"
TARGETS = ("auto", "classes", "numbers")

_EXAMPLE_ROWS = 2_000
_FEWEST_IN_A_SPLIT = 2
_MOST_CLASSES = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class LabelledData:
    """Labelled texts or tagged words, as `read_labelled` returns them.

    Attributes:
        unit: What has a label: "text" or "word".
        texts: What `ppce.states` takes: a string for each text, or each sentence's list of words.
        sentences: Lists of units: a sentence's words, or one whole text alone.
        labels: One for each unit, through all sentences: floats, or the names of classes. A word
            that is not annotated has NaN or None.
        classes: The names of the training split's classes, sorted; empty for numbers.
        split: "train", "dev" or "test", for each sentence.
        notes: What was decided in reading, such as which splits were drawn.
    """

    name: str
    unit: str
    sentences: list[list[str]]
    labels: np.ndarray
    split: np.ndarray
    notes: tuple[str, ...] = ()
    partial: bool = False

    def __repr__(self) -> str:
        labels = "numbers" if self.is_numeric else f"{len(self.classes):,} classes"
        return f"LabelledData({self.name!r}, {len(self.labels):,} {self.unit}s, {labels})"

    def _repr_html_(self) -> str:
        sizes = ", ".join(f"{len(self.rows(split)):,} {split}" for split in SPLITS)
        labels = some_of(self.classes)
        if self.is_numeric:
            labels = f"numbers from {np.nanmin(self.labels):g} to {np.nanmax(self.labels):g}"
        facts = {f"labelled {self.unit}s": sizes, "labels": labels, "notes": " ".join(self.notes)}
        return card(f"LabelledData: {self.name}", facts)

    @property
    def texts(self) -> list[str] | list[list[str]]:
        return [text for (text,) in self.sentences] if self.unit == "text" else self.sentences

    @property
    def is_numeric(self) -> bool:
        return self.labels.dtype.kind == "f"

    @cached_property
    def sentence(self) -> np.ndarray:
        """Each unit's sentence number."""
        return np.repeat(np.arange(len(self.sentences)), list(map(len, self.sentences)))

    @cached_property
    def keys(self) -> np.ndarray:
        """By sentence; the same for those that differ only in letter case."""
        return np.array([" ".join(units).lower() for units in self.sentences], dtype=object)

    def rows(self, split: str) -> np.ndarray:
        """The numbers of a split's labelled units."""
        return np.flatnonzero((self.split == split)[self.sentence] & pd.notna(self.labels))

    @cached_property
    def classes(self) -> list[str]:
        """Those of the training split; none for numbers."""
        found = [] if self.is_numeric else self.labels[self.rows("train")]
        return sorted(set(found), key=lambda name: (name.lower(), name))

    @cached_property
    def checksum(self) -> str:
        """Of the examples and labels, whatever the file's form and the seed."""
        return json_sha256([self.sentences, self.labels.tolist()])

    def sample(self, sentences: int | None, *, seed: int) -> "LabelledData":
        """At most `sample_size` sentences of each split, at random."""
        rng, kept = np.random.default_rng(seed), np.zeros(len(self.sentences), bool)
        for split in SPLITS:
            drawn = rng.permutation(np.flatnonzero(self.split == split))
            kept[drawn[: sample_size(split, sentences)]] = True
        return replace(
            self,
            sentences=list(compress(self.sentences, kept)),
            labels=self.labels[kept[self.sentence]],
            split=self.split[kept],
            partial=self.partial or not kept.all(),
        )

    @property
    def repeated_in_test(self) -> int:
        """Test sentences that are in the training split too."""
        in_test = pd.Index(self.keys[self.split == "test"])
        return int(in_test.isin(self.keys[self.split == "train"]).sum())


def read_labelled(
    path: PathLike | Sequence[PathLike],
    *,
    target: str = "auto",
    text_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    seed: int = 0,
) -> LabelledData:
    """Read your labelled texts or tagged words, and draw the splits that they lack.

    Args:
        path: A table with a row for each text (CSV, TSV, xlsx, JSONL or parquet), or a CoNLL or
            CoNLL-U file with a tag for each word. For splits of your own, give a list with a file
            for each, or their folder. docs/files.md has the forms.
        target: "classes" or "numbers". "auto" takes the labels for numbers if they have fractions
            or over 20 values.
        text_column: The column of texts, "text" by default. In CoNLL, a number from 1 will do.
        label_column: The column of labels, "label" by default. In CoNLL it is the last by default,
            and in CoNLL-U "upos".
        split_column: The column that says train, dev or test; "split" by default, if there is one.
        seed: For the splits that are drawn: 15% each, stratified by label.

    Returns:
        The data, with its `texts`, `labels`, `classes` and `split`.

    Example:
        >>> reviews = ppce.read_labelled("reviews.csv", label_column="verdict")
        >>> states = ppce.states("bert-base-cased", reviews.texts)
        >>> results = ppce.probe(states, reviews.labels)
    """
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    data = list(map(os.fspath, [path] if isinstance(path, str | os.PathLike) else path))
    if data == [EXAMPLE]:
        found = _example()
    else:
        found = _from_files(data, text_column, label_column, split_column, target)
    strata = splits.strata(found.labels, found.sentence)
    split, notes = splits.completed(found.split, found.keys, strata, seed)
    return _checked(replace(found, split=split, notes=(*found.notes, *notes)))


load_labelled = read_labelled  # Its name in release 0.1.


def _example() -> LabelledData:
    (task,) = load_tasks(["sst2"])
    is_test = task.examples["split"] == "test"
    pool = task.examples[~is_test]
    drawn = pool.sample(min(_EXAMPLE_ROWS, len(pool)), random_state=0).assign(split="train")
    rows = pd.concat([drawn, task.examples[is_test]])
    note = f"This is the example, {len(drawn):,} rows of SST-2; set data to your own file."
    labels = np.array(["negative", "positive"], dtype=object)[rows["label"].to_numpy()]
    texts = [[text.strip()] for text in rows["text1"]]
    return LabelledData(EXAMPLE, "text", texts, labels, rows["split"].to_numpy(), (note,), True)


def _from_files(
    data: Sequence[str],
    text_column: str | None,
    label_column: str | None,
    split_column: str | None,
    target: str,
) -> LabelledData:
    given, notes = splits.files_and_splits(data)
    parts = {file: _read(file, text_column, label_column, split_column, notes) for file in given}
    tables = {file: part for file, part in parts.items() if isinstance(part, pd.DataFrame)}
    if tables and len(tables) < len(parts):
        raise InputError("Some of the files hold texts and others tagged words. Give one kind.")
    if tables:
        found = _of_texts(tables, given if split_column is None else {}, target)
    elif target == "numbers" or split_column:
        raise InputError("Tagged words take neither target nor split_column. Leave those out.")
    else:
        found = _of_words(parts, given)
    first = next(iter(given))
    name = first.stem if len(given) == 1 else first.resolve().parent.name
    return replace(found, name=name, notes=(*dict.fromkeys(notes), *found.notes))


def _read(
    file: Path,
    text_column: str | None,
    label_column: str | None,
    split_column: str | None,
    notes: list[str],
) -> pd.DataFrame | list[Tagged]:
    """Adds to `notes` what it had to decide."""
    check_file(file, columns.MAX_BYTES)
    if file.suffix.lower() == ".conllu":
        return tagged.read_tagged_conllu(file, label_column)
    names = [text_column or "text", label_column or "label", *filter(None, [split_column])]
    if len({name.lower() for name in names}) < len(names):
        raise InputError("text_column, label_column and split_column must be different columns.")
    optional = [] if split_column or "split" in map(str.lower, names) else ["split"]
    try:
        table = columns.read_columns(file, names, optional)
    except columns.NoSuchColumnError as error:
        if file.suffix.lower() in columns.SUFFIXES:
            advice = "Set text_column and label_column; or, if it is CoNLL, name it *.conll."
            raise InputError(f"{error} {advice}") from error
        sentences, note = tagged.read_conll(file, text_column, label_column)
        notes.append(note)
        return sentences
    if table.empty:
        raise InputError(f"{file} has no row below its header. Check that it is whole.")
    table = table.set_axis(["text", "label", "split"][: table.shape[1]], axis=1)
    for column in table:
        if len(empty := table.index[table[column] == ""]):
            more = f", as in {len(empty) - 1:,} more rows" if len(empty) > 1 else ""
            raise InputError(
                f"{file}, {empty.name} {empty[0]}: the {column} is empty{more}. Fill or remove it."
            )
    if "split" not in table and (in_rows := tagged.sentences_in_table(table)):
        notes.append("Each row is taken for a word, and each empty row for a sentence's end.")
        return in_rows
    return table


def _split_of_rows(file: Path, table: pd.DataFrame, of_file: str) -> pd.Series:
    if "split" not in table:
        return pd.Series(of_file, table.index, dtype=object)
    split = table["split"].map(splits.split_named)
    if len(odd := table.index[~split.isin([of_file] if of_file else SPLITS)]):
        expected = (
            f"{of_file}, as the file is; or set split_column" if of_file else "train, dev or test"
        )
        raise InputError(
            f"{file}, {odd.name} {odd[0]}: the split {table['split'][odd].iloc[0]!r} "
            f"must be {expected}."
        )
    return split


def _of_texts(
    tables: dict[Path, pd.DataFrame], given: dict[Path, str], target: str
) -> LabelledData:
    rows = pd.concat(
        table.assign(
            split=_split_of_rows(file, table, given.get(file, "")),
            file=f"{file}, {table.index.name}",
        )
        for file, table in tables.items()
    )
    cells, notes = rows["label"].tolist(), []
    if (targets.guess_target(cells) if target == "auto" else target) == "numbers":
        labels = targets.as_numbers(cells, lambda n: f"{rows['file'].iloc[n]} {rows.index[n]}")
        if target == "auto":
            notes.append("If these numbers are the ids of classes, set target to classes.")
    else:
        labels = targets.as_classes(cells)
        notes += _notes_on_classes(labels, cells)
        if target == "auto" and len(set(labels)) > 2 and all(map(str.isdecimal, labels)):
            notes.append("If these classes are points on a scale, set target to numbers.")
    if rows["text"].str.fullmatch("[!-~]+").mean() > 0.9:
        notes.append(
            "Each text is one word, read with no context; for tags in sentences, use CoNLL."
        )
    texts = [[text] for text in rows["text"]]
    return LabelledData("", "text", texts, labels, rows["split"].to_numpy(object), (*notes,))


def _notes_on_classes(labels: np.ndarray, as_written: Sequence[str | None]) -> Iterator[str]:
    if respelt := int((labels != np.array(as_written, dtype=object)).sum()):
        yield f"{respelt:,} labels spelt their class another way, and were joined to it."
    if lone := [name for name, count in Counter(labels).items() if count == 1]:
        yield f"Classes with one example, which may be slips: {', '.join(map(repr, lone[:10]))}."


def _of_words(parts: dict[Path, list[Tagged]], given: dict[Path, str]) -> LabelledData:
    sentences = [sentence for part in parts.values() for sentence in part]
    written = [tag for sentence in sentences for _, tag in sentence]
    tags, distinct = np.array(written, dtype=object), sorted(set(filter(None, written)))
    if tagged.marks_spans(distinct):
        if odd := [tag for tag in distinct if not tagged.SPAN_TAG.fullmatch(tag)]:
            raise InputError(
                f"Most tags mark spans, as O and B-PER do, and {odd[0]!r} does not. Correct it."
            )
        tags[pd.notna(tags)] = targets.as_classes(list(filter(None, written)))
    split = np.repeat(np.array([*given.values()], dtype=object), list(map(len, parts.values())))
    words = [[word for word, _ in sentence] for sentence in sentences]
    return LabelledData("", "word", words, tags, split, (*_notes_on_classes(tags, written),))


def _checked(data: LabelledData) -> LabelledData:
    train, classes = data.labels[data.rows("train")], len(data.classes)
    if classes > _MOST_CLASSES or classes > max(20, 0.7 * len(train)):
        cause = f"over {_MOST_CLASSES:,}" if classes > _MOST_CLASSES else "too few examples of each"
        raise InputError(
            f"{data.name} has {classes:,} classes in {len(train):,} training examples: {cause}. "
            "Check label_column and target."
        )
    for split in SPLITS:
        if (count := len(set(data.sentence[data.rows(split)]))) < _FEWEST_IN_A_SPLIT:
            raise InputError(
                f"The {split} split of {data.name} has {count} labelled examples, of "
                f"{len(set(data.keys)):,} distinct ones. Give more; a useful answer takes hundreds."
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

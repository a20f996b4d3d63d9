"""A user's labelled texts or tagged words, split into train, dev and test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ppce.data import columns, splits, targets
from ppce.data.glue import load_tasks
from ppce.data.splits import SPLITS
from ppce.data.tables import check_size
from ppce.data.tagged import Tagged, read_conll, read_tagged_conllu
from ppce.errors import InputError, MissingFileError
from ppce.files import existing_file, json_sha256

EXAMPLE = "sst2-sample"

_EXAMPLE_ROWS = 2_000
_FEWEST_IN_A_SPLIT = 2
_MOST_CLASSES = 1_000
_STRATA_OF_NUMBERS = 10


@dataclass(frozen=True, eq=False)
class LabelledData:
    """`sentences` are lists of units, each of which has a label: words, or one whole text.

    `labels` runs through all units. It holds floats, or classes' names with None for a word that
    is not annotated. `split` runs through the sentences. `notes` say what was decided in reading.
    """

    name: str
    unit: str
    sentences: list[list[str]]
    labels: np.ndarray
    split: np.ndarray
    notes: tuple[str, ...] = ()
    partial: bool = False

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

    @property
    def repeated_in_test(self) -> int:
        """Test sentences that are in the training split too."""
        in_test = pd.Index(self.keys[self.split == "test"])
        return int(in_test.isin(self.keys[self.split == "train"]).sum())


def load_labelled(
    data: Sequence[str],
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    target: str = "auto",
    seed: int = 0,
) -> LabelledData:
    """`data` is one file, one for each split, or their folder. docs/your-data.md has the forms."""
    if list(data) == [EXAMPLE]:
        return _checked(_with_all_splits(_example(), seed))
    files = _files(data)
    name = files[0].stem if len(files) == 1 else files[0].resolve().parent.name
    given = splits.splits_of_files(files) if len(files) > 1 else [""]
    parts = [_read(file, text_column, label_column, split_column) for file in files]
    tables = [part for part in parts if isinstance(part, pd.DataFrame)]
    if tables and len(tables) < len(parts):
        raise InputError("Some of the files hold texts and others tagged words. Give one kind.")
    if tables:
        found = _of_texts(name, files, tables, given, target)
    else:
        if target == "numbers":
            raise InputError("The tags of CoNLL files are classes. Leave out target.")
        found = _of_words(name, parts, given)
    return _checked(_with_all_splits(found, seed))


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


def _files(data: Sequence[str]) -> list[Path]:
    if len(data) > 1 or not (folder := Path(data[0]).expanduser()).is_dir():
        return [existing_file(path) for path in data]
    files = [f for f in sorted(folder.glob("[!.~]*")) if f.is_file() and splits.split_in_name(f)]
    if not files:
        raise MissingFileError(f"No file in {folder} has train, dev or test in its name. Name one.")
    split, count = Counter(map(splits.split_in_name, files)).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder} has {count} files for {split}. List the ones to use in data.")
    return files


def _read(
    file: Path, text_column: str | None, label_column: str | None, split_column: str | None
) -> pd.DataFrame | list[Tagged]:
    check_size(file, file.stat().st_size, columns.MAX_BYTES)
    if file.suffix.lower() == ".conllu":
        return read_tagged_conllu(file, label_column)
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
        return read_conll(file, text_column, label_column)
    if table.empty:
        raise InputError(f"{file} has no row below its header. Check that it is whole.")
    return table.set_axis(["text", "label", "split"][: table.shape[1]], axis=1)


def _of_texts(
    name: str, files: list[Path], tables: list[pd.DataFrame], given: list[str], target: str
) -> LabelledData:
    places = [
        (f, t.index.name, line) for f, t in zip(files, tables, strict=True) for line in t.index
    ]

    def where(place: int) -> str:
        return "{}, {} {}".format(*places[place])

    if len(tables) > 1:
        tables = [table.assign(split=split) for table, split in zip(tables, given, strict=True)]
    rows = pd.concat(tables, ignore_index=True)
    for column in rows:
        if len(empty := np.flatnonzero(rows[column] == "")):
            more = f", as in {len(empty) - 1:,} more rows" if len(empty) > 1 else ""
            raise InputError(f"{where(empty[0])}: the {column} is empty{more}. Fill or remove it.")
    split = np.full(len(rows), "", dtype=object)
    if "split" in rows:
        split = np.array([splits.split_named(cell) for cell in rows["split"]], dtype=object)
        if len(odd := np.flatnonzero(pd.isna(split))):
            raise InputError(
                f"{where(odd[0])}: the split {rows['split'][odd[0]]!r} must be train, dev or test."
            )

    cells, notes = rows["label"].tolist(), []
    if (targets.guess_target(cells) if target == "auto" else target) == "numbers":
        labels = targets.as_numbers(cells, where)
    else:
        labels = targets.as_classes(cells)
        if respelt := int((labels != rows["label"].to_numpy()).sum()):
            notes.append(
                f"{respelt:,} labels spelt their class another way, and were joined to it."
            )
        if target == "auto" and len(set(labels)) > 2 and all(map(str.isdecimal, labels)):
            notes.append("The labels are taken as classes; set target to numbers for a scale.")
    return LabelledData(name, "text", [[text] for text in rows["text"]], labels, split, (*notes,))


def _of_words(name: str, parts: list[list[Tagged]], given: list[str]) -> LabelledData:
    sentences = [sentence for part in parts for sentence in part]
    tags = np.array([tag for sentence in sentences for _, tag in sentence], dtype=object)
    split = np.repeat(np.array(given, dtype=object), list(map(len, parts)))
    return LabelledData(name, "word", [[word for word, _ in one] for one in sentences], tags, split)


def _strata(data: LabelledData) -> np.ndarray:
    """By sentence: its rarest class, or its number's tenth."""
    labels = pd.Series(data.labels)
    if data.is_numeric:
        return np.ceil(_STRATA_OF_NUMBERS * labels.rank(pct=True).to_numpy()).astype(int)
    names = labels.fillna("").str.lower()
    rarest_first = names.value_counts().sort_index().sort_values(kind="stable").index
    rarity = pd.Series(rarest_first.get_indexer(names))
    return rarity.groupby(data.sentence).min().to_numpy()


def _with_all_splits(data: LabelledData, seed: int) -> LabelledData:
    split = np.where(data.split == "", "train", data.split).astype(object)
    notes = list(data.notes)
    if "train" not in split:
        raise InputError(f"{data.name} has no training split. Give one, or give one file alone.")
    if "dev" in split and "test" not in split:
        split[split == "dev"] = "test"
        notes.append("There is no test split, so your dev split serves as test.")
    if lacking := [name for name in SPLITS if name not in split]:
        pool = split == "train"
        split[pool] = splits.draw(data.keys[pool], _strata(data)[pool], lacking, seed)
        notes.append(
            f"{' and '.join(lacking).capitalize()} {'are each' if lacking[1:] else 'is'} "
            f"{splits.HELD_OUT_SHARE:.0%} of the {'' if lacking[1:] else 'training '}data, "
            f"stratified and drawn with seed {seed}."
        )
    else:
        notes.append("The splits are yours.")
    return replace(data, split=split, notes=(*notes,))


def _checked(data: LabelledData) -> LabelledData:
    train = data.labels[data.rows("train")]
    if len(data.classes) > _MOST_CLASSES or len(data.classes) > max(20, 0.7 * len(train)):
        raise InputError(
            f"{data.name} has {len(data.classes):,} classes for {len(train):,} training examples, "
            f"and at most {_MOST_CLASSES:,} can be learnt. Check label_column and target."
        )
    for split in SPLITS:
        if (count := len(set(data.sentence[data.rows(split)]))) < _FEWEST_IN_A_SPLIT:
            raise InputError(
                f"The {split} split of {data.name} has {count} labelled examples, of "
                f"{len(data.sentences):,} in all. Give more; a useful answer takes hundreds."
            )
    if len(set(train)) < 2:
        raise InputError(f"Every training label of {data.name} is {train[0]}. Check label_column.")
    for split in () if data.is_numeric else SPLITS[1:]:
        labels = pd.Index(data.labels[data.rows(split)])
        if 2 * len(unseen := labels[~labels.isin(data.classes)]) > len(labels):
            raise InputError(
                f"Most {split} labels of {data.name}, such as {unseen[0]!r}, are not among the "
                f"training labels. If the {split} labels are hidden, leave that split out."
            )
    return data

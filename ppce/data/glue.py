"""Six GLUE tasks, from GLUE's TSV files or the hub's parquet."""

import re
from itertools import product
from pathlib import Path

import numpy as np

from ppce.data.catalogue import files_of
from ppce.data.formats.tables import read_columns, refuse
from ppce.data.formats.text import parse_number
from ppce.data.labelled import LabelledData
from ppce.data.sources import copy_of, fetch
from ppce.support.errors import InputError, MissingFileError, unknown
from ppce.support.files import file_sha256

EXAMPLE = "sst2-sample"
_EXAMPLE_ROWS = 2_000
DEV_SHARE = 0.1
STS_TOP_SCORE = 5


# The published numbers of training and test rows, and the classes in the order of the hub's labels.
_TASKS = {
    "sst2": (67_349, 872, ("0", "1")),
    "mnli": (392_702, 9_815, ("entailment", "neutral", "contradiction")),
    "qnli": (104_743, 5_463, ("entailment", "not_entailment")),
    "rte": (2_490, 277, ("entailment", "not_entailment")),
    "mrpc": (3_668, 408, ("0", "1")),
    "stsb": (5_749, 1_500, ()),
}
NAMES = tuple(_TASKS)

_TEXT_COLUMNS = [
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("#1 string", "#2 string"),
]
# By name, as MNLI's label1 is one annotator's opinion.
_LABEL_COLUMNS = ("label", "quality", "score", "gold_label")


def read_task(task: str, *, seed: int = 0, training_rows: int | None = None) -> LabelledData:
    """By name, or by a folder that is named after it. STS-B's labels are scaled to [0, 1].

    GLUE's test labels are secret. So, as in the paper, a tenth of its training set, drawn by
    `seed`, is the split "dev", and its dev set is the split "test". A training set of more than
    `training_rows` is first cut to a random sample of that size.
    """
    path = Path(task).expanduser()
    name = re.sub(r"[-_ ]", "", path.name.lower())
    if name not in _TASKS:
        raise unknown("task", task, NAMES)
    train_rows, test_rows, classes = _TASKS[name]
    files = [
        _in_folder(path, one) if "/" in str(task) else fetch(one) for one in files_of(name)[:2]
    ]
    (train, train_labels), (test, test_labels) = (_read(file, name, classes) for file in files)
    if len(train) < 2:
        raise InputError(f"{files[0]} has too few rows to train on. Check that it is whole.")
    ranks = np.random.default_rng(seed).permutation(len(train))
    kept = np.flatnonzero(ranks < (training_rows or len(train)))
    train, train_labels = [train[row] for row in kept], [train_labels[row] for row in kept]
    held_out = ranks[kept] < DEV_SHARE * len(train)
    return LabelledData(
        name,
        "text" if name == "sst2" else "pair",
        train + test,
        np.array(train_labels + test_labels, object if classes else float),
        np.append(np.where(held_out, "dev", "train"), ["test"] * len(test)).astype(object),
        partial=len(train) < max(train_rows, len(ranks)) or len(test) < test_rows,
        class_order=classes,
        checksums={file.name: file_sha256(file) for file in files},
    )


def why_partial(data: LabelledData) -> str:
    """For a task that `read_task` marked as partial: how much of it there is."""
    (train_rows, test_rows, _), tested = _TASKS[data.name], int((data.split == "test").sum())
    parts = [f"{len(data.split) - tested:,} of its {train_rows:,} training examples"]
    parts += [f"{tested:,} of its {test_rows:,} test examples"] * (tested < test_rows)
    return " and ".join(parts)


def example() -> LabelledData:
    """A sample of SST-2's training set, with no dev split yet, and its test split."""
    task = read_task("sst2")
    pool, test = np.flatnonzero(task.split != "test"), np.flatnonzero(task.split == "test")
    drawn = np.random.RandomState(0).permutation(pool)[:_EXAMPLE_ROWS]
    part = task.take([*drawn, *test])
    return LabelledData(
        EXAMPLE,
        "text",
        [[text.strip()] for (text,) in part.sentences],
        np.where(part.labels == "1", "positive", "negative").astype(object),
        np.where(part.split == "test", "test", "train").astype(object),
        (f"This is the example, {len(drawn):,} rows of SST-2; set data to your own file.",),
        partial=True,
    )


def _in_folder(folder: Path, path: str) -> Path:
    if file := copy_of(folder / Path(path).name):
        return file
    raise MissingFileError(
        f"{folder} must have train.tsv and dev.tsv or dev_matched.tsv, or the hub's parquet files. "
        "Give a task's folder, or its name."
    )


def _read(
    file: Path, task: str, classes: tuple[str, ...]
) -> tuple[list[list[str]], list[str | float | None]]:
    """Each row's texts, and its label."""
    label_columns = ("gold_label", "label") if task == "mnli" else _LABEL_COLUMNS
    choices = product([("sentence",)] if task == "sst2" else _TEXT_COLUMNS, label_columns)
    table = read_columns(file, *([*texts, label] for texts, label in choices), style="published")
    texts = table.iloc[:, :-2]
    labels = [_label(cell.strip().lower(), classes) for cell in table.iloc[:, -2]]
    expected = ", ".join(classes) or f"a number from 0 to {STS_TOP_SCORE}"
    refuse(table, (label is None for label in labels), f"the label must be {expected}")
    if (is_empty := texts.map(str.strip) == "").all().any():
        refuse(table, is_empty.any(axis=1), "a text is empty")
    return texts.to_numpy().tolist(), labels


def _label(text: str, classes: tuple[str, ...]) -> str | float | None:
    """A class is written as its name, or in the hub's files as its number."""
    if (number := parse_number(text)) is None:
        return text if text in classes else None
    if classes:
        return classes[int(number)] if number in range(len(classes)) else None
    return number / STS_TOP_SCORE if 0 <= number <= STS_TOP_SCORE else None

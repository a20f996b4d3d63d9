"""Six GLUE tasks, from GLUE's TSV files or the hub's parquet."""

import re
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppce.data.formats.tables import read_columns, refuse
from ppce.data.formats.text import parse_number
from ppce.data.labelled import LabelledData
from ppce.data.sources import fetch, is_under_data_root, sources
from ppce.support.errors import InputError, MissingFileError, unknown
from ppce.support.files import file_sha256

EXAMPLE = "sst2-sample"
_EXAMPLE_ROWS = 2_000
DEV_SHARE = 0.1
STS_TOP_SCORE = 5


class _Published(NamedTuple):
    """`classes` are in the order of the hub's label numbers; STS-B has none."""

    folder: str
    train_rows: int
    test_rows: int
    classes: tuple[str, ...]


_TASKS = {
    "sst2": _Published("SST-2", 67_349, 872, ("0", "1")),
    "mnli": _Published("MNLI", 392_702, 9_815, ("entailment", "neutral", "contradiction")),
    "qnli": _Published("QNLI", 104_743, 5_463, ("entailment", "not_entailment")),
    "rte": _Published("RTE", 2_490, 277, ("entailment", "not_entailment")),
    "mrpc": _Published("MRPC", 3_668, 408, ("0", "1")),
    "stsb": _Published("STS-B", 5_749, 1_500, ()),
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
_TRAIN_FILES = ("train.tsv", "train-00000-of-00001.parquet", "train_subset.tsv")
_TEST_FILES = (
    "dev.tsv",
    "dev_matched.tsv",
    "validation-00000-of-00001.parquet",
    "validation_matched-00000-of-00001.parquet",
)


def files_of(name: str) -> list[str]:
    """The task's training and dev files, as paths under PPCE_DATA."""
    folder = f"glue/{_TASKS[name].folder}"
    paths = []
    for candidates in (_TRAIN_FILES, _TEST_FILES):
        options = [f"{folder}/{file}" for file in candidates]
        local = [path for path in options if is_under_data_root(path)]
        paths.append((local or [path for path in options if path in sources()])[0])
    return paths


def read_task(task: str, *, seed: int = 0) -> LabelledData:
    """By name, or by a folder that is named after it. STS-B's labels are scaled to [0, 1].

    GLUE's test labels are secret. So, as in the paper, a tenth of its training set, drawn by
    `seed`, is the split "dev", and its dev set is the split "test".
    """
    path = Path(task).expanduser()
    name = re.sub(r"[-_ ]", "", path.name.lower())
    if name not in _TASKS:
        raise unknown("task", task, NAMES)
    if "/" in str(task):
        files = [_first_in(path, candidates) for candidates in (_TRAIN_FILES, _TEST_FILES)]
    else:
        files = [fetch(file) for file in files_of(name)]
    published = _TASKS[name]
    (train, train_labels), (test, test_labels) = (_read(file, name) for file in files)
    if len(train) < 2:
        raise InputError(f"{files[0]} has too few rows to train on. Check that it is whole.")
    held_out = np.random.default_rng(seed).permutation(len(train)) < DEV_SHARE * len(train)
    return LabelledData(
        name,
        "text" if name == "sst2" else "pair",
        train + test,
        np.array(train_labels + test_labels, object if published.classes else float),
        np.append(np.where(held_out, "dev", "train"), ["test"] * len(test)).astype(object),
        partial=len(train) < published.train_rows or len(test) < published.test_rows,
        class_order=published.classes,
        checksums={file.name: file_sha256(file) for file in files},
    )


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


def _first_in(folder: Path, candidates: tuple[str, ...]) -> Path:
    for name in candidates:
        if (folder / name).is_file():
            return folder / name
    raise MissingFileError(f"{folder} has no {candidates[0]}. Give a task's folder, or its name.")


def _read(file: Path, task: str) -> tuple[list[list[str]], list[str | float | None]]:
    """Each row's texts, and its label."""
    label_columns = ("gold_label", "label") if task == "mnli" else _LABEL_COLUMNS
    choices = product([("sentence",)] if task == "sst2" else _TEXT_COLUMNS, label_columns)
    table = read_columns(file, *([*texts, label] for texts, label in choices), style="published")
    texts, classes = table.iloc[:, :-2], _TASKS[task].classes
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

"""Six GLUE tasks, from GLUE's TSV files or the hub's parquet."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppce.data.formats.tables import parse_number
from ppce.data.formats.text import read_text
from ppce.data.labelled import LabelledData
from ppce.data.sources import fetch, is_under_data_root, sources
from ppce.data.splits import SPLITS
from ppce.support.errors import (
    InputError,
    MissingFileError,
    check_distinct_tasks,
    first_line,
    unknown,
)
from ppce.support.files import file_sha256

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
_LABEL_COLUMNS = ("gold_label", "label", "quality", "score")
_TRAIN_FILES = ("train.tsv", "train-00000-of-00001.parquet", "train_subset.tsv")
_TEST_FILES = (
    "dev.tsv",
    "dev_matched.tsv",
    "validation-00000-of-00001.parquet",
    "validation_matched-00000-of-00001.parquet",
)


@dataclass(frozen=True, eq=False)
class GlueTask:
    """`examples` has text1, text2 (not in SST-2), label and split.

    GLUE's test labels are secret. So, as in the paper, a tenth of its training set is the split
    "dev", and its dev set is the split "test". STS-B's labels are scaled to [0, 1].
    """

    name: str
    examples: pd.DataFrame
    classes: tuple[str, ...]
    partial: bool
    checksums: dict[str, str]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.rows(split)):,} {split}" for split in SPLITS)
        return f"<GlueTask {self.name}: {sizes} examples{', partial' * self.partial}>"

    @property
    def text_columns(self) -> list[str]:
        return [column for column in ("text1", "text2") if column in self.examples]

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.examples["split"] == split)

    def labels(self, split: str) -> np.ndarray:
        return np.asarray(self.examples["label"])[self.rows(split)]


def files_of(name: str) -> list[str]:
    """The task's training and dev files, as paths under PPCE_DATA."""
    folder = f"glue/{_TASKS[name].folder}"
    paths = []
    for candidates in (_TRAIN_FILES, _TEST_FILES):
        options = [f"{folder}/{file}" for file in candidates]
        local = [path for path in options if is_under_data_root(path)]
        paths.append((local or [path for path in options if path in sources()])[0])
    return paths


def load_tasks(tasks: Iterable[str], *, seed: int = 0) -> list[GlueTask]:
    """Each by name, or by a folder that is named after it. `seed` draws the dev split."""
    loaded = [_load(str(task), seed) for task in tasks]
    check_distinct_tasks(task.name for task in loaded)
    return loaded


def read_task(task: str, *, seed: int = 0) -> LabelledData:
    """By name, or by a folder that is named after it. `seed` draws the dev split."""
    old = _load(task, seed)
    labels = old.examples["label"].to_numpy()
    return LabelledData(
        old.name,
        "text" if old.name == "sst2" else "pair",
        old.examples[old.text_columns].to_numpy().tolist(),
        np.array(old.classes, dtype=object)[labels] if old.classes else labels,
        old.examples["split"].to_numpy(object),
        partial=old.partial,
        class_order=old.classes,
        checksums=old.checksums,
    )


def _load(task: str, seed: int) -> GlueTask:
    path = Path(task).expanduser()
    name = re.sub(r"[-_ ]", "", path.name.lower())
    if name not in _TASKS:
        raise unknown("task", task, NAMES)
    if "/" in task:
        files = [_first_in(path, candidates) for candidates in (_TRAIN_FILES, _TEST_FILES)]
    else:
        files = [fetch(file) for file in files_of(name)]
    published = _TASKS[name]
    train, test = (_read(file, name) for file in files)
    if len(train) < 2:
        raise InputError(f"{files[0]} has too few rows to train on. Check that it is whole.")
    held_out = np.random.default_rng(seed).permutation(len(train)) < DEV_SHARE * len(train)
    splits = [train.assign(split=np.where(held_out, "dev", "train")), test.assign(split="test")]
    return GlueTask(
        name,
        pd.concat(splits, ignore_index=True),
        published.classes,
        partial=len(train) < published.train_rows or len(test) < published.test_rows,
        checksums={file.name: file_sha256(file) for file in files},
    )


def _first_in(folder: Path, candidates: tuple[str, ...]) -> Path:
    for name in candidates:
        if (folder / name).is_file():
            return folder / name
    raise MissingFileError(f"{folder} has no {candidates[0]}. Give a task's folder, or its name.")


def _read(file: Path, task: str) -> pd.DataFrame:
    table = _read_parquet(file) if file.suffix == ".parquet" else _read_tsv(file)
    table = table.rename(columns=lambda column: column.strip().lower())
    choices = [("sentence",)] if task == "sst2" else _TEXT_COLUMNS
    texts = next((names for names in choices if set(names) <= set(table)), None)
    # By name and in this order: MNLI's label1 is one annotator's opinion.
    label = next((name for name in _LABEL_COLUMNS if name in table), None)
    if texts is None or label is None or table.empty:
        raise InputError(
            f"{file} needs rows below a header with {', '.join(choices[0])} and label, parted by "
            f"tabs. It has {len(table)} rows and the columns {', '.join(table.columns)[:120]}."
        )
    classes = _TASKS[task].classes
    labels = [_label(str(text), classes) for text in table[label]]
    if None in labels:
        row = labels.index(None)
        expected = ", ".join(classes) or f"a number from 0 to {STS_TOP_SCORE}"
        raise InputError(
            f"{file}, {table.index.name} {table.index[row]}: the label "
            f"{table[label].iloc[row]!r} must be {expected}."
        )
    columns = {f"text{n}": table[name].tolist() for n, name in enumerate(texts, start=1)}
    for name in texts:
        if not table[name].str.strip().any():
            raise InputError(f"The column {name} of {file} is empty. Check that the file is whole.")
    return pd.DataFrame({**columns, "label": labels})


def _label(text: str, classes: tuple[str, ...]) -> float | None:
    number, name = parse_number(text.strip()), text.strip().lower()
    if not classes:
        return (
            number / STS_TOP_SCORE if number is not None and 0 <= number <= STS_TOP_SCORE else None
        )
    if name in classes:
        return classes.index(name)
    return int(number) if number is not None and number in range(len(classes)) else None


def _read_parquet(file: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(file).fillna("").rename_axis("row")
    except (OSError, ValueError) as error:
        raise InputError(f"Could not read {file} ({first_line(error)}). Fetch it again.") from error


def _read_tsv(file: Path) -> pd.DataFrame:
    # GLUE quotes nothing, and a CSV reader would swallow the rows after a lone quotation mark.
    lines = enumerate(read_text(file).split("\n"), start=1)
    filled = ((number, line.split("\t")) for number, line in lines if line.strip())
    rows = dropwhile(lambda row: sum(map(bool, row[1])) < 2, filled)  # A title.
    _, header = next(rows, (0, []))
    body = dict(rows)
    for number, cells in body.items():
        if len(cells) != len(header):
            raise InputError(
                f"{file}, line {number}: {len(cells)} cells where the header has {len(header)}. "
                "Correct or remove the line."
            )
    return pd.DataFrame(list(body.values()), columns=header, index=pd.Index(body, name="line"))

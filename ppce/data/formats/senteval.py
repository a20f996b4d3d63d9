"""A probing task in SentEval's form: the split, the class and, last, the sentence."""

import re
from pathlib import Path

import numpy as np

from ppce.data.formats import tables
from ppce.data.formats.targets import as_classes
from ppce.data.formats.text import trimmed
from ppce.data.labelled import LabelledData
from ppce.data.splits import SPLITS, split_named
from ppce.support.errors import InputError
from ppce.support.files import file_sha256

_FORM = "SentEval's lines have tr, va or te, the class and, last, the sentence, parted by tabs"
# As a spreadsheet quotes a cell. In SentEval's own files a space follows a quotation mark.
_QUOTED = re.compile(r'"(?! )((?:[^"]|"")*+)"')


def read_task(file: Path) -> LabelledData:
    """Its sentences as words, each with a class: train's, then dev's, then test's."""
    grid = tables.read_grid(file, lambda cells: len(cells) >= 3, f"task. {_FORM}", "published")
    grid = grid.loc[tables.widths(grid) > 0, (grid != "").any()]
    rows = [trimmed(map(_unquoted, cells)) for cells in grid.to_numpy()]
    tables.refuse(grid, (not (r[2:] and r[1] and split_named(r[0])) for r in rows), _FORM)
    split, labels = np.array([split_named(r[0]) for r in rows]), as_classes([r[1] for r in rows])
    for name in SPLITS:
        if name not in split:
            raise InputError(f"{file} has no line for {name}. {_FORM}.")
        trained_on = set(labels[split == "train"])
        if np.mean([label in trained_on for label in labels[split == name]]) < 0.5:
            raise InputError(
                f"{file}: most lines for {name} have a class that train lacks. {_FORM}."
            )
    if len({row[-1] for row in rows}) <= max(1, len(rows) // 100):
        raise InputError(f"{file}: the last column keeps repeating {rows[0][-1][:40]!r}. {_FORM}.")
    words, checksums = [row[-1].split() for row in rows], {file.name: file_sha256(file)}
    data = LabelledData(file.stem, "sentence", words, labels, split, checksums=checksums)
    return data.take(np.concatenate([np.flatnonzero(split == name) for name in SPLITS]))


def _unquoted(cell: str) -> str:
    match = _QUOTED.fullmatch(cell.strip())
    return match[1].replace('""', '"') if match else cell

"""A probing task in SentEval's form: the split, the class and, last, the sentence."""

import re
from pathlib import Path

import numpy as np

from ppce.data.formats.tables import WORKBOOKS
from ppce.data.formats.targets import as_classes
from ppce.data.formats.text import clean, read_lines
from ppce.data.labelled import LabelledData
from ppce.data.splits import SPLITS, split_named
from ppce.support.errors import InputError
from ppce.support.files import file_sha256

_FORM = "SentEval's lines have tr, va or te, the class and, last, the sentence, parted by tabs."
# As a spreadsheet quotes a cell. In SentEval's own files a space follows a quotation mark.
_QUOTED = re.compile(r'"(?! )((?:[^"]|"")*+)"')


def read_senteval(file: Path) -> dict[str, list[tuple[str, list[str]]]]:
    """By split, each line's class and words."""
    if file.suffix.lower() in WORKBOOKS:
        raise InputError(f"{file} is a workbook. Save it as text. {_FORM}")
    rows = []
    for number, line in enumerate(read_lines(file), start=1):
        if line.strip():
            cells = [_unquoted(cell) for cell in line.strip().split("\t")]
            if (split := split_named(cells[0])) is None or len(cells) < 3 or not cells[1]:
                raise InputError(f"{file}, line {number}: {_FORM} Correct or remove the line.")
            rows.append((split, cells[1], cells[-1]))
    by_split: dict[str, list[tuple[str, list[str]]]] = {split: [] for split in SPLITS}
    for (split, _, text), label in zip(rows, as_classes([row[1] for row in rows]), strict=True):
        by_split[split].append((label, text.split()))

    trained_on = {label for label, _ in by_split["train"]}
    for split, own in by_split.items():
        if not own:
            raise InputError(f"{file} has no line for {split}. {_FORM}")
        if 2 * sum(label in trained_on for label, _ in own) < len(own):
            raise InputError(
                f"{file}: most lines for {split} have a class that train lacks. {_FORM}"
            )
    if len({text for _, _, text in rows}) <= max(1, len(rows) // 100):
        raise InputError(f"{file}: the last column keeps repeating {rows[0][2][:40]!r}. {_FORM}")
    return by_split


def read_task(file: Path) -> LabelledData:
    """Its sentences as words, each with a class."""
    rows = [(split, *row) for split, own in read_senteval(file).items() for row in own]
    split, labels = (np.array([row[n] for row in rows], object) for n in range(2))
    words, checksums = [row[2] for row in rows], {file.name: file_sha256(file)}
    return LabelledData(file.stem, "sentence", words, labels, split, checksums=checksums)


def _unquoted(cell: str) -> str:
    match = _QUOTED.fullmatch(cell.strip())
    return clean(match[1].replace('""', '"') if match else cell)

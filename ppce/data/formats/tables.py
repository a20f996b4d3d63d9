"""The rows of a small table as people save it: any common separator, or a spreadsheet."""

import csv
import io
import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from ppce.data.formats.text import clean, read_text
from ppce.errors import InputError, first_line
from ppce.files import COMPRESSED

MAX_TABLE_BYTES = 50_000_000
ROWS_ABOVE_HEADER = 50
WORKBOOKS = (".xlsx", ".xlsm")

_SEPARATORS = ("\t", ";", ",", "|", "，", " ")
_LINES_SAMPLED = 500
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_SIGNS = str.maketrans("\u2212－．，", "--.,")
_COMMENT = re.compile(r"#(\s|#|$)")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def bad_row(file: Path, row: Row, problem: str) -> InputError:
    shown = " | ".join(row.cells)[:80]
    return InputError(f"{file}, line {row.line}: {problem} ({shown}). Correct or remove the line.")


def parse_number(cell: str) -> float | None:
    """A finite number, with a decimal point or comma. "nan" and "infinity" are words."""
    text = cell.translate(_SIGNS)
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def read_rows(path: Path) -> list[Row]:
    """Non-empty rows with their line numbers. Cells are trimmed; empty ones at the end go."""
    check_file(path, MAX_TABLE_BYTES)
    read = _sheet_rows if path.suffix.lower() in WORKBOOKS else _text_rows
    rows = [Row(line, trimmed(cells)) for line, cells in read(path)]
    for row in rows:
        if any(cell.count('"') == 1 and re.match(r'"\w', cell) for cell in row.cells):
            raise bad_row(path, row, "a quotation mark is not closed on its line")
    return [row for row in rows if row.cells]


def has_row_number(row: Row, header: Row) -> bool:
    """R writes no name above its row numbers."""
    return len(row.cells) > len(header.cells) and row.cells[0].isdecimal()


def check_file(path: Path, limit: int) -> None:
    if (suffix := path.suffix.lower()) in (*COMPRESSED, ".zip"):
        raise InputError(f"{path} is packed. Unpack it first.")
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a {suffix} workbook. Save it as xlsx or CSV.")
    check_size(path, path.stat().st_size, limit)


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} holds over {limit // 10**6} MB, the limit for a table of this kind. "
            "Check that it is the right file, or split it."
        )


def trimmed(cells: list[str]) -> list[str]:
    cells = [clean(cell) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def read_sheets(path: Path, limit: int) -> dict[str, list[Row]]:
    """Every row of a workbook, by its sheet's title. `limit` is of the unpacked bytes."""
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), limit)
        with path.open("rb") as file:
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
                sheets[sheet.title] = [
                    Row(line, ["" if cell is None else str(cell) for cell in cells])
                    for line, cells in enumerate(sheet.iter_rows(values_only=True), start=1)
                ]
    except (BadZipFile, KeyError, ParseError) as error:
        raise InputError(
            f"{path} is not a readable workbook ({first_line(error)}). Save it again as xlsx."
        ) from error
    return sheets


def _sheet_rows(path: Path) -> list[Row]:
    tables = {
        title: rows
        for title, rows in read_sheets(path, MAX_TABLE_BYTES).items()
        if any(len(trimmed(row.cells)) >= 3 for row in rows)
    }
    if len(tables) > 1:
        raise InputError(f"{path} has a table on several sheets: {', '.join(tables)}. Keep one.")
    return next(iter(tables.values()), [])


def _text_rows(path: Path) -> list[Row]:
    lines = [
        (number, line)
        for number, line in enumerate(io.StringIO(read_text(path)), start=1)
        if line.strip() and not _COMMENT.match(line)
    ]
    sample = [line for _, line in lines[:_LINES_SAMPLED]]
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _rows_in_step(sample, candidate))
        return [Row(number, _cells(line, separator)) for number, line in lines]
    except csv.Error as error:
        raise InputError(
            f"{path} is not a table ({error}). Check that it is the right file."
        ) from error


def _cells(line: str, separator: str) -> list[str]:
    # A line at a time, so that a stray quote can't swallow the rows below it.
    if separator == " ":
        line = clean(line)
    if line.count('"') % 2:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _rows_in_step(lines: list[str], separator: str) -> float:
    """How well a separator explains the lines: by how many it cuts into three or more cells."""
    widths = Counter(len(trimmed(_cells(line, separator))) for line in lines)
    rows = sum(count for width, count in widths.items() if width >= 3)
    # Titles and phrases hold spaces too, so the space wins only by a wide margin.
    return rows / 4 if separator == " " else rows

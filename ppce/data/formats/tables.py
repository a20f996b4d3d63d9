"""The rows of a small table as people save it: any common separator, or a spreadsheet."""

import csv
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from ppce.data.formats.text import clean, read_lines
from ppce.support.errors import InputError, first_line
from ppce.support.files import COMPRESSED

MAX_TABLE_BYTES = 50_000_000
ROWS_ABOVE_HEADER = 50
WORKBOOKS = (".xlsx", ".xlsm")

_SEPARATORS = ("\t", ";", ",", "|", "，", " ")
_LINES_SAMPLED = 500
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_SIGNS = str.maketrans("\u2212－．，", "--.,")
_ERROR_VALUES = {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
_COMMENT = re.compile(r"#(\s|#|$)")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def row_name(file: Path) -> str:
    return "row" if file.suffix.lower() in (".parquet", *WORKBOOKS) else "line"


def place(file: Path, line: int) -> str:
    return f"{file}, {row_name(file)} {line}"


def bad_row(file: Path, row: Row, problem: str) -> InputError:
    shown = " | ".join(row.cells)[:80]
    return InputError(f"{place(file, row.line)}: {problem} ({shown}). Correct or remove it.")


def check_no_error_value(file: Path, row: Row, used: Iterable[str]) -> None:
    for cell in _ERROR_VALUES.intersection(used):
        raise bad_row(file, row, f"{cell} is a spreadsheet's error, not a value")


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
    if path.suffix.lower() in WORKBOOKS:
        rows = read_sheet(path, MAX_TABLE_BYTES, lambda row: len(trimmed(row.cells)) >= 3)
    else:
        rows = _text_rows(path)
    rows = [Row(line, trimmed(cells)) for line, cells in rows]
    for row in rows:
        if any(cell.count('"') == 1 and re.match(r'"\w', cell) for cell in row.cells):
            raise bad_row(path, row, "a quotation mark is not closed on its line")
    return [row for row in rows if row.cells]


def has_row_numbers(header: Row, rows: Iterable[Row]) -> bool:
    """R writes no name above its row numbers."""
    width, filled = len(trimmed(header.cells)), filter(None, (trimmed(row.cells) for row in rows))
    return {len(cells) > width and cells[0].isdecimal() for cells in filled} == {True}


def check_file(path: Path, limit: float) -> None:
    if (suffix := path.suffix.lower()) in (*COMPRESSED, ".zip"):
        raise InputError(f"{path} is packed. Unpack it first.")
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a {suffix} workbook. Save it as xlsx or CSV.")
    check_size(path, path.stat().st_size, limit)


def check_size(path: Path, size: int, limit: float) -> None:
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


def read_sheet(path: Path, limit: float, shows_table: Callable[[Row], bool]) -> list[Row]:
    """Every row of the workbook's sheet with the table. `limit` is of the unpacked bytes."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def text(cell: object) -> str:  # Excel writes a carriage return as _x000D_.
        return "" if cell is None else re.sub("\r\n?", "\n", unescape(str(cell)))

    try:
        with ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), limit)
        with path.open("rb") as file:
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
                rows = enumerate(sheet.iter_rows(values_only=True), start=1)
                sheets[sheet.title] = [Row(line, list(map(text, cells))) for line, cells in rows]
    except (BadZipFile, KeyError, ParseError) as error:
        raise InputError(
            f"{path} is not a readable workbook ({first_line(error)}). Save it again as xlsx."
        ) from error
    found = [title for title in sheets if any(map(shows_table, sheets[title][:ROWS_ABOVE_HEADER]))]
    if len(found) > 1:
        raise InputError(
            f"{path} has a table on several sheets: {', '.join(found)}. Save each as a file."
        )
    return sheets[found[0]] if found else max(sheets.values(), key=len, default=[])


def cells_of(line: str, separator: str) -> list[str]:
    """Of one line alone, so that a stray quote can't swallow the rows below it."""
    line = clean(line) if separator == " " else line.rstrip("\n")
    if line.count('"') % 2 or len(line) > csv.field_size_limit():
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _text_rows(path: Path) -> list[Row]:
    numbered = enumerate(read_lines(path), start=1)
    lines = [(n, line) for n, line in numbered if line.strip() and not _COMMENT.match(line)]

    def rows_explained(separator: str) -> float:
        widths = (len(trimmed(cells_of(line, separator))) for _, line in lines[:_LINES_SAMPLED])
        # Titles and phrases hold spaces too, so the space wins only by a wide margin.
        return sum(width >= 3 for width in widths) / (4 if separator == " " else 1)

    separator = max(_SEPARATORS, key=rows_explained)
    return [Row(number, cells_of(line, separator)) for number, line in lines]

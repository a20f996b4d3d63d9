"""The one reader of tables: CSV, TSV, xlsx, JSON, parquet or a DataFrame, as a DataFrame of text.

Its index has each row's line number, and the index's name says of which file. So any part of a
table can say where a bad row is, through `refuse`.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, zip_longest
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from ppce.data.formats.separated import TOP_ROWS, IsRow, Row, Style, bad_row, separated_rows
from ppce.data.formats.text import clean, read_text, trimmed
from ppce.support.errors import InputError, unreadable
from ppce.support.files import COMPRESSED

Source: TypeAlias = Path | pd.DataFrame

MOST_BYTES = {"saved": 500_000_000, "words": 50_000_000, "published": math.inf}
RUN = "run of rows"

_WORKBOOKS = (".xlsx", ".xlsm")
_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", *_WORKBOOKS, *_JSON)
_JSON_VALUE = re.compile(r"[^\s,\[\]]")
_ERROR_VALUES = ["#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"]
_NESTED = "#LIST!"  # Stands for a list or an object, which does no harm in an unused column.


class NoTableError(InputError):
    """No row near the top of the file is of the kind that its format needs."""


def read_columns(
    source: Source,
    *choices: Sequence[str],
    optional: Sequence[str] = (),
    style: Style = "saved",
) -> pd.DataFrame:
    """The filled rows under the first of `choices` that a header has, in any letter case.

    Cells are as written. Of the `optional` columns it has those that hold anything. Its last
    column, `RUN`, has the same number for rows with no empty row between them.
    """

    def names_in(cells: list[str]) -> Sequence[str]:
        found = set(map(_key, cells))
        return next((names for names in choices if found >= set(map(_key, names))), ())

    parted = ", parted by tabs" if style == "published" else ""
    needs = f"header with {' and '.join(choices[0])}{parted}"
    grid = read_grid(source, names_in, needs, style)
    body = below(grid, first_row(grid, names_in))
    keys = [_key(name) for name in body.columns]
    names = [*names_in(keys), *(name for name in optional if name in keys)]
    for name in names:
        if keys.count(_key(name)) > 1:
            raise InputError(f"{name_of(source)} has several columns named {name}. Keep one.")
    table = body.iloc[:, [keys.index(_key(name)) for name in names]].set_axis(names, axis=1)
    is_filled = widths(body) > 0
    table = table.assign(**{RUN: (~is_filled).cumsum()})[is_filled]
    if table.empty:
        raise InputError(f"{name_of(source)} has no row below its header. Check that it is whole.")
    if style != "published":
        refuse_error_values(table)
    unused = [name for name in optional if name in names and not any(map(clean, table[name]))]
    return table.drop(columns=unused)


def read_grid(source: Source, is_row: IsRow, needs: str, style: Style = "saved") -> pd.DataFrame:
    """Every row, titles and header included, in numbered columns. Field names are row 0.

    Args:
        is_row: Whether these cells are the format's header, or one of its rows. That decides the
            separator of a text file and the sheet of a workbook.
        needs: The same in words, for the message if no row is.
    """
    suffix = "" if isinstance(source, pd.DataFrame) else source.suffix.lower()
    counted_in = "row" if suffix in (".parquet", *_WORKBOOKS) else "line"
    if isinstance(source, pd.DataFrame):
        rows, counted_in = _of_frame(source), "row"
    else:
        check_file(source, MOST_BYTES[style])
        if suffix == ".parquet":
            rows = _of_frame(_parquet(source, MOST_BYTES[style]))
        elif suffix in _JSON:
            found = list(read_json_objects(source))
            frame = pd.DataFrame([record for _, record in found], dtype=object)
            rows = _of_frame(frame, [line for line, _ in found])
        elif suffix in _WORKBOOKS:
            rows = _sheet(source, is_row, MOST_BYTES[style])
        else:
            rows = separated_rows(source, is_row, style)
    index = pd.Index([line for line, _ in rows], name=f"{name_of(source)}, {counted_in}")
    columns = zip_longest(*(cells for _, cells in rows), fillvalue="")
    grid = pd.DataFrame(dict(enumerate(columns)), index, dtype=object)
    if first_row(grid, is_row) is None:
        start = [" | ".join(cells) for cells in map(trimmed, grid.head().to_numpy()) if cells]
        shown = f"It begins: {' / '.join(start[:2])[:200]}" if start else "It is empty"
        raise NoTableError(f"{name_of(source)} has no {needs}. {shown}.")
    return grid


def first_row(grid: pd.DataFrame, test: IsRow) -> int | None:
    """The line of the first row near the top whose cells pass the test."""
    top = grid.head(TOP_ROWS)
    return next((line for line, *cells in top.itertuples() if test(trimmed(cells))), None)


def below(grid: pd.DataFrame, header: int | None) -> pd.DataFrame:
    """The rows below that line, under its names; for None all rows, under empty names.

    A row with a cell too many is refused, as that cell has pushed the others along.
    """
    body = grid if header is None else grid[grid.index > header]
    names = [] if header is None else trimmed(grid.loc[header])
    # Files that were joined repeat their header.
    body = body[np.array([not names or trimmed(cells) != names for cells in body.to_numpy()], bool)]
    sizes = widths(body)
    first_cells = body.iloc[sizes > 0, 0]
    if header is None:
        names = [""] * np.bincount(sizes[sizes > 0], minlength=1).argmax()
    elif (sizes[sizes > 0] > len(names)).all() and all(c.strip().isdecimal() for c in first_cells):
        names = ["", *names][: grid.shape[1]]  # R writes no name above its row numbers.
    if header is None or is_of_lines(grid):  # A sheet may have side notes.
        advice = "a text or a decimal comma needs quotes if it holds the separator"
        refuse(body, sizes > len(names), f"over {len(names)} cells, unlike the others; {advice}")
    return body.iloc[:, : len(names)].set_axis(names, axis=1)


def is_of_lines(table: pd.DataFrame) -> bool:
    """Whether it was saved as text, where a stray separator or quotation mark can shift cells."""
    return str(table.index.name).endswith("line")


def widths(table: pd.DataFrame) -> np.ndarray:
    """Each row's cells up to its last filled one."""
    return np.array([len(trimmed(cells)) for cells in table.to_numpy()], dtype=int)


def refuse(table: pd.DataFrame, is_bad: Iterable[Any], problem: str) -> None:
    """If any row is bad, an error that names the first, shows it and counts the others."""
    if len(bad := np.flatnonzero([bool(one) for one in is_bad])):
        cells = table.drop(columns=RUN, errors="ignore").iloc[bad[0]]
        more = f", as in {len(bad) - 1:,} more rows" if len(bad) > 1 else ""
        raise bad_row(place(table, bad[0]), trimmed(map(str, cells)), problem + more)


def place(table: pd.DataFrame, row: int) -> str:
    return f"{table.index.name} {table.index[row]}"


def refuse_error_values(used: pd.DataFrame) -> None:
    refuse(used, used.isin(_ERROR_VALUES).any(axis=1), "a spreadsheet's error is not a value")
    nested = "a cell holds a list, not one text or number; for a tag on each word, use CoNLL"
    refuse(used, used.isin([_NESTED]).any(axis=1), nested)


def name_of(source: Source) -> str:
    return "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)


def check_file(file: Path, limit: float, size: int = 0) -> None:
    """`size` is that of the content, where the file is packed inside."""
    if (suffix := file.suffix.lower()) in (*COMPRESSED, ".zip"):
        raise InputError(f"{file} is packed. Unpack it first.")
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{file} is a {suffix} workbook. Save it as xlsx or CSV.")
    if max(size, file.stat().st_size) > limit:
        raise InputError(
            f"{file} holds over {limit // 10**6} MB, the limit for a table of this kind. "
            "Check that it is the right file, or split it."
        )


def _key(name: str) -> str:
    return clean(name).lower()


def _text(value: Any) -> str:
    if not pd.api.types.is_scalar(value):
        return _NESTED
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if pd.isna(value) else str(value)


def _of_frame(frame: pd.DataFrame, lines: Iterable[int] | None = None) -> list[Row]:
    """Its names as row 0, and then its rows, which are counted from 1 unless `lines` are given."""
    rows = ([*map(_text, cells)] for cells in frame.itertuples(index=False, name=None))
    return [(0, [*map(str, frame.columns)]), *zip(lines or count(1), rows, strict=False)]


@contextmanager
def opened_parquet(file: Path) -> Iterator[Any]:
    """Read as it is used, with a clear error for one that is damaged."""
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as opened:
            yield opened
    except (pyarrow.ArrowException, OSError) as error:
        raise unreadable(file, error) from error


def _parquet(file: Path, limit: float) -> pd.DataFrame:
    with opened_parquet(file) as table:
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        check_file(file, limit, sum(group.total_byte_size for group in groups))
        return table.read().to_pandas(integer_object_nulls=True, ignore_metadata=True)


def read_json_objects(file: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """With their lines: one after another, as in JSONL, or in one array. An empty line is {}."""
    text, decoder = read_text(file), json.JSONDecoder()
    start, end, line = 0, 0, 1
    while found := _JSON_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        if text.count("\n", end, start) > 1:
            yield line - 1, {}
        try:
            record, end = decoder.raw_decode(text, start)
            yield line, {**record}
        except (ValueError, TypeError, RecursionError) as error:
            shown = text[start : start + 80].splitlines()[:1]
            problem = "each example must be one whole JSON object"
            raise bad_row(f"{file}, line {line}", shown, problem) from error


def _sheet(file: Path, is_row: IsRow, limit: float) -> list[Row]:
    """The rows of the workbook's one sheet with the table; or of its first, if none has it."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def text(cell: object) -> str:  # Excel writes a carriage return as _x000D_.
        return re.sub("\r\n?", "\n", unescape(_text(cell)))

    try:
        with ZipFile(file) as archive, file.open("rb") as stream:
            check_file(file, limit, sum(member.file_size for member in archive.infolist()))
            sheets = {}
            for sheet in load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
                sheets[sheet.title] = [[*map(text, row)] for row in sheet.values]
    except (BadZipFile, KeyError, ParseError) as error:
        raise unreadable(file, error) from error
    found = [name for name in sheets if any(is_row(trimmed(r)) for r in sheets[name][:TOP_ROWS])]
    if len(found) > 1:
        raise InputError(
            f"{file} has a table on several sheets: {', '.join(found)}. Save each as a file."
        )
    return list(enumerate(sheets[next(iter(found or sheets))], start=1))

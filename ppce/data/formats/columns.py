"""Named columns of a CSV, TSV, xlsx, JSONL or parquet file, as text."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from ppce.data.formats.tables import (
    ROWS_ABOVE_HEADER,
    WORKBOOKS,
    Row,
    bad_row,
    check_file,
    check_size,
    has_row_number,
    read_sheets,
    trimmed,
)
from ppce.data.formats.text import clean, read_lines, read_text
from ppce.errors import InputError, unreadable

MAX_BYTES = 500_000_000

_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", *WORKBOOKS, *_JSON)
_JSON_VALUE = re.compile(r"[^\s,\[\]]")
_SEPARATORS = "\t;,|"
_MAX_CELL_CHARS = 10_000_000

# The header, and the rows below it.
Table = tuple[Row, Iterable[Row]]


class NoSuchColumnError(InputError):
    """No header names the columns that were asked for."""


def read_columns(file: Path, names: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The columns `names`, and those of `optional` that there are, found in any letter case.

    The index has each row's line or number. Empty rows are left out, and an empty cell is "".
    """
    check_file(file, MAX_BYTES)
    suffix = file.suffix.lower()
    if suffix == ".parquet":
        header, rows = _parquet(file, [*names, *optional])
    elif suffix in _JSON:
        header, rows = _json(file, [*names, *optional])
    elif suffix in WORKBOOKS:
        header, rows = _workbook(file, names)
    else:
        header, rows = _delimited(file, names)
    if not _has(header.cells, names):
        raise _no_column(file, names, [header.cells])
    keys, places = [_key(cell) for cell in header.cells], {}
    for name in (name for name in [*names, *optional] if _key(name) in keys):
        if keys.count(_key(name)) > 1:
            raise InputError(f"{file} has several columns named {name}. Rename all but one.")
        places[name] = keys.index(_key(name))
    lines: list[int] = []
    cells: dict[str, list[str]] = {name: [] for name in places}
    for row in (row for row in rows if any(row.cells)):
        lines.append(row.line)
        for name, place in places.items():
            cells[name].append(row.cell(place))
    index = pd.Index(lines, name="row" if suffix == ".parquet" else "line")
    return pd.DataFrame(cells, index=index, dtype=object)


def _key(name: str) -> str:
    return clean(name).lower()


def _has(cells: list[str], names: Sequence[str]) -> bool:
    return set(map(_key, names)) <= set(map(_key, cells))


def _no_column(file: Path, names: Sequence[str], first_rows: Iterable[list[str]]) -> InputError:
    header = max(map(trimmed, first_rows), key=lambda cells: min(len(cells), 2), default=[])
    lacking = " or ".join(name for name in names if not _has(header, [name]))
    found = f"Its header is: {' | '.join(filter(None, header))[:200]}" if header else "It is empty"
    return NoSuchColumnError(f"{file} has no column {lacking}. {found}.")


def _body(header: Row, rows: Iterable[Row]) -> Table:
    """Without empty rows, and the header's repeats in files that were joined."""
    header = Row(header.line, trimmed(header.cells))
    body = (Row(line, trimmed(cells)) for line, cells in rows)
    body = (row for row in body if row.cells and row.cells != header.cells)
    first = list(islice(body, ROWS_ABOVE_HEADER))
    shift = bool(first) and all(has_row_number(row, header) for row in first)
    return Row(header.line, [""] * shift + header.cells), chain(first, body)


def _workbook(file: Path, names: Sequence[str]) -> Table:
    sheets = read_sheets(file, MAX_BYTES)
    headers = {
        title: header
        for title, rows in sheets.items()
        if (header := next((r for r in rows[:ROWS_ABOVE_HEADER] if _has(r.cells, names)), None))
    }
    if not headers:
        tops = (row.cells for rows in sheets.values() for row in rows[:ROWS_ABOVE_HEADER])
        raise _no_column(file, names, tops)
    if len(headers) > 1:
        raise InputError(
            f"{file} has the table on several sheets: {', '.join(headers)}. Save each as a file."
        )
    ((title, header),) = headers.items()
    return _body(header, sheets[title][header.line :])


def _delimited(file: Path, names: Sequence[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARS))
    header, separator = _find_header(file, names)
    read = _plain_rows if _quotes_nothing(file, header, separator, names) else _quoted_rows
    header, body = _body(header, read(file, header, separator))

    def checked(row: Row) -> Row:
        if len(row.cells) > len(header.cells):
            problem = f"{len(row.cells)} cells where the header has {len(header.cells)}"
            raise bad_row(file, row, f"{problem}; a cell that holds {separator!r} needs quotes")
        return row

    return header, map(checked, body)


def _quotes_nothing(file: Path, header: Row, separator: str, names: Sequence[str]) -> bool:
    """Whether the quotation marks are the texts' own, which a CSV reader would swallow rows for."""
    needed = [place for place, cell in enumerate(header.cells, start=1) if _has([*names], [cell])]
    fitting = range(max(*needed, min(2, len(header.cells))), len(header.cells) + 1)
    widths = [len(row.cells) for row in _plain_rows(file, header, separator)]
    if not all(width in fitting for width in widths):
        return False
    try:
        rows = sum(len(row.cells) >= fitting[0] for row in _quoted_rows(file, header, separator))
    except InputError:
        return True
    # With commas, a quoted text of two lines can look like two rows, and quoting is the rule.
    return separator == "\t" and rows < len(widths)


def _plain_rows(file: Path, header: Row, separator: str) -> Iterator[Row]:
    lines = islice(enumerate(read_lines(file), start=1), header.line, None)
    return (Row(number, line.split(separator)) for number, line in lines if line.strip())


def _find_header(file: Path, names: Sequence[str]) -> tuple[Row, str]:
    """The separator is the one that makes a header of some line, in the most cells."""
    seen = []
    for number, line in enumerate(islice(read_lines(file), ROWS_ABOVE_HEADER), start=1):
        splits: dict[str, list[str]] = {}
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                splits[separator] = next(_reader([line], separator, strict=False), [])
        by_width = sorted(splits, key=lambda separator: -len(splits[separator]))
        for separator in by_width:
            if _has(splits[separator], names):
                return Row(number, splits[separator]), separator
        seen += [splits[separator] for separator in by_width[:1]]
    raise _no_column(file, names, seen)


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _quoted_rows(file: Path, header: Row, separator: str) -> Iterator[Row]:
    lines = (line.rstrip(" \n") + "\n" for line in islice(read_lines(file), header.line, None))
    reader, number = _reader(lines, separator, strict=True), header.line + 1
    try:
        for cells in reader:
            yield Row(number, cells)
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        row = Row(number, [next(islice(read_lines(file), number - 1, None)).strip()])
        raise bad_row(file, row, f"its quotation marks do not pair up: {error}") from error


def _as_text(file: Path, place: str, name: str, value: Any) -> str:
    if value is None or (isinstance(value, float) and pd.isna(value)):
        return ""
    if isinstance(value, list | dict | bytes):
        raise InputError(
            f"{file}, {place}: {name} holds a {type(value).__name__}, not one text or number. "
            "For a tag on each word, save the data as CoNLL."
        )
    return clean(str(value))


def _json_objects(file: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with its line: one after another, as in JSONL, or in one array."""
    text, decoder = read_text(file), json.JSONDecoder()
    place, line, counted = 0, 1, 0
    while start := _JSON_VALUE.search(text, place):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            record, place = decoder.raw_decode(text, start.start())
            yield line, {_key(name): value for name, value in record.items()}
        except (ValueError, AttributeError, RecursionError) as error:
            row = Row(line, [text[counted : counted + 80].partition("\n")[0]])
            raise bad_row(file, row, "each example must be one whole JSON object") from error


def _json(file: Path, wanted: Sequence[str]) -> Table:
    keys, rows = list(dict.fromkeys(map(_key, wanted))), []
    seen: dict[str, None] = {}
    for line, record in _json_objects(file):
        seen |= dict.fromkeys(record)
        cells = [_as_text(file, f"line {line}", key, record.get(key)) for key in keys]
        # The mark keeps a record that has other keys alone from passing as an empty row.
        rows.append(Row(line, [*cells, "."]))
    header = [key if key in seen else "" for key in keys]
    return Row(0, [*header, *(key for key in seen if key not in keys)]), rows


def _parquet(file: Path, wanted: Sequence[str]) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(file) as table:
            names = table.schema_arrow.names
            taken = [name for name in names if _has(list(wanted), [name])]
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            check_size(file, sum(group.total_byte_size for group in groups), MAX_BYTES)
            records = table.read(taken).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise unreadable(file, error) from error
    rows = [
        Row(number, [_as_text(file, f"row {number}", name, record[name]) for name in taken])
        for number, record in enumerate(records, start=1)
    ]
    return Row(0, [*taken, *(name for name in names if name not in taken)]), rows

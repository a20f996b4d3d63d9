"""Named columns of a CSV, TSV, xlsx, JSONL or parquet file, as text."""

import csv
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from ppce.data.formats import tables
from ppce.data.formats.tables import ROWS_ABOVE_HEADER, WORKBOOKS, Row, bad_row, place, trimmed
from ppce.data.formats.text import clean, read_lines, read_text
from ppce.support.errors import InputError, unreadable

MAX_BYTES = 500_000_000

_JSON = (".jsonl", ".ndjson", ".json")
RECORDS = (".parquet", *_JSON)
SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", *WORKBOOKS, *_JSON)
_JSON_VALUE = re.compile(r"[^\s,\[\]]")
_MAX_CELL_CHARS = 10_000_000
_LONGEST_LABEL = 50
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)


class NoSuchColumnError(InputError):
    """No header names the columns that were asked for."""


def read_columns(file: Path, names: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """`read_cells`, cleaned and indexed by line, without empty rows or empty optional columns."""
    rows = (row for row in read_cells(file, names, optional) if row.cells)
    records = ((row.line, *map(clean, row.cells)) for row in rows)
    index = tables.row_name(file)
    table = pd.DataFrame(records, columns=[index, *names, *optional], dtype=object).set_index(index)
    return table.drop(columns=[name for name in optional if not table[name].any()])


def read_cells(
    file: Path, names: Sequence[str], optional: Sequence[str] = (), *, limit: float = MAX_BYTES
) -> Iterator[Row]:
    """Each row's cells under `names` and `optional`, which are found in any letter case.

    Cells are as written, and "" where they are missing. An empty row has no cells.
    """
    tables.check_file(file, limit)
    suffix, wanted = file.suffix.lower(), [*names, *optional]
    if suffix == ".parquet":
        return _parquet(file, names, wanted, limit)
    if suffix in _JSON:
        return _json(file, names, wanted)
    if suffix in WORKBOOKS:
        rows = tables.read_sheet(file, limit, lambda row: _has(row.cells, names))
        header = _header(file, names, rows[:ROWS_ABOVE_HEADER])
        return under_header(file, header, iter(rows[header.line :]), wanted)
    # The separator is the one that makes a header of some line, in the most cells.
    tried = [(row, separator) for separator, rows in first_rows(file).items() for row in rows]
    tried.sort(key=lambda one: (one[0].line, -len(one[0].cells)))
    header = _header(file, names, [row for row, _ in tried])
    separator = next(separator for row, separator in tried if row is header)
    return read_below(file, header, separator, names, optional)


def first_rows(file: Path) -> dict[str, list[Row]]:
    """The start of a text file, as each possible separator would part it."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARS))
    lines = list(enumerate(islice(read_lines(file), ROWS_ABOVE_HEADER), start=1))
    return {mark: [Row(n, tables.cells_of(line, mark)) for n, line in lines] for mark in "\t;,|"}


def read_below(
    file: Path, header: Row, separator: str, names: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[Row]:
    """As `read_cells`, for a text file whose header is known, or is made up as it has none."""
    body = _rows(file, header, separator, quoted=_is_quoted(file, header, separator, names))
    return under_header(file, header, body, [*names, *optional], separator)


def record_names(file: Path) -> list[str]:
    """The columns of a parquet file, or the keys of a JSON file's first object."""
    import pyarrow
    from pyarrow import parquet

    try:
        if file.suffix.lower() == ".parquet":
            return list(parquet.read_schema(file).names)
        text = read_text(file)
        return list(json.JSONDecoder().raw_decode(text, text.index("{"))[0])
    except (pyarrow.ArrowException, OSError, ValueError, RecursionError) as error:
        raise unreadable(file, error) from error


def _key(name: str) -> str:
    return clean(name).lower()


def _has(cells: Collection[str], names: Iterable[str]) -> bool:
    return set(map(_key, names)) <= set(map(_key, cells))


def _header(file: Path, names: Sequence[str], start: list[Row]) -> Row:
    if header := next((row for row in start if _has(row.cells, names)), None):
        return header
    tried = (trimmed(row.cells) for row in start)
    cells = max(tried, key=lambda cells: min(len(cells), 2), default=[])
    lacking = " or ".join(name for name in names if not _has(cells, [name]))
    found = f"Its header is: {' | '.join(filter(None, cells))[:200]}" if cells else "It is empty"
    raise NoSuchColumnError(f"{file} has no column {lacking}. {found}.")


def _column(file: Path, header: list[str], name: str) -> int | None:
    found = [column for column, cell in enumerate(header) if _key(cell) == _key(name)]
    if len(found) > 1:
        raise InputError(f"{file} has several columns named {name}. Rename all but one.")
    return found[0] if found else None


def under_header(
    file: Path, header: Row, rows: Iterator[Row], wanted: list[str], separator: str = ""
) -> Iterator[Row]:
    first, repeat = list(islice(rows, ROWS_ABOVE_HEADER)), trimmed(header.cells)
    names = [""] * tables.has_row_numbers(header, first) + repeat
    columns = [_column(file, names, name) for name in wanted]
    for row in chain(first, rows):
        filled = Row(row.line, trimmed(row.cells))
        if separator and len(filled.cells) > len(names):
            problem = f"{len(filled.cells)} cells where the header has {len(names)}"
            raise bad_row(file, filled, f"{problem}; a cell that holds {separator!r} needs quotes")
        if filled.cells != repeat:  # Files that were joined repeat their header.
            cells = ["" if column is None else row.cell(column) for column in columns]
            tables.check_no_error_value(file, filled, cells)
            yield Row(row.line, cells if filled.cells else [])


def _rows(file: Path, header: Row, separator: str, *, quoted: bool) -> Iterator[Row]:
    lines = islice(enumerate(read_lines(file), start=1), header.line, None)
    padded_end = f'(?<=[^"{separator}])((?:"")*") +(?=$|[{separator}])'
    for number, line in lines:
        if not (quoted and '"' in line):
            yield Row(number, line.rstrip("\n").split(separator))
            continue
        # A quoted cell takes as many further lines as it needs. Spaces may follow its end.
        own = chain([line], (further for _, further in lines))
        own_lines = (re.sub(padded_end, r"\1", one) for one in own)
        reader = csv.reader(own_lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            yield Row(number, next(reader))
        except csv.Error as error:
            problem = f"its quotation marks do not pair up: {error}"
            raise bad_row(file, Row(number, [line.strip()]), problem) from error


def _is_quoted(file: Path, header: Row, separator: str, names: Sequence[str]) -> bool:
    """False if the quotation marks are the texts' own, for which a CSV reader would join rows."""
    needed = [column for column, cell in enumerate(header.cells, start=1) if _has(names, [cell])]
    fitting = {0, *range(max(*needed, min(2, len(header.cells))), len(header.cells) + 1)}
    plain = _rows(file, header, separator, quoted=False)
    lines_fit = all(len(row.cells) * any(map(str.strip, row.cells)) in fitting for row in plain)
    joined, labels = [], set[tuple[int, str]]()
    try:
        for row in _rows(file, header, separator, quoted=True):
            labels |= _like_labels(row.cells)
            joined += [row] * any("\n" in cell for cell in row.cells)
    except InputError:
        if lines_fit:
            return False
        raise
    if joined and lines_fit and separator == "\t":  # With tabs, quoting is the exception.
        return False
    for row in joined:
        lines = separator.join(row.cells).split("\n")
        others = {column for column, cell in enumerate(row.cells) if "\n" not in cell}
        known = (
            _like_labels(line.split(separator)) & labels for line in lines if separator in line
        )
        if 2 * sum(any(column in others for column, _ in own) for own in known) > len(lines):
            raise InputError(
                f"{place(file, row.line)}: a quotation mark joins {len(lines)} lines into "
                'one text, but they look like rows. Write a text\'s own mark as "" and put the '
                "text in quotes; or, if it is one text, save the table as JSONL or xlsx."
            )
    return True


def _like_labels(cells: list[str]) -> set[tuple[int, str]]:
    """Short cells with their columns. Numbers count as the same if they are written alike."""
    short = ((column, cell) for column, cell in enumerate(cells) if len(cell) <= _LONGEST_LABEL)
    return {(column, cell.translate(_DIGITS_ALIKE)) for column, cell in short if cell.strip()}


def _record_row(file: Path, line: int, record: dict[str, Any], wanted: list[str]) -> Row:
    by_key, cells = {_key(name): value for name, value in record.items()}, []
    for name in wanted:
        value = by_key.get(_key(name))
        if isinstance(value, list | dict):
            raise InputError(
                f"{place(file, line)}: {name} holds a {type(value).__name__}, not one text or "
                "number. For a tag on each word, save the data as CoNLL."
            )
        is_missing = value is None or (isinstance(value, float) and math.isnan(value))
        cells.append(value.decode() if isinstance(value, bytes) else str(value) * (not is_missing))
    return Row(line, cells)


def _json(file: Path, names: Sequence[str], wanted: list[str]) -> Iterator[Row]:
    """Objects one after another, as in JSONL, or in one array."""
    text, decoder = read_text(file), json.JSONDecoder()
    start, end, line, keys = 0, 0, 1, dict[str, None]()
    while found := _JSON_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        if text.count("\n", end, start) > 1:
            yield Row(line - 1, [])
        try:
            record, end = decoder.raw_decode(text, start)
            keys |= dict.fromkeys(record.keys())
        except (ValueError, AttributeError, RecursionError) as error:
            row = Row(line, [text[start : start + 80].partition("\n")[0]])
            raise bad_row(file, row, "each example must be one whole JSON object") from error
        yield _record_row(file, line, record, wanted)
    _header(file, names, [Row(0, list(keys))])


def _parquet(file: Path, names: Sequence[str], wanted: list[str], limit: float) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            header = _header(file, names, [Row(0, table.schema_arrow.names)]).cells
            taken = [header[n] for name in wanted if (n := _column(file, header, name)) is not None]
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            tables.check_size(file, sum(group.total_byte_size for group in groups), limit)
            batches = table.iter_batches(batch_size=256, columns=taken)
            for number, record in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
                row = _record_row(file, number, record, wanted)
                yield row if any(row.cells) else Row(number, [])
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise unreadable(file, error) from error

"""The cells of a table that is saved as text: which separator parts them, and whether they are
quoted. pandas can do neither, and gives no line numbers.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from ppce.data.formats.text import clean, read_lines, trimmed
from ppce.support.errors import InputError

# "saved" is a table as any program saves it. One of "words" may also be parted by spaces, and have
# comments. A "published" data set has tabs, and its quotation marks are the texts' own.
Style = Literal["saved", "words", "published"]
Row = tuple[int, list[str]]
IsRow = Callable[[list[str]], object]

TOP_ROWS = 50

_SEPARATORS = {"saved": "\t;,|", "words": "\t;,|， ", "published": "\t"}
_COMMENT = re.compile(r"#(\s|#|$)")
_MOST_CELL_CHARS = 10_000_000
_SPARE_CELLS = 20
_LONGEST_LABEL = 50
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)


def bad_row(place: str, cells: list[str], problem: str) -> InputError:
    return InputError(f"{place}: {problem} ({' | '.join(cells)[:80]}). Correct or remove it.")


def separated_rows(file: Path, is_row: IsRow, style: Style) -> list[Row]:
    """Each row with its first line's number; only the top ones, if none of those `is_row`."""
    csv.field_size_limit(max(csv.field_size_limit(), _MOST_CELL_CHARS))

    def lines(separator: str) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(read_lines(file), start=1):
            if not (style == "words" and _COMMENT.match(line)):
                yield number, clean(line) + "\n" if separator == " " else line

    def top(separator: str) -> list[Row]:
        return [(n, _alone(line, separator)) for n, line in islice(lines(separator), TOP_ROWS)]

    def evenness(separator: str) -> float:
        # Commas in the texts part a tabbed line too, but not into the same number of cells. Titles
        # and phrases hold spaces, so the space wins only by a wide margin.
        sizes = Counter(
            len(trimmed(cells)) for _, cells in top(separator) if is_row(trimmed(cells))
        )
        return max(sizes.values(), default=0) / (4 if separator == " " else 1)

    separator = max(_SEPARATORS[style], key=evenness)
    plain = ((n, line.rstrip("\n").split(separator)) for n, line in lines(separator))
    if not (shown := [(n, cells) for n, cells in top(separator) if is_row(trimmed(cells))]):
        return top(separator)
    width = max(len(cells) for _, cells in shown)
    rows: Iterable[Row] = plain
    if style != "published":
        # Above the table are titles, unless one opens a quotation, as a text of two lines does.
        opened = (n for n, line in islice(lines(separator), TOP_ROWS) if line.count('"') % 2)
        start = min([shown[0][0], *opened])
        body = (one for one in lines(separator) if one[0] >= start)
        try:
            rows = list(_quoted(file, lines(separator), separator, start))
            if joined := [row for row in rows if any("\n" in cell for cell in row[1])]:
                # With tabs, quoting is the exception.
                if separator == "\t" and _are_rows(body, separator, width):
                    rows = plain
                else:
                    _refuse_joined_rows(file, joined, rows, separator)
        except csv.Error as error:
            if not _are_rows(body, separator, width):
                raise InputError(str(error)) from error
    # One line with thousands of separators must not widen every row of the table.
    most = width + _SPARE_CELLS
    return [(n, [*c[:most], "".join(c[most:])] if len(c) > most else c) for n, c in rows]


def _alone(line: str, separator: str) -> list[str]:
    """Of one line, so that a stray quotation mark can't swallow the rows below it."""
    if line.count('"') % 2 or len(line) > _MOST_CELL_CHARS:
        return line.rstrip("\n").split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _quoted(
    file: Path, lines: Iterator[tuple[int, str]], separator: str, start: int
) -> Iterator[Row]:
    """A quoted cell takes as many further lines as it needs. Spaces may follow its end."""
    padded_end = f'(?<=[^"{separator}])((?:"")*") +(?=$|[{separator}])'
    for number, line in lines:
        if '"' not in line:
            yield number, line.rstrip("\n").split(separator)
        elif number < start:  # A title, which may quote anything.
            yield number, _alone(line, separator)
        else:
            own = (re.sub(padded_end, r"\1", one) for _, one in chain([(number, line)], lines))
            reader = csv.reader(own, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                yield number, next(reader)
            except csv.Error as error:
                problem = f"its quotation marks do not pair up: {error}"
                raise csv.Error(bad_row(f"{file}, line {number}", [clean(line)], problem)) from None


def _are_rows(lines: Iterable[tuple[int, str]], separator: str, width: int) -> bool:
    """Whether each line is a whole row if its quotation marks are taken for the texts' own."""
    sizes = {('"' in line, line.count(separator) + 1) for _, line in lines if line.strip()}
    narrowest = min((size for has_marks, size in sizes if not has_marks), default=width)
    return all(max(narrowest, min(2, width)) <= size <= width for _, size in sizes)


def _refuse_joined_rows(file: Path, joined: list[Row], rows: list[Row], separator: str) -> None:
    """Two stray marks would make one text of all rows between them. Their labels give them away."""
    labels = {label for _, cells in rows for label in _like_labels(cells)}
    for number, cells in joined:
        lines = separator.join(cells).split("\n")
        others = {column for column, cell in enumerate(cells) if "\n" not in cell}
        known = (_like_labels(one.split(separator)) & labels for one in lines if separator in one)
        if 2 * sum(any(column in others for column, _ in own) for own in known) > len(lines):
            raise InputError(
                f"{file}, line {number}: a quotation mark joins {len(lines)} lines into one text, "
                'but they look like rows. Write a text\'s own mark as "" and put the text in '
                "quotes; or, if it is one text, save the table as JSONL or xlsx."
            )


def _like_labels(cells: list[str]) -> set[tuple[int, str]]:
    """Short cells with their columns. Numbers count as the same if they are written alike."""
    short = ((column, cell) for column, cell in enumerate(cells) if len(cell) <= _LONGEST_LABEL)
    return {(column, cell.translate(_DIGITS_ALIKE)) for column, cell in short if cell.strip()}

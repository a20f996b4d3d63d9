"""A user's table with two texts and a score in each row, with or without a header."""

import re
from pathlib import Path

from ppce.data.formats import columns, tables
from ppce.data.formats.tables import Row, bad_row, parse_number, place, trimmed
from ppce.data.formats.targets import as_numbers, refuse_a_total
from ppce.data.formats.text import as_given, clean
from ppce.data.sentence_tasks import PairTask
from ppce.data.splits import split_named
from ppce.support.errors import InputError

_TEXT_NAME = re.compile(r"#?(sentence|sent|s|text|question|q)[ _-]?[12ab]")
_ID_NAME = re.compile(r"|unnamed: 0|#|no\.?|nr\.?|index|idx|(.*[ _]|q)?id\d?")
_YES_OR_NO = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_LONGEST_NAME_IN_WORDS = 3
_ADVICE = "Name the columns that count sentence1, sentence2 and score."


def read_pairs(file: Path, name: str, split: str) -> PairTask:
    """The whole file or, if it has a column named split, the rows of that split."""
    header, rows = _table(file)
    names = [cell.lower() for cell in header]
    if not rows:
        raise InputError(f"{file} has no pair below its header. Check that it is whole.")
    first, second, score = _columns(file, names, rows)
    refuse_a_total(file, [Row(row.line, [row.cells[first], row.cells[score]]) for row in rows])
    if has_dev := "split" in names:
        rows = _of_split(file, rows, names.index("split"), split)
    for row in rows:
        if not all(clean(row.cells[column]) for column in (first, second, score)):
            raise bad_row(file, row, "a text or the score is empty")
        if not _is_score(row.cells[score]):
            raise bad_row(file, row, f"the score {row.cells[score][:40]!r} is not a number")
    written = [clean(row.cells[score]).lower() for row in rows]
    scores = as_numbers(
        [_YES_OR_NO.get(s, s) for s in written], lambda n: place(file, rows[n].line)
    )
    if set(scores) == {-1, 0, 1}:
        raise bad_row(
            file,
            rows[scores.argmin()],
            "-1 among 0 and 1 marks an unlabelled pair; if it is a rating, add 1 to all scores",
        )
    pairs = [(as_given(row.cells[first]), as_given(row.cells[second])) for row in rows]
    shown = [header[n] or f"column {n + 1}" for n in (first, second, score)]
    note = "In {}, the texts are {} and {}, and the score is {}.".format(name, *shown)
    return PairTask(name, pairs, scores, (note,), has_dev=has_dev)


def _of_split(file: Path, rows: list[Row], column: int, split: str) -> list[Row]:
    """Nothing is trained, so the training rows serve as dev where there are no others."""
    found: dict[str, list[Row]] = {}
    for row in rows:
        if (own := split_named(clean(row.cells[column]))) is None:
            raise bad_row(file, row, "its split is not train, dev or test")
        found.setdefault(own, []).append(row)
    if wanted := found.get(split) or (split == "dev" and found.get("train")):
        return wanted
    raise InputError(f"{file} has no {split} rows. Mark some, or remove the column split.")


def _is_score(cell: str) -> bool:
    return parse_number(clean(cell)) is not None or clean(cell).lower() in _YES_OR_NO


def _is_pair(row: Row) -> bool:
    are_scores = [_is_score(cell) for cell in trimmed(row.cells) if cell]
    return any(are_scores) and are_scores.count(False) >= 2


def _table(file: Path) -> tuple[list[str], list[Row]]:
    """The columns' names, which are empty if there is no header, and the filled rows."""
    tables.check_file(file, columns.MAX_BYTES)
    if file.suffix.lower() in columns.RECORDS:
        names = columns.record_names(file)
        named = [one for one in names if _TEXT_NAME.fullmatch(one.lower())]
        further = {one.lower(): one for one in names if one.lower() in ("score", "split")}
        if len(named) == 2 and "score" in further:  # Other fields may hold lists.
            names = [*named, *further.values()]
        return names, [row for row in columns.read_cells(file, names) if row.cells]
    if file.suffix.lower() in tables.WORKBOOKS:
        separator, start = "", tables.read_sheet(file, columns.MAX_BYTES, _is_pair)
    else:
        # Commas in the texts part a tabbed line too, but not into the same number of cells.
        separator, start = max(columns.first_rows(file).items(), key=lambda one: _evenness(one[1]))
    header = _header(file, start[: tables.ROWS_ABOVE_HEADER])
    # Numbered, as a header may lack a name or repeat one.
    numbered = Row(header.line, [f"column {n}" for n in range(len(header.cells))])
    if separator:
        rows = columns.read_below(file, numbered, separator, numbered.cells)
    else:
        rows = columns.under_header(file, numbered, iter(start[header.line :]), numbered.cells)
    return header.cells, [row for row in rows if row.cells and trimmed(row.cells) != header.cells]


def _evenness(rows: list[Row]) -> int:
    widths = [len(trimmed(row.cells)) for row in rows if _is_pair(row)]
    return max(map(widths.count, widths), default=0)


def _header(file: Path, start: list[Row]) -> Row:
    """The header; or one of empty names on the line before the first pair, if there is none."""
    # A line that opens a quotation and does not close it starts a pair with a line break.
    begins = (row for row in start if _is_pair(row) or "".join(row.cells).count('"') % 2)
    if not any(map(_is_pair, start)):
        raise InputError(
            f"{file} has no row with two texts and a score near its top. A score is a number, "
            "yes or no, or true or false, and cells are parted by tabs, commas or semicolons."
        )
    for row in start:  # Even below a title that passes for a pair, as one with a year does.
        named_texts = [cell for cell in row.cells if _TEXT_NAME.fullmatch(cell.lower())]
        if len(named_texts) == 2 and not _is_pair(row):
            return Row(row.line, trimmed(row.cells))
    first = next(begins)
    above = [Row(row.line, trimmed(row.cells)) for row in start if row.line < first.line]
    # Anything narrower is a title.
    wide = [row for row in above if sum(map(bool, row.cells)) >= 3]
    named = [row for row in wide if any(_TEXT_NAME.fullmatch(cell.lower()) for cell in row.cells)]
    for row in [] if named else above:
        sizes = [len(cell.split()) for cell in row.cells if cell]
        if sum(size > _LONGEST_NAME_IN_WORDS for size in sizes) >= 2:
            raise bad_row(file, row, "it looks like a pair, but it has no score")
    if wide:
        return (named or wide)[-1]
    widths = [len(trimmed(row.cells)) for row in start if _is_pair(row)]
    return Row(first.line - 1, [""] * max(widths, key=widths.count))


def _columns(file: Path, names: list[str], rows: list[Row]) -> tuple[int, int, int]:
    """Those of the two texts and of the score: by their names, or else by what they hold."""
    cells = [[clean(row.cells[column]) for row in rows] for column in range(len(names))]
    filled = [n for n, own in enumerate(cells) if any(own)]
    numeric = [n for n in filled if 2 * sum(map(_is_score, cells[n])) > len(rows)]
    others = [n for n in filled if not _is_id(names[n], cells[n], is_first=n == filled[0])]
    texts = [n for n, name in enumerate(names) if _TEXT_NAME.fullmatch(name)]
    scores = [n for n, name in enumerate(names) if name == "score"]
    if len(texts) != 2:
        texts = [n for n in others if n not in numeric + scores and names[n] != "split"]
    scores = scores or [n for n in others if n in numeric and n not in texts]
    if len(texts) != 2 or len(scores) != 1:
        raise InputError(
            f"{file} has {len(texts)} columns of text and {len(scores)} of numbers, where a file "
            f"of pairs has two and one. {_ADVICE}"
        )
    return texts[0], texts[1], scores[0]


def _is_id(name: str, cells: list[str], *, is_first: bool) -> bool:
    if name:
        return bool(_ID_NAME.fullmatch(name))
    return is_first and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)

"""Find the words and scores in a similarity or analogy file, or say why that is not possible."""

import re
import warnings
from collections import Counter
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ppce.data.formats import tables
from ppce.data.formats.tables import ROWS_ABOVE_HEADER, Row, bad_row, parse_number, read_rows
from ppce.support.errors import InputError
from ppce.support.files import PathLike, existing_file

_WORD = "(word|w|term|item|wort|mot|palabra)"
_WORD_HEADERS = [
    re.compile(f"{_WORD}[1a]|a|first"),
    re.compile(f"{_WORD}[2b]|b|second"),
    re.compile(f"{_WORD}[3c]|c|third"),
    re.compile(f"{_WORD}[4d]|d|fourth|target|answer|expected"),
]
_SCORE_HEADER = re.compile(
    r"score|sim(ilarity)?(score)?|relatedness|rating|gold|mean|average|avg|humanmean|simlex999"
)
_CATEGORY_HEADER = re.compile(r"category|type|relation|section")
_NUMBERED_NAME = re.compile(r"[^\W\d]+ ?[1-4]")
# Four words, two with a full stop, or more Chinese or Japanese characters than a word has.
_SENTENCE = re.compile(r"(\S+ ){3}|.* \w{2,}[.!?]$|.*([\u3040-\u9fff]{8}|。)")
_NO_VALUE = re.compile(
    r"|#.*|n/?a|nan|null|none|[+-]?inf|\W+|.*\d[.,]\d.*|[+-]?\d+\D{0,3}", re.IGNORECASE
)


class _Table(NamedTuple):
    """`names` are the header's cells and `words` the word columns; either may be unknown."""

    rows: list[Row]
    names: list[str]
    words: list[int]


def read_similarity(path: PathLike) -> pd.DataFrame:
    """A similarity file's pairs: word1, word2, score. docs/benchmarks.md has the forms."""
    file = existing_file(path)
    return _similarity(file, read_rows(file))


def read_benchmark_file(path: PathLike) -> pd.DataFrame:
    """Pairs (word1, word2, score) if the file has scores, else analogies (a, b, c, d, category)."""
    file = existing_file(path)
    rows = read_rows(file)
    _refuse_sentences(file, rows)
    if _under_header(file, rows, words=4) or any(map(_section_name, rows)):
        return _analogies(file, rows)
    if sum(map(_looks_like_question, rows)) > sum(map(_looks_like_pair, rows)):
        return _analogies(file, rows)
    return _similarity(file, rows)


def _refuse_sentences(file: Path, rows: list[Row]) -> None:
    named = _under_header(file, rows, words=2)
    cells = (map(row.cell, named.words) if named else row.cells for row in rows)
    if 2 * sum(sum(bool(_SENTENCE.match(cell)) for cell in own) >= 2 for own in cells) > len(rows):
        raise InputError(
            f"{file} holds pairs of sentences, and a lexical benchmark holds words or short "
            "phrases. Give word pairs; sentence pairs, as in stsb, are for the notebook glue."
        )


def _is_text(cell: str) -> bool:
    return bool(cell) and parse_number(cell) is None


def _looks_like_pair(row: Row) -> bool:
    after_index = row.cells[1:] if sum(map(_is_text, row.cells)) >= 4 else row.cells
    return len(row.cells) >= 3 and any(parse_number(cell) is not None for cell in after_index)


def _looks_like_question(row: Row) -> bool:
    return sum(map(_is_text, row.cells)) >= 4 and not _looks_like_pair(row)


def _section_name(row: Row) -> str:
    text = " ".join(row.cells)
    return text[1:].strip() if text.startswith(": ") or re.fullmatch(r":\w\S*", text) else ""


def _names(row: Row) -> list[str]:
    if [cell.lower() for cell in row.cells] == ["a", "a*", "b", "b*"]:  # Levy and Goldberg's names.
        return list("abcd")
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells]


def _named(pattern: re.Pattern[str], names: list[str]) -> list[int]:
    return [index for index, name in enumerate(names) if pattern.fullmatch(name)]


def _under_header(file: Path, rows: list[Row], *, words: int) -> _Table | None:
    """The rows below a header that names each word column."""
    for index, header in enumerate(rows[:ROWS_ABOVE_HEADER]):
        names = _names(header)
        columns = [_named(pattern, names) for pattern in _WORD_HEADERS[:words]]
        if any(len(found) != 1 for found in columns):
            continue
        is_pair = _looks_like_pair(header) or _NO_VALUE.fullmatch(header.cell(2))
        if words == 2 and is_pair and not _named(_SCORE_HEADER, names):
            continue  # No header, but a rated pair such as "first" and "second".
        for row in rows[:index]:
            if len(row.cells) == len(names) and (
                _looks_like_pair(row) or _looks_like_question(row)
            ):
                raise bad_row(file, row, f"an item above the header on line {header.line}")
        body = [row for row in rows[index + 1 :] if row.cells != header.cells]
        shift = tables.has_row_numbers(header, body)
        return _Table(body, [""] * shift + names, [column + shift for (column,) in columns])
    return None


def _columns(rows: list[Row]) -> tuple[list[int], list[int]]:
    """The columns that mostly hold text, and those that mostly hold numbers."""
    texts: Counter[int] = Counter()
    numbers: Counter[int] = Counter()
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell:
                (texts if _is_text(cell) else numbers)[column] += 1
    filled = sorted(c for c in texts | numbers if 2 * (texts[c] + numbers[c]) > len(rows))
    mostly_text = [column for column in filled if texts[column] > numbers[column]]
    return mostly_text, [column for column in filled if column not in mostly_text]


def _check_cells(file: Path, table: _Table) -> None:
    # A cell too many has pushed the others along: a phrase, or a comma that is a decimal mark.
    widths = Counter(len(row.cells) for row in table.rows)
    width = len(table.names) or min(widths, key=lambda cells: (-widths[cells], cells))
    for row in table.rows:
        if len(row.cells) > width:
            advice = "a phrase or a decimal comma needs quotes, or tabs between the cells"
            raise bad_row(file, row, f"{len(row.cells)} cells where {width} fit; {advice}")
        if not all(row.cell(column) for column in table.words):
            raise bad_row(file, row, "a word is missing")
        tables.check_no_error_value(file, row, map(row.cell, table.words))


def _similarity(file: Path, rows: list[Row]) -> pd.DataFrame:
    if not any(map(_looks_like_pair, rows)):
        raise InputError(
            f"{file} has no word pairs. A row is two words and a score, or four words."
        )
    table = _under_header(file, rows, words=2) or _unnamed_pairs(file, rows)
    _check_cells(file, table)
    score = _score_column(file, table)
    first, second = table.words
    records = []
    some_end_at_the_score = any(len(row.cells) == score + 1 for row in table.rows)
    for row in table.rows:
        if some_end_at_the_score and all(row.cell(score + n).isdecimal() for n in (0, 1)):
            raise bad_row(file, row, "this may be one score, whose decimal comma needs quotes")
        value = parse_number(row.cell(score))
        if value is None:
            raise bad_row(file, row, "the score is not a number")
        records.append((row.cells[first], row.cells[second], value))
    return pd.DataFrame(records, columns=["word1", "word2", "score"])


def _unnamed_pairs(file: Path, rows: list[Row]) -> _Table:
    likely = [row for row in rows if _looks_like_pair(row)]
    texts, numbers = _columns(likely)
    first = next((r for r in likely if not any(_is_text(r.cell(c)) for c in numbers)), likely[0])
    start = rows.index(first)
    header = _unfamiliar_header(file, rows[:start], numbers)
    pairs = [row for row in rows[start:] if header is None or row.cells != header.cells]

    end = min((column for column in numbers if texts and column > texts[0]), default=None)
    before_score = [column for column in texts if end is None or column < end]
    # Further columns may hold a few tags, such as a part of speech, but not more words.
    distinct = [len({row.cell(column) for row in pairs}) for column in before_score]
    if len(distinct) < 2 or any(tags > 10 or 2 * tags > min(distinct[:2]) for tags in distinct[2:]):
        raise bad_row(file, first, "the words are unclear, unless a header says word1 and word2")
    return _Table(pairs, _names(header) if header else [], before_score[:2])


def _unfamiliar_header(file: Path, above: list[Row], numbers: list[int]) -> Row | None:
    """The header among the rows above the pairs. A pair with a bad score must not pass as one."""
    candidates = [row for row in above if sum(map(bool, row.cells)) >= 2]
    if not candidates:
        return None
    *titles, header = candidates
    if _names(header)[:3] == ["word", "1", "word"]:
        return None  # Spaces part its names too, so they name no column.
    scores = [header.cell(column) for column in numbers if column > 0]
    advice = "a phrase needs quotes, and a title may start with '# '"
    if _looks_like_pair(header) or any(map(_NO_VALUE.fullmatch, scores)):
        raise bad_row(file, header, f"neither a header nor a pair; {advice}")
    if not _named(_SCORE_HEADER, _names(header)):
        if titles and len(titles[-1].cells) == len(header.cells):
            raise bad_row(file, header, "the score is not a number")
        warnings.warn(f"{file}: line {header.line} is taken for a header.", stacklevel=5)
    return header


def _score_column(file: Path, table: _Table) -> int:
    numbers = [column for column in _columns(table.rows)[1] if column not in table.words]
    named = _named(_SCORE_HEADER, table.names)
    candidates = (
        [column for column in named if table.names[column] == "score"]
        or named
        or [column for column in numbers if column > min(table.words)]
        or [column for column in numbers if not _counts_rows(table.rows, column)]
    )
    if len(candidates) != 1:
        raise bad_row(
            file,
            table.rows[0],
            f"{len(candidates)} cells could be the score, unless a header names one score; "
            "a decimal comma needs quotes, or semicolons between the cells",
        )
    return candidates[0]


def _counts_rows(rows: list[Row], column: int) -> bool:
    cells = [row.cell(column) for row in rows]
    return any(cells == [str(first + n) for n in range(len(rows))] for first in (0, 1))


def _analogies(file: Path, rows: list[Row]) -> pd.DataFrame:
    table = _under_header(file, rows, words=4) or _Table(_below_title(file, rows), [], [])
    section, questions, sections = "", [], []
    for row in table.rows:
        if _section_name(row):
            section = _section_name(row)
        else:
            questions.append(row)
            sections.append(section)
    if not questions:
        raise InputError(f"{file} has no analogies. Each row needs four words: a b c d.")
    words = table.words or _columns(questions)[0]
    if len(words) != 4:
        raise bad_row(file, questions[0], "the words are unclear, unless a header says a, b, c, d")
    _check_cells(file, _Table(questions, table.names, words))
    if category := _named(_CATEGORY_HEADER, table.names):
        sections = [row.cell(category[0]) for row in questions]
    cells = [[row.cells[column] for column in words] for row in questions]
    return pd.DataFrame(cells, columns=list("abcd")).assign(category=sections)


def _below_title(file: Path, rows: list[Row]) -> list[Row]:
    for index, row in enumerate(rows[:3]):
        like_questions = [above for above in rows[:index] if _looks_like_question(above)]
        if _section_name(row) and len(like_questions) <= 1:
            for title in like_questions:
                warnings.warn(f"{file}: line {title.line} is taken for a title.", stacklevel=4)
            return rows[index:]
    body = list(dropwhile(lambda row: sum(map(bool, row.cells)) == 1, rows))
    numbered_names = sum(bool(_NUMBERED_NAME.fullmatch(c)) for row in body[:1] for c in row.cells)
    if numbered_names >= 3:
        warnings.warn(f"{file}: line {body[0].line} is taken for a header.", stacklevel=4)
        return body[1:]
    widths = [len(row.cells) for row in body[:3] if not _section_name(row)]
    if len(widths) == 3 and widths[0] != widths[1] == widths[2]:
        raise bad_row(file, body[0], "unlike the rows below it; a title may start with '# '")
    return body

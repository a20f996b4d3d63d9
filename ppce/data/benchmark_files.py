"""Find the words and scores in a similarity or analogy file, or say why that is not possible."""

import re
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

from ppce.data.tables import Row, parse_number, read_rows
from ppce.errors import InputError
from ppce.files import PathLike, existing_file

_WORD_HEADER = re.compile(r"(word|w|term|wort|mot)([1-4a-d])|[a-d]|target|answer|expected")
_SCORE_HEADER = re.compile(
    r"score|sim(ilarity)?|relatedness|rating|gold|mean|average|avg|humanmean|simlex999"
)
_CATEGORY_HEADER = re.compile(r"category|type|relation|section")
_NO_VALUE = re.compile(r"|#.*|n/?a|nan|null|none|[+-]?inf|\W+|[+-]?[\d.,]+\D{0,3}", re.IGNORECASE)


def read_similarity(path: PathLike) -> pd.DataFrame:
    """The pairs of a word-similarity file: word1, word2, score. docs/data.md has the layouts."""
    file = existing_file(path)
    return _similarity(file, read_rows(file))


def read_benchmark_file(path: PathLike) -> pd.DataFrame:
    """Pairs (word1, word2, score) if the file has scores, else analogies (a, b, c, d, category)."""
    file = existing_file(path)
    rows = read_rows(file)
    has_sections = any(map(_section_name, rows))
    questions = sum(map(_looks_like_question, rows))
    if has_sections or questions > sum(map(_looks_like_pair, rows)):
        return _analogies(file, rows)
    return _similarity(file, rows)


def _is_text(cell: str) -> bool:
    return bool(cell) and parse_number(cell) is None


def _looks_like_pair(row: Row) -> bool:
    words = sum(map(_is_text, row.cells))
    after_index = row.cells[1:] if words >= 4 else row.cells
    return (
        words >= 1 and len(row.cells) >= 3 and any(parse_number(c) is not None for c in after_index)
    )


def _looks_like_question(row: Row) -> bool:
    return sum(map(_is_text, row.cells)) >= 4 and not _looks_like_pair(row)


def _section_name(row: Row) -> str:
    text = " ".join(row.cells)
    return text[1:].strip() if text.startswith(": ") or re.fullmatch(r":\w\S*", text) else ""


def _names(row: Row) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells]


def _named(pattern: re.Pattern[str], names: list[str]) -> list[int]:
    return [index for index, name in enumerate(names) if pattern.fullmatch(name)]


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _bad_row(file: Path, row: Row, problem: str) -> InputError:
    shown = " | ".join(row.cells)[:80]
    return InputError(f"{file}, line {row.line}: {problem} ({shown}). Correct or remove the line.")


def _columns(rows: list[Row]) -> tuple[list[int], list[int]]:
    """The columns that mostly hold text, and those that mostly hold numbers."""
    texts: Counter[int] = Counter()
    numbers: Counter[int] = Counter()
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell:
                (texts if _is_text(cell) else numbers)[column] += 1
    filled = sorted(c for c in texts | numbers if 2 * (texts[c] + numbers[c]) > len(rows))
    return [c for c in filled if texts[c] > numbers[c]], [
        c for c in filled if texts[c] <= numbers[c]
    ]


def _check_cells(file: Path, rows: list[Row], word_columns: list[int], named_width: int) -> None:
    # A cell too many has pushed the others along: a phrase, or a comma that is also a decimal mark.
    widths = Counter(len(row.cells) for row in rows)
    width = named_width or min(widths, key=lambda cells: (-widths[cells], cells))
    for row in rows:
        if len(row.cells) > width:
            raise _bad_row(
                file,
                row,
                f"{len(row.cells)} cells where {width} were expected; a phrase or a decimal comma "
                "needs quotes, or tabs between the cells",
            )
        if not all(_cell(row, column) for column in word_columns):
            raise _bad_row(file, row, "a word is missing")


def _similarity(file: Path, rows: list[Row]) -> pd.DataFrame:
    texts, numbers = _columns([row for row in rows if _looks_like_pair(row)])
    scored = (
        index
        for index, row in enumerate(rows)
        if _looks_like_pair(row) and not any(_is_text(_cell(row, column)) for column in numbers)
    )
    start = next(scored, None)
    if start is None or not numbers:
        raise InputError(f"{file} has no word pairs. Each row needs two words and a score.")
    header = _similarity_header(file, rows[:start], numbers)
    pairs = [row for row in rows[start:] if header is None or row.cells != header.cells]
    names = _names(header) if header else []
    if names and numbers[0] == 0 and _WORD_HEADER.fullmatch(names[0]) and 0 not in texts:
        names.insert(0, "")  # R writes no name above its row numbers.

    words = _named(_WORD_HEADER, names)
    if len(words) != 2:
        words = _unnamed_word_columns(file, pairs, texts, numbers)
    _check_cells(file, pairs, words, len(names))
    score = _score_column(file, pairs, names, [c for c in numbers if c not in words], words[0])
    records = []
    for row in pairs:
        value = parse_number(_cell(row, score))
        if value is None:
            raise _bad_row(file, row, "the score is not a number")
        records.append((row.cells[words[0]], row.cells[words[1]], value))
    return pd.DataFrame(records, columns=["word1", "word2", "score"])


def _similarity_header(file: Path, above: list[Row], numbers: list[int]) -> Row | None:
    """The header among the rows above the pairs. A pair with a bad score must not pass as one."""
    header = None
    for row in reversed(above):
        if sum(map(bool, row.cells)) < 2:
            continue  # A title.
        scores = [_cell(row, column) for column in numbers if column > 0] or row.cells[:1]
        is_named = len(_named(_WORD_HEADER, _names(row))) >= 2 or "word" in _names(row)[0:3:2]
        if header is None and (is_named or _named(_SCORE_HEADER, _names(row))):
            return row
        if header is None and not any(map(_NO_VALUE.fullmatch, scores)):
            warnings.warn(f"{file}: line {row.line} is taken for a header.", stacklevel=4)
            header = row
        elif header is None or _looks_like_pair(row):
            raise _bad_row(file, row, "neither a header nor two words and a score")
    return header


def _unnamed_word_columns(
    file: Path, pairs: list[Row], texts: list[int], numbers: list[int]
) -> list[int]:
    end = min((column for column in numbers if texts and column > texts[0]), default=None)
    before_score = [column for column in texts if end is None or column < end]
    # Further columns may hold a few tags, such as a part of speech, but not more words.
    tags = (len({_cell(row, column) for row in pairs}) for column in before_score[2:])
    if len(before_score) < 2 or any(count > min(10, len(pairs) // 2) for count in tags):
        raise _bad_row(
            file,
            pairs[0],
            "it is not clear which two cells are the words, unless "
            "a header names them word1 and word2",
        )
    return before_score[:2]


def _score_column(
    file: Path, pairs: list[Row], names: list[str], numbers: list[int], first_word: int
) -> int:
    named = [column for column in _named(_SCORE_HEADER, names) if column in numbers]
    exact = [column for column in named if names[column] == "score"]
    # Numbers before the words are the score only if they do not just count the rows.
    leading = [column for column in numbers if not _counts_rows(pairs, column)]
    candidates = exact or named or [c for c in numbers if c > first_word] or leading
    if len(candidates) != 1:
        raise _bad_row(
            file,
            pairs[0],
            f"{len(candidates)} cells could be the score, unless a header names one score; "
            "a decimal comma needs quotes, or semicolons between the cells",
        )
    return candidates[0]


def _counts_rows(rows: list[Row], column: int) -> bool:
    cells = [_cell(row, column) for row in rows]
    return any(cells == [str(first + n) for n in range(len(rows))] for first in (0, 1))


def _analogies(file: Path, rows: list[Row]) -> pd.DataFrame:
    named = (i for i, row in enumerate(rows[:50]) if len(_named(_WORD_HEADER, _names(row))) == 4)
    header = next(named, None)
    names = [] if header is None else _names(rows[header])
    if header is None:
        opening = (
            i for i, row in enumerate(rows) if _section_name(row) or sum(map(bool, row.cells)) >= 3
        )
        first_section = next((i for i, row in enumerate(rows[:3]) if _section_name(row)), None)
        body = rows[next(opening) if first_section is None else first_section :]
    else:
        body = [row for row in rows[header:] if row.cells != rows[header].cells]

    section, questions, sections = "", [], []
    for row in body:
        if _section_name(row):
            section = _section_name(row)
        else:
            questions.append(row)
            sections.append(section)
    if not questions:
        raise InputError(f"{file} has no analogies. Each row needs four words: a b c d.")
    words = _named(_WORD_HEADER, names) or _columns(questions)[0]
    if len(words) != 4:
        raise _bad_row(
            file,
            questions[0],
            "it is not clear which four cells are the words, "
            "unless a header names them a, b, c and d",
        )
    _check_cells(file, questions, words, len(names))
    if category := _named(_CATEGORY_HEADER, names):
        sections = [_cell(row, category[0]) for row in questions]
    columns = {
        name: [row.cells[c] for row in questions] for name, c in zip("abcd", words, strict=True)
    }
    return pd.DataFrame({**columns, "category": sections})

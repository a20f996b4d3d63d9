"""Two words or two sentences and their score, in a table with or without a header."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ppce.data.formats import tables
from ppce.data.formats.separated import Style
from ppce.data.formats.tables import Source, refuse
from ppce.data.formats.targets import as_numbers, refuse_a_total
from ppce.data.formats.text import as_given, clean, parse_number, trimmed

_STEM = "(word|w|term|item|wort|mot|palabra|sentence|sent|s|text|question|q)"
_TEXT_NAMES = [
    re.compile(f"{_STEM}[1a]|a|first{_STEM}?"),
    re.compile(f"{_STEM}[2b]|b|second{_STEM}?"),
    re.compile(f"{_STEM}[3c]|c|third"),
    re.compile(f"{_STEM}[4d]|d|fourth|target|answer|expected"),
]
_SCORE_NAME = re.compile(
    r".*(score|label|rating|similarity)|sim|relatedness|gold|(human)?mean|average|avg|simlex999"
    r"|value|strength|judge?ment|wert"
)
# Usual names for a column of sentences. In a file of word pairs they may be words.
_SENTENCE_NAME = re.compile(
    r"premise|hypothesis|left|right|source|target|query|question|answer|passage|document|anchor"
    r"|original|paraphrase|reference|candidate|text|sentence|x|y"
)
_ID_NAME = re.compile(r"(unnamed: 0|#|no\.?|nr\.?|index|idx|row|line|(.*[ _]|q|pair|gu|u)?id ?\d?)")
_NUMBERED = re.compile(r"(.*?)(\d+|(\b|_)[ab])")
_NO_VALUE = re.compile(
    r"|#\S*|n/?a|nan|null|none|[+-]?inf|\W+|.*\d[.,]\d.*|[+-]?\d+\D{0,3}", re.IGNORECASE
)
_YEAR = re.compile(r"(19|20)\d\d")
_YES_OR_NO = dict.fromkeys(["yes", "y", "true"], "1") | dict.fromkeys(["no", "n", "false"], "0")
_MOST_TAGS = 10


def read_pairs(source: Source) -> tuple[pd.DataFrame, list[str]]:
    """As `pairs_in`, of a table of sentences. Their score may also be yes or no."""
    needs = "row near its top with two texts and a score, which is a number or yes or no"
    grid = tables.read_grid(source, lambda cells: _is_pair(cells, "saved"), needs)
    return pairs_in(grid, "saved")


def pairs_in(grid: pd.DataFrame, style: Style) -> tuple[pd.DataFrame, list[str]]:
    """The columns first, second, score and, if there is one, split; and their names in the file.

    Columns are known by their names or else by what they hold, where that leaves no doubt.
    """
    grid = grid[tables.widths(grid) > 0]
    header = named_header(grid, 2)
    if header is None:
        grid, header = _from_the_header(grid, style)
    body = tables.below(grid, header)
    if body.empty:
        refuse(grid.tail(1), [True], "no pair follows this header")
    first, second, score = _columns(body, style)
    table = body.iloc[:, [first, second, score]].set_axis(["first", "second", "score"], axis=1)
    tables.refuse_error_values(table)
    refuse(body, (table.map(clean) == "").any(axis=1), "a text or the score is empty")
    written = [_as_score(cell, style) for cell in table["score"]]
    refuse(body, (parse_number(cell) is None for cell in written), "the score is not a number")
    if tables.is_of_lines(grid) and (tables.widths(body) == score + 1).any():
        halves = body.iloc[:, score : score + 2].map(lambda cell: clean(cell).isdecimal())
        refuse(body, halves.sum(axis=1) == 2, "this may be one score; a decimal comma needs quotes")
    refuse_a_total(table, "first", "score")
    texts = table[["first", "second"]].map(clean if style == "words" else as_given)
    table = texts.assign(score=as_numbers(written, lambda row: tables.place(body, row)))
    if "split" in (names := plain_names(body.columns)):
        table["split"] = body.iloc[:, names.index("split")].map(clean).to_numpy()
    return table, [body.columns[n] or f"column {n + 1}" for n in (first, second, score)]


def plain_names(cells: Iterable[str]) -> list[str]:
    names = [cell.lower() for cell in cells]
    if names == ["a", "a*", "b", "b*"]:  # Levy and Goldberg's names for an analogy.
        return list("abcd")
    return [re.sub(r"[\W_]", "", name) for name in names]


def named_columns(cells: Iterable[str], count: int) -> list[int]:
    """Those of the first `count` words or texts, if these cells name each of them once."""
    names = plain_names(cells)
    found = [[n for n, name in enumerate(names) if one.fullmatch(name)] for one in _TEXT_NAMES]
    return [own[0] for own in found[:count]] if {*map(len, found[:count])} == {1} else []


def named_header(grid: pd.DataFrame, count: int) -> int | None:
    """The line of a header that names `count` words or texts. Only titles may stand above it."""

    def is_header(cells: list[str]) -> bool:
        # "first", "second" and a number, or nothing, is a rated pair.
        third = "".join(cells[2:3])
        has_value = count == 2 and (_is_pair(cells, "words") or _NO_VALUE.fullmatch(third))
        has_score = any(map(_SCORE_NAME.fullmatch, plain_names(cells)))
        return bool(named_columns(cells, count)) and (has_score or not has_value)

    if (line := tables.first_row(grid, is_header)) is not None:
        above, width = grid[grid.index < line], len(trimmed(grid.loc[line]))
        are_items = (
            len(cells) == width
            and (_is_pair(cells, "words") if count == 2 else sum(map(bool, cells)) >= count)
            and not _YEAR.fullmatch(cells[-1])
            for cells in map(trimmed, above.to_numpy())
        )
        refuse(above, are_items, f"an item above the header on line {line}")
    return line


def kinds_of_columns(table: pd.DataFrame, style: Style) -> tuple[list[int], list[int]]:
    """Of the columns that are mostly filled, those of text and those of scores."""
    cells = table.map(clean).to_numpy()
    filled = (cells != "").sum(axis=0)
    scores = np.vectorize(lambda cell: _is_score(cell, style), [bool])(cells).sum(axis=0)
    is_used, is_text = 2 * filled > len(table), filled > 2 * scores
    return np.flatnonzero(is_used & is_text).tolist(), np.flatnonzero(is_used & ~is_text).tolist()


def _as_score(cell: str, style: Style) -> str:
    return clean(cell) if style == "words" else _YES_OR_NO.get(clean(cell).lower(), clean(cell))


def _is_score(cell: str, style: Style) -> bool:
    return parse_number(_as_score(cell, style)) is not None


def _is_pair(cells: list[str], style: Style) -> bool:
    are_scores = [_is_score(cell, style) for cell in cells if cell]
    return any(are_scores) and are_scores.count(False) >= 2


def _from_the_header(grid: pd.DataFrame, style: Style) -> tuple[pd.DataFrame, int | None]:
    """The rows without their titles, and the line of a header with unfamiliar names, if any.

    A first pair whose score is missing or mistyped must pass neither for a title nor for a header.
    """
    start = trimmed(grid.iloc[0])
    numbered = [cell for cell in start if cell]
    if grid.index[0] == 0 and len(numbered) == 3 and _is_pair(numbered, "words"):
        refuse(
            grid, [True], "these names look like a pair; with no header, pandas needs header=None"
        )
    if grid.index[0] == 0 or numbered == [*map(str, range(max(3, len(numbered))))]:
        return grid, grid.index[0]  # Names of fields, or the numbers that pandas gives them.
    pairs = grid[[_is_pair(cells, style) for cells in map(trimmed, grid.to_numpy())]]
    texts, numbers = kinds_of_columns(pairs, style)

    def has_scores(cells: list[str]) -> bool:
        own = [cells[n] for n in numbers if cells[n:] and cells[n]]
        return sum(map(bool, cells)) >= 3 and {_is_score(cell, style) for cell in own} == {True}

    first = tables.first_row(grid, has_scores) or grid.index[0]
    above = grid[grid.index < first]
    # A title has one cell, and perhaps a year.
    are_words = above.map(lambda cell: bool(clean(cell)) and not _YEAR.fullmatch(clean(cell)))
    above, body = above[are_words.sum(axis=1) >= 2], grid[grid.index >= first]
    if above.empty or plain_names(above.iloc[-1])[:3] == ["word", "1", "word"]:
        years = body.iloc[:2, numbers[-1:]].map(lambda cell: bool(_YEAR.fullmatch(clean(cell))))
        is_dated = years.any(axis=1).tolist() == [True, False]
        refuse(body, [is_dated], "this may be a title; if so, put a header below it")
        return body, None  # Where spaces part a header's names too, they name no column.
    is_header = _names_columns(list(above.iloc[-1]), texts[:2], numbers, style)
    problem = f"this may be a pair with no score; a header names {_usual_names(style)}"
    refuse(above.tail(1), [not is_header], problem)
    return grid, above.index[-1]


def _names_columns(row: list[str], texts: list[int], numbers: list[int], style: Style) -> bool:
    """Whether this row above the pairs, whose columns those are, can only be a header."""
    cells = [clean(cell).lower() for cell in row]
    stems = [match and match[1] for match in (_NUMBERED.fullmatch(cells[n]) for n in texts)]
    return not any(_NO_VALUE.fullmatch(cells[n]) for n in numbers if n > 0) and (
        any(map(_SCORE_NAME.fullmatch, plain_names(cells[n] for n in numbers)))
        # A pair with a mistyped score would still have its id.
        or (len(numbers) > 1 and not _is_score(cells[numbers[0]], style))
        # As in "Satz 1" and "Satz 2".
        or (len(stems) == 2 and stems[0] == stems[1] is not None)
        or (style != "words" and all(_SENTENCE_NAME.fullmatch(cells[n]) for n in texts))
    )


def _usual_names(style: Style) -> str:
    return "word1, word2 and score" if style == "words" else "sentence1, sentence2 and score"


def _columns(body: pd.DataFrame, style: Style) -> tuple[int, int, int]:
    """Those of the two texts and of the score."""
    names, pair = plain_names(body.columns), named_columns(body.columns, 2)
    ids = [n for n, name in enumerate(body.columns) if _ID_NAME.fullmatch(name.lower())]
    texts, numbers = (
        [n for n in some if n not in ids + pair and names[n] != "split"]
        for some in kinds_of_columns(body, style)
    )
    named = [n for n, name in enumerate(names) if _SCORE_NAME.fullmatch(name)]
    scores = (
        [n for n in named if names[n] == "score"] or [n for n in named if n in numbers] or named
    )
    texts = [n for n in texts if n not in scores]
    if numbers and not scores and numbers[0] < min(pair or texts, default=0):
        column = [clean(cell) for cell in body.iloc[:, numbers[0]]]
        is_distinct = all(map(str.isdecimal, column)) and len(set(column)) == len(column)
        counts_rows = is_distinct and {*np.diff([*map(int, column)])} <= {1}
        numbers = numbers[1:] if counts_rows or (is_distinct and numbers[1:]) else numbers
    is_clear = len(scores or numbers) == 1 and len(pair + texts) >= 2
    if style != "words":  # A further column of text may be the true label.
        is_clear = is_clear and (len(pair + texts) == 2 or bool(pair and scores))
    elif is_clear and not pair:  # Tags may follow the words, such as their part of speech.
        (score,) = scores or numbers
        distinct = [body.iloc[:, n].nunique() for n in texts if n < score or score < texts[0]]
        most = min(_MOST_TAGS, min(distinct[:2], default=0) / 2)
        is_clear = len(distinct) >= 2 and max(distinct[2:], default=0) <= most
    problem = (
        f"its {len(pair + texts)} columns of text and {len(scores or numbers)} of numbers are "
        f"unclear, unless a header names {_usual_names(style)}; a decimal comma needs quotes"
    )
    refuse(body, [not is_clear], problem)
    return (pair + texts)[0], (pair + texts)[1], (scores or numbers)[0]

"""A lexical benchmark's table: pairs of words with a score, or analogies of four words."""

import re

import numpy as np
import pandas as pd

from ppce.data.formats import pair_files, tables
from ppce.data.formats.tables import refuse
from ppce.data.formats.text import clean, parse_number, trimmed
from ppce.support.errors import InputError
from ppce.support.files import PathLike, existing_file

_CATEGORY_NAMES = ("category", "type", "relation", "section")
_NUMBERED_NAME = re.compile(r"[^\W\d]+ ?[1-4]")
_SECTION = re.compile(r": (.+)|:(\w\S*)")
_UNCLOSED = re.compile(r'"\w[^"]*|.*\S\s*\n\s*\S.*', re.DOTALL)
# Four words, two with a full stop, or more Chinese or Japanese characters than a word has.
_SENTENCE = re.compile(r"(\S+ ){3}|.* \w{2,}[.!?]$|.*([\u3040-\u9fff]{8}|。)")


def read_similarity(path: PathLike | pd.DataFrame) -> pd.DataFrame:
    """The pairs of a file or a DataFrame: word1, word2, score. docs/benchmarks.md has the forms."""
    return _similarity(_read(path))


def read_benchmark_file(path: PathLike) -> pd.DataFrame:
    """Pairs (word1, word2, score) if the file has scores, else analogies (a, b, c, d, category)."""
    grid = _read(path)
    rows = [trimmed(cells) for cells in grid.to_numpy()]
    names_four = tables.first_row(grid, lambda cells: pair_files.named_columns(cells, 4))
    # A number in the first cell may be the row's own.
    rated = sum(any(parse_number(cell) is not None for cell in cells[1:]) for cells in rows)
    questions = sum(sum(bool(c) and parse_number(c) is None for c in cells) >= 4 for cells in rows)
    if names_four is not None or any(map(_section, rows)) or questions > 2 * rated:
        return _analogies(path, grid)
    named = next(filter(None, (pair_files.named_columns(cells, 2) for cells in rows[:50])), None)
    words = (grid if named is None else grid.iloc[:, named]).map(clean)
    if (words.map(_SENTENCE.match).notna().sum(axis=1) >= 2).mean() > 0.5:
        raise InputError(
            f"{path} holds pairs of sentences, and a lexical benchmark holds words or short "
            "phrases. Give word pairs; sentence pairs are for the notebook sentences."
        )
    return _similarity(grid)


def _read(path: PathLike | pd.DataFrame) -> pd.DataFrame:
    source = path if isinstance(path, pd.DataFrame) else existing_file(path)
    needs = "word pairs. A row is two words and a score, or four words"
    grid = tables.read_grid(source, lambda cells: len(cells) >= 3, needs, "words")
    if tables.is_of_lines(grid):
        is_unclosed = grid.map(_UNCLOSED.fullmatch).notna().any(axis=1)
        refuse(grid, is_unclosed, "a quotation mark is not closed on its line")
    return grid[tables.widths(grid) > 0]


def _similarity(grid: pd.DataFrame) -> pd.DataFrame:
    pairs = pair_files.pairs_in(grid, "words")[0][["first", "second", "score"]]
    return pairs.set_axis(["word1", "word2", "score"], axis=1).reset_index(drop=True)


def _section(cells: list[str]) -> str | None:
    match = _SECTION.fullmatch(" ".join(cells))
    return match and (match[1] or match[2])


def _analogies(path: PathLike, grid: pd.DataFrame) -> pd.DataFrame:
    sections = pd.Series(
        [_section(trimmed(cells)) for cells in grid.to_numpy()], grid.index, object
    )
    category, grid = sections.ffill()[sections.isna()], grid[sections.isna()]
    header = pair_files.named_header(grid, 4)
    body = tables.below(grid if header is not None else _without_titles(grid, category), header)
    if body.empty:
        raise InputError(f"{path} has no analogies. Each row needs four words: a b c d.")
    columns = pair_files.named_columns(body, 4) or pair_files.kinds_of_columns(body, "words")[0]
    refuse(body, [len(columns) != 4], "the words are unclear, unless a header says a, b, c, d")
    words = body.iloc[:, columns].map(clean).set_axis(list("abcd"), axis=1)
    refuse(body, (words == "").any(axis=1), "a word is missing")
    tables.refuse_error_values(words)
    named = [n for n, name in enumerate(pair_files.plain_names(body)) if name in _CATEGORY_NAMES]
    found = body.iloc[:, named[0]] if named else category[category.index.isin(body.index)]
    return words.assign(category=[*map(clean, found.fillna(""))]).reset_index(drop=True)


def _without_titles(grid: pd.DataFrame, category: pd.Series) -> pd.DataFrame:
    """Titles are what stands above the first section, or alone in its row. So is a row of numbered
    names. A title of four words can't be told from an analogy.
    """
    sizes = (grid.map(clean) != "").sum(axis=1).to_numpy()
    above = int(category.isna().sum())
    start = above if above <= 2 and above < len(grid) else 0
    advice = "a title may start with '# '"
    refuse(grid, sizes[:start] == sizes[-1:], f"this may be a title or an analogy; {advice}")
    start += int(np.argmax(sizes[start:] > 1)) if len(sizes) else 0
    first_cells = grid.iloc[start : start + 1].to_numpy().flat
    start += sum(bool(_NUMBERED_NAME.fullmatch(cell)) for cell in first_cells) >= 3
    top = sizes[start : start + 3]
    is_odd = len(top) == 3 and top[0] != top[1] == top[2]
    refuse(grid.iloc[start:], [is_odd], f"unlike the rows below it; {advice}")
    return grid.iloc[start:]

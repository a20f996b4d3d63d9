"""Words with a tag each, from CoNLL's columns or from CoNLL-U.

They come as a table with the columns text and label, and `RUN`, which numbers the sentences. The
label is "" where a word is not annotated.
"""

import re
from collections import Counter
from itertools import takewhile
from pathlib import Path
from statistics import median

import pandas as pd

from ppce.data.formats.separated import Row, bad_row
from ppce.data.formats.tables import RUN
from ppce.data.formats.text import read_text
from ppce.data.treebanks import read_conllu
from ppce.support.errors import InputError, unknown

_METADATA = re.compile(r"#\s*[\w. -]+ = .*|#\s+id\s+\S{8,}.*|-DOCSTART-.*")
_HEADER = re.compile(r"(word|token|form|text)s?\b.*\b(tag|label|ner|pos|upos)s?", re.IGNORECASE)
_CONLLU_TAGS = ("upos", "xpos", "feats", "deprel")
_CONLLU_WIDTH, _UPOS_COLUMN = 10, 3


def read_tagged_conllu(file: Path, label_column: str | None) -> pd.DataFrame:
    column = (label_column or "upos").lower()
    if column not in _CONLLU_TAGS:
        raise unknown("label_column of CoNLL-U", label_column, _CONLLU_TAGS)
    # In feats alone, "_" is an annotation: the word has no features.
    absent = {} if column == "feats" else {"_": ""}
    rows = [
        (t.form, absent.get(tag := getattr(t, column), tag), number)
        for number, tokens in enumerate(read_conllu(file), start=1)
        for t in tokens
    ]
    table = pd.DataFrame(rows, columns=["text", "label", RUN])
    return table.set_axis(pd.Index(table[RUN], name=f"{file}, sentence"))


def read_conll(
    file: Path, text_column: str | None, label_column: str | None
) -> tuple[pd.DataFrame, str]:
    """With a note on the columns. By default the word is the first after any ids, and the tag the
    last or, of CoNLL-U's ten, the part of speech.
    """
    names = [name.lower() for name in (text_column, label_column) if name and not name.isdecimal()]
    header, sentences = _sentences(file, names)
    width = len(sentences[0][0][1])
    if len(sentences) == 1:
        raise InputError(
            f"{file} has no header that names text_column and label_column; nor is it CoNLL, as no "
            "empty line parts its sentences. Add one or the other."
        )
    ids = len(list(takewhile(lambda column: _is_id(sentences, column), range(width - 2))))
    usual_tag = _UPOS_COLUMN if ids and width == _CONLLU_WIDTH else width - 1

    def place(setting: str, column: str | None, default: int) -> int:
        if column is None or column.lower() in header:
            return header.index(column.lower()) if column else default
        if not (column.isdecimal() and 1 <= int(column) <= width):
            raise InputError(
                f"{file} has no header with {column!r}, so it is read as CoNLL. There {setting} is "
                f"a number from 1 to {width}."
            )
        return int(column) - 1

    word = place("text_column", text_column, ids)
    tag = place("label_column", label_column, usual_tag)
    if word == tag:
        raise InputError("text_column and label_column are the same column. Choose two.")
    table = pd.DataFrame(
        [(cells[word], cells[tag], n) for n, rows in enumerate(sentences) for _, cells in rows],
        pd.Index([line for rows in sentences for line, _ in rows], name=f"{file}, line"),
        ["text", "label", RUN],
    )
    if not header and median(len(text.split()) for text in table["text"]) > 1.5:
        raise InputError(
            f"{file} has texts and no header that names their columns. Add a first line with "
            "text and label, or set text_column and label_column."
        )
    return table, f"The words are column {word + 1} of {width}, and the tags column {tag + 1}."


def _is_id(sentences: list[list[Row]], column: int) -> bool:
    """Whether the column mostly counts a sentence's words, or stays the same all through it."""
    cells = [
        (own[column], (str(place), str(place + 1), rows[0][1][column]))
        for rows in sentences
        for place, (_, own) in enumerate(rows[1:], start=1)
    ]
    return 2 * sum(cell in like_an_id for cell, like_an_id in cells) > len(cells)


def _cells(line: str) -> list[str]:
    # Only ASCII spaces part cells: a no-break space is part of a word.
    parts = re.split(r" *\t[ \t]*" if "\t" in line.strip(" \t") else " +", line.strip(" \t"))
    return parts if line.strip() else []


def _with_a_blank_word(line: str, separator: str) -> list[str]:
    """The cells, if exactly one separator parts each from the next, and only a word is blank."""
    cells = re.findall(f"(?:^|{separator})([^{separator}]+| )", line)
    return cells if separator.join(cells) == line and cells[-1].strip() else []


def _sentences(file: Path, names: list[str]) -> tuple[list[str], list[list[Row]]]:
    """With the header in lower case, if there is one."""
    lines = read_text(file).split("\n")
    rows = list(map(_cells, lines))
    widths = Counter(len(cells) for cells in rows if cells and cells[0][0] != "#")
    width = max(widths, key=lambda cells: widths[cells], default=0)
    if width < 2:
        raise InputError(
            f"{file} is no table with a header, nor CoNLL: a word and its tag on each line, parted "
            "by tabs or spaces, and an empty line after each sentence."
        )
    has_tabs = 2 * sum("\t" in line.rstrip() for line in lines) > widths[width]
    header: list[str] = []
    sentences: list[list[Row]] = [[]]
    for number, (cells, line) in enumerate(zip(rows, lines, strict=True), start=1):
        # "#" and "#hashtag" are words too, so a comment is known by its place and its form.
        is_like_a_word = len(cells) == width and ("\t" in line) == has_tabs
        is_comment = line.startswith("#") and not is_like_a_word
        lowered = [cell.lower() for cell in cells]
        is_header = _HEADER.fullmatch(line.strip()) or (names and set(names) <= set(lowered))
        if not cells:
            sentences.append([])
        elif is_header and not any(sentences):
            header = lowered
        elif not sentences[-1] and (is_comment or _METADATA.fullmatch(line)):
            continue
        elif len(cells) == width:
            sentences[-1].append((number, cells))
        elif len(spaced := _with_a_blank_word(line, "\t" if has_tabs else " ")) == width:
            sentences[-1].append((number, spaced))
        else:
            problem = f"{len(cells)} cells where the other lines have {width}"
            raise bad_row(f"{file}, line {number}", cells, problem)
    if not any(sentences):
        raise InputError(f"{file} has no tagged word. Check that it is whole.")
    return header, [rows for rows in sentences if rows]

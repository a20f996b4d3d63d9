"""Words with a tag each, from CoNLL's columns or from CoNLL-U."""

import re
from collections import Counter
from pathlib import Path

from ppce.data.tables import Row, bad_row
from ppce.data.text import read_text
from ppce.data.treebanks import Token, read_conllu
from ppce.errors import InputError, unknown

# Each word with its tag, which is None where the word is not annotated.
Tagged = list[tuple[str, str | None]]

_METADATA = re.compile(r"#\s*[\w. -]+ = .*|#\s+id\s+\S{8,}.*|-DOCSTART-.*")
_HEADER = re.compile(r"(word|token|form|text)s?\b.*\b(tag|label|ner|pos|upos)s?", re.IGNORECASE)
_CONLLU_COLUMNS = ("id", *Token._fields)


def read_tagged_conllu(file: Path, label_column: str | None) -> list[Tagged]:
    column = (label_column or "upos").lower()
    if column.isdecimal() and 1 <= int(column) <= len(_CONLLU_COLUMNS):
        column = _CONLLU_COLUMNS[int(column) - 1]
    if column not in ("upos", "xpos", "feats", "deprel"):
        raise unknown("label_column of CoNLL-U", label_column, ("upos", "xpos", "feats", "deprel"))
    # In feats alone, "_" is an annotation: the word has no features.
    absent = None if column == "feats" else "_"
    return [
        [(token.form, None if (tag := getattr(token, column)) == absent else tag) for token in one]
        for one in read_conllu(file)
    ]


def read_conll(file: Path, text_column: str | None, label_column: str | None) -> list[Tagged]:
    """By default the word is the first column, or the second after an index; the tag the last."""
    sentences = _sentences(file)
    width = len(sentences[0][0].cells)
    is_indexed = width > 2 and _count_their_words(sentences)
    word = _place(file, "text_column", text_column, width, default=int(is_indexed))
    tag = _place(file, "label_column", label_column, width, default=width - 1)
    if word == tag:
        raise InputError("text_column and label_column are the same column. Choose two.")
    if 2 * sum(" " in rows[0].cells[word] for rows in sentences) > len(sentences):
        raise InputError(
            f"{file} has texts and no header that names their columns. Add a first line with "
            "text and label, or set text_column and label_column."
        )
    return [[(row.cells[word], row.cells[tag]) for row in rows] for rows in sentences]


def _count_their_words(sentences: list[list[Row]]) -> bool:
    """Whether the first column mostly does, from 0 or from 1."""
    places = [(row.cells[0], place) for rows in sentences for place, row in enumerate(rows)]
    return 2 * sum(cell in (str(place), str(place + 1)) for cell, place in places) > len(places)


def _place(file: Path, setting: str, column: str | None, width: int, *, default: int) -> int:
    if column is None:
        return default
    if not (column.isdecimal() and 1 <= int(column) <= width):
        raise InputError(
            f"{file} has no header with {column!r}, so it is read as CoNLL. There {setting} is a "
            f"number from 1 to {width}."
        )
    return int(column) - 1


def _cells(line: str) -> list[str]:
    # Only ASCII spaces part cells: a no-break space is part of a word.
    parts = re.split(r" *\t[ \t]*" if "\t" in line.strip(" \t") else " +", line.strip(" \t"))
    return parts if line.strip() else []


def _sentences(file: Path) -> list[list[Row]]:
    lines = read_text(file).split("\n")
    rows = [Row(number, _cells(line)) for number, line in enumerate(lines, start=1)]
    widths = Counter(len(row.cells) for row in rows if row.cells and row.cells[0][0] != "#")
    width = max(widths, key=lambda cells: widths[cells], default=0)
    if width < 2:
        raise InputError(
            f"{file} is no table with a header, nor CoNLL: a word and its tag on each line, parted "
            "by tabs or spaces, and an empty line after each sentence."
        )
    has_tabs = 2 * sum("\t" in line.strip() for line in lines) > widths[width]
    sentences: list[list[Row]] = [[]]
    for row, line in zip(rows, lines, strict=True):
        # "#" and "#hashtag" are words too, so a comment is known by its place and its form.
        is_like_a_word = len(row.cells) == width and ("\t" in line) == has_tabs
        is_comment = line.startswith("#") and not is_like_a_word
        is_header = sentences == [[]] and _HEADER.fullmatch(line.strip())
        if not row.cells:
            sentences += [[]] * bool(sentences[-1])
        elif not sentences[-1] and (is_comment or is_header or _METADATA.fullmatch(line)):
            continue
        elif len(row.cells) != width:
            raise bad_row(file, row, f"{len(row.cells)} cells where the other lines have {width}")
        else:
            sentences[-1].append(row)
    return [rows for rows in sentences if rows]

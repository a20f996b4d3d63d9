"""Static word vectors, from GloVe's text or word2vec's text and binary files."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NoReturn

import numpy as np

from ppce.data.formats.text import unpacked
from ppce.support.errors import InputError
from ppce.support.progress import progress
from ppce.support.resources import require_memory

_MAX_LINE_BYTES = 10_000_000
_LINE_OF_TEXT = re.compile(rb"\S+([ \t]+[-+\d.e]+){2,}\s*")
_WORDS_BETWEEN_CHECKS = 50_000
# While they become `Embeddings`: the rows, their matrix, and its two copies.
_BYTES_PER_NUMBER = 16

# A word, and a function that gives its vector, which most words never need.
Entry = tuple[str, Callable[[], np.ndarray]]


def read_vector_file(
    file: Path, *, keep: Callable[[str], bool] | None, limit: int | None
) -> tuple[list[str], np.ndarray]:
    """The first `limit` words that pass `keep`, and their rows. Of a repeated word, the first."""
    is_binary = ".bin" in [suffix.lower() for suffix in file.suffixes[-2:]]
    vectors: dict[str, np.ndarray] = {}
    advice = "Save it so; or, if it is word2vec's binary, name it *.bin."
    with (
        unpacked(file, if_not_utf8=advice) as stream,
        progress(f"Reading {file.name}", unit="words") as advance,
    ):
        # gensim's reader of text takes no tabs, and would fill a short row by repeating it.
        entries = (
            _binary(stream, file, None if keep else limit) if is_binary else _text(stream, file)
        )
        for word, vector in entries:
            if word not in vectors and (keep is None or keep(word)):
                vectors[word] = row = vector()
                if len(vectors) % _WORDS_BETWEEN_CHECKS == 0:
                    size = _BYTES_PER_NUMBER * len(vectors) * len(row)
                    require_memory(size, f"Reading {file}", "Pass limit or words.")
            if len(vectors) == limit:
                break
            advance(1)
    if not vectors:
        raise InputError(f"{file} has none of the words wanted. Check the file and its language.")
    return list(vectors), np.stack(list(vectors.values()))


def _header(line: bytes) -> tuple[int, int] | None:
    """word2vec's first line: the number of words, and of dimensions."""
    cells = line.split()
    is_header = len(cells) == 2 and all(map(bytes.isdigit, cells))
    return (int(cells[0]), int(cells[1])) if is_header else None


def _wrong_count(file: Path, promised: int, found: object) -> NoReturn:
    raise InputError(
        f"{file} promises {promised:,} words in its first line, and has {found}. Check that it is "
        "whole, or correct that line."
    )


def _text(stream: IO[bytes], file: Path) -> Iterator[Entry]:
    lines = enumerate(iter(partial(stream.readline, _MAX_LINE_BYTES), b""), start=1)
    filled = (
        (n, text) for n, line in lines if (text := line.removeprefix(codecs.BOM_UTF8).strip())
    )
    first = next(filled, (1, b""))
    header = _header(first[1])
    dim = header[1] if header else len(first[1].split()) - 1

    def refuse(number: int) -> NoReturn:
        numbers = f"{dim} finite numbers" if dim > 1 else "its numbers"
        raise InputError(
            f"{file}, line {number}: a line is a word and {numbers}, parted by spaces or tabs and "
            "with decimal points. Correct or remove it; or, if the file is binary, name it *.bin."
        )

    def vector(number: int, cells: list[bytes]) -> np.ndarray:
        try:
            row = np.array(cells, dtype=np.float32)
        except ValueError:
            refuse(number)
        return row if np.isfinite(row).all() else refuse(number)

    if not header:
        vector(first[0], first[1].split()[1:] or [b"none"])
    count = 0
    for count, (number, line) in enumerate(filled if header else chain([first], filled), start=1):  # noqa: B007
        word, *cells = line.rsplit(None, dim)
        # A word may hold spaces, as some of GloVe's do, but not a number too many.
        if len(cells) != dim or any(b"." in c and c[-1:].isdigit() for c in word.split()[1:][-1:]):
            refuse(number)
        yield word.decode(), partial(vector, number, cells)
    if header and count != header[0]:
        _wrong_count(file, header[0], f"{count:,}")


def _binary(stream: IO[bytes], file: Path, limit: int | None) -> Iterator[Entry]:
    from gensim.models import KeyedVectors

    header = _header(stream.readline(100))
    if header is None or _LINE_OF_TEXT.fullmatch(stream.readline(_MAX_LINE_BYTES)):
        raise InputError(
            f"{file} is not word2vec's binary format. Name a text file *.txt; and of fastText's "
            "files, give the .vec."
        )
    require_memory(
        4 * min(header[0], limit or header[0]) * header[1], f"Reading {file}", "Pass limit."
    )
    try:  # word2vec cuts long words by bytes, at times inside a character.
        keyed = KeyedVectors.load_word2vec_format(
            str(file.resolve()), binary=True, limit=limit, unicode_errors="replace"
        )
    except EOFError:
        _wrong_count(file, header[0], "fewer")
    # gensim keeps a place, with no word, for each repeated one.
    yield from ((word, partial(keyed.get_vector, word)) for word in keyed.key_to_index)

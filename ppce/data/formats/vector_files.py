"""Static word vectors, from GloVe's text or word2vec's text and binary files."""

import codecs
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
_LONGEST_WORD = 10_000
_WORDS_BETWEEN_CHECKS = 50_000
# While they become `Embeddings`: the rows, their matrix, and its two copies.
_BYTES_PER_NUMBER = 16

# A word, and a function that gives its vector, which most words never need.
Entry = tuple[bytes, Callable[[], np.ndarray]]


def read_vector_file(
    file: Path, *, keep: Callable[[str], bool], limit: int | None
) -> tuple[list[str], np.ndarray]:
    """The first `limit` words that pass `keep`, and their rows. Of a repeated word, the first."""
    is_binary = ".bin" in [suffix.lower() for suffix in file.suffixes[-2:]]
    vectors: dict[str, np.ndarray] = {}
    advice = "Save it so; or, if it is word2vec's binary, name it *.bin."
    with (
        unpacked(file, if_not_utf8=advice) as stream,
        progress(f"Reading {file.name}", unit="words") as advance,
    ):
        for spelling, vector in (_binary if is_binary else _text)(stream, file):
            # word2vec cuts long words by bytes, at times inside a character.
            word = spelling.decode(errors="replace" if is_binary else "strict")
            if word not in vectors and keep(word):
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
        yield word, partial(vector, number, cells)
    if header and count != header[0]:
        _wrong_count(file, header[0], f"{count:,}")


def _binary(stream: IO[bytes], file: Path) -> Iterator[Entry]:
    header = _header(stream.readline(100))
    if header is None:
        raise InputError(f"{file} is not word2vec's binary format. Of fastText's, give the .vec.")
    count, size, buffer, at = header[0], 4 * header[1], b"", 0
    for number in range(count):
        if len(buffer) - at < size + _LONGEST_WORD:
            buffer, at = buffer[at:] + stream.read(min(size, _MAX_LINE_BYTES) + (1 << 20)), 0
        end = buffer.find(b" ", at)
        numbers = buffer[end + 1 : end + 1 + size]
        if end < 0 or len(numbers) < size:
            _wrong_count(file, count, f"{number:,}")
        yield buffer[at:end].lstrip(b"\n"), partial(np.frombuffer, numbers, "<f4")
        at = end + 1 + size
    if (buffer[at:] + stream.read(2)).strip():
        _wrong_count(file, count, "more, or text in place of binary numbers")

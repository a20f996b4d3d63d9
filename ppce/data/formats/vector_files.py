"""Static word vectors, from GloVe's text or word2vec's text and binary files.

Files are streamed, so that memory holds only the words that are kept. gensim's reader would load
all of GoogleNews's 3.6 GB; in text it also takes no tabs, and fills a short row by repeating it.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from ppce.data.formats.text import unpacked
from ppce.support.errors import InputError
from ppce.support.progress import progress
from ppce.support.resources import require_memory

_MAX_LINE_BYTES = 10_000_000
_CHUNK_BYTES = 1 << 20
_HEADER = re.compile(rb"(\d+)\s+(\d{1,6})")  # word2vec's: the numbers of words and of dimensions.
_LINE_OF_TEXT = re.compile(rb"\S+([ \t]+[-+\d.e]+){2,}\s*(\n|$)")
_ENDS_IN_A_NUMBER = re.compile(rb"\s\S*\.\S*\d$")
_WORDS_BETWEEN_CHECKS = 50_000
# While they become `Embeddings`: the rows, their matrix, and its two copies.
_BYTES_PER_NUMBER = 16

# A word, and a function that gives its vector, which most words never need.
Entry = tuple[str, Callable[[], np.ndarray]]


def read_vector_file(
    file: Path, *, keep: Callable[[str], bool] | None, limit: int | None
) -> tuple[list[str], np.ndarray]:
    """The first `limit` words that pass `keep`, and their rows. Of a repeated word, the first."""
    vectors: dict[str, np.ndarray] = {}
    advice = "Save it so; or, if it is word2vec's binary, name it *.bin."
    with (
        unpacked(file, if_not_utf8=advice) as stream,
        progress(f"Reading {file.name}", unit="words") as advance,
    ):
        (promised, entries), count = _entries(stream, file), 0
        for count, (word, vector) in enumerate(entries, start=1):  # noqa: B007
            if word not in vectors and (keep is None or keep(word)):
                vectors[word] = row = vector()
                if len(vectors) % _WORDS_BETWEEN_CHECKS == 0:
                    size = _BYTES_PER_NUMBER * len(vectors) * len(row)
                    require_memory(size, f"Reading {file}", "Pass limit or words.")
            if len(vectors) == limit:
                break
            advance(1)
    if len(vectors) != limit and promised not in (None, count):
        raise InputError(
            f"{file} promises {promised:,} words in its first line, and has {count:,}. Check that "
            "it is whole, or correct that line."
        )
    if not vectors:
        raise InputError(f"{file} has none of the words wanted. Check the file and its language.")
    return list(vectors), np.stack(list(vectors.values()))


def _entries(stream: IO[bytes], file: Path) -> tuple[int | None, Iterator[Entry]]:
    """With the number of them that the first line promises, if it does."""
    lines = enumerate(iter(partial(stream.readline, _MAX_LINE_BYTES), b""), start=1)
    filled = (
        (n, text) for n, line in lines if (text := line.removeprefix(codecs.BOM_UTF8).strip())
    )
    number, first = next(filled, (1, b""))
    header = _HEADER.fullmatch(first)
    if ".bin" in [suffix.lower() for suffix in file.suffixes[-2:]]:
        start = stream.read(_CHUNK_BYTES)
        if not header or _LINE_OF_TEXT.match(start):
            raise InputError(
                f"{file} is not word2vec's binary format. Name a text file *.txt; and of "
                "fastText's files, give the .vec."
            )
        return int(header[1]), _binary(stream, start, int(header[2]))
    if header:
        return int(header[1]), _text(filled, file, int(header[2]))
    # Only if the first line is sound does it tell the dimensions.
    dim = len(_vector(first.split()[1:], file, number))
    return None, _text(chain([(number, first)], filled), file, dim)


def _text(lines: Iterable[tuple[int, bytes]], file: Path, dim: int) -> Iterator[Entry]:
    for number, line in lines:
        word, *cells = line.rsplit(None, dim)
        # A word may hold spaces, as some of GloVe's do, but not a number too many.
        if len(cells) != dim or _ENDS_IN_A_NUMBER.search(word[-100:]):
            raise InputError(
                f"{file}, line {number}: a line is a word and {dim} numbers. Correct it."
            )
        yield word.decode(), partial(_vector, cells, file, number)


def _vector(cells: list[bytes], file: Path, number: int) -> np.ndarray:
    try:
        row = np.array(cells, dtype=np.float32)
    except ValueError:
        row = np.array([])
    if not row.size or not np.isfinite(row).all():
        raise InputError(
            f"{file}, line {number}: a line is a word and its finite numbers, parted by spaces or "
            "tabs and with decimal points. Correct it; or, if the file is binary, name it *.bin."
        )
    return row


def _binary(stream: IO[bytes], unread: bytes, dim: int) -> Iterator[Entry]:
    """Each entry is a word, a space and `dim` float32s, after which some programs end a line."""
    entry = re.compile(rb"\n?([^ ]*+) (.{%d})" % (4 * dim), re.DOTALL)
    while len(unread) < _MAX_LINE_BYTES:
        end = 0
        while match := entry.match(unread, end):
            # word2vec cuts long words by bytes, at times inside a character.
            yield match[1].decode(errors="replace"), partial(np.frombuffer, match[2], "<f4")
            end = match.end()
        if not (more := stream.read(_CHUNK_BYTES)):
            return
        unread = unread[end:] + more

"""The sentences of a corpus file: text, a Wikipedia dump, a table or a treebank."""

import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError

import sentencex

from ppce.data.formats import columns, wikitext
from ppce.data.formats.text import clean
from ppce.errors import InputError, unreadable
from ppce.files import COMPRESSED

# A text file's line up to this long is one sentence; a longer one is a paragraph, and is split.
MAX_SENTENCE_CHARS = 1_000
MAX_LINE_CHARS = 10_000_000

_NOT_PLAIN_TEXT = (*columns.SUFFIXES, ".conll", ".xls", ".doc", ".docx", ".html", ".pdf", ".zip")
_SENTENCE_TEXT = re.compile(r"#\s*text\s*=(.*)")
_PIECE_OF_RUN_ON = re.compile(
    rf"\S.{{0,{MAX_SENTENCE_CHARS - 1}}}(?= |$)|\S{{{MAX_SENTENCE_CHARS}}}"
)


def read_files(paths: Iterable[Path], language: str) -> Iterator[str]:
    for path in paths:
        yield from read_sentences(path, language)


def read_sentences(path: Path, language: str) -> Iterator[str]:
    suffix = path.suffix.lower()
    content = Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix
    if suffix in columns.SUFFIXES:
        read = _parquet_sentences if suffix == ".parquet" else _table_sentences
        yield from read(path, language)
        return
    if content in _NOT_PLAIN_TEXT:
        raise InputError(
            f"{path} is a {content} file, whose markup would be taken for text. Save its sentences "
            "as .txt, one a line, or as an unpacked table with a column named text."
        )
    try:
        with COMPRESSED.get(suffix, open)(path, "rb") as file:
            if content == ".conllu":
                yield from _treebank_sentences(file, path)
            elif b"<mediawiki" in file.peek(200)[:200]:
                yield from _dump_sentences(file, language)
            else:
                yield from _text_sentences(file, path, language)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error, ParseError) as error:
        raise unreadable(path, error) from error


def _split(text: str, language: str) -> Iterator[str]:
    for line in text.splitlines():
        for sentence in sentencex.segment(language, clean(line)):
            # Text with no sentence ends is cut at spaces, so that one context stays bounded.
            yield from _PIECE_OF_RUN_ON.findall(sentence.strip())


def _whole_or_split(text: str, language: str) -> Iterator[str]:
    sentence = clean(text)
    if len(sentence) > MAX_SENTENCE_CHARS:
        yield from _split(sentence, language)
    elif sentence:
        yield sentence


def _text_sentences(file: IO[bytes], path: Path, language: str) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    while line := text.readline(MAX_LINE_CHARS + 1):
        if len(line) > MAX_LINE_CHARS:
            raise InputError(
                f"{path} has a line of over {MAX_LINE_CHARS:,} characters. "
                "Put each sentence or paragraph on a line of its own."
            )
        yield from _whole_or_split(line, language)


def _table_sentences(path: Path, language: str) -> Iterator[str]:
    for text in columns.read_columns(path, ["text"])["text"]:
        yield from _whole_or_split(text, language)


def _treebank_sentences(file: IO[bytes], path: Path) -> Iterator[str]:
    """As they were written. The annotated words may differ: French "du" is "de" and "le"."""
    text = ""
    for number, line in enumerate(io.TextIOWrapper(file, encoding="utf-8-sig"), start=1):
        if match := _SENTENCE_TEXT.match(line):
            text = clean(match[1])
        elif line.startswith("1\t"):
            if not text:
                raise InputError(
                    f"{path}, line {number}: the sentence has no '# text = ' line above it. Add "
                    "those, or save the sentences as .txt."
                )
            yield text
            text = ""


def _dump_sentences(file: IO[bytes], language: str) -> Iterator[str]:
    for article in wikitext.read_articles(file):
        yield from filter(wikitext.is_whole_sentence, _split(article, language))


def _parquet_sentences(path: Path, language: str) -> Iterator[str]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as table:
            names = table.schema_arrow.names
            texts = [name for name in names if name.strip().lower() == "text"]
            if len(texts) != 1:
                raise InputError(
                    f"{path} needs one column named text, and has: {', '.join(names)}."
                )
            for batch in table.iter_batches(batch_size=256, columns=texts):
                for text in batch.column(0).cast(pyarrow.large_string()).drop_null().to_pylist():
                    yield from _split(text, language)
    except (pyarrow.ArrowException, OSError) as error:
        raise unreadable(path, error) from error

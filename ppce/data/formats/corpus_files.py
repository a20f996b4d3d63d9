"""The sentences of a corpus file: text, a Wikipedia dump, a table or a treebank."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError

import sentencex

from ppce.cache import cached
from ppce.data.formats import tables, wikitext
from ppce.data.formats.text import clean, read_lines, unpacked
from ppce.support.errors import InputError, unreadable
from ppce.support.files import COMPRESSED

# A text file's line up to this long is one sentence; a longer one is a paragraph, and is split.
MAX_SENTENCE_CHARS = 1_000
MAX_LINE_CHARS = 10_000_000
_LARGEST_KEPT_DUMP = 5_000_000

_MARKUP = re.compile(r"\.(conll|xls|docx?|od[st]|rtf|x?html?|xml|sgml?|tmx|tex|epub|pdf|zip)")
_START_OF_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*(\{\\rtf|<\?xml|<!doctype|<html|%pdf-)")
_SENTENCE_TEXT = re.compile(r"#\s*text\s*=(.*)")
_PIECE_OF_RUN_ON = re.compile(
    rf"\S.{{0,{MAX_SENTENCE_CHARS - 1}}}(?= |$)|\S{{{MAX_SENTENCE_CHARS}}}"
)


def read_files(paths: Iterable[Path], language: str) -> Iterator[str]:
    return (sentence for path in paths for sentence in read_sentences(path, language))


def read_sentences(path: Path, language: str) -> Iterator[str]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return (one for article in _articles(path) for one in _split(article, language))
    if suffix in tables.SUFFIXES:
        cells = tables.read_columns(path, ["text"])["text"]
        return (one for cell in cells for one in whole_or_split(cell, language))
    content = Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix
    if content == ".conllu":
        return _treebank_sentences(path)
    with unpacked(path) as file:
        start = file.read(200).lower()
    if b"<mediawiki" in start:
        # Stripping the markup is most of the time that sampling from the excerpt takes.
        is_small = path.stat().st_size <= _LARGEST_KEPT_DUMP
        return (
            iter(_kept_sentences(path, language)) if is_small else _dump_sentences(path, language)
        )
    if content in tables.SUFFIXES or _MARKUP.fullmatch(content) or _START_OF_MARKUP.match(start):
        raise InputError(
            f"{path} is not plain text, and its markup would be taken for words. Save its "
            "sentences as .txt, one a line, or as an unpacked table with a column named text."
        )
    return _text_sentences(path, language)


def _articles(path: Path) -> Iterator[str]:
    """Streamed, unlike a table: Wikipedia's shards are parquet, with a whole article in a row."""
    with tables.opened_parquet(path) as shard:
        names = shard.schema_arrow.names
        if len(taken := [name for name in names if clean(name).lower() == "text"]) != 1:
            raise InputError(f"{path} needs one column named text, and has {', '.join(names)}.")
        for batch in shard.iter_batches(batch_size=256, columns=taken):
            yield from filter(None, batch[0].cast("large_string").to_pylist())


def _split(text: str, language: str) -> Iterator[str]:
    for line in text.splitlines():
        for sentence in sentencex.segment(language, clean(line)):
            # Text with no sentence ends is cut at spaces, so that one context stays bounded.
            yield from _PIECE_OF_RUN_ON.findall(sentence.strip())


def whole_or_split(text: str, language: str) -> Iterator[str]:
    sentence = clean(text)
    if len(sentence) > MAX_SENTENCE_CHARS:
        yield from _split(sentence, language)
    elif sentence:
        yield sentence


def _text_sentences(path: Path, language: str) -> Iterator[str]:
    for line in read_lines(path, most_chars=MAX_LINE_CHARS + 1):
        if len(line) > MAX_LINE_CHARS:
            raise InputError(
                f"{path} has a line of over {MAX_LINE_CHARS:,} characters. "
                "Put each sentence or paragraph on a line of its own."
            )
        yield from whole_or_split(line, language)


def _treebank_sentences(path: Path) -> Iterator[str]:
    """As they were written. The annotated words may differ: French "du" is "de" and "le"."""
    text = ""
    for number, line in enumerate(read_lines(path), start=1):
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


def _dump_sentences(path: Path, language: str) -> Iterator[str]:
    try:
        with unpacked(path) as file:
            for article in wikitext.read_articles(file):
                yield from filter(wikitext.is_whole_sentence, _split(article, language))
    except ParseError as error:
        raise unreadable(path, error) from error


@partial(cached, kind="contexts")
def _kept_sentences(path: Path, language: str) -> list[str]:
    return list(_dump_sentences(path, language))

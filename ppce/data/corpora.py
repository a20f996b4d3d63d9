"""Which files a corpus is: a name, a path, a folder, a glob, or a list of those."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppce.data.sources import data_root, gensim_file
from ppce.support.errors import InputError, MissingFileError, first_line
from ppce.support.files import PathLike

EXCERPT = "wikipedia-excerpt"
_EXCERPT_FILE = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_WIKIPEDIA = re.compile(r"wikipedia(?::(?P<language>[a-z-]+)(?P<all>:all)?)?")
_HUB_DATA_SET = "wikimedia/wikipedia"
_HUB_REVISION = "b04c8d1ceb2f5cd4588862100d08de323dccfbaa"
_NOT_CORPUS = re.compile(r"\..*|(readme|licen[cs]e|sources)(\..*)?|.*\.md", re.IGNORECASE)


@dataclass(frozen=True)
class Corpus:
    """`partial` marks a named corpus that is only a part of Wikipedia."""

    name: str
    files: tuple[Path, ...]
    partial: bool


CorpusLike = PathLike | Iterable[PathLike] | Corpus


def find_corpus(corpus: CorpusLike) -> Corpus:
    if isinstance(corpus, Corpus):
        return corpus
    entries = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if not entries:
        raise InputError("The corpus is an empty list. Give a file, a folder, a glob or a name.")
    parts = [_find_one(entry) for entry in entries]
    return Corpus(
        ", ".join(part.name for part in parts),
        tuple(dict.fromkeys(file for part in parts for file in part.files)),
        any(part.partial for part in parts),
    )


def why_partial(source: Mapping[str, Any]) -> str:
    """For the `source` of contexts or sentences from a part of Wikipedia."""
    if count := source.get("corpus_sentences"):
        return f"the corpus has {count:,} sentences of Wikipedia, where the paper had 124 million"
    return "the sentences come from a small part of Wikipedia"


def _find_one(entry: PathLike) -> Corpus:
    if entry == EXCERPT:
        return Corpus(EXCERPT, (gensim_file(_EXCERPT_FILE),), partial=True)
    if isinstance(entry, str) and (match := _WIKIPEDIA.fullmatch(entry)):
        language, whole = match["language"] or "en", bool(match["all"])
        local = local_wikipedia() if language == "en" and not whole else ()
        return Corpus(entry, local or _download_wikipedia(language, whole), partial=not whole)
    path = Path(entry).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = tuple(file for match in sorted(matches) for file in _files_in(match))
    if not files:
        raise MissingFileError(
            f"No corpus file was found at {str(entry)[:200]}. Give a file, a folder, a glob, "
            f"'wikipedia' or '{EXCERPT}'."
        )
    return Corpus(path.name, files, partial=False)


def _files_in(path: Path) -> tuple[Path, ...]:
    if not path.is_dir():
        return (path,)
    inside = (entry for entry in sorted(path.iterdir()) if not _NOT_CORPUS.fullmatch(entry.name))
    return tuple(file for entry in inside for file in _files_in(entry))


def local_wikipedia() -> tuple[Path, ...]:
    root = data_root()
    return _files_in(root / "corpus") if root and (root / "corpus").is_dir() else ()


def _download_wikipedia(language: str, whole: bool) -> tuple[Path, ...]:
    from huggingface_hub import snapshot_download

    shards = f"20231101.{language}/train-{'*' if whole else '00000'}-of-*.parquet"
    cause = "there is no such language"
    try:
        folder = snapshot_download(
            _HUB_DATA_SET, repo_type="dataset", revision=_HUB_REVISION, allow_patterns=shards
        )
        files = tuple(sorted(Path(folder).glob(shards)))
        # Offline, the hub's client hands back whichever shards it has.
        if files and (not whole or len(files) == int(files[0].stem.rpartition("-")[2])):
            return files
        cause = "some shards are missing" if files else cause
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        cause = first_line(error)
    raise MissingFileError(
        f"Could not get Wikipedia ({cause}). Download {shards} from https://huggingface.co/"
        f"datasets/{_HUB_DATA_SET}/tree/{_HUB_REVISION} and pass its path as corpus, or put "
        "English text in corpus/ under the folder that PPCE_DATA names."
    )

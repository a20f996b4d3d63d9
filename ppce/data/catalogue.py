"""Every named data set: whether it is here, and how to get it."""

from collections.abc import Iterator
from pathlib import Path

from ppce.data import benchmarks, glue, lama, sentence_sets, span_tasks, treebanks, truth
from ppce.data.corpora import EXCERPT, find_corpus, local_wikipedia
from ppce.data.sources import data_root, fetch, find_local
from ppce.support.errors import unknown
from ppce.support.files import cache_root


def _files_by_name() -> dict[str, list[str]]:
    return {
        **{name: benchmarks.files_of(name) for name in benchmarks.NAMES},
        **{name: glue.files_of(name) for name in glue.NAMES},
        "ewt": treebanks.EWT_FILES,
        **{name: lama.files_of(name) for name in lama.NAMES},
        **{name: span_tasks.files_of(name) for name in span_tasks.NAMES},
        **{name: sentence_sets.files_of(name) for name in sentence_sets.NAMES},
        **{name: truth.files_of(name) for name in truth.NAMES},
        "stsb": [*glue.files_of("stsb"), *sentence_sets.files_of("stsb")],  # For 05 and for 08.
    }


def listing() -> Iterator[tuple[str, str]]:
    """Each name, and where its files would be taken from."""
    yield EXCERPT, "embedded"
    yield "wikipedia", "PPCE_DATA" if local_wikipedia() else "the Hugging Face hub or its cache"
    for name, paths in _files_by_name().items():
        yield name, ", ".join(sorted({_place(find_local(path)) for path in paths}))


def _place(file: Path | None) -> str:
    root = data_root()
    if file is None:
        return "not downloaded"
    if root and file.is_relative_to(root):
        return "PPCE_DATA"
    return "cache" if file.is_relative_to(cache_root() / "data") else "embedded"


def fetch_data_set(name: str) -> list[Path]:
    files = _files_by_name()
    if name.lower() in span_tasks.NAMES:
        return span_tasks.named_files(name.lower())
    if name.lower() in files:
        return [fetch(path) for path in files[name.lower()]]
    if name.lower().partition(":")[0] in (EXCERPT, "wikipedia"):
        return list(find_corpus(name.lower()).files)
    raise unknown("data set", name, [EXCERPT, "wikipedia", *files])

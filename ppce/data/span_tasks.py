"""Tenney et al.'s (2019) edge-probing tasks, on open data in place of OntoNotes."""

import hashlib
from pathlib import Path

import numpy as np

from ppce.data.catalogue import HOME_MADE_GUM, fetch_data_set, files_of
from ppce.data.formats import span_files
from ppce.data.labelled import LabelledData, with_rows_in_every_split
from ppce.data.splits import SPLITS, sample_size, three_files
from ppce.support.errors import unknown
from ppce.support.files import file_sha256

# Each task's reader, and the corpus that it is taken from.
_TASKS = {
    "pos": (span_files.parts_of_speech, "UD English EWT"),
    "constituents": (span_files.constituents, "GUM, a parser's trees"),
    "dependencies": (span_files.dependencies, "UD English EWT"),
    "entities": (span_files.entities, "WNUT17"),
    "srl": (span_files.semantic_roles, "PropBank EWT"),
    "coreference": (span_files.coreference, "UD English GUM"),
    "pronouns": (span_files.pronouns, "UD English GUM"),
}
NAMES = tuple(_TASKS)


def read_span_task(task: str, *, sentences: int | None = None, seed: int = 0) -> LabelledData:
    """A task's name, or name:folder for files of your own. `sentences` is as for a treebank.

    A span may be an S and a VP at once, and its label then has both, on a line each. The one note
    is the name of the corpus.
    """
    name, _, folder = task.partition(":")
    if (name := name.lower()) not in _TASKS:
        raise unknown("task", name, NAMES)
    read, corpus = _TASKS[name]
    if folder:
        files = three_files(Path(folder).expanduser(), Path(files_of(name)[0]).suffix)
        corpus = Path(folder).name
    else:
        files = fetch_data_set(name)
        corpus = "GUM" if files_of(name) == HOME_MADE_GUM else corpus
    if name == "pronouns":  # Its sentences are long, and it trains nothing.
        sentences = sample_size("test", sentences)
    is_sparse = name in ("entities", "pronouns")
    whole = [
        [one for one in read(file) if one.words and (one.targets or not is_sparse)]
        for file in files
    ]
    parts = [
        _sample(part, sample_size(split, sentences), seed)
        for split, part in zip(SPLITS, whole, strict=True)
    ]
    chosen = [sentence for part in parts for sentence in part]
    starts = np.cumsum([0, *(len(sentence.words) for sentence in chosen)])
    labels: dict[tuple[int, tuple[span_files.Span, ...]], set[str]] = {}
    for number, sentence in enumerate(chosen):
        for places, label in sentence.targets:
            labels.setdefault((number, places), set()).add(label)
    numbers = np.array([number for number, _ in labels], dtype=int)
    spans = np.array([own for _, own in labels] or np.empty((0, 1, 2)), int)
    data = LabelledData(
        name,
        "span",
        [sentence.words for sentence in chosen],
        np.array(["\n".join(sorted(own)) for own in labels.values()], object),
        np.repeat(np.array(SPLITS, object), list(map(len, parts))),
        (corpus,),
        partial=len(chosen) < sum(map(len, whole)),
        spans=spans + starts[numbers, None, None],
        checksums=dict(zip(SPLITS, map(file_sha256, files), strict=True)),
    )
    return with_rows_in_every_split(data, task, "spans to label. Raise sentences, or check it")


def _sample(
    pool: list[span_files.Annotated], count: int | None, seed: int
) -> list[span_files.Annotated]:
    """By their words, so that two tasks on one corpus draw the same and share their states."""
    keys = [hashlib.sha256(f"{seed} {sentence.words}".encode()).digest() for sentence in pool]
    return [pool[n] for n in sorted(sorted(range(len(pool)), key=keys.__getitem__)[:count])]

"""Tenney et al.'s (2019) edge-probing tasks, on open data in place of OntoNotes."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppce.data.formats import span_files
from ppce.data.formats.span_files import Annotated
from ppce.data.labelled import LabelledData
from ppce.data.sources import data_root, fetch, find_local, sources
from ppce.data.splits import SPLITS, sample_size, three_files
from ppce.data.treebanks import EWT_FILES
from ppce.support.errors import InputError, MissingFileError, unknown
from ppce.support.files import file_sha256

_WNUT_FILES = [
    f"edge/ner_wnut17/{name}"
    for name in ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")
]
_UD_GUM_FILES = [f"ud/UD_English-GUM/en_gum-ud-{split}.conllu" for split in SPLITS]
_GUM = "joined, by its splits.md, from https://github.com/amir-zeldes/gum"
_PROPBANK = "made from https://github.com/propbank/propbank-release with UD English EWT's words"


class _Kind(NamedTuple):
    """`origin` says how to make files that can't be downloaded."""

    read: Callable[[Path], list[Annotated]]
    corpus: str
    files: list[str]
    origin: str = ""


def _each_split(pattern: str) -> list[str]:
    return [f"edge/{pattern.format(split)}" for split in SPLITS]


_KINDS = {
    "pos": _Kind(span_files.parts_of_speech, "UD English EWT", EWT_FILES),
    "constituents": _Kind(
        span_files.constituents, "GUM, a parser's trees", _each_split("gum/gum-{}.ptb"), _GUM
    ),
    "dependencies": _Kind(span_files.dependencies, "UD English EWT", EWT_FILES),
    "entities": _Kind(span_files.entities, "WNUT17", _WNUT_FILES),
    "srl": _Kind(
        span_files.semantic_roles,
        "PropBank EWT",
        _each_split("srl_propbank_ewt/{}.conll"),
        _PROPBANK,
    ),
    "coreference": _Kind(span_files.coreference, "UD English GUM", _UD_GUM_FILES),
    "pronouns": _Kind(span_files.pronouns, "UD English GUM", _UD_GUM_FILES),
}
NAMES = tuple(_KINDS)
FETCHABLE = tuple(name for name, kind in _KINDS.items() if not kind.origin)


def _kind_of(name: str) -> _Kind:
    """A GUM made by hand goes before UD's: it has the sentences of the constituents' trees."""
    kind, by_hand = _KINDS[name], _each_split("gum/gum-{}.conllu")
    if kind.files == _UD_GUM_FILES and any(map(find_local, by_hand)):
        return _Kind(kind.read, "GUM", by_hand, _GUM)
    return kind


def files_of(name: str) -> list[str]:
    return _kind_of(name).files


def read_span_task(task: str, *, sentences: int | None = None, seed: int = 0) -> LabelledData:
    """A task's name, or name:folder for files of your own. `sentences` is as for a treebank.

    A span may be an S and a VP at once, and its label then has both, on a line each. The one note
    is the name of the corpus.
    """
    name, _, folder = task.partition(":")
    if (name := name.lower()) not in _KINDS:
        raise unknown("task", name, NAMES)
    kind = _kind_of(name)
    suffix = Path(kind.files[0]).suffix
    files = three_files(Path(folder).expanduser(), suffix) if folder else named_files(name)
    if name == "pronouns" and sentences:  # Its sentences are long, and it trains nothing.
        sentences = -(-sentences // 4)
    is_sparse = name in ("entities", "pronouns")
    whole = [
        [one for one in kind.read(file) if one.words and (one.targets or not is_sparse)]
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
        for spans, label in sentence.targets:
            labels.setdefault((number, spans), set()).add(label)
    numbers = np.array([number for number, _ in labels], dtype=int)
    data = LabelledData(
        name,
        "span",
        [sentence.words for sentence in chosen],
        np.array(["\n".join(sorted(own)) for own in labels.values()], object),
        np.repeat(np.array(SPLITS, object), list(map(len, parts))),
        (Path(folder).name if folder else kind.corpus,),
        partial=len(chosen) < sum(map(len, whole)),
        spans=np.array([spans for _, spans in labels], int) + starts[numbers, None, None],
        checksums=dict(zip(SPLITS, map(file_sha256, files), strict=True)),
    )
    if not labels or not all(len(data.rows(split)) for split in SPLITS):
        advice = data.left_out_note or "Raise sentences, or check it."
        raise InputError(f"A split of {task} has nothing to label. {advice}")
    return data


def _sample(pool: list[Annotated], count: int | None, seed: int) -> list[Annotated]:
    """By their words, so that two tasks on one corpus draw the same and share their states."""
    keys = [hashlib.sha256(f"{seed} {sentence.words}".encode()).digest() for sentence in pool]
    return [pool[n] for n in sorted(sorted(range(len(pool)), key=keys.__getitem__)[:count])]


def named_files(name: str) -> list[Path]:
    kind = _kind_of(name)
    for path in kind.files:
        if path not in sources() and find_local(path) is None:
            raise MissingFileError(
                f"{name} needs {path} under {data_root() or 'the folder that PPCE_DATA names'}. It "
                f"can't be downloaded: it is {kind.origin}. Or give {name}:FOLDER, or "
                f"-p tasks {','.join(FETCHABLE)}"
            )
    return [fetch(path) for path in kind.files]

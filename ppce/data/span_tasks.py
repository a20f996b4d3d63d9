"""Tenney et al.'s (2019) edge-probing tasks, on open data in place of OntoNotes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppce.data.formats import span_files
from ppce.data.formats.span_files import Annotated
from ppce.data.labelled import LabelledData
from ppce.data.sources import data_root, fetch, find_local, sources
from ppce.data.splits import SPLITS, split_in_name
from ppce.data.treebanks import EWT_FILES, sample_size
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


@dataclass(frozen=True, eq=False)
class SpanTask:
    """Words are numbered through all `sentences`, and targets stand in their order.

    `spans` is (targets, 1 or 2, start and end), `labels` (targets, classes) of booleans, and
    `sentence` (targets,). `splits` has the numbers of each split's sentences that have a target.
    """

    name: str
    corpus: str
    sentences: list[list[str]]
    splits: dict[str, np.ndarray]
    sentence: np.ndarray
    spans: np.ndarray
    labels: np.ndarray
    classes: list[str]
    partial: bool
    checksums: list[str]

    def __repr__(self) -> str:
        return (
            f"<SpanTask {self.name} ({self.corpus}): {len(self.spans):,} targets in "
            f"{len(self.sentences):,} sentences, {len(self.classes):,} classes>"
        )

    @classmethod
    def of_words(cls, name: str, labels: np.ndarray) -> "SpanTask":
        """A made-up task with a class number for each word, in sentences of five."""
        words, count = np.arange(len(labels)), len(labels) // 5
        parts = np.split(np.arange(count), [count * 3 // 5, count * 4 // 5])
        classes = np.unique(labels)
        return cls(
            name,
            name,
            [["word"] * 5] * count,
            dict(zip(SPLITS, parts, strict=True)),
            words // 5,
            np.column_stack([words, words + 1])[:, None],
            labels[:, None] == classes,
            list(map(str, classes)),
            partial=False,
            checksums=[],
        )

    def targets_in(self, sentences: np.ndarray) -> np.ndarray:
        first, after = (
            np.searchsorted(self.sentence, sentences, side) for side in ("left", "right")
        )
        return np.concatenate([np.arange(a, b) for a, b in zip(first, after, strict=True)])

    @property
    def train_words(self) -> np.ndarray:
        return np.arange(sum(map(len, self.sentences[: self.splits["train"][-1] + 1])))


def _kind_of(name: str) -> _Kind:
    """A GUM made by hand goes before UD's: it has the sentences of the constituents' trees."""
    kind, by_hand = _KINDS[name], _each_split("gum/gum-{}.conllu")
    if kind.files == _UD_GUM_FILES and any(map(find_local, by_hand)):
        return _Kind(kind.read, "GUM", by_hand, _GUM)
    return kind


def files_of(name: str) -> list[str]:
    return _kind_of(name).files


def load_span_task(task: str, *, sentences: int | None = None, seed: int = 0) -> SpanTask:
    """A task's name, or name:folder for files of your own. `sentences` is as for a treebank."""
    name, _, folder = task.partition(":")
    if (name := name.lower()) not in _KINDS:
        raise unknown("task", name, NAMES)
    kind = _kind_of(name)
    files = _files_in(Path(folder).expanduser(), kind) if folder else named_files(name)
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
        for spans, label in sentence.targets:  # A span may be an S and a VP at once.
            labels.setdefault((number, spans), set()).add(label)
    numbers = np.array([number for number, _ in labels], dtype=int)
    ends = np.cumsum(list(map(len, parts)))
    with_targets = np.unique(numbers)
    splits = dict(
        zip(SPLITS, np.split(with_targets, np.searchsorted(with_targets, ends[:-1])), strict=True)
    )
    if not all(map(len, splits.values())):
        raise InputError(f"A split of {task} has nothing to label. Raise sentences, or check it.")
    classes = sorted(set().union(*labels.values()))
    return SpanTask(
        name,
        Path(folder).name if folder else kind.corpus,
        [sentence.words for sentence in chosen],
        splits,
        numbers,
        np.array([spans for _, spans in labels]) + starts[numbers, None, None],
        np.array([[one in own for one in classes] for own in labels.values()]),
        classes,
        partial=len(chosen) < sum(map(len, whole)),
        checksums=[file_sha256(file) for file in files],
    )


def read_span_task(task: str, *, sentences: int | None = None, seed: int = 0) -> LabelledData:
    """A task's name, or name:folder. The one note is the corpus's name."""
    old = load_span_task(task, sentences=sentences, seed=seed)
    ends = [old.splits["train"][-1] + 1, old.splits["test"][0]]
    split = np.array(SPLITS, object)[np.searchsorted(ends, range(len(old.sentences)), "right")]
    labels = np.array(["\n".join(np.array(old.classes)[own]) for own in old.labels], object)
    checksums = dict(zip(SPLITS, old.checksums, strict=True))
    return LabelledData(
        old.name,
        "span",
        old.sentences,
        labels,
        split,
        (old.corpus,),
        old.partial,
        spans=old.spans,
        checksums=checksums,
    )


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


def _files_in(folder: Path, kind: _Kind) -> list[Path]:
    if not folder.is_dir():
        raise MissingFileError(f"{folder} is no folder. Give one with a train, dev and test file.")
    found = []
    for split in SPLITS:
        files = [file for file in sorted(folder.glob("[!.]*")) if split_in_name(file.name) == split]
        usual = [file for file in files if file.suffix == Path(kind.files[0]).suffix]
        if len(usual or files) != 1:
            raise MissingFileError(
                f"{folder} must have one file with {split} in its name, and has {len(files)}."
            )
        found += usual or files
    return found

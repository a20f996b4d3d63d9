"""Treebanks in CoNLL-U. Their words are taken as annotated, and never tokenised again."""

import random
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppce.data.catalogue import fetch_data_set
from ppce.data.formats.targets import read_targets
from ppce.data.formats.text import read_text
from ppce.data.labelled import LabelledData, with_rows_in_every_split
from ppce.data.splits import SPLITS, sample_size, three_files
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.files import PathLike, file_sha256

_EWT_SENTENCES = (12_544, 2_001, 2_077)
_COLUMNS = 10
_MULTIWORD_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")


class Token(NamedTuple):
    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    head: str
    deprel: str


@dataclass(frozen=True, eq=False)
class Treebank:
    """Annotated sentences, through train, dev and test in that order. See `read_treebank`.

    `sentences` has each sentence's words, and `annotated` its `Token`s. `tags()` and
    `split_of_words` have one entry a word. `partial` is true of a sample.
    """

    name: str
    splits: dict[str, list[list[Token]]]
    partial: bool
    checksums: dict[str, str]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        return f"<Treebank {self.name}: {sizes} sentences{', partial' if self.partial else ''}>"

    @property
    def annotated(self) -> list[list[Token]]:
        return [tokens for split in self.splits.values() for tokens in split]

    @property
    def sentences(self) -> list[list[str]]:
        return [[token.form for token in tokens] for tokens in self.annotated]

    @property
    def split_of_sentences(self) -> np.ndarray:
        return np.repeat(list(self.splits), list(map(len, self.splits.values())))

    @property
    def split_of_words(self) -> np.ndarray:
        """For each word, whether it is in "train", "dev" or "test"."""
        return np.repeat(self.split_of_sentences, list(map(len, self.annotated)))

    def tags(self, column: str = "upos") -> np.ndarray:
        """Each word's tag in a CoNLL-U column, such as "upos", "xpos" or "deprel"; None for "_"."""
        if column not in Token._fields:
            raise unknown("column", column, Token._fields)
        tags = self.column(column)
        tags[tags == "_"] = None
        return tags

    def column(self, name: str) -> np.ndarray:
        """One of `Token`'s fields, for every token."""
        return np.array(
            [getattr(t, name) for tokens in self.annotated for t in tokens], dtype=object
        )

    def labelled(self, column: str = "upos", *, target: str | None = None) -> LabelledData:
        """The words, with their tags in `column`. Tags are classes as they are written; or, with
        a `target`, they are read as `read_labelled` reads a file's.
        """
        tags, notes, splits = self.tags(column), list[str](), self.split_of_words
        if target:
            tags, notes = read_targets(
                list(tags), target, lambda n: f"The {splits[n]} file of {self.name}", are_tags=True
            )
        data = LabelledData(
            column,
            "word",
            self.sentences,
            tags,
            self.split_of_sentences,
            tuple(notes),
            self.partial,
            checksums=self.checksums,
        )
        return with_rows_in_every_split(data, self.name, f"{column} tags. Choose other tags")

    def sample(self, sentences: int | None, *, seed: int) -> "Treebank":
        """`sample_size` sentences of each split, at random."""
        if sentences is None or sentences >= len(self.splits["train"]):
            return self
        rng = random.Random(seed)
        splits = {}
        for name, split in self.splits.items():
            count = min(len(split), sample_size(name, sentences) or 0)
            splits[name] = [split[index] for index in sorted(rng.sample(range(len(split)), count))]
        return replace(self, splits=splits, partial=True)


def read_treebank(
    name_or_path: PathLike, *, sentences: int | None = None, seed: int = 0
) -> Treebank:
    """Read a Universal Dependencies treebank: sentences, a tag for each word, and their splits.

    `name_or_path` is "ewt" for the English Web Treebank, which is downloaded once, or a folder
    with the files *train.conllu, *dev.conllu and *test.conllu. `sentences` keeps that many
    training sentences and a quarter as many of dev and of test, drawn at random by `seed`.

        bank = ppce.read_treebank("ewt", sentences=1000)
        states = ppce.states("bert-base-cased", bank.sentences)
        ppce.probe(states, bank.tags("upos"), splits=bank.split_of_words)
    """
    if sentences is not None:
        check_integer("sentences", sentences, minimum=1)
    is_ewt = str(name_or_path).lower() == "ewt"
    folder = Path(name_or_path).expanduser()
    files = fetch_data_set("ewt") if is_ewt else three_files(folder, ".conllu")
    splits = dict(zip(SPLITS, map(read_conllu, files), strict=True))
    sizes = zip(map(len, splits.values()), _EWT_SENTENCES, strict=True)
    return Treebank(
        "ewt" if is_ewt else folder.resolve().name,
        splits,
        partial=is_ewt and any(found < published for found, published in sizes),
        checksums={file.name: file_sha256(file) for file in files},
    ).sample(sentences, seed=seed)


def read_conllu(file: Path) -> list[list[Token]]:
    sentences: list[list[Token]] = []
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        cells = line.strip().split("\t")
        if not line.strip() or line.startswith("#") or _MULTIWORD_OR_EMPTY_NODE.fullmatch(cells[0]):
            continue
        # The ids mark the sentences, so a lost or doubled blank line does no harm.
        if cells[0] == "1":
            sentences.append([])
        if len(cells) != _COLUMNS or not sentences or cells[0] != str(len(sentences[-1]) + 1):
            raise InputError(
                f"{file}, line {number}: CoNLL-U has {_COLUMNS} cells parted by tabs, the first "
                "counting the sentence's words from 1. Correct the line."
            )
        sentences[-1].append(Token(*cells[1:8]))
    if not sentences:
        raise InputError(f"{file} has no sentence. Check that it is whole.")
    return sentences

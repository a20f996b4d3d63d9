"""The lexical benchmarks, by name or from a user's file."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from ppce.data.formats.benchmark_files import read_benchmark_file
from ppce.data.formats.text import lower_case
from ppce.data.sources import fetch, sources
from ppce.support.errors import InputError, unknown
from ppce.support.files import PathLike, json_sha256

Kind = Literal["similarity", "analogy", "relations"]


class _Published(NamedTuple):
    path: str
    items: int


_PUBLISHED = {
    "men": _Published("men/MEN_dataset_lemma_form_full", 3000),
    "ws353": _Published("wordsim353/combined.tab", 353),
    "ws353-rel": _Published("wordsim353/wordsim_relatedness_goldstandard.txt", 252),
    "ws353-sim": _Published("wordsim353/wordsim_similarity_goldstandard.txt", 203),
    "simlex999": _Published("simlex999/SimLex-999.txt", 999),
    "rw": _Published("rw/EN-RW-STANFORD.txt", 2034),
    "rg65": _Published("rg65/EN-RG-65.txt", 65),
    "mturk287": _Published("mturk/EN-MTurk-287.txt", 287),
    "google": _Published("google/questions-words.txt", 19544),
    "msr": _Published("msr/msr.csv", 8000),
    "semeval2012": _Published("semeval2012/", 3218),
    "simverb3500": _Published("simverb3500/SimVerb-3500.txt", 3500),
    "mturk771": _Published("mturk/EN-MTurk-771.txt", 771),
}
NAMES = tuple(_PUBLISHED)
EMBEDDED = ("ws353", "simlex999", "google")


@dataclass(frozen=True, eq=False)
class Benchmark:
    """`items` has, by kind: word1, word2, score; or a, b, c, d, category; or word1, word2,
    score, relation, where a relation's prototypes are the rows with no score.
    """

    name: str
    kind: Kind
    items: pd.DataFrame
    partial: bool = False

    @property
    def word_columns(self) -> list[str]:
        return list("abcd") if self.kind == "analogy" else ["word1", "word2"]

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(self.items[self.word_columns].to_numpy().ravel()))

    @property
    def scored_items(self) -> pd.DataFrame:
        """The items without the prototypes."""
        return self.items.dropna()

    @property
    def checksum(self) -> str:
        return json_sha256(self.items.to_csv(index=False, lineterminator="\n"))

    def lowercased(self, language: str = "en") -> "Benchmark":
        lowered = self.items[self.word_columns].map(lower_case, language=language)
        return replace(self, items=self.items.assign(**lowered))


BenchmarkLike = PathLike | Benchmark


def files_of(name: str) -> list[str]:
    """A named benchmark's paths under PPCE_DATA."""
    return [path for path in sources() if path.startswith(f"lexical/{_PUBLISHED[name].path}")]


def load_benchmarks(benchmarks: BenchmarkLike | Iterable[BenchmarkLike]) -> list[Benchmark]:
    entries = [benchmarks] if isinstance(benchmarks, str | os.PathLike | Benchmark) else benchmarks
    # The user's own come first, so that a slip in one is named before anything is downloaded.
    own = [entry if _is_published(entry) else _load(entry) for entry in entries]
    loaded: dict[str, Benchmark] = {}
    for benchmark in map(_load, own):
        if loaded.setdefault(benchmark.name, benchmark).checksum != benchmark.checksum:
            raise InputError(f"Two different benchmarks are called {benchmark.name}. Rename one.")
    if not loaded:
        raise InputError(f"No benchmark was given. Name a file or any of: {', '.join(NAMES)}.")
    return list(loaded.values())


def _is_published(entry: BenchmarkLike) -> bool:
    return isinstance(entry, str) and entry.lower() in _PUBLISHED


def _load(entry: BenchmarkLike) -> Benchmark:
    if isinstance(entry, Benchmark):
        return entry
    if _is_published(entry):
        return _load_named(str(entry).lower())
    path = Path(entry).expanduser()
    if not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise unknown("benchmark", str(entry), NAMES)
    # A user's men.csv must not pass for the published MEN beside the paper's values.
    name = f"{path.stem} (file)" if path.stem.lower() in _PUBLISHED else path.stem
    return _from_items(name, read_benchmark_file(path))


def _from_items(name: str, items: pd.DataFrame) -> Benchmark:
    return Benchmark(name, "similarity" if "score" in items else "analogy", items)


def _load_named(name: str) -> Benchmark:
    files = [fetch(path) for path in files_of(name)]
    if name == "semeval2012":
        benchmark = Benchmark(name, "relations", _read_semeval(files))
    else:
        items = read_benchmark_file(files[0])
        if name == "men":
            items = items.replace(r"-[nvj]$", "", regex=True)
        benchmark = _from_items(name, items)
    return replace(benchmark, partial=len(benchmark.scored_items) < _PUBLISHED[name].items)


def _read_semeval(files: list[Path]) -> pd.DataFrame:
    records: list[tuple[str, str, float | None, str]] = []
    for file in sorted(files, key=lambda file: file.name):
        text = file.read_text(encoding="utf-8")
        if file.name.startswith("GoldRatings"):
            relation = file.stem.rpartition("-")[2]
            rated = re.findall(r'^ *(-?[\d.]+) +"(.+):(.+)"', text, re.MULTILINE)
            records += [(a.strip(), b.strip(), float(score), relation) for score, a, b in rated]
        else:
            # The prototypes' separators are irregular: commas, full stops or nothing.
            relations = re.findall(r"^(\d+), *(\w),[^,]*,[^,]*,(.*)", text, re.MULTILINE)
            for number, letter, pairs in relations:
                prototypes = re.findall(r"(\w+): ?(\w+)", pairs)
                records += [(a, b, None, number + letter) for a, b in prototypes]
    return pd.DataFrame(records, columns=["word1", "word2", "score", "relation"])

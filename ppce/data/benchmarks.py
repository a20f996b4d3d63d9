"""The lexical benchmarks, by name or from a user's file."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from ppce.cache import cached
from ppce.data.catalogue import fetch_data_set
from ppce.data.formats.benchmark_files import read_benchmark_file
from ppce.data.formats.text import lower_case
from ppce.data.sources import own_name, own_path
from ppce.support.errors import InputError
from ppce.support.files import PathLike, json_sha256

# How many items each was published with.
_PUBLISHED = {
    "men": 3000,
    "ws353": 353,
    "ws353-rel": 252,
    "ws353-sim": 203,
    "simlex999": 999,
    "rw": 2034,
    "rg65": 65,
    "mturk287": 287,
    "google": 19544,
    "msr": 8000,
    "semeval2012": 3218,
    "simverb3500": 3500,
    "mturk771": 771,
}
NAMES = tuple(_PUBLISHED)
EMBEDDED: tuple[str, ...] = ("ws353", "simlex999", "google")
# By the last column of the items.
_KINDS = {"score": "similarity", "category": "analogy", "relation": "relations"}


@dataclass(frozen=True, eq=False)
class Benchmark:
    """The columns of `items` depend on `kind`.

    - "similarity": word1, word2, score.
    - "analogy": a, b, c, d, category.
    - "relations": word1, word2, score, relation. A relation's prototypes have no score.
    """

    name: str
    kind: str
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


def load_benchmarks(benchmarks: BenchmarkLike | Iterable[BenchmarkLike]) -> list[Benchmark]:
    entries = [benchmarks] if isinstance(benchmarks, str | os.PathLike | Benchmark) else benchmarks
    # The user's own are read first, so that a slip in one is named before anything is downloaded.
    found = list(map(_own_or_name, entries))
    loaded: dict[str, Benchmark] = {}
    for benchmark in (_published(one) if isinstance(one, str) else one for one in found):
        first = loaded.setdefault(benchmark.name, benchmark)
        if first is not benchmark and first.checksum != benchmark.checksum:
            raise InputError(f"Two different benchmarks are called {benchmark.name}. Rename one.")
    if not loaded:
        raise InputError(f"No benchmark was given. Name a file or any of: {', '.join(NAMES)}.")
    return list(loaded.values())


def _own_or_name(entry: BenchmarkLike) -> Benchmark | str:
    if isinstance(entry, Benchmark):
        return entry
    if isinstance(entry, str) and entry.lower() in _PUBLISHED:
        return entry.lower()
    path = own_path(entry, "benchmark", NAMES)
    items = read_benchmark_file(path)
    return Benchmark(own_name(path.stem, NAMES), _KINDS[items.columns[-1]], items)


def _published(name: str) -> Benchmark:
    files = fetch_data_set(name)
    read = cached(read_benchmark_file, kind="contexts")  # Google's 19,544 rows take a second.
    items = _read_semeval(files) if name == "semeval2012" else read(files[0])
    if name == "men":  # Its words end in their part of speech.
        items = items.replace(r"-[nvj]$", "", regex=True)
    is_partial = len(items.dropna()) < _PUBLISHED[name]
    return Benchmark(name, _KINDS[items.columns[-1]], items, is_partial)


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

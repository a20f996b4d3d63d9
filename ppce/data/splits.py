"""Train, dev and test: as the user has them, or drawn by seed."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from ppce.support.errors import InputError, MissingFileError
from ppce.support.files import existing_file

SPLITS = ("train", "dev", "test")
HELD_OUT_SHARE = 0.15
# With fewer, ppce.probe cross-validates. From here on a drawn dev split has 150 examples, and 15
# fits for each setting would take minutes.
ENOUGH_FOR_DRAWN_SPLITS = 1000
HOW_DRAWN = "stratified and with seed"

_SPELLINGS = {
    "train": re.compile(r"tr|train(ing)?"),
    "dev": re.compile(r"va|dev(el|elopment)?|val(id|idation)?|eval|testa"),
    "test": re.compile(r"te|test(ing|b)?"),
}
_LARGEST_HELD_OUT_GROUP = 0.02
_EXAMPLES_PER_STRATUM = 25


def split_named(name: str) -> str | None:
    bare = re.sub(r"[ _-]?(set|data|split)$", "", name.lower())
    return next((split for split, pattern in _SPELLINGS.items() if pattern.fullmatch(bare)), None)


def split_in_name(name: str) -> str | None:
    """By the last word that is a split's: en_ewt-ud-dev.conllu, wnut17train.conll, myTest.csv."""
    words = [word for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) if len(word) > 2]
    return next(filter(None, map(split_named, reversed(words))), None)


def files_and_splits(data: Sequence[str]) -> tuple[dict[Path, str], list[str]]:
    """Each file's split, which is "" for a file alone; and notes on how they were told."""
    notes = []
    if len(data) == 1 and (folder := Path(data[0]).expanduser()).is_dir():
        inside = [file for file in sorted(folder.glob("[!.~]*")) if file.is_file()]
        files = [file for file in inside if split_in_name(file.name)]
        if not files:
            raise MissingFileError(f"No file in {folder} has train, dev or test in its name.")
        split, count = Counter(split_in_name(file.name) for file in files).most_common(1)[0]
        if count > 1:
            raise InputError(f"{folder} has {count} files for {split}. List those to use in data.")
        if others := [file.name for file in inside if file not in files]:
            notes.append(f"Not read, as their names have no split: {', '.join(others[:10])}.")
    else:
        files = list(dict.fromkeys(map(existing_file, data)))
    if len(files) == 1:
        return {files[0]: ""}, notes
    found = dict(zip(files, _splits_of(files), strict=True))
    names = [file.name for file in files]
    shown = names if len(set(names)) == len(names) else [f"{f.parent.name}/{f.name}" for f in files]
    pairs = zip(shown, found.values(), strict=True)
    return found, ["; ".join(f"{name} is {split}" for name, split in pairs) + ".", *notes]


def three_files(folder: Path, suffix: str) -> list[Path]:
    """The folder's train, dev and test file. Of several for a split, the one with that suffix."""
    found = []
    for split in SPLITS:
        files = [file for file in sorted(folder.glob("[!.]*")) if split_in_name(file.name) == split]
        found += (usual := [file for file in files if file.suffix.lower() == suffix] or files)
        if len(usual) != 1:
            raise MissingFileError(
                f"{folder} must be a folder with one file that has {split} in its name, such as "
                f"{split}{suffix}, and has {len(usual)}."
            )
    return found


def _splits_of(files: Sequence[Path]) -> list[str]:
    """By their names, their folders' or, if none says, by their order."""
    named = [split_in_name(file.name) or split_named(file.parent.name) for file in files]
    if all(named):
        return list(filter(None, named))
    by_order = {2: ["train", "test"], 3: list(SPLITS)}.get(len(files), [])
    if not by_order or any(n not in (None, own) for n, own in zip(named, by_order, strict=True)):
        raise InputError(
            f"It is unclear which split each of {', '.join(file.name for file in files)} is. Put "
            "train, dev or test in each name."
        )
    return by_order


def sample_size(split: str, sentences: int | None) -> int | None:
    """That many for training, and a quarter as many for each other split."""
    return sentences if split == "train" or sentences is None else math.ceil(sentences / 4)


def in_an_earlier_split(keys: np.ndarray, split: np.ndarray) -> np.ndarray:
    """For a dev example, whether its key is in train; for a test example, in train or dev."""
    order = pd.Series(split, dtype=object).map(dict(zip(SPLITS, range(3), strict=True)))
    return (order > order.groupby(pd.factorize(keys)[0]).transform("min")).to_numpy()


def strata(labels: np.ndarray, sentence: np.ndarray) -> np.ndarray:
    """By sentence: its rarest class, or where its mean number lies among all."""
    if labels.dtype.kind == "f":
        means = pd.Series(labels).groupby(sentence).mean()
        count = np.clip(len(means) // _EXAMPLES_PER_STRATUM, 1, 10)
        return np.ceil(count * means.rank(pct=True).fillna(0).to_numpy()).astype(int)
    names = pd.Series(labels).fillna("").str.lower()
    rarest_first = names.value_counts().sort_index().sort_values(kind="stable").index
    return pd.Series(rarest_first.get_indexer(names)).groupby(sentence).min().to_numpy()


def completed(
    given: np.ndarray, keys: np.ndarray, strata: np.ndarray, seed: int, *, by_group: bool = False
) -> tuple[np.ndarray, list[str]]:
    """`given` with those of the three splits that it lacks, and notes on them.

    Examples with one key stay together. They are copies or, with `by_group`, whole groups.
    """
    split, notes = np.where(given == "", "train", given).astype(object), []
    if "train" not in split:
        raise InputError("The data has no training split. Give one, or give one file alone.")
    if "dev" in split and "test" not in split:
        split[split == "dev"] = "test"
        notes.append("There is no test split, so your dev split serves as test.")
    if not (lacking := [name for name in SPLITS if name not in split]):
        return split, ["The splits are yours."]
    pool = split == "train"
    split[pool] = (_draw_groups if by_group else _draw)(keys[pool], strata[pool], lacking, seed)
    drawn = "Dev and test were drawn" if lacking[1:] else "Dev was drawn from train"
    how = f"{HOW_DRAWN} {seed}{', by whole groups' if by_group else ''}"
    return split, [*notes, f"{drawn}, {how}."]


def _draw(keys: np.ndarray, strata: np.ndarray, held_out: Sequence[str], seed: int) -> np.ndarray:
    """Each example's split: `HELD_OUT_SHARE` of each stratum for each of `held_out`, else train.

    Examples with the same key stay together, and their order makes no difference.
    """
    # A text that is much of the data would be most of a small split, so it stays in train.
    places = _places(keys, strata, seed, largest=max(1, _LARGEST_HELD_OUT_GROUP * len(keys)))
    number = (places / HELD_OUT_SHARE).astype(int).clip(upper=len(held_out))
    return _named(number, keys, held_out)


def _draw_groups(
    keys: np.ndarray, strata: np.ndarray, held_out: Sequence[str], seed: int
) -> np.ndarray:
    """As `_draw`, for groups of any size: each split takes the next ones until it has its share."""
    waiting = (
        _places(keys, strata, seed, largest=len(keys) / 2).sort_index().sort_values(kind="stable")
    )
    sizes, numbers = pd.Series(keys).value_counts()[waiting.index], []
    if len(sizes) < len(held_out):
        raise InputError(
            f"There are too few groups to hold some out: {len(set(keys)):,}, counting as one any "
            "that share a text. Give more or smaller groups, or splits of your own."
        )
    for number in range(len(held_out)):
        totals = sizes.cumsum().iloc[: len(sizes) - (len(held_out) - 1 - number)]
        count = 1 + int(np.abs(totals - HELD_OUT_SHARE * len(keys)).argmin())
        numbers.append(pd.Series(number, sizes.index[:count]))
        sizes = sizes.iloc[count:]
    return _named(pd.concat(numbers), keys, held_out)


def _places(keys: np.ndarray, strata: np.ndarray, seed: int, *, largest: float) -> pd.Series:
    """By key, a random place from 0 to 1, over which each stratum is spread evenly.

    Keys with more than `largest` examples have none, and nor has one key of each stratum, so that
    every class is trained on.
    """

    def chance(text: object) -> float:
        return int.from_bytes(hashlib.sha256(f"{seed}\n{text}".encode()).digest()[:6]) / 2**48

    groups = pd.Series(strata, index=keys).sort_values()
    copies = groups.index.value_counts()
    groups = groups[~groups.index.duplicated() & groups.index.isin(copies.index[copies <= largest])]
    by_stratum = pd.Series(groups.index.map(chance), groups.index, float).groupby(groups.to_numpy())
    rank = by_stratum.rank(method="first") - 1
    # The offset rounds each stratum's share up or down at random, so small ones are not left out.
    return (1 - (rank + groups.map(chance)) / by_stratum.transform("size"))[rank > 0]


def _named(numbers: pd.Series, keys: np.ndarray, held_out: Sequence[str]) -> np.ndarray:
    places = numbers.reindex(keys, fill_value=len(held_out)).to_numpy(int)
    return np.array([*reversed(held_out), "train"], dtype=object)[places]


def linked(keys: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each example's group, where groups that share a text are one, under the first one's name."""
    texts, (members, names) = pd.factorize(keys)[0], pd.factorize(groups, sort=True)
    size = len(names) + texts.max() + 1
    links = sparse.coo_array((np.ones(len(keys)), (members, len(names) + texts)), (size, size))
    parts = csgraph.connected_components(links, directed=False)[1][members]
    return np.asarray(names, object)[pd.Series(members).groupby(parts).transform("min")]

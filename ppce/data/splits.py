"""Train, dev and test: as the user has them, or drawn by seed."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ppce.errors import InputError

SPLITS = ("train", "dev", "test")
HELD_OUT_SHARE = 0.15

_NAMES = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation", "va", "testa"), "dev"),
    **dict.fromkeys(("test", "testing", "te", "testb"), "test"),
}


def split_named(name: str) -> str | None:
    return _NAMES.get(name.lower())


def split_in_name(file: Path) -> str | None:
    """By the last word of the name that is a split's: en_ewt-ud-dev.conllu, wnut17train.conll."""
    words = [word for word in re.findall(r"[a-z]+", file.name.lower()) if len(word) > 2]
    return next(filter(None, map(split_named, reversed(words))), None)


def splits_of_files(files: Sequence[Path]) -> list[str]:
    """By their names or, if no name says, by their order."""
    named = [split_in_name(file) for file in files]
    if all(named):
        return list(filter(None, named))
    by_order = {2: ["train", "test"], 3: list(SPLITS)}.get(len(files), [])
    if not by_order or any(
        name not in (None, own) for name, own in zip(named, by_order, strict=True)
    ):
        raise InputError(
            f"It is unclear which split each of {', '.join(file.name for file in files)} is. Put "
            "train, dev or test in each name."
        )
    return by_order


def draw(keys: Sequence[str], strata: np.ndarray, held_out: Sequence[str], seed: int) -> np.ndarray:
    """Each example's split: `HELD_OUT_SHARE` of each stratum for each of `held_out`, else train.

    Examples with the same key stay together, and their order makes no difference.
    """

    def chance(text: object) -> float:
        return int.from_bytes(hashlib.sha256(f"{seed}\n{text}".encode()).digest()[:6]) / 2**48

    groups = pd.Series(strata, index=keys).sort_values()
    groups = groups[~groups.index.duplicated()]
    by_stratum = pd.Series(groups.index.map(chance), groups.index).groupby(groups.to_numpy())
    rank = by_stratum.rank(method="first") - 1
    # The offset rounds each stratum's share up or down at random, so small ones are not left out.
    place = (rank + groups.map(chance)) / by_stratum.transform("size")
    number = ((1 - place) / HELD_OUT_SHARE).astype(int).clip(upper=len(held_out))
    number[rank == 0] = len(held_out)  # Every class is trained on.
    return np.array([*reversed(held_out), "train"], dtype=object)[number.loc[list(keys)].to_numpy()]

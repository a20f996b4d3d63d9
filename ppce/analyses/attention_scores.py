"""What each head attends to, and whether that is syntax. Maps are those of `word_maps`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from ppce.errors import InputError
from ppce.evaluation.bootstrap import ratio_by_group
from ppce.evaluation.significance import holm, mcnemar

STATISTICS = ("self", "previous", "next", "first-word", "start", "end", "punctuation", "entropy")
DIRECTIONS = ("dependent to head", "head to dependent")

_OFFSETS = np.array([sign * size for size in range(1, 11) for sign in (1, -1)])
_FEWEST_TO_CHOOSE_ON = 50
_FEWEST_TO_SCORE = 10


def statistics(attention: np.ndarray, is_punctuation: np.ndarray) -> np.ndarray:
    """(STATISTICS, layers, heads), summed over the attending words. Entropy is in nats."""
    among_words = attention[..., 1:-1]
    received = attention.sum(axis=2)
    return np.stack(
        [
            *(np.trace(among_words, offset, 2, 3) for offset in (0, -1, 1)),
            *(received[..., column] for column in (1, 0, -1)),
            received[..., 1:-1] @ is_punctuation.astype(np.float32),
            entr(attention).sum(axis=(2, 3)),
        ]
    )


def guessed_heads(attention: np.ndarray) -> np.ndarray:
    """(words, DIRECTIONS, layers, heads): the word that it attends to most, or that most attends
    to it; itself and special tokens aside. It is -1 where there is none."""
    others = attention[..., 1:-1] * (1 - np.eye(attention.shape[2], dtype=np.float32))
    guesses = [np.where(others.max(axis) > 0, others.argmax(axis), -1) for axis in (3, 2)]
    return np.stack(guesses).transpose(3, 0, 1, 2).astype(np.int16)


def best_heads(guesses: np.ndarray, words: pd.DataFrame) -> pd.DataFrame:
    """By relation, the head and the fixed offset that are best on train, each scored on test.

    `words` has each guess's `split`, `relation`, `position` and `head`, which is -1 at a root.
    """
    right = guesses == words["head"].to_numpy()[:, None, None, None]
    by_offset = (words["head"] - words["position"]).to_numpy()[:, None] == _OFFSETS
    counted = words[(words["head"] >= 0) & (words["relation"] != "punct")]
    groups = sorted(counted.groupby("relation"), key=lambda group: -len(group[1]))
    rows: dict[Any, dict[str, Any]] = {}
    for relation, own in [("all", counted), *groups]:
        train, test = (own.index[own["split"] == split] for split in ("train", "test"))
        if len(train) < _FEWEST_TO_CHOOSE_ON or len(test) < _FEWEST_TO_SCORE:
            continue
        best = np.unravel_index(right[train].sum(axis=0).argmax(), right.shape[1:])
        offset = by_offset[train].sum(axis=0).argmax()
        hits, baseline = right[test][:, *best], by_offset[test, offset]
        rows[relation] = {
            "layer": best[1] + 1,
            "head": best[2],
            "direction": DIRECTIONS[best[0]],
            **ratio_by_group(hits, np.ones(len(test)), words.loc[test, "sentence"].to_numpy()),
            "offset": _OFFSETS[offset],
            "baseline": baseline.mean(),
            "p": mcnemar(hits, baseline),
        }
    if not rows:
        raise InputError("Too few words have a head to choose attention heads. Raise sentences.")
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.assign(p=holm(table["p"]))

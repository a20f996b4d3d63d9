"""Class numbers for tags, and Hewitt and Liang's (2019) control task."""

import numpy as np
import pandas as pd

from ppce.support.errors import InputError


def number_labels(tags: np.ndarray, train: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The training tags, sorted, and each token's number. An unseen tag is -1: always wrong."""
    classes = sorted(set(tags[train]))
    if len(classes) < 2:
        raise InputError(f"Every training token has the tag {classes[0]!r}. Choose other tags.")
    return classes, pd.Index(classes).get_indexer(tags).astype(np.int64)


def control_labels(
    words: np.ndarray, labels: np.ndarray, train: np.ndarray, *, seed: int
) -> np.ndarray:
    """One label for each word type, drawn from the training distribution, in every split."""
    numbers, types = pd.factorize(words, sort=True)
    return np.random.default_rng(seed).choice(labels[train], size=len(types))[numbers]


def share_seen(words: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    """Of test tokens, those whose type is in training: about the control task's ceiling."""
    return float(pd.Index(words[test]).isin(words[train]).mean())

"""The online code of Voita and Titov (2020)."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

_SHARES = np.array([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100]) / 100


def online_code(
    rows: np.ndarray, classes: int, bits: Callable[[np.ndarray, np.ndarray], float], *, seed: int
) -> tuple[float, float]:
    """The bits that the labels of `rows` cost, and the compression: the uniform code's over those.

    `bits(seen, block)` trains on `seen`, and returns what the labels of `block` then cost.
    """
    order = np.random.default_rng(seed).permutation(rows)
    ends = np.unique(np.maximum(1, (_SHARES * len(rows)).astype(int)))
    length = ends[0] * np.log2(classes) + sum(
        bits(order[:a], order[a:b]) for a, b in pairwise(ends)
    )
    return float(length), float(len(rows) * np.log2(classes) / length)

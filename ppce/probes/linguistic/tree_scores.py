"""Hewitt and Manning's (2019) scores of predicted tree distances and depths."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import rankdata

from ppce.data.trees import Tree
from ppce.evaluation.estimate import Estimate

_LENGTHS = range(5, 51)


def spanning_tree(distances: np.ndarray, left_out: np.ndarray) -> set[tuple[int, int]]:
    """The edges (i < j) of the minimum spanning tree of the other words."""
    words = np.flatnonzero(~left_out)
    # SciPy takes a distance of 0 for no edge. Adding 1 to all of them changes no tree's rank.
    costs = np.triu(distances[np.ix_(words, words)].astype(np.float64) + 1, k=1)
    first, second = minimum_spanning_tree(costs).nonzero()
    return set(zip(words[first].tolist(), words[second].tolist(), strict=True))


def uuas(predicted: Iterable[np.ndarray], trees: Sequence[Tree], groups: Any = None) -> Estimate:
    """The share of undirected edges found, punctuation aside. Whole `groups` are resampled."""
    counts = []
    for distances, tree in zip(predicted, trees, strict=True):
        guess, gold = (
            spanning_tree(one, tree.is_punctuation) for one in (distances, tree.distances)
        )
        counts.append((len(guess & gold), len(gold)))
    found, edges = np.transpose(counts)
    return Estimate.of_ratio(found, edges, groups)


def root_accuracy(depths: Iterable[np.ndarray], trees: Sequence[Tree]) -> float:
    """How often the shallowest word is the root, punctuation aside."""
    hits = [
        tree.heads[np.where(tree.is_punctuation, np.inf, guess).argmin()] == -1
        for guess, tree in zip(depths, trees, strict=True)
        if not tree.is_punctuation.all()
    ]
    return float(np.mean(hits))


def _spearman_of_rows(guess: np.ndarray, gold: np.ndarray) -> np.ndarray:
    a, b = (rankdata(np.atleast_2d(x), axis=1) - (x.shape[-1] + 1) / 2 for x in (guess, gold))
    spread = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
    return np.vecdot(a, b) / np.where(spread > 0, spread, np.inf)  # A constant earns 0.


def spearman_by_length(predicted: Iterable[np.ndarray], gold: Iterable[np.ndarray]) -> float:
    """DSpr, of each word's distances, or NSpr, of each sentence's depths.

    Averaged within each length, and then over the lengths from 5 to 50.
    """
    rows = [
        (len(truth), rho)
        for guess, truth in zip(predicted, gold, strict=True)
        if len(truth) in _LENGTHS
        for rho in _spearman_of_rows(guess, truth)
    ]
    table = pd.DataFrame(rows, columns=["length", "rho"], dtype=float)
    return float(table.groupby("length")["rho"].mean().mean())

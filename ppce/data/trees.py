"""A dependency tree as numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ppce.data.treebanks import Token
from ppce.support.errors import InputError


class Tree(NamedTuple):
    """`heads` is -1 at the root. `distances` is (words, words), in edges; the root's depth is 0."""

    heads: np.ndarray
    depths: np.ndarray
    distances: np.ndarray
    is_punctuation: np.ndarray


def tree_of(sentence: Sequence[Token]) -> Tree:
    count = len(sentence)
    heads = np.array([int(t.head) - 1 if t.head.isdecimal() else count for t in sentence])
    edges = sparse.csr_array(heads[:, None] == np.arange(count), dtype=float)
    distances = csgraph.dijkstra(edges, directed=False)
    # With one root there are too few edges for a circle, unless some words are cut off.
    if (heads == -1).sum() != 1 or np.isinf(distances).any():
        text = " ".join(token.form for token in sentence)[:60]
        raise InputError(f"The heads of “{text}” are not a tree with one root. Correct them.")
    distances = distances.astype(np.int16)
    is_punctuation = np.array([token.upos == "PUNCT" for token in sentence])
    return Tree(heads, distances[heads.argmin()], distances, is_punctuation)

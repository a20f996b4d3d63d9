"""A dependency tree as numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
    above = np.eye(count, dtype=np.float32)  # Each word's ancestors, and itself.
    words, ancestors = np.arange(count), heads
    is_tree = heads.max() < count and (heads == -1).sum() == 1
    for _ in range(count if is_tree else 0):
        words, ancestors = words[ancestors >= 0], ancestors[ancestors >= 0]
        if not len(words):
            break
        above[words, ancestors] = 1
        ancestors = heads[ancestors]
    if len(words):
        text = " ".join(token.form for token in sentence)[:60]
        raise InputError(f"The heads of “{text}” are not a tree with one root. Correct them.")
    sizes = above.sum(axis=1)
    distances = sizes + sizes[:, None] - 2 * above @ above.T
    is_punctuation = np.array([token.upos == "PUNCT" for token in sentence])
    return Tree(heads, (sizes - 1).astype(np.int16), distances.astype(np.int16), is_punctuation)

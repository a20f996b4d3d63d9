"""`ppce.evaluation.attention_scores` of release 0.1. Notebook 16 now has its own statistics."""

import numpy as np
from scipy.special import entr

from ppce.analyses.attention_scores import DIRECTIONS, best_heads, guessed_heads

__all__ = ["DIRECTIONS", "STATISTICS", "best_heads", "guessed_heads", "statistics"]

STATISTICS = ("self", "previous", "next", "first-word", "start", "end", "punctuation", "entropy")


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

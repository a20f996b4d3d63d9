"""`ppce.evaluation.language_loss` of release 0.1. Notebook 16 now prunes by itself."""

from typing import Any

import numpy as np

from ppce.analyses.language_loss import all_heads, exercises, gate_gradients, gated, mean_loss

__all__ = ["all_heads", "exercises", "gated", "head_importance", "mean_loss", "pruned"]


def head_importance(model: Any, blanks: Any, kept: np.ndarray) -> np.ndarray:
    sizes = np.abs(gate_gradients(model, blanks, kept)).mean(axis=0) * kept
    norms = np.linalg.norm(sizes, axis=1, keepdims=True)
    return sizes / np.where(norms > 0, norms, 1)


def pruned(kept: np.ndarray, importance: np.ndarray, share: float) -> np.ndarray:
    order = np.argsort(np.where(kept, importance, -np.inf), axis=None, kind="stable")
    left = kept.copy()
    left.flat[order[: round(share * kept.size)]] = False
    return left

"""Rank neurons by a probe's weights or by class means, and test a ranking by ablation."""

from typing import Any

import numpy as np

from ppce.embeddings.features import blocks


def _mass_before(weights: np.ndarray) -> np.ndarray:
    """For each class and neuron, the share of the class's |weights| held by larger ones."""
    sizes = np.abs(weights).astype(np.float64)
    order = np.argsort(-sizes, axis=1, kind="stable")
    ordered = np.take_along_axis(sizes, order, axis=1)
    before = (np.cumsum(ordered, axis=1) - ordered) / ordered.sum(axis=1, keepdims=True)
    return np.take_along_axis(before, np.argsort(order, axis=1), axis=1)


def top_neurons(weights: np.ndarray, mass: float) -> np.ndarray:
    """For each class, the fewest neurons that hold `mass` of its |weights|; united."""
    return np.flatnonzero(_mass_before(weights).min(axis=0) < mass)


def rank_by_weights(weights: np.ndarray) -> np.ndarray:
    """All neurons, in the order in which they enter `top_neurons` as the mass grows."""
    largest = np.abs(weights).max(axis=0)  # Each class's first neuron enters at once: a tie.
    return np.lexsort((-largest, _mass_before(weights).min(axis=0)))


def rank_by_class_means(features: Any, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The probeless ranking (Antverg and Belinkov, 2022): by the summed gaps of class means."""
    classes, counts = np.unique(labels[rows], return_counts=True)
    sums: Any = 0
    for block in blocks(rows):
        members = (labels[block] == classes[:, None]).astype(np.float32)
        sums += (members @ features[block]).astype(np.float64)
    means = sums / counts[:, None]
    gaps = sum(np.abs(means[:index] - mean).sum(axis=0) for index, mean in enumerate(means))
    return np.argsort(-np.asarray(gaps), kind="stable")


def predict(features: Any, rows: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [(features[block] @ weights.T + bias).argmax(1) for block in blocks(rows)]
    )


def keep_only(weights: np.ndarray, neurons: np.ndarray) -> np.ndarray:
    """Weights that see zero in every other neuron."""
    kept = np.zeros_like(weights)
    kept[:, neurons] = weights[:, neurons]
    return kept


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """The share of one set of neurons that is also in another of the same size."""
    return len(np.intersect1d(first, second)) / len(first)

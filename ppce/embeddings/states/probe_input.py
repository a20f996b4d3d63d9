"""A probe's input: all layers' token states side by side, post-processed a batch at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ppce.embeddings.states.states import States
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method
from ppce.postprocess.stages import Affine
from ppce.postprocess.transformer import Postprocessor, fit_method
from ppce.support.errors import InputError
from ppce.support.layers import check_layers

_MAX_BYTES_HELD = 2.1e9


class Features:
    """`features[rows]` is (rows, neurons) in float32. Each layer's method is fitted on `train`.

    Neuron `n` is number `n % dim` of layer `layers[n // dim]`.
    """

    def __init__(
        self, tokens: States, method: Method, *, train: np.ndarray, labels: Any = None
    ) -> None:
        # Without the model's name and settings, which would count in the cache's keys.
        self.by_layer, self.layers, self.dim = tokens.by_layer, tokens.layers, tokens.dim
        self.method, self.train = method, train
        self.labels = None if labels is None else labels[train]

    def layer_of(self, neurons: np.ndarray) -> np.ndarray:
        return np.asarray(self.layers)[np.asarray(neurons) // self.dim]

    def neuron_at(self, layer: int, number: int) -> int:
        check_layers([layer], self.layers)
        if not 0 <= number < self.dim:
            raise InputError(f"There is no neuron {number}. Choose from 0 to {self.dim - 1}.")
        return self.layers.index(layer) * self.dim + number

    @cached_property
    def _transforms(self) -> list[Any]:
        layers = self.by_layer.values()
        return [fit_method(self.method, states[self.train], self.labels) for states in layers]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), len(self.layers), self.dim), np.float32)
        for place, states in enumerate(self.by_layer.values()):
            processed = _quickly_applied(self._transforms[place], states.take(rows, axis=0))
            if processed.shape[1] != self.dim:
                raise InputError(f"{self.method!r} must keep a layer's {self.dim} neurons.")
            found[:, place] = processed
        return found.reshape(len(rows), -1)

    def read(self, rows: np.ndarray, neurons: np.ndarray) -> np.ndarray:
        """Only those neurons, which are distinct and in ascending order."""
        found = self[rows]
        return found if len(neurons) == found.shape[1] else found.take(neurons, axis=1)


def _quickly_applied(transform: Any, states: np.ndarray) -> np.ndarray:
    """A training reads each row many times, so raw and z-score skip `applied`'s float64 copies."""
    match transform:
        case Postprocessor(stages_=[]):
            return states
        case Postprocessor(stages_=[Affine(mixes_columns=False) as stage]):
            return states * stage.scale.astype(np.float32) + stage.offset.astype(np.float32)
    return applied(transform, states)


class Held:
    """`held[rows]` is `read(rows)`, of `count` rows. If all fit in memory, they are read once."""

    def __init__(self, read: Callable[[Any], np.ndarray], count: int) -> None:
        self._read, self._count = read, count

    @cached_property
    def _in_memory(self) -> np.ndarray | None:
        (first,) = self._read(np.array([0]))
        if self._count * first.nbytes > _MAX_BYTES_HELD:
            return None
        held = np.empty((self._count, len(first)), first.dtype)
        for block in blocks(np.arange(self._count)):
            held[block] = self._read(block)
        return held

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._read(rows) if self._in_memory is None else self._in_memory[rows]


def blocks(rows: np.ndarray, size: int = 1024) -> list[np.ndarray]:
    """Even parts of at most `size`."""
    return np.array_split(rows, -(-len(rows) // size))

"""A probe's input: all layers' token states side by side, post-processed a batch at a time."""

from functools import cached_property
from typing import Any

import numpy as np

from ppce.embeddings.states.token_states import TokenStates
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method, method_name
from ppce.postprocess.stages import Affine
from ppce.postprocess.transformer import Postprocessor, fit_method
from ppce.support.errors import InputError, check_layers

_ROWS_PER_BLOCK = 1024
MAX_BYTES_HELD = 2.1e9


class Features:
    """`features[rows]` is (rows, neurons) in float32. Each layer's method is fitted on `train`.

    Neuron `n` is number `n % dim` of layer `layers[n // dim]`.
    """

    def __init__(
        self, tokens: TokenStates, method: Method, *, train: np.ndarray, labels: Any = None
    ) -> None:
        # Without the model's name and settings, which would count in the cache's keys.
        self.by_layer, self.layers, self.dim = tokens.by_layer, tokens.layers, tokens.dim
        self.method, self.train = method, train
        self.labels = None if labels is None else labels[train]
        self.count, self.width = len(tokens), len(self.layers) * self.dim

    def layer_of(self, neurons: np.ndarray) -> np.ndarray:
        return np.asarray(self.layers)[np.asarray(neurons) // self.dim]

    def neuron_at(self, layer: int, number: int) -> int:
        check_layers([layer], self.layers)
        if not 0 <= number < self.dim:
            raise InputError(f"There is no neuron {number}. Choose from 0 to {self.dim - 1}.")
        return self.layers.index(layer) * self.dim + number

    @cached_property
    def _steps(self) -> list[Any]:
        if isinstance(self.method, str) and method_name(self.method) == "raw":
            return []
        layers = self.by_layer.values()
        return [fit_method(self.method, states[self.train], self.labels) for states in layers]

    @cached_property
    def _per_neuron(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The scale and offset of every neuron, if the method is no more than that."""
        if not all(
            isinstance(step, Postprocessor) and len(step.stages_) == 1 for step in self._steps
        ):
            return None
        stages = [step.stages_[0] for step in self._steps]
        if not all(isinstance(stage, Affine) and not stage.mixes_columns for stage in stages):
            return None
        scale = np.concatenate([stage.scale for stage in stages], dtype=np.float32)
        return scale, np.concatenate([stage.offset for stage in stages], dtype=np.float32)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.read(rows, np.arange(self.width))

    def read(self, rows: np.ndarray, neurons: np.ndarray) -> np.ndarray:
        """(rows, neurons). One layer's part at a time stays in the processor's cache."""
        found = np.empty((len(rows), len(neurons)), np.float32)
        in_order = np.array_equal(neurons, np.arange(self.width))
        for index, layer in enumerate(self.by_layer.values()):
            if not len(places := np.flatnonzero(neurons // self.dim == index)):
                continue
            states, own = layer.take(rows, axis=0), neurons[places]
            if self._steps and self._per_neuron is None:
                states = applied(self._steps[index], states)
                if states.shape != (len(rows), self.dim):
                    raise InputError(f"{self.method!r} must keep a layer's {self.dim} neurons.")
            states = states if in_order else states.take(own % self.dim, axis=1)
            if self._steps and self._per_neuron is not None:
                states *= self._per_neuron[0][own]
                states += self._per_neuron[1][own]
            found[:, slice(own[0], own[-1] + 1) if in_order else places] = states
        return found


class Columns:
    """Some neurons of `features`. Once read they stay in memory if they fit, to train faster."""

    def __init__(self, features: Features, neurons: np.ndarray) -> None:
        self._features, self._neurons = features, neurons

    @cached_property
    def _held(self) -> np.ndarray:
        held = np.empty((self._features.count, len(self._neurons)), np.float32)
        for block in blocks(np.arange(len(held))):
            held[block] = self._features.read(block, self._neurons)
        return held

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        fits = 4 * self._features.count * len(self._neurons) <= MAX_BYTES_HELD
        return self._held[rows] if fits else self._features.read(rows, self._neurons)


def blocks(rows: np.ndarray, size: int = _ROWS_PER_BLOCK) -> list[np.ndarray]:
    """Even parts of at most `size`."""
    return np.array_split(rows, -(-len(rows) // size))

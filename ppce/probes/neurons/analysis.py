"""Which neurons hold a property of words: fit probes on them, and ablate them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ppce.cache import cached
from ppce.embeddings.states.probe_input import Features, Held, blocks
from ppce.embeddings.states.states import States
from ppce.postprocess.methods import Method
from ppce.probes.linguistic.tags import Tags
from ppce.probes.neurons.penalty_path import NeuronProbe, fit_elastic_net, outputs_of
from ppce.probes.training.adam_probe import train_adam_probe
from ppce.probes.training.schedule import Schedule
from ppce.support.errors import InputError, unknown

_PENALTIES = (0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)


class NeuronAnalysis:
    """All layers' neurons side by side, after one method, and the tags to predict from them.

    Each layer's `method` is fitted on the training words. The neurons are numbered through the
    layers, up to `width`; `features.layer_of` and `features.neuron_at` convert. Fits are cached.

    >>> analysis = NeuronAnalysis(ppce.states(model, bank), Tags.read(bank), method="zscore")
    >>> probe = analysis.fit()
    >>> analysis.score(probe, keep=rank_by_weights(probe.weights)[:500])
    """

    def __init__(self, states: States, tags: Tags, *, method: Method = "raw") -> None:
        if len(states) != len(tags.values):
            raise InputError(
                f"There are {len(states):,} states for {len(tags.values):,} tags. "
                "Take both from the same treebank."
            )
        self.tags = tags
        self.features = Features(states, method, train=tags.rows["train"], labels=tags.values)
        self.width = len(states.layers) * states.dim
        # Numbers are fitted as z-scores, so that their unit changes no penalty's meaning.
        self._fitted, self._centre, self._scale = tags, 0.0, 1.0
        if tags.are_numbers:
            seen = tags.values[tags.rows["train"]]
            self._centre, self._scale = float(seen.mean()), float(seen.std()) or 1.0
            self._fitted = replace(tags, values=(tags.values - self._centre) / self._scale)

    def fit(
        self,
        *,
        neurons: Iterable[int] | None = None,
        penalties: Iterable[float] | None = None,
        tolerance: float = 0.01,
    ) -> NeuronProbe:
        """A converged elastic net, with the strongest penalty that dev can't tell from the best.

        Args:
            neurons: Those that it may read; all by default.
            penalties: Those to try, from the strongest down until the loss on dev levels off. By
                default they run from 0.3 to 0.00001. They are relative to the median neuron's
                standard deviation, so a change of the states' unit changes nothing.
            tolerance: How far from the minimum it may stop, as a share of the L1 penalty. 0.2 is
                enough for a score. A penalty that does not get that near gives way to a stronger.
        """
        penalties = sorted(map(float, set(_PENALTIES if penalties is None else penalties)))[::-1]
        if not penalties or not all(0 < value < np.inf for value in [*penalties, tolerance]):
            raise InputError("Give at least one penalty. Penalties and tolerance must be above 0.")
        chosen = self._checked(neurons)
        read = partial(self.features.read, neurons=chosen)
        probe = cached(fit_elastic_net, kind="trainings")(read, self._fitted, penalties, tolerance)
        pull = np.zeros(self.width, np.float32)
        pull[chosen] = probe.pull
        return self._on_all_neurons(replace(probe, pull=pull), chosen)

    def fit_adam(
        self,
        *,
        neurons: Iterable[int] | None = None,
        l1: float = 1e-5,
        l2: float = 1e-5,
        epochs: int = 10,
        learning_rate: float = 1e-3,
        seed: int = 0,
        device: Any = None,
    ) -> NeuronProbe:
        """A probe by NeuroX's recipe: Adam on the loss + l1 * sum |W| + l2 * ||W||.

        It is that of the best epoch on dev. `seed` orders the batches; `neurons` is as for `fit`.
        """
        chosen = self._checked(neurons)
        _, found = train_adam_probe(
            Held(partial(self.features.read, neurons=chosen), len(self.tags.values)),
            self._fitted.values,
            self.tags.rows,
            dim=len(chosen),
            # The norm itself, not its square, as in NeuroX.
            penalty=lambda probe: l1 * probe[1].weight.abs().sum() + l2 * probe[1].weight.norm(),
            schedule=Schedule(epochs=epochs, batch_size=512, learning_rate=learning_rate),
            seed=seed,
            device=device,
        )
        return self._on_all_neurons(NeuronProbe(found["1.weight"], found["1.bias"]), chosen)

    def score(
        self,
        probe: NeuronProbe,
        *,
        split: str = "test",
        keep: Iterable[int] | None = None,
        rest: str = "mean",
    ) -> float:
        """The probe's accuracy on a split or, for numbers, its R².

        With `keep`, every other neuron is ablated: set to its training "mean", or to "zero".
        """
        if rest not in ("mean", "zero"):
            raise unknown("rest", rest, ["mean", "zero"])
        if split not in self.tags.rows:
            raise unknown("split", split, self.tags.rows)
        is_kept = np.isin(range(self.width), self._checked(keep))
        weights, bias = np.where(is_kept, probe.weights, 0), probe.bias
        if keep is not None and rest == "mean":
            bias = bias + (probe.weights - weights) @ self._training_mean
        outputs = outputs_of(self.features.__getitem__, self.tags.rows[split], weights, bias)
        return self.tags.score(outputs, split)

    def probeless_ranking(self) -> np.ndarray:
        """All neurons, by the summed gaps between the classes' means (Antverg and Belinkov, 2022).

        For numbers it is by covariance, which ranks zeros and ones as two classes would be.
        """
        tags = self.tags.values[self.tags.rows["train"]]
        if self.tags.are_numbers:
            scores = np.abs(_weighted_sum(self.features, tags - tags.mean()))
        else:
            members = tags == np.unique(tags)[:, None]
            means = _weighted_sum(self.features, members) / members.sum(axis=1, keepdims=True)
            scores = sum(np.abs(means - mean).sum(axis=0) for mean in means)
        return np.argsort(-scores, kind="stable")

    @cached_property
    def _training_mean(self) -> np.ndarray:
        count = len(self.features.train)
        return _weighted_sum(self.features, np.ones(count)) / count

    def _on_all_neurons(self, probe: NeuronProbe, neurons: np.ndarray) -> NeuronProbe:
        """A fit on some neurons, as a probe that reads them all and answers in the tags' unit."""
        weights = np.zeros((len(probe.weights), self.width), np.float32)
        weights[:, neurons] = self._scale * probe.weights
        return replace(probe, weights=weights, bias=self._centre + self._scale * probe.bias)

    def _checked(self, neurons: Iterable[int] | None) -> np.ndarray:
        if neurons is None:
            return np.arange(self.width)
        numbers = np.unique(list(neurons))
        if numbers.dtype.kind not in "iu" or numbers[0] < 0 or numbers[-1] >= self.width:
            raise InputError(f"Give one or more neurons, as numbers from 0 to {self.width - 1}.")
        return numbers


@cached
def _weighted_sum(features: Features, weights: np.ndarray) -> Any:
    """`weights @ features[train]` in float64, a block of the training words at a time."""
    parts = blocks(np.arange(len(features.train)))
    return sum(weights[..., part].astype(float) @ features[features.train[part]] for part in parts)

"""Which neurons hold a property of words: fit probes on them, and ablate them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ppce.cache import cached
from ppce.embeddings.states.probe_input import Features, blocks
from ppce.embeddings.states.token_states import TokenStates
from ppce.postprocess.methods import Method
from ppce.probes.linguistic.tags import Tags
from ppce.probes.neurons.fitting import (
    PENALTIES,
    RANKING_TOLERANCE,
    NeuronProbe,
    fit_by_adam,
    fit_elastic_net,
    outputs_of,
)
from ppce.probes.neurons.ranking import keep_only, rank_by_class_means, rank_by_covariance
from ppce.support.errors import InputError, unknown


class NeuronAnalysis:
    """All layers' neurons side by side, after one method, and the tags to predict from them.

    Each layer's `method` is fitted on the training words. The neurons are numbered through the
    layers, up to `width`; `features.layer_of` and `features.neuron_at` convert. Fits are cached.

    >>> analysis = NeuronAnalysis(ppce.states(model, bank), Tags.read(bank), method="zscore")
    >>> probe = analysis.fit()
    >>> analysis.score(probe, keep=rank_by_weights(probe.weights)[:500])
    """

    def __init__(self, states: TokenStates, tags: Tags, *, method: Method = "raw") -> None:
        if len(states) != len(tags.values):
            raise InputError(
                f"There are {len(states):,} states for {len(tags.values):,} tags. "
                "Take both from the same treebank."
            )
        # Without the model's name and settings, which would count in the cache's keys.
        plain = TokenStates(states.by_layer, states.lengths)
        self.tags = tags
        self.features = Features(plain, method, train=tags.rows["train"], labels=tags.values)
        self.width = self.features.width

    def __repr__(self) -> str:
        return f"<NeuronAnalysis: {self.width:,} neurons, {self.features.method}>"

    def fit(
        self,
        *,
        neurons: Iterable[int] | None = None,
        penalties: Iterable[float] | None = None,
        tolerance: float = RANKING_TOLERANCE,
    ) -> NeuronProbe:
        """A converged elastic net, with the strongest penalty that dev can't tell from the best.

        Args:
            neurons: Those that it may read; all by default.
            penalties: Those to try, from the strongest down until the loss on dev levels off. By
                default they run from 0.3 to 0.00001. They are relative to the median neuron's
                standard deviation, so a change of the states' unit changes nothing.
            tolerance: How far from the minimum it may stop, as a share of the L1 penalty. There is
                a warning if it does not get that near. 0.2 is enough for a score.
        """
        penalties = sorted(set(PENALTIES if penalties is None else penalties))
        if not penalties or not all(0 < value < np.inf for value in [*penalties, tolerance]):
            raise InputError("Give at least one penalty. Penalties and tolerance must be above 0.")
        if not self.tags.are_numbers and (self.tags.values[self.tags.rows["dev"]] < 0).all():
            raise InputError("No dev word has a tag that training has. Check the tags of both.")
        fit = cached(fit_elastic_net, kind="trainings")
        return fit(self.features, self.tags, self._checked(neurons), penalties, tolerance)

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
        recipe = {"l1": l1, "l2": l2, "epochs": epochs, "learning_rate": learning_rate}
        fit = cached(fit_by_adam, kind="trainings")
        chosen = self._checked(neurons)
        return fit(self.features, self.tags, chosen, seed=seed, device=device, **recipe)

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
        weights, bias = probe.weights, probe.bias
        if (kept := self._checked(keep)) is not None:
            weights = keep_only(probe.weights, kept)
            if rest == "mean":
                bias = bias + (probe.weights - weights) @ self._training_mean
        outputs = outputs_of(self.features, self.tags.rows[split], weights, bias)
        return self.tags.score(outputs, split)

    def probeless_ranking(self) -> np.ndarray:
        """All neurons, by the gaps between the classes' means or by covariance with the number."""
        rank = rank_by_covariance if self.tags.are_numbers else rank_by_class_means
        return cached(rank)(self.features, self.tags.values, self.tags.rows["train"])

    @cached_property
    def _training_mean(self) -> np.ndarray:
        rows = self.tags.rows["train"]
        sums = [self.features[block].sum(axis=0, dtype=np.float64) for block in blocks(rows)]
        return np.sum(sums, axis=0) / len(rows)

    def _checked(self, neurons: Iterable[int] | None) -> np.ndarray | None:
        if neurons is None:
            return None
        numbers = np.unique(list(neurons))
        if numbers.dtype.kind not in "iu" or numbers[0] < 0 or numbers[-1] >= self.width:
            raise InputError(f"Give one or more neurons, as numbers from 0 to {self.width - 1}.")
        return numbers

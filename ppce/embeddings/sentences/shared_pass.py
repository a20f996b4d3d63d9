"""One cached pass of a model that serves many embedders."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from sklearn.utils import gen_batches

from ppce.cache import cached
from ppce.embeddings import cached_passes
from ppce.embeddings.sentences.embedder import Embedder
from ppce.embeddings.sentences.plan import LayerPooling, Plan, idf_of
from ppce.models.encoder import LazyEncoder
from ppce.models.texts import Reading, TextReader, View
from ppce.support.errors import InputError, unknown

_TEXTS_PER_BLOCK = 8192


class SharedPass:
    """The states of some texts, from which many embedders are fitted with no further pass.

    It serves the `embedders` given, and any other that has one of their templates, poolings and
    weights and some of their layers. The mix and the method are free. The model runs once for each
    template, when that is first needed, and the states stay in the cache.

    Args:
        embedders: Those whose states are kept.
        texts: The texts to encode.
        corpus: Other texts, which the embedders can be fitted on in place of `texts`.
        queries: For a search. The other texts are then read as documents.

    Example:
        >>> usual = ppce.Embedder("bert-base-uncased")
        >>> shared = SharedPass([usual.with_options(layers="all")], texts)
        >>> vectors = shared.encode(usual.with_options(layers=[1, 12], method="whiten:256"))
    """

    def __init__(
        self,
        embedders: Iterable[Embedder],
        texts: Sequence[str],
        *,
        corpus: Sequence[str] | None = None,
        queries: Sequence[str] = (),
    ) -> None:
        self._served = [(_model_and_prompts(one), one._plan) for one in embedders]
        self._to_fit = {"task": list(texts)} | ({} if corpus is None else {"corpus": list(corpus)})
        self._queries = list(queries)
        self._passes: dict[object, dict[tuple[int, LayerPooling, str], np.ndarray]] = {}

    def fit(self, embedder: Embedder, *, fit_on: str = "task") -> Embedder:
        """A fitted copy of the embedder. `fit_on` is "task" for the `texts`, or "corpus"."""
        if fit_on not in self._to_fit:
            raise unknown("fit_on", fit_on, self._to_fit)
        fitted, plan = embedder.with_options(), embedder._plan
        plan = plan.with_idf(self._to_fit[fit_on], cached(idf_of))
        fitted.plan_ = plan.fitted(lambda: self._pooled(embedder, fit_on, fit_on))
        return fitted

    def encode(self, embedder: Embedder, *, fit_on: str = "task") -> np.ndarray:
        """The fitted embedder's vectors of the texts, and below them those of any queries."""
        plan = self.fit(embedder, fit_on=fit_on).plan_
        names = ["task", "queries"] if self._queries else ["task"]
        blocks = (block for name in names for block in self._pooled(embedder, name, fit_on))
        return np.concatenate(list(map(plan.vectors, blocks)))

    def _pooled(self, embedder: Embedder, name: str, fit_on: str) -> Iterator[np.ndarray]:
        """As `Plan.pooled`, for the texts of that `name`, with the idf of the texts `fit_on`."""
        key, plan = _model_and_prompts(embedder), embedder._plan
        alike = [served for its_key, served in self._served if its_key == key]
        if alike and (key, name) not in self._passes:
            self._passes[key, name] = self._run(alike, name)
        states = self._passes.get((key, name), {})
        wanted = [(*part, fit_on) for part in zip(plan.layers, plan.poolings, strict=True)]
        if not states.keys() >= set(wanted):
            raise InputError(f"This pass lacks the states of {embedder}. Add it to the embedders.")
        for rows in gen_batches(len(states[wanted[0]]), _TEXTS_PER_BLOCK):
            yield np.stack([states[part][rows] for part in wanted], axis=1)

    def _run(self, plans: list[Plan], name: str) -> dict[tuple[int, LayerPooling, str], np.ndarray]:
        """One pass over the texts of that `name`: (texts, dim) by layer, pooling and `fit_on`."""
        encoder, readings = plans[0].encoder, plans[0].readings
        texts = self._to_fit.get(name, self._queries)
        role = "query" if name == "queries" else "document" if self._queries else "text"
        layers = sorted({layer for plan in plans for layer in plan.layers})
        # A weighted mean is kept once for each set of texts that may give its weights.
        fits = [name] if name == "corpus" else self._to_fit
        kept_as = {
            (pooling, fit_on): (pooling, fit_on if pooling.is_weighted else "")
            for plan in plans
            for pooling in plan.poolings
            for fit_on in fits
        }
        kept = sorted(set(kept_as.values()))
        views = [
            pooling.view(cached(idf_of)(encoder, readings, self._to_fit[fit]) if fit else None)
            for pooling, fit in kept
        ]
        by_layer = _cached_states(encoder, readings[role], texts, layers, views)
        return {
            (layer, *asked): by_layer[layer][kept.index(stored) :: len(kept)]
            for asked, stored in kept_as.items()
            for layer in layers
        }


def _model_and_prompts(embedder: Embedder) -> tuple[object, ...]:
    """What embedders must have in common to share a pass."""
    return *embedder._plan.readings.values(), embedder._opened


def _cached_states(
    encoder: LazyEncoder, reading: Reading, texts: list[str], layers: list[int], views: list[View]
) -> dict[int, np.ndarray]:
    """For each layer (texts x views, dim), mapped from the disk."""

    def states_of(some: list[str], its_layers: list[int]) -> Iterable[np.ndarray]:
        blocks = TextReader(encoder, reading).pooled(some, its_layers, views)
        return (states for block in blocks for states in block)

    makers = (_cached_states, cached_passes.model_key(encoder), reading, views)
    shape = (len(texts) * len(views), encoder.dim)
    return cached_passes.stored_states(states_of, texts, *makers, layers=layers, shape=shape)

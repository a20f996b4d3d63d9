"""One cached pass of a model that serves many embedders."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ppce.cache import cached
from ppce.cache.store import layers_in
from ppce.embeddings import cached_passes
from ppce.embeddings.sentences.embedder import Embedder
from ppce.embeddings.sentences.head import fit_head
from ppce.embeddings.sentences.plan import Part, Plan, Readings, idf_of
from ppce.embeddings.states.probe_input import blocks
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
        embedders: All of one model.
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
        served = list(embedders)
        self._first, self._parts = served[0], dict[Readings, set[Part]]()
        for plan in map(self._plan_of, served):
            self._parts.setdefault(plan.readings, set()).update(plan.parts)
        self._texts = {"task": list(texts)} | ({} if corpus is None else {"corpus": list(corpus)})
        self._queries, self._role = list(queries), "document" if len(queries) else "text"
        self._states: dict[tuple[Readings, str], dict[tuple[Part, str], np.ndarray]] = {}

    def __repr__(self) -> str:
        return f"<SharedPass: {len(self._texts['task']):,} texts, {self._first._encoder.name}>"

    def fit(self, embedder: Embedder, *, fit_on: str = "task") -> Embedder:
        """A fitted copy of the embedder. `fit_on` is "task" for the `texts`, or "corpus"."""
        if fit_on not in self._texts:
            raise unknown("fit_on", fit_on, self._texts)
        plan, fitted = self._plan_of(embedder), embedder.with_options()
        if not self._parts.get(plan.readings, set()).issuperset(plan.parts):
            raise InputError(f"This pass lacks the states of {embedder}. Add it to the embedders.")
        idf = self._idf(plan, fit_on) if plan.is_weighted else None
        fitted.head_ = fit_head(plan, idf, partial(self._blocks, plan, fit_on, fit_on))
        return fitted

    def encode(self, embedder: Embedder, *, fit_on: str = "task") -> np.ndarray:
        """The fitted embedder's vectors of the texts, and below them those of any queries."""
        head, sets = self.fit(embedder, fit_on=fit_on).head_, ["task"]
        sets += ["queries"] * bool(self._queries)
        return np.concatenate([head(b) for of in sets for b in self._blocks(head.plan, of, fit_on)])

    def _plan_of(self, embedder: Embedder) -> Plan:
        plan = embedder._plan
        if embedder._opened != self._first._opened:
            raise InputError("A SharedPass serves one model. Make another for this embedder.")
        return plan

    def _idf(self, plan: Plan, fit_on: str) -> np.ndarray:
        return cached(idf_of)(plan.encoder, plan.readings, self._texts[fit_on])

    def _blocks(self, plan: Plan, of: str, fit_on: str) -> Iterator[np.ndarray]:
        if (key := (plan.readings, of)) not in self._states:
            self._states[key] = self._run(plan, of)
        parts = [self._states[key][part, fit_on * part.is_weighted] for part in plan.parts]
        for rows in blocks(np.arange(len(parts[0])), _TEXTS_PER_BLOCK):
            yield np.stack([part[rows] for part in parts], axis=1)

    def _run(self, plan: Plan, of: str) -> dict[tuple[Part, str], np.ndarray]:
        """(texts, dim) by part, and by the texts that gave its idf weights."""
        encoder, parts = plan.encoder, self._parts[plan.readings]
        texts = self._texts.get(of, self._queries)
        reading = plan.readings.of("query" if of == "queries" else self._role)
        layers, sources = sorted({p.layer for p in parts}), [of] if of == "corpus" else self._texts
        kinds = sorted(
            {(p._replace(layer=0), source * p.is_weighted) for p in parts for source in sources}
        )
        views = [part.view(self._idf(plan, source) if source else None) for part, source in kinds]
        model = cached_passes.model_key(encoder)
        entry = cached_passes.entry_for("tokens", layers, _states, model, texts, reading, views)

        def states_from(start: int) -> Iterable[np.ndarray]:
            return _states(encoder, reading, texts[start:], entry, views)

        lengths = [len(views)] * len(texts)
        found = cached_passes.mapped_states(
            entry, states_from, lengths, layers, encoder.dim, encoder.name
        )
        return {
            (part._replace(layer=layer), source): found.by_layer[layer][place :: len(views)]
            for place, (part, source) in enumerate(kinds)
            for layer in layers
        }


def _states(
    encoder: LazyEncoder, reading: Reading, texts: list[str], entry: Path, views: list[View]
) -> Iterator[np.ndarray]:
    for block in TextReader(encoder, reading).pooled(texts, layers_in(entry), views):
        yield from block

"""One cached pass of a model that serves many embedders."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ppce.cache import cached
from ppce.cache.store import layers_in
from ppce.embeddings import cached_passes
from ppce.embeddings.sentences.embedder import Embedder
from ppce.embeddings.sentences.head import fit_head
from ppce.embeddings.sentences.options import Part, Plan
from ppce.embeddings.states.probe_input import blocks
from ppce.models.lazy_encoder import LazyEncoder
from ppce.models.text_pass import (
    Reading,
    TextReader,
    View,
    inverse_document_frequency,
    pooled_texts,
)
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
    ) -> None:
        first, *others = embedders
        self._model, self._parts = first._model, dict[Reading, set[Part]]()
        for embedder in (first, *others):
            self._check_model(embedder)
            self._parts.setdefault(embedder._plan.reading, set()).update(embedder._plan.parts)
        self._texts = {"task": list(texts)} | ({} if corpus is None else {"corpus": list(corpus)})
        self._idfs: dict[tuple[Reading, str], np.ndarray] = {}
        self._states: dict[tuple[Reading, str], dict[tuple[Part, str], np.ndarray]] = {}

    def __repr__(self) -> str:
        return f"<SharedPass: {len(self._texts['task']):,} texts, {self._model.encoder.name}>"

    def fit(self, embedder: Embedder, *, fit_on: str = "task") -> Embedder:
        """A fitted copy of the embedder. `fit_on` is "task" for the `texts`, or "corpus"."""
        self._check_model(embedder)
        if fit_on not in self._texts:
            raise unknown("fit_on", fit_on, self._texts)
        plan, fitted = embedder._plan, embedder.with_options()
        if not self._parts.get(plan.reading, set()).issuperset(plan.parts):
            raise InputError(f"This pass lacks the states of {embedder}. Add it to the embedders.")
        idf = self._idf(plan.reading, fit_on) if plan.is_weighted else None
        pooled = partial(self._blocks, plan, of=fit_on, fit_on=fit_on)
        fitted._keep(fit_head(plan, self._model.recipe, idf, pooled))
        return fitted

    def encode(self, embedder: Embedder, *, fit_on: str = "task") -> np.ndarray:
        """What `fit(embedder, fit_on=fit_on).encode(texts)` gives: an array (texts, dim)."""
        head = self.fit(embedder, fit_on=fit_on).head_
        return np.concatenate([head(b) for b in self._blocks(head.plan, of="task", fit_on=fit_on)])

    def _check_model(self, embedder: Embedder) -> None:
        if embedder._model.given != self._model.given:
            raise InputError("A SharedPass serves one model. Make another for this embedder.")

    def _idf(self, reading: Reading, fit_on: str) -> np.ndarray:
        if (reading, fit_on) not in self._idfs:
            encoder, texts = self._model.encoder, self._texts[fit_on]
            self._idfs[reading, fit_on] = _idf(encoder, reading, texts, encoder._chat_template)
        return self._idfs[reading, fit_on]

    def _blocks(self, plan: Plan, *, of: str, fit_on: str) -> Iterator[np.ndarray]:
        if (plan.reading, of) not in self._states:
            self._states[plan.reading, of] = self._run(plan.reading, of)
        states = self._states[plan.reading, of]
        parts = [states[part, fit_on * part.is_weighted] for part in plan.parts]
        for rows in blocks(np.arange(len(parts[0])), _TEXTS_PER_BLOCK):
            yield np.stack([part[rows] for part in parts], axis=1)

    def _run(self, reading: Reading, of: str) -> dict[tuple[Part, str], np.ndarray]:
        """(texts, dim) by part, and by the texts that gave its idf weights."""
        texts, parts, encoder = self._texts[of], self._parts[reading], self._model.encoder
        layers, sources = (
            sorted({part.layer for part in parts}),
            list(self._texts) if of == "task" else [of],
        )
        kinds = sorted(
            {(p._replace(layer=0), source * p.is_weighted) for p in parts for source in sources}
        )
        views = [
            part.view(self._idf(reading, source) if source else None) for part, source in kinds
        ]
        model = cached_passes.model_key(encoder, chat=reading.chat)
        entry = cached_passes.entry_for("tokens", layers, _states, model, texts, reading, views)

        def states_from(start: int) -> Iterable[np.ndarray]:
            return _states(TextReader(self._model.loaded, reading), texts[start:], entry, views)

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
    reader: TextReader, texts: list[str], entry: Path, views: list[View]
) -> Iterator[np.ndarray]:
    for block in pooled_texts(reader, texts, layers_in(entry), views):
        yield from block


@cached
def _idf(encoder: Any, reading: Reading, texts: list[str], _chat_template: object) -> np.ndarray:
    loaded = encoder.load() if isinstance(encoder, LazyEncoder) else encoder
    return inverse_document_frequency(TextReader(loaded, reading), texts)

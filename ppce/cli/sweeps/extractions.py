"""The passes of a model that a run will need, read off the calls that its planning noted."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import ppce
from ppce.cache import fingerprint
from ppce.cache.planning import Placeholder
from ppce.embeddings import Lexicon, cached_passes
from ppce.models.encoder import LazyEncoder
from ppce.models.model import OPTIONS
from ppce.notebook import folders
from ppce.support.errors import InputError
from ppce.support.layers import choose_layers, parse_layers


@dataclass(frozen=True, eq=False)
class Extraction:
    """`sample` is the call that draws its text from a corpus, unless the text is given.

    `states` is the call of `ppce.states`, or None for word vectors.
    """

    encoder: LazyEncoder
    layers: Any
    sample: partial[Any] | None
    states: partial[Any] | None = None

    @cached_property
    def name(self) -> str:
        """The same for all that differ only in their layers."""
        options = self.encoder.options | (self.states.keywords if self.states else {})
        text = self.sample or getattr(options["texts"], "sentences", options["texts"])
        deciding = sorted(options.keys() - {"model", "texts", "layers"})
        key = fingerprint(text, self.encoder.pooling, {name: options[name] for name in deciding})
        return folders.run_name("extract", {"model": self.encoder.name, "key": key})

    def extract(self, asked: list[Any], *, part: int, parts: int) -> None:
        """Into the cache, at all the layers that are `asked` for."""
        if not (layers := united_layers(asked, self.encoder.depth)):
            return
        text = self.sample() if self.sample else self.states.keywords["texts"]  # type: ignore[union-attr]
        encoder = self.encoder.with_options(layers=layers)
        if self.states:
            self.states(texts=text, layers=layers)
        elif parts == 1:
            cached_passes.cached_embeddings(encoder, text)
        else:
            cached_passes.cache_shard(encoder, text, shard=part, shards=parts)


def united_layers(asked: list[Any], depth: int) -> list[int]:
    layers: set[int] = set()
    for one in asked:
        with suppress(InputError):  # That run fails by itself, and must not fail the others.
            layers.update(choose_layers(one, range(depth + 1)))
    return sorted(layers)


def extractions_in(calls: Iterable[partial[Any]]) -> Iterator[Extraction]:
    """A model that the notebook has loaded may differ from its files, so it shares no pass."""
    for call in calls:
        given = call.keywords
        model = given.get("model", given.get("encoder"))
        if isinstance(model, str | os.PathLike):
            model = LazyEncoder(model, **{name: given[name] for name in given.keys() & OPTIONS})
        if not isinstance(model, LazyEncoder) or model.is_loaded:
            continue
        layers = given.get("layers")
        layers = model.layers_asked if layers is None else parse_layers(layers)
        if call.func is ppce.states:
            sample = given["texts"]._call if isinstance(given["texts"], Placeholder) else None
            yield Extraction(model, layers, sample, call)
        elif call.func is Lexicon.extract:
            for sample in given["self"]._samplings(given.get("further_words")):
                yield Extraction(model, layers, sample)

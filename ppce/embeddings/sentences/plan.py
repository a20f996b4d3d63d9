"""An embedder's options, checked against its model and filled in from the model's own recipe."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppce.models.encoder import LazyEncoder
from ppce.models.recipe import Recipe
from ppce.models.texts import MASK, POOLINGS, Reading, TextReader, View, template_parts
from ppce.postprocess.methods import Method, named_methods, parse_method
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.layers import choose_layers

MIXES = ("mean", "zscore")
# The names under which sentence-transformers looks for each role's prompt.
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}


class Readings(NamedTuple):
    """How a text is read in each role. They differ only in their prompts."""

    text: Reading
    query: Reading
    document: Reading

    def of(self, role: str) -> Reading:
        if role not in self._fields:
            raise unknown("role", role, self._fields)
        return self[self._fields.index(role)]


class Part(NamedTuple):
    """One of the pooled vectors that an embedder mixes."""

    layer: int
    pooling: str
    special_tokens: bool
    is_weighted: bool

    def view(self, idf: np.ndarray | None) -> View:
        return View(self.pooling, self.special_tokens, idf if self.is_weighted else None)


@dataclass(frozen=True)
class Plan:
    """All that decides an embedder's vectors, but for what it learns. `label` is the method's."""

    encoder: LazyEncoder
    recipe: Recipe
    readings: Readings
    parts: tuple[Part, ...]
    mix: str
    label: str
    method: Method

    @property
    def layers(self) -> list[int]:
        return sorted({part.layer for part in self.parts})

    @property
    def is_last_layer(self) -> bool:
        """Only then do the model's own dense layers apply."""
        return [part.layer for part in self.parts] == [self.encoder.depth]

    @property
    def is_weighted(self) -> bool:
        return any(part.is_weighted for part in self.parts)

    @property
    def learns_its_method(self) -> bool:
        steps = parse_method(self.method) if isinstance(self.method, str) else None
        return steps is None or any(step.name != "ulen" for step in steps)

    def pooled(self, texts: Iterable[str], role: str, idf: Any) -> Iterator[np.ndarray]:
        """Blocks of (texts, parts, dim), from one pass of the model."""
        views, places = [part.view(idf) for part in self.parts], range(len(self.parts))
        if len({part[1:] for part in self.parts}) == 1:  # One pooling serves all the layers.
            views, places = views[:1], range(1)
        layers = [self.layers.index(part.layer) for part in self.parts]
        reader = TextReader(self.encoder, self.readings.of(role))
        return (block[:, layers, places] for block in reader.pooled(texts, self.layers, views))


def idf_of(encoder: LazyEncoder, readings: Readings, texts: Iterable[str]) -> np.ndarray:
    """A piece's lowest weight in any role, so that no role's prompt counts as a rare word."""
    return np.min([TextReader(encoder, one).idf(texts) for one in set(readings)], axis=0)


def plan_of(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> Plan:
    if embedder.mix not in MIXES:
        raise unknown("mix", embedder.mix, MIXES)
    if embedder.weights not in (None, "idf"):
        raise unknown("weights", embedder.weights, ["idf"])
    ((label, method),) = named_methods([embedder.method]).items()
    readings = _readings(embedder, encoder, recipe)
    pooled = _layers_and_poolings(embedder.layers, embedder.pooling or recipe.pooling, encoder)
    poolings = {pooling for _, pooling in pooled}
    if strangers := sorted(poolings - {*POOLINGS}, key=str):
        raise unknown("pooling", strangers[0], POOLINGS)
    if "mask" in poolings and MASK not in readings.text.before + readings.text.after:
        raise InputError(
            f'The pooling "mask" needs a template with {MASK}, as in '
            f"'This sentence : \"{{text}}\" means {MASK} .'"
        )
    if "cls" in poolings and encoder.causal and recipe.pooling != "cls":
        raise InputError(
            f'{encoder.name} reads left to right, so it has no "cls" token that sees the text. '
            'Use pooling "last" or "mean".'
        )
    if embedder.weights and "mean" not in poolings:
        raise InputError('idf weights are for the pooling "mean" alone. Leave one of them out.')
    parts = tuple(_part(layer, pooling, embedder, recipe) for layer, pooling in pooled)
    mix = embedder.mix if len(parts) > 1 else "mean"
    return Plan(encoder, recipe, readings, parts, mix, label, method)


def _readings(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> Readings:
    limit = recipe.max_length and min(recipe.max_length, encoder.longest)
    if embedder.max_length is not None:
        limit = check_integer("max_length", embedder.max_length, minimum=1)
    before, after = template_parts(embedder.template)
    prompts = {"text": recipe.prompt} | {
        role: next(filter(None, map(recipe.prompts.get, names)), "")
        for role, names in _PROMPT_NAMES.items()
    }
    if embedder.template is not None:
        prompts = dict.fromkeys(prompts, "")
    given = {"query": embedder.query_prompt, "document": embedder.document_prompt}
    prompts |= {role: prompt for role, prompt in given.items() if prompt is not None}
    if not all(isinstance(one, str) and "{text}" not in one for one in prompts.values()):
        raise InputError('A prompt is a string that is put before the text, such as "query: ".')
    rest = limit, recipe.lower_case, recipe.pools_prompt, bool(embedder.chat)
    return Readings(*(Reading(before + prompt, after, *rest) for prompt in prompts.values()))


def _layers_and_poolings(layers: Any, pooling: Any, encoder: LazyEncoder) -> list[tuple[int, str]]:
    if isinstance(pooling, str):
        layers, pooling = ["last" if layers is None else layers], [pooling]
    if (
        isinstance(layers, str)
        or not isinstance(layers, Iterable)
        or len([*layers]) != len(pooling)
    ):
        raise InputError(
            "A list of poolings needs as many layers, as in layers=[1, 12], "
            'pooling=["mean", "mask"].'
        )
    return [
        (layer, its_pooling)
        for some, its_pooling in zip(layers, pooling, strict=True)
        for layer in choose_layers(some, range(encoder.depth + 1))
    ]


def _part(layer: int, pooling: str, embedder: Any, recipe: Recipe) -> Part:
    special_tokens = embedder.special_tokens
    if pooling in ("cls", "mask", "first"):
        special_tokens = pooling != "first"
    elif special_tokens is None:
        special_tokens = pooling != "last" or recipe.pooling == "last"
    return Part(layer, pooling, bool(special_tokens), bool(embedder.weights) and pooling == "mean")

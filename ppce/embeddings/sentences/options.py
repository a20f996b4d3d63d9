"""An embedder's options, checked against its model and filled in from the model's own recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppce.models.lazy_encoder import LazyEncoder
from ppce.models.prompts import MASK, template_parts
from ppce.models.recipe import Recipe, read_recipe
from ppce.models.text_pass import POOLINGS, Reading, View
from ppce.postprocess.methods import Method, named_methods, parse_method
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.layers import choose_layers

if TYPE_CHECKING:
    from ppce.models.encoder import Encoder

MIXES = ("mean", "zscore")


class SentenceModel:
    """A model with its recipe. Embedders share one, so that the model is loaded at most once."""

    def __init__(self, model: Any, options: dict[str, Any]) -> None:
        self.given = (model, options)
        if hasattr(model, "source") and options:
            raise InputError(f"This Encoder is already built. Give {min(options)} to ppce.Encoder.")
        self.encoder = model if hasattr(model, "source") else LazyEncoder(model, **options)

    @cached_property
    def recipe(self) -> Recipe:
        return read_recipe(self.encoder.name, self.encoder.source["revision"])

    @cached_property
    def loaded(self) -> "Encoder":
        return self.encoder.load() if isinstance(self.encoder, LazyEncoder) else self.encoder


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
    """`has_dense` says whether the model's own dense layers apply. `label` is the method's."""

    reading: Reading
    parts: tuple[Part, ...]
    mix: str
    has_dense: bool
    label: str
    method: Method

    @property
    def layers(self) -> list[int]:
        return sorted({part.layer for part in self.parts})

    @property
    def is_weighted(self) -> bool:
        return any(part.is_weighted for part in self.parts)

    @property
    def learns_its_method(self) -> bool:
        steps = parse_method(self.method) if isinstance(self.method, str) else None
        return steps is None or any(step.name != "ulen" for step in steps)


def plan_of(embedder: Any, model: SentenceModel) -> Plan:
    if embedder.mix not in MIXES:
        raise unknown("mix", embedder.mix, MIXES)
    if embedder.weights not in (None, "idf"):
        raise unknown("weights", embedder.weights, ["idf"])
    ((label, method),) = named_methods([embedder.method]).items()
    reading, depth = _reading(embedder, model.recipe), model.encoder.depth
    parts = tuple(
        _part(embedder, model, reading, layer, pooling)
        for layer, pooling in _layers_and_poolings(embedder, model)
    )
    mix = embedder.mix if len(parts) > 1 else "mean"
    has_dense = bool(model.recipe.dense) and [part.layer for part in parts] == [depth]
    return Plan(reading, parts, mix, has_dense, label, method)


def _reading(embedder: Any, recipe: Recipe) -> Reading:
    limit, template = embedder.max_length, embedder.template
    limit = recipe.max_length if limit is None else check_integer("max_length", limit, minimum=1)
    around = (recipe.prompt, "") if template is None else template_parts(template)
    return Reading(*around, limit, recipe.lower_case, recipe.pools_prompt, bool(embedder.chat))


def _layers_and_poolings(embedder: Any, model: SentenceModel) -> list[tuple[int, str]]:
    layers, pooling = embedder.layers, embedder.pooling or model.recipe.pooling
    available = range(model.encoder.depth + 1)
    if isinstance(pooling, str):
        chosen = choose_layers("last" if layers is None else layers, available)
        return [(layer, pooling) for layer in chosen]
    if (
        not isinstance(layers, Iterable)
        or isinstance(layers, str)
        or len([*layers]) != len(pooling)
    ):
        raise InputError(
            "A list of poolings needs as many layers, as in layers=[1, 12], "
            'pooling=["mean", "mask"].'
        )
    return [
        (layer, its_pooling)
        for some, its_pooling in zip(layers, pooling, strict=True)
        for layer in choose_layers(some, available)
    ]


def _part(embedder: Any, model: SentenceModel, reading: Reading, layer: int, pooling: str) -> Part:
    if pooling not in POOLINGS:
        raise unknown("pooling", pooling, POOLINGS)
    if pooling == "mask" and MASK not in reading.before + reading.after:
        raise InputError(
            f'The pooling "mask" needs a template with {MASK}, as in '
            f"'This sentence : \"{{text}}\" means {MASK} .'"
        )
    if pooling == "cls" and model.encoder.causal and model.recipe.pooling != "cls":
        raise InputError(
            f'{model.encoder.name} reads left to right, so it has no "cls" token that sees the '
            'text. Use pooling "last" or "mean".'
        )
    all_poolings = [pooling] if isinstance(embedder.pooling, str | None) else embedder.pooling
    if embedder.weights and "mean" not in all_poolings:
        raise InputError(f'idf weights are for the pooling "mean", not {pooling!r}. Leave one out.')
    special_tokens = embedder.special_tokens
    if pooling in ("cls", "mask", "first"):
        special_tokens = pooling != "first"
    elif special_tokens is None:
        special_tokens = pooling != "last" or model.recipe.pooling == "last"
    return Part(layer, pooling, bool(special_tokens), bool(embedder.weights) and pooling == "mean")

"""From a text to its vector: pool each layer's states, mix the layers, and apply the method."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ppce.models.encoder import LazyEncoder
from ppce.models.recipe import Dense, Recipe
from ppce.models.texts import MASK, Reading, TextReader, View, check_pooling, template_parts
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method, named_methods, without_rounding
from ppce.postprocess.stages import ROUNDINGS, unit_rows
from ppce.postprocess.transformer import fit_in_blocks
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.layers import choose_layers

FEWEST_TEXTS = 10  # Fewer can't tell even how much a neuron varies.


class LayerPooling(NamedTuple):
    """How a layer's states become one vector. `is_weighted` is for a mean that uses idf."""

    name: str
    special_tokens: bool
    is_weighted: bool

    def view(self, idf: np.ndarray | None) -> View:
        return View(self.name, self.special_tokens, idf if self.is_weighted else None)


def idf_of(encoder: LazyEncoder, readings: dict[str, Reading], texts: Iterable[str]) -> np.ndarray:
    """A piece's lowest weight in any role, so that no role's prompt counts as a rare word."""
    return np.min([TextReader(encoder, one).idf(texts) for one in set(readings.values())], axis=0)


@dataclass(frozen=True)
class Plan:
    """An embedder with every option filled in. Two plans are equal if their options are.

    Attributes:
        readings: How a text is read in each role. They differ only in their prompts.
        layers, poolings: Side by side, the parts that are mixed.
        label: The method's name in results.
        method, rounding: All its steps but a last "sign" or "int8"; and that step, or None.
        idf, scaler, transform: What has been learnt from texts, or None: the pieces' weights, the
            z-score of the parts before they are mixed, and the method.
    """

    encoder: LazyEncoder
    recipe: Recipe
    readings: dict[str, Reading]
    layers: tuple[int, ...]
    poolings: tuple[LayerPooling, ...]
    mix: str
    label: str
    method: Method
    rounding: str | None
    idf: np.ndarray | None = field(default=None, compare=False)
    scaler: Any = field(default=None, compare=False)
    transform: Any = field(default=None, compare=False)

    @property
    def dense(self) -> tuple[Dense, ...]:
        """The model's own dense layers, which were trained for its last layer alone."""
        return self.recipe.dense if self.layers == (self.encoder.depth,) else ()

    @property
    def is_weighted(self) -> bool:
        return any(pooling.is_weighted for pooling in self.poolings)

    @property
    def normalises(self) -> bool:
        """The method "ulen" learns nothing, so it is done as the model's own normalisation is."""
        return self.recipe.normalises or self.method == "ulen"

    @property
    def fits_method(self) -> bool:
        return self.method not in ("raw", "ulen")

    @property
    def learns(self) -> bool:
        return self.is_weighted or self.mix == "zscore" or self.fits_method

    def pooled(self, texts: Iterable[str], role: str) -> Iterator[np.ndarray]:
        """Blocks of (texts, parts, dim), from one pass of the model."""
        if role not in self.readings:
            raise unknown("role", role, self.readings)
        layers, poolings = sorted(set(self.layers)), sorted(set(self.poolings))
        reader = TextReader(self.encoder, self.readings[role])
        blocks = reader.pooled(texts, layers, [pooling.view(self.idf) for pooling in poolings])
        parts = list(map(layers.index, self.layers)), list(map(poolings.index, self.poolings))
        return (block[:, *parts] for block in blocks)

    def mixed(self, pooled: np.ndarray) -> np.ndarray:
        """(texts, dim), as the model itself would finish them."""
        if self.scaler is not None:
            pooled = applied(self.scaler, pooled.reshape(len(pooled), -1)).reshape(pooled.shape)
        vectors = pooled.mean(axis=1)
        for dense in self.dense:
            vectors = dense(vectors)
        return unit_rows(vectors) if self.normalises else vectors

    def vectors(self, pooled: np.ndarray) -> np.ndarray:
        mixed = self.mixed(pooled)
        vectors = mixed if self.transform is None else applied(self.transform, mixed)
        return ROUNDINGS[self.rounding](vectors) if self.rounding else vectors

    def with_idf(self, texts: Iterable[str], count_idf: Callable[..., Any] = idf_of) -> "Plan":
        """The first step of fitting, which decides how the texts are pooled."""
        if self.learns and (count := len([*islice(texts, FEWEST_TEXTS)])) < FEWEST_TEXTS:
            raise InputError(f"There are {count} texts to fit on. Give a few thousand.")
        idf = count_idf(self.encoder, self.readings, texts) if self.is_weighted else None
        return replace(self, idf=idf)

    def fitted(self, blocks: Callable[[], Iterable[np.ndarray]], labels: Any = None) -> "Plan":
        """The second step. `blocks()` gives the pooled states, once for each thing to learn."""
        plan = self
        if self.mix == "zscore":
            scaler = fit_in_blocks("zscore", lambda: (b.reshape(len(b), -1) for b in blocks()))
            plan = replace(self, scaler=scaler)
        if not self.fits_method:
            return plan
        transform = fit_in_blocks(self.method, lambda: map(plan.mixed, blocks()), labels)
        return replace(plan, transform=transform)

    @property
    def obstacle_to_export(self) -> str | None:
        """The first choice for which sentence-transformers has no stock module."""
        (name, special_tokens, is_weighted), reading = self.poolings[0], self.readings["text"]
        frame = TextReader(self.encoder, reading).frame
        # That library could only leave special tokens out by their ids, and so one that is typed
        # in a text too. With idf that makes no difference, as they have next to no weight anyway.
        skipped = frame.after if name == "last" else [*frame.before, *frame.after]
        obstacles = {
            "a chat template": reading.chat,
            "a template with words after the text": reading.after,
            "a list of poolings": len(set(self.poolings)) > 1,
            f'pooling="{name}"': name in ("first", "mask"),
            'pooling="max" over several layers': name == "max" and len(self.layers) > 1,
            f'pooling="{name}" without special_tokens=True': skipped
            and not (special_tokens or is_weighted),
            'mix="zscore"': self.mix == "zscore",
            f"the method {self.label}, which is your own code": not isinstance(self.method, str),
        }
        return next((obstacle for obstacle, is_there in obstacles.items() if is_there), None)


def plan_of(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> Plan:
    """An embedder's options, checked against its model and filled in from the model's recipe."""
    if embedder.mix not in ("mean", "zscore"):
        raise unknown("mix", embedder.mix, ["mean", "zscore"])
    if embedder.weights not in (None, "idf"):
        raise unknown("weights", embedder.weights, ["idf"])
    ((label, method),) = named_methods([embedder.method]).items()
    method, rounding = without_rounding(method)
    if rounding == "int8" and recipe.similarity != "cosine":
        raise InputError(
            f"int8 does not keep a vector's length, which the similarity of {encoder.name}, "
            f"{recipe.similarity}, needs. Choose another method."
        )
    readings = _readings(embedder, encoder, recipe)
    layers, names = zip(*_parts(embedder, encoder, recipe), strict=True)
    if embedder.weights and "mean" not in names:
        raise InputError('idf weights are for the pooling "mean" alone. Leave one of them out.')
    if "mask" in names and MASK not in readings["text"].before + readings["text"].after:
        raise InputError(
            f'The pooling "mask" needs a template with {MASK}, as in '
            f"'This sentence : \"{{text}}\" means {MASK} .'"
        )
    for name in names:
        if name != recipe.pooling:  # The model was trained for its own.
            check_pooling(encoder, name)
    poolings = tuple(_pooling(name, embedder, recipe) for name in names)
    mix = embedder.mix if len(layers) > 1 else "mean"
    return Plan(encoder, recipe, readings, layers, poolings, mix, label, method, rounding)


def _readings(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> dict[str, Reading]:
    limit = recipe.max_length and min(recipe.max_length, encoder.longest)
    if embedder.max_length is not None:
        limit = check_integer("max_length", embedder.max_length, minimum=1)
    before, after = template_parts(embedder.template)
    own = recipe.prompts | {"text": recipe.prompt} if embedder.template is None else {}
    given = {"text": None, "query": embedder.query_prompt, "document": embedder.document_prompt}
    prompts = {role: own.get(role, "") if one is None else one for role, one in given.items()}
    if not all(isinstance(one, str) and "{text}" not in one for one in prompts.values()):
        raise InputError('A prompt is a string that is put before the text, such as "query: ".')
    bare = Reading("", after, limit, recipe.lower_case, recipe.pools_prompt, bool(embedder.chat))
    return {role: bare._replace(before=before + prompt) for role, prompt in prompts.items()}


def _parts(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> list[tuple[int, str]]:
    """Each layer, with the name of its pooling."""
    layers, pooling = embedder.layers, embedder.pooling or recipe.pooling
    if isinstance(pooling, str):
        layers, pooling = ["last" if layers is None else layers], [pooling]
    elif np.shape(layers) != (len(pooling),):
        raise InputError(
            "A list of poolings needs as many layers, as in layers=[1, 12], "
            'pooling=["mean", "mask"].'
        )
    return [
        (layer, name)
        for some, name in zip(layers, pooling, strict=True)
        for layer in choose_layers(some, range(encoder.depth + 1))
    ]


def _pooling(name: str, embedder: Any, recipe: Recipe) -> LayerPooling:
    special_tokens = embedder.special_tokens
    if name in ("cls", "mask", "first"):
        special_tokens = name != "first"
    elif special_tokens is None:
        special_tokens = name != "last" or recipe.pooling == "last"
    return LayerPooling(name, bool(special_tokens), bool(embedder.weights) and name == "mean")

"""From a text to its vector: pool each layer's states, mix the layers, and apply the method."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ppce.models.encoder import LazyEncoder
from ppce.models.recipe import Dense, Recipe
from ppce.models.texts import Reading, TextReader, View
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method
from ppce.postprocess.stages import unit_rows
from ppce.postprocess.transformer import fit_in_blocks
from ppce.support.errors import InputError, unknown

_FEWEST_TEXTS = 10  # Fewer can't tell even how much a neuron varies.


class Pooling(NamedTuple):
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
        idf, scaler, transform: What has been learnt from texts, or None: the pieces' weights, the
            z-score of the parts before they are mixed, and the method.
    """

    encoder: LazyEncoder
    recipe: Recipe
    readings: dict[str, Reading]
    layers: tuple[int, ...]
    poolings: tuple[Pooling, ...]
    mix: str
    label: str
    method: Method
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
    def learns(self) -> bool:
        return self.is_weighted or self.mix == "zscore" or self.label not in ("raw", "ulen")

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
        return unit_rows(vectors) if self.recipe.normalises else vectors

    def vectors(self, pooled: np.ndarray) -> np.ndarray:
        if self.transform is not None:
            return applied(self.transform, self.mixed(pooled))
        return unit_rows(self.mixed(pooled)) if self.label == "ulen" else self.mixed(pooled)

    def with_idf(self, texts: Iterable[str], count_idf: Callable[..., Any] = idf_of) -> "Plan":
        """The first step of fitting, which decides how the texts are pooled."""
        if self.learns and (count := len([*islice(texts, _FEWEST_TEXTS)])) < _FEWEST_TEXTS:
            raise InputError(f"There are {count} texts to fit on. Give a few thousand.")
        idf = count_idf(self.encoder, self.readings, texts) if self.is_weighted else None
        return replace(self, idf=idf)

    def fitted(self, blocks: Callable[[], Iterable[np.ndarray]], labels: Any = None) -> "Plan":
        """The second step. `blocks()` gives the pooled states, once for each thing to learn."""
        plan = self
        if self.mix == "zscore":
            scaler = fit_in_blocks("zscore", lambda: (b.reshape(len(b), -1) for b in blocks()))
            plan = replace(self, scaler=scaler)
        if self.label in ("raw", "ulen"):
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

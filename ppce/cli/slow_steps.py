"""The slow steps that a notebook's inputs cells ask for, noted in place of being done.

A sweep learns from them what each run will read, so that the package need know no notebook.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from pkgutil import resolve_name
from typing import Any, NoReturn
from unittest.mock import patch

from ppce.cache import fingerprint, planning
from ppce.data.corpora import CorpusLike
from ppce.embeddings import Lexicon, cached_passes
from ppce.models.encoder import LazyEncoder
from ppce.models.model import OPTIONS
from ppce.notebook import folders
from ppce.support.errors import InputError
from ppce.support.layers import choose_layers, parse_layers

_noted: list["Sampling | Extraction"] = []


class _Placeholder:
    """Stands for a step's result. It can be handed to another step; any other use ends the plan."""

    def __init__(self, sampling: "Sampling | None" = None) -> None:
        self._sampling = sampling

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else planning.PlanEnds

    def _use(self, *arguments: Any) -> NoReturn:
        raise planning.PlanEnds

    __len__ = __iter__ = __getitem__ = __bool__ = _fingerprint = _use


@dataclass(frozen=True, eq=False)
class Sampling:
    """`draw()` takes text from `corpus`."""

    corpus: CorpusLike
    draw: partial[Any]

    @cached_property
    def name(self) -> str:
        call = [self.draw.func.__name__, self.draw.args, sorted(self.draw.keywords.items())]
        return f"sample-{fingerprint(call)[:10]}"


@dataclass(frozen=True, eq=False)
class Extraction:
    """A model's pass over `text`, which is data or a `Sampling`.

    `states` is `ppce.states` with its model and options, or None for word vectors.
    """

    encoder: LazyEncoder
    layers: Any
    text: Any
    states: partial[Any] | None = None

    @cached_property
    def name(self) -> str:
        """The same for all that differ only in their layers."""
        text = self.text.name if isinstance(self.text, Sampling) else self.text
        options = self.encoder.options | (self.states.keywords if self.states else {})
        key = fingerprint(
            getattr(text, "sentences", text), self.encoder.pooling, sorted(options.items())
        )
        kind = "states" if self.states else "words"
        return folders.run_name(f"extract-{kind}", {"model": self.encoder.name, "key": key})

    def extract(self, asked: list[Any], parts: Iterable[int], *, of: int) -> None:
        """Into the cache, at all the layers that are `asked` for."""
        if not (layers := united_layers(asked, self.encoder.depth)):
            return
        text = self.text.draw() if isinstance(self.text, Sampling) else self.text
        encoder = self.encoder.with_options(layers=layers)
        if self.states:
            self.states(text, layers=layers)
        elif of == 1:
            cached_passes.extract(encoder, text)
        else:
            for part in parts:
                cached_passes.extract_shard(encoder, text, shard=part, shards=of)


def united_layers(asked: list[Any], depth: int) -> list[int]:
    layers: set[int] = set()
    for one in asked:
        with suppress(InputError):  # That run fails by itself, and must not fail the others.
            layers.update(choose_layers(one, range(depth + 1)))
    return sorted(layers)


def _sample(real: Any, corpus: CorpusLike, *arguments: Any, **options: Any) -> _Placeholder:
    _noted.append(sampling := Sampling(corpus, partial(real, corpus, *arguments, **options)))
    return _Placeholder(sampling)


def _states(real: Any, model: Any, texts: Any, *, layers: Any = None, **options: Any) -> Any:
    states = partial(real, model, **options)
    if isinstance(model, str | os.PathLike):
        model = LazyEncoder(model, **{name: options[name] for name in options.keys() & OPTIONS})
    if isinstance(model, LazyEncoder) and not model.is_loaded:
        text = texts._sampling if isinstance(texts, _Placeholder) else texts
        asked = model.layers_asked if layers is None else parse_layers(layers)
        _noted.append(Extraction(model, asked, text, states))
    return _Placeholder()


def _extract(_real: Any, lexicon: Lexicon, encoder: Any, **options: Any) -> _Placeholder:
    for draw in lexicon._samplings(**options):
        _noted.append(sampling := Sampling(lexicon.corpus, draw))
        if not encoder.is_loaded:
            _noted.append(Extraction(encoder, encoder.layers_asked, sampling))
    return _Placeholder()


_STAND_INS: dict[str, Callable[..., Any]] = {
    "ppce.states": _states,
    "ppce.embeddings.sample_sentences": _sample,
    "ppce.embeddings.sample_texts": _sample,
    "ppce.embeddings.Lexicon.extract": _extract,
    "ppce.models.LazyModel.check": lambda *_: None,
    "ppce.analyses.ResidualStream.check": lambda *_: None,
}


def _while_planning(real: Any, stand_in: Callable[..., Any]) -> Any:
    """A module of the user's may import it during the plan, and call it afterwards."""

    @wraps(real)
    def either(*arguments: Any, **options: Any) -> Any:
        return (partial(stand_in, real) if planning.is_on() else real)(*arguments, **options)

    return either


@contextmanager
def noting(steps: list[Sampling | Extraction]) -> Iterator[None]:
    """Add to `steps` until the block ends, or the plan does."""
    with ExitStack() as stack:
        for name, stand_in in _STAND_INS.items():
            stack.enter_context(patch(name, _while_planning(resolve_name(name), stand_in)))
        stack.enter_context(patch("ppce.notebook.Run.folder", property(_Placeholder._use)))
        stack.enter_context(patch(f"{__name__}._noted", steps))
        with planning.planning():
            yield

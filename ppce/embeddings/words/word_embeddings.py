"""Word embeddings at every layer, under any post-processing method, and their file."""

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ppce.data.formats.text import lookup_key
from ppce.embeddings.words.segmentation import language_code
from ppce.embeddings.words.tally import LayerSums
from ppce.models.sources import first_difference, have_same_weights, label_of
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method, check_follows_from_sums, method_name, parse_method
from ppce.postprocess.moments import Moments
from ppce.postprocess.stages import unit_rows
from ppce.postprocess.transformer import fit_method, make_transformer
from ppce.support import storage
from ppce.support.cards import card, layers_text, some_of
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.files import PathLike, replacing
from ppce.support.layers import choose_one_layer
from ppce.support.private_paths import without_paths

_FIT_ON = ("occurrences", "words")
_WORDS_PER_COMPONENT = 10
_WORDS_SEARCHED_FOR_A_HINT = 50_000


def static_spelling(word: str) -> str:
    """Files of static vectors write "ice cream" as ice_cream."""
    return "_".join(word.split())


def _check_distinct(words: list[str]) -> None:
    word, times = Counter(words).most_common(1)[0]
    if times > 1:
        raise InputError(f"{word!r} is among the words {times} times. Keep one.")


class Embeddings:
    """What `extract` returns.

    `words` and `counts` (each word's contexts) run parallel to the rows of `vectors`, and `source`
    records the model, corpus and settings. Statistics and analogy candidates come from the first
    `vocabulary_size` words, which is all of them unless some were added by `extended`.
    """

    def __init__(
        self,
        words: list[str],
        counts: np.ndarray,
        layers: dict[int, LayerSums],
        source: dict[str, Any],
        vocabulary_size: int | None = None,
    ) -> None:
        self.words = words
        self.counts = counts
        self.source = source
        self.vocabulary_size = vocabulary_size or len(words)
        self._layers = layers

    @cached_property
    def _last_unit_vectors(self) -> dict[object, np.ndarray]:
        """As a cached property, it is no part of the embeddings' cache key."""
        return {}

    @classmethod
    def from_vectors(
        cls,
        words: Iterable[str],
        matrix: ArrayLike,
        *,
        name: str = "static",
        case_sensitive: bool = False,
        language: str = "en",
    ) -> "Embeddings":
        """Static vectors such as GloVe's, (words, dim), as layer 0.

        Words are looked up in any letter case, by the rules of `language`, unless `case_sensitive`.
        """
        listed, rows = list(words), np.array(matrix, dtype=np.float32)
        if rows.ndim != 2 or len(rows) != len(listed) or not rows.size:
            raise InputError(
                f"matrix must have a row for each of {len(listed)} words, not shape {rows.shape}."
            )
        if not all(isinstance(word, str) for word in listed):
            raise InputError("Every word must be a string. Was 'null' or 'nan' read as missing?")
        if not np.isfinite(rows).all():
            raise InputError("matrix holds NaN or infinite values. Remove those words.")
        _check_distinct(listed)
        layer = LayerSums(rows, unit_rows(rows), Moments.of(rows).multiplied_out())
        source = {
            "model": name,
            "static": True,
            "case_sensitive": case_sensitive,
            "language": language_code(language),
        }
        return cls(list(map(str, listed)), np.ones(len(listed), np.int64), {0: layer}, source)

    @property
    def layers(self) -> list[int]:
        return list(self._layers)

    @property
    def dim(self) -> int:
        return int(self._layers[self.layers[0]].sums.shape[1])

    def __repr__(self) -> str:
        return (
            f"<Embeddings: {len(self.words):,} words from {self.counts.sum():,} occurrences, "
            f"{len(self.layers)} layers of {self.dim}, {label_of(self.source)}>"
        )

    def _repr_html_(self) -> str:
        contexts = f"{self.counts.sum():,}; {self.counts.min()} to {self.counts.max()} a word"
        facts = {
            "Model": label_of(self.source),
            "Revision": self.source.get("revision"),
            "Words": some_of(self.words),
            "Layers": f"{layers_text(self.layers)}, of {self.dim} neurons",
            "Contexts": None if self.source.get("static") else contexts,
            "Corpus": self.source.get("corpus"),
            "Partial": "yes" if self.source.get("partial") else None,
            "Pooling": self.source.get("pooling"),
        }
        example = f"neighbours({self.words[0]!r}, layer={self.layers[-1]}, method='zscore')"
        return card("Embeddings", facts | {"Try": example})

    def rows(self, words: Iterable[str]) -> np.ndarray:
        """Each word's row, or -1. Case is ignored unless the contexts were case-sensitive."""
        listed = list(words)
        found = {word: self._row_of.get(self._key(word), -1) for word in set(listed)}
        return np.array([found[word] for word in listed], dtype=np.int64)

    def _key(self, word: str) -> str:
        spaced = static_spelling(word) if self.source.get("static") else word
        exact, language = self.source["case_sensitive"], self.source.get("language", "en")
        return lookup_key(spaced, case_sensitive=exact, language=language)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        # Of "the" and "The" the first wins, as in gensim: static files list the commoner first.
        return {self._key(word): row for row, word in reversed(list(enumerate(self.words)))}

    def vectors(
        self, *, layer: int | None = None, method: Method = "raw", fit_on: str = "occurrences"
    ) -> np.ndarray:
        """(words, dim) in float32: the mean of each word's post-processed occurrences.

        With `fit_on="words"` the method is fitted and applied after pooling, as a scikit-learn
        transformer of your own always is. `layer` may be left out where there is only one.
        """
        sums = self._layers[self._one_layer(layer)]
        if fit_on == "occurrences" and isinstance(method, str) and method_name(method) == "ulen":
            return (sums.unit_sums / self.counts[:, None]).astype(np.float32)
        step = self.postprocessor(layer=layer, method=method, fit_on=fit_on)
        return applied(step, self._means(sums))

    def postprocessor(
        self, *, layer: int | None = None, method: Method, fit_on: str = "occurrences"
    ) -> Any:
        """The fitted transform behind `vectors`, to apply to new vectors of that layer."""
        layer = self._one_layer(layer)
        if fit_on not in _FIT_ON:
            raise unknown("fit_on", fit_on, _FIT_ON)
        sums = self._layers[layer]
        if not isinstance(method, str):
            return fit_method(method, self._means(sums)[: self.vocabulary_size], None)
        removed = sum(step.removes(self.dim) for step in parse_method(method))
        if self.vocabulary_size < _WORDS_PER_COMPONENT * removed:
            raise InputError(
                f"{method} would remove {removed} components of only {self.vocabulary_size} words, "
                "and with them much of what tells those words apart. It needs at least "
                f"{_WORDS_PER_COMPONENT * removed} words. Give more, or leave that method out."
            )
        step = make_transformer(method)
        if fit_on == "words" or self.source.get("static"):
            step.fit(self._means(sums)[: self.vocabulary_size])
        else:
            check_follows_from_sums(method)
            step._fit_moments(sums.moments, sums.sums.dtype)
        step.source_ = {**self.source, "layer": layer, "fit_on": fit_on}
        return step

    def _means(self, sums: LayerSums) -> np.ndarray:
        return sums.sums / self.counts[:, None].astype(np.float32)

    def _one_layer(self, layer: int | None) -> int:
        return choose_one_layer(layer, self.layers, self.source.get("depth"))

    def neighbours(
        self,
        word: str,
        *,
        layer: int | None = None,
        method: Method = "raw",
        fit_on: str = "occurrences",
        count: int = 10,
    ) -> pd.DataFrame:
        """The `count` words with the highest cosine to `word`: columns word and cosine."""
        (row,) = self.rows([word])
        if row < 0:
            close = get_close_matches(word, self.words[:_WORDS_SEARCHED_FOR_A_HINT], n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(f"{word!r} has no vector.{hint} Choose one of embeddings.words.")
        # Kept for the next word. A transformer of the user's own may have changed by then.
        asked = (layer, method, fit_on) if isinstance(method, str) else object()
        if asked not in self._last_unit_vectors:
            vectors = self.vectors(layer=layer, method=method, fit_on=fit_on)
            self._last_unit_vectors = {asked: unit_rows(vectors)}
        unit = self._last_unit_vectors[asked]
        cosines = unit @ unit[row]
        order = np.argsort(-cosines, kind="stable")
        nearest = order[order != row][: check_integer("count", count, minimum=1)]
        return pd.DataFrame({"word": [self.words[i] for i in nearest], "cosine": cosines[nearest]})

    def extended(self, further: "Embeddings") -> "Embeddings":
        """These embeddings with `further`'s new words on top, which move no statistic."""
        # Without paths, as a saved file has them.
        ours, theirs = (
            without_paths(one.source) | {"layers": one.layers} for one in (self, further)
        )
        alike = ("model", "revision", "dtype", "layers", "corpus", "case_sensitive")
        fact = first_difference(ours, theirs, *alike)
        if not fact and "weights" in ours.keys() & theirs and not have_same_weights(ours, theirs):
            fact = "weights"
        if fact:
            raise InputError(
                "Further words must come from the same model, settings and corpus, and these "
                f"differ in their {fact}."
            )
        new = np.flatnonzero(self.rows(further.words) < 0)
        layers = {
            number: LayerSums(
                np.concatenate([own.sums, further._layers[number].sums[new]]),
                np.concatenate([own.unit_sums, further._layers[number].unit_sums[new]]),
                own.moments,
            )
            for number, own in self._layers.items()
        }
        words = self.words + [further.words[row] for row in new]
        counts = np.concatenate([self.counts, further.counts[new]])
        return Embeddings(words, counts, layers, dict(self.source), self.vocabulary_size)

    def export(
        self,
        path: PathLike,
        *,
        layer: int | None = None,
        method: Method = "raw",
        fit_on: str = "occurrences",
    ) -> None:
        """Write word2vec text, or binary if the name ends in .bin. A phrase's spaces become _."""
        from gensim.models import KeyedVectors

        vectors = self.vectors(layer=layer, method=method, fit_on=fit_on)
        _check_distinct(names := list(map(static_spelling, self.words)))
        keyed = KeyedVectors(vectors.shape[1])
        keyed.add_vectors(names, vectors)
        with replacing(path) as temporary:
            keyed.save_word2vec_format(str(temporary), binary=".bin" in temporary.suffixes[-2:])

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which `ppce.load` reads. docs/formats.md describes it."""
        header = {
            "kind": "embeddings",
            "words": self.words,
            "layers": self.layers,
            "vocabulary_size": self.vocabulary_size,
            "source": without_paths(self.source),
        }
        tensors = {"counts": self.counts}
        for number, layer in self._layers.items():
            tensors |= layer.tensors(number)
        storage.write(path, header, tensors)

    @classmethod
    def _from_stored(cls, header: dict[str, Any], tensors: dict[str, np.ndarray]) -> "Embeddings":
        size = header["vocabulary_size"]
        layers = {n: LayerSums.from_tensors(tensors, n, size) for n in header["layers"]}
        return cls(header["words"], tensors["counts"], layers, header["source"], size)

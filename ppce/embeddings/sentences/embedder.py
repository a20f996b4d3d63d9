"""One vector for each text: a model's layers, pooled, mixed and post-processed."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from ppce.embeddings.sentences import export
from ppce.embeddings.sentences.head import Head, fit_head
from ppce.embeddings.sentences.options import Plan, SentenceModel, plan_of
from ppce.models.text_pass import TextReader, inverse_document_frequency, pooled_texts
from ppce.postprocess.methods import Method
from ppce.support.cards import card
from ppce.support.errors import InputError
from ppce.support.files import PathLike

_OF_THE_ENCODER = {
    "device": None,
    "dtype": "float32",
    "bos": False,
    "tokenizer": None,
    "revision": None,
    "trust_remote_code": False,
}


class Embedder(TransformerMixin, BaseEstimator):
    """A sentence embedding from any layers of a model: a scikit-learn transformer over strings.

    With no options, a sentence-transformers model gives its usual vectors, and any other model the
    mean of its last layer. Each layer's states are pooled, the layers are mixed, the model's own
    normalisation follows if it has one, and the method comes last.

    Args:
        model: A Hugging Face id, a folder, or a `ppce.Encoder`.
        layers: A number or a list; the last by default. The pass stops at the deepest.
        pooling: "mean", "first", "last", "max", "cls", or "mask" for the state of a template's
            [MASK]. A list gives each of `layers` its own.
        special_tokens: Whether tokens such as [CLS] and [SEP] are pooled. By default they are for
            "mean" and "max".
        weights: "idf" makes a piece count the more in the mean, the fewer of the fitted texts
            hold it.
        template: A prompt with {text} in it, in place of the model's default prompt.
        chat: Whether the text, in its template, is the user's turn in the model's chat template.
        mix: How several layers become one vector: their "mean", or with "zscore" their mean after
            each neuron is z-scored, so that no layer counts more for its scale.
        method: A name such as "zscore", "pca:128" or "whiten:256", or a scikit-learn transformer.
        max_length: The pieces that the model reads; a longer text is cut. By default its limit.
        device, dtype, bos, tokenizer, revision, trust_remote_code: As for `ppce.Encoder`.

    Example:
        >>> embedder = ppce.Embedder("bert-base-uncased", layers=[1, 12], method="whiten:256")
        >>> embedder.fit(texts).encode(["A fine film.", "A dull one."]).shape
        (2, 256)
        >>> embedder.export("my-model")  # For SentenceTransformer("my-model").
    """

    def __init__(
        self,
        model: Any,
        *,
        layers: Any = None,
        pooling: str | list[str] | None = None,
        special_tokens: bool | None = None,
        weights: str | None = None,
        template: str | None = None,
        chat: bool = False,
        mix: str = "mean",
        method: Method = "raw",
        max_length: int | None = None,
        device: Any = None,
        dtype: str = "float32",
        bos: bool = False,
        tokenizer: PathLike | None = None,
        revision: str | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        self.model, self.layers, self.pooling = model, layers, pooling
        self.special_tokens, self.weights, self.template = special_tokens, weights, template
        self.chat, self.mix, self.method, self.max_length = chat, mix, method, max_length
        self.device, self.dtype, self.bos, self.tokenizer = device, dtype, bos, tokenizer
        self.revision, self.trust_remote_code = revision, trust_remote_code

    def with_options(self, **options: Any) -> "Embedder":
        """An unfitted copy with some options changed. The two share one loaded model."""
        copy = type(self)(**self.get_params(deep=False) | options)
        copy._opened = self._model
        return copy

    @property
    def _model(self) -> SentenceModel:
        given = {name: getattr(self, name) for name in _OF_THE_ENCODER}
        options = {name: value for name, value in given.items() if value != _OF_THE_ENCODER[name]}
        if not hasattr(self, "_opened") or self._opened.given != (self.model, options):
            self._opened: SentenceModel = SentenceModel(self.model, options)
        return self._opened

    @property
    def _plan(self) -> Plan:
        return plan_of(self, self._model)

    @property
    def source(self) -> dict[str, Any]:
        """The model and every choice, with the defaults filled in, to record with results."""
        plan, of_model = self._plan, self._model.encoder.source
        poolings = [part.pooling for part in plan.parts]
        return {
            **{name: value for name, value in of_model.items() if name != "prefix"},
            "layers": [part.layer for part in plan.parts],
            "pooling": poolings if len(set(poolings)) > 1 else poolings[0],
            "special_tokens": plan.parts[0].special_tokens,
            "piece_weights": self.weights,
            "template": f"{plan.reading.before}{{text}}{plan.reading.after}",
            **({"chat": True} if plan.reading.chat else {}),
            "mix": plan.mix,
            "method": plan.label,
        }

    def fit(self, texts: Iterable[str], y: object = None) -> Self:
        """Learn the idf weights, the mix and the method from some texts.

        The texts may be a generator, and memory does not grow with their number. The exception is
        the method "leace": it alone needs a label `y` for each text, and it holds their vectors.
        """
        plan = self._plan
        with _rereadable(_checked(texts)) as read:
            idf = inverse_document_frequency(self._reader(), read()) if plan.is_weighted else None
            head = fit_head(plan, self._model.recipe, idf, lambda: self._pooled(read(), idf), y)
        self._keep(head)
        return self

    def fit_transform(self, texts: Iterable[str], y: object = None) -> np.ndarray:
        """`fit` and then `encode`, with one pass of the model. It holds the pooled states."""
        plan, listed = self._plan, list(_checked(texts))
        idf = inverse_document_frequency(self._reader(), listed) if plan.is_weighted else None
        blocks = list(self._pooled(listed, idf))
        self._keep(fit_head(plan, self._model.recipe, idf, lambda: blocks, y))
        return np.concatenate(list(map(self.head_, blocks)))

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """A float32 array (texts, dim). Compare its rows by their cosine."""
        head, texts = self._head(), _checked(texts)
        blocks = map(head, self._pooled(texts, head.idf))
        if (first := next(blocks, None)) is None:
            return self.encode(["a"])[:0]
        rows, count = chain(first, chain.from_iterable(blocks)), -1
        count = len(texts) if isinstance(texts, Sized) else count
        return np.fromiter(rows, np.dtype((np.float32, first.shape[1:])), count)

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        """scikit-learn's name for `encode`."""
        return self.encode(texts)

    @property
    def obstacle_to_export(self) -> str | None:
        """The choice that the stock modules of sentence-transformers can't express, if any."""
        return export.obstacle(self)

    def export(self, folder: PathLike) -> None:
        """Write a new folder that `SentenceTransformer(folder)` loads, with no need of ppce.

        The model is cut off after the deepest layer used, and a card says how it was made. Its
        vectors are checked against `encode`'s. It needs sentence-transformers to be installed.
        """
        export.write(self, folder)

    def _reader(self) -> TextReader:
        return TextReader(self._model.loaded, self._plan.reading)

    def _pooled(self, texts: Iterable[str], idf: np.ndarray | None) -> Iterator[np.ndarray]:
        """Blocks of (texts, parts, dim)."""
        plan = self._plan
        views, places = [part.view(idf) for part in plan.parts], range(len(plan.parts))
        if len({part[1:] for part in plan.parts}) == 1:  # One pooling serves all the layers.
            views, places = views[:1], range(1)
        layers = [plan.layers.index(part.layer) for part in plan.parts]
        for block in pooled_texts(self._reader(), texts, plan.layers, views):
            yield block[:, layers, places]

    def _keep(self, head: Head) -> None:
        self.head_, self._fitted_model = head, self._model.given

    def _head(self) -> Head:
        plan = self._plan
        if hasattr(self, "head_") and (self.head_.plan, self._fitted_model) == (
            plan,
            self._model.given,
        ):
            return self.head_
        if plan.is_weighted or plan.mix == "zscore" or plan.learns_its_method:
            again = " again, as its options have changed" * hasattr(self, "head_")
            raise InputError(
                f"This Embedder learns from texts. Call fit(texts){again}; a few thousand will do."
            )
        return fit_head(plan, self._model.recipe, None, list)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        given = {name: str(value) for name, value in self.get_params(deep=False).items() if value}
        fitted = {"Fitted": "yes" if hasattr(self, "head_") else "no"}
        return {"text/plain": repr(self), "text/html": card("Embedder", given | fitted)}


def _checked(texts: Any) -> Iterable[str]:
    if isinstance(texts, str | bytes | Mapping | pd.DataFrame) or not isinstance(texts, Iterable):
        raise InputError(
            f'texts must be a list or one column, as in ["A fine film."], not {str(texts)[:60]!r}.'
        )
    return texts


@contextmanager
def _rereadable(texts: Iterable[str]) -> Iterator[Callable[[], Iterable[str]]]:
    """A generator's texts go to a temporary file, as fitting may read them more than once."""
    if not isinstance(texts, Iterator):
        yield lambda: texts
        return
    with tempfile.TemporaryFile("w+") as file:
        file.writelines(
            json.dumps(text, default=lambda other: [str(other)]) + "\n" for text in texts
        )

        def read() -> Iterator[str]:
            file.seek(0)
            return map(json.loads, file)

        yield read

"""One vector for each text: a model's layers, pooled, mixed and post-processed."""

import copy
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sized
from importlib.util import find_spec
from itertools import chain
from typing import IO, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ppce.embeddings.sentences.plan import Plan, plan_of
from ppce.models.encoder import encoder_of
from ppce.models.recipe import Recipe, read_recipe
from ppce.postprocess.methods import Method
from ppce.support.errors import InputError
from ppce.support.files import PathLike

_OF_THE_ENCODER = {
    "device": None,
    "dtype": "float32",
    "bos": False,
    "tokenizer": None,
    "revision": None,
    "trust_remote_code": None,
}


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A sentence embedding from any layers of a model: a scikit-learn transformer over strings.

    With no options, a sentence-transformers model gives its usual vectors, and any other model the
    mean of its last layer. Each layer's states are pooled, the layers are mixed, the model's own
    normalisation follows if it has one, and the method comes last.

    Args:
        model: A `ppce.Encoder`, or what one is made from: a hub id, a folder, or a model in memory.
        layers: A number or a list; the last by default. The pass stops at the deepest.
        pooling: "mean", "first", "last", "max", "cls", or "mask" for the state of a template's
            [MASK]. A list gives each of `layers` its own.
        special_tokens: Whether tokens such as [CLS] and [SEP] are pooled. By default they are for
            "mean" and "max".
        weights: "idf" makes a piece count the more in the mean, the fewer of the fitted texts
            hold it.
        template: A prompt with {text} in it, in place of the model's own prompts.
        query_prompt, document_prompt: What stands before a text in that `role`, such as E5's
            "query: " and "passage: ". By default, the model's own.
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
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        chat: bool = False,
        mix: str = "mean",
        method: Method = "raw",
        max_length: int | None = None,
        device: Any = None,
        dtype: str = "float32",
        bos: bool = False,
        tokenizer: Any = None,
        revision: str | None = None,
        trust_remote_code: bool | None = None,
    ) -> None:
        self.model, self.layers, self.pooling = model, layers, pooling
        self.special_tokens, self.weights, self.template = special_tokens, weights, template
        self.query_prompt, self.document_prompt = query_prompt, document_prompt
        self.chat, self.mix, self.method, self.max_length = chat, mix, method, max_length
        self.device, self.dtype, self.bos, self.tokenizer = device, dtype, bos, tokenizer
        self.revision, self.trust_remote_code = revision, trust_remote_code

    def with_options(self, **options: Any) -> "Embedder":
        """An unfitted copy with some options changed. The two share one loaded model."""
        self._open()
        other = copy.copy(self)
        other.__dict__.pop("plan_", None)
        return other.set_params(**options)

    def _open(self) -> None:
        """Find the model and its recipe, again only if their options have changed."""
        given = {name: getattr(self, name) for name in _OF_THE_ENCODER}
        if getattr(self, "_opened", None) != (self.model, *given.values()):
            changed = {name: one for name, one in given.items() if one != _OF_THE_ENCODER[name]}
            self._encoder = encoder_of(self.model, **changed)
            location = self._encoder._location  # A model in memory has none.
            self._recipe = read_recipe(location, self._encoder.commit) if location else Recipe()
            self._opened = (self.model, *given.values())

    @property
    def _plan(self) -> Plan:
        """That of the present options, not yet fitted."""
        self._open()
        return plan_of(self, self._encoder, self._recipe)

    @property
    def source(self) -> dict[str, Any]:
        """The model and every choice, with the defaults filled in, to record with results."""
        plan = self._plan
        poolings, own = [pooling.name for pooling in plan.poolings], plan.readings["text"]
        templates = {
            "template" if role == "text" else f"{role}_template": f"{r.before}{{text}}{r.after}"
            for role, r in plan.readings.items()
            if role == "text" or r != own
        }
        return {
            **{name: value for name, value in plan.encoder.source.items() if name != "prefix"},
            "layers": list(plan.layers),
            "pooling": poolings if len(set(poolings)) > 1 else poolings[0],
            "special_tokens": plan.poolings[0].special_tokens,
            "piece_weights": self.weights,
            **templates,
            **({"chat": True} if own.chat else {}),
            "mix": plan.mix,
            "method": plan.label,
            "similarity": plan.recipe.similarity,
        }

    def fit(self, texts: Iterable[str], y: object = None, *, role: str = "text") -> Self:
        """Learn the idf weights, the mix and the method from some texts, read in their `role`.

        The texts may be a generator, and memory does not grow with their number. The exception is
        the method "leace": it alone needs a label `y` for each text, and it holds their vectors.
        """
        with tempfile.TemporaryFile("w+") as file:
            kept = _Spooled(texts, file) if isinstance(texts, Iterator) else checked_texts(texts)
            plan = self._plan.with_idf(kept)
            self.plan_ = plan.fitted(lambda: plan.pooled(kept, role), y)
        return self

    def fit_transform(
        self, texts: Iterable[str], y: object = None, *, role: str = "text"
    ) -> np.ndarray:
        """`fit` and then `encode`, with one pass of the model. It holds the pooled states."""
        plan = self._plan.with_idf(listed := list(checked_texts(texts)))
        blocks = list(plan.pooled(listed, role))
        self.plan_ = plan.fitted(lambda: blocks, y)
        return np.concatenate(list(map(self.plan_.vectors, blocks)))

    def encode(self, texts: Iterable[str], *, role: str = "text") -> np.ndarray:
        """A float32 array (texts, dim). For a search, `role` is "query" or "document".

        Compare its rows by `source["similarity"]`: the cosine, unless the model names another.
        """
        plan = self._fitted_plan()
        blocks = map(plan.vectors, plan.pooled(checked_texts(texts), role))
        if (first := next(blocks, None)) is None:
            return self.encode(["a"])[:0]
        # Row by row into the result, as joining the blocks would hold every vector twice.
        rows = chain(first, chain.from_iterable(blocks))
        count = len(texts) if isinstance(texts, Sized) else -1
        return np.fromiter(rows, np.dtype((np.float32, first.shape[1:])), count)

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        """scikit-learn's name for `encode`."""
        return self.encode(texts)

    @property
    def obstacle_to_export(self) -> str | None:
        """The choice that the stock modules of sentence-transformers can't express, if any."""
        return self._plan.obstacle_to_export

    def export(self, folder: PathLike) -> None:
        """Write a folder that `SentenceTransformer(folder)` loads, with no need of ppce.

        The model is cut off after the deepest layer used, and a card says how it was made. Its
        vectors are checked against `encode`'s. It needs sentence-transformers to be installed.
        The folder must be new, empty, or an earlier export.
        """
        if obstacle := self.obstacle_to_export:
            raise InputError(
                f"The stock modules of sentence-transformers can't express {obstacle}. Export an "
                "embedder without it."
            )
        if not find_spec("sentence_transformers"):
            raise InputError("Exporting needs: pip install 'sentence-transformers>=6.3'")
        from ppce.embeddings.sentences.export import write

        write(self, folder)

    @property
    def _n_features_out(self) -> int:
        return int(self.encode([]).shape[1])

    def _fitted_plan(self) -> Plan:
        plan = self._plan
        if plan == getattr(self, "plan_", None):
            return self.plan_
        if plan.learns:
            raise InputError(
                "This Embedder learns from texts. Call fit(texts), and again after any change of "
                "its options; a few thousand texts will do."
            )
        return plan


def checked_texts(texts: Any) -> Iterable[str]:
    if isinstance(texts, str | bytes | Mapping | pd.DataFrame) or not isinstance(texts, Iterable):
        raise InputError(
            f'texts must be a list or one column, as in ["A fine film."], not {str(texts)[:60]!r}.'
        )
    return texts


class _Spooled:
    """A generator's texts in a file, as fitting may read them more than once."""

    def __init__(self, texts: Iterable[str], file: IO[str]) -> None:
        self._file = file
        file.writelines(json.dumps(text, default=lambda odd: [str(odd)]) + "\n" for text in texts)

    def __iter__(self) -> Iterator[str]:
        self._file.seek(0)
        return map(json.loads, self._file)

"""`ppce.runs.cache` of release 0.1."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppce.cache import cached
from ppce.cache import code_checksum as code_checksum
from ppce.data.benchmarks import EMBEDDED, load_benchmarks
from ppce.embeddings.stored import (
    extract,
    imported_token_states,
    sample_contexts,
    sample_sentences,
    token_states,
)
from ppce.embeddings.words import Embeddings
from ppce.errors import check_layers
from ppce.evaluation import lexical
from ppce.files import PathLike
from ppce.models.lazy_encoder import LazyEncoder
from ppce.models.lazy_model import LazyModel
from ppce.postprocess.methods import named_methods
from ppce.probes.objective import tuned_weights

__all__ = [
    "encoder",
    "evaluate_lexical",
    "extract",
    "imported_token_states",
    "language_model",
    "sample_contexts",
    "sample_sentences",
    "token_states",
]


def encoder(model: PathLike, **options: Any) -> LazyEncoder:
    lazy = LazyEncoder(model, **options)
    lazy.layers  # noqa: B018  A bad model, option or layer is refused at once.
    return lazy


class _AskedModel(LazyModel):
    def __init__(self, model: PathLike, **options: Any) -> None:
        super().__init__(model, **options)
        self.causal  # noqa: B018  A model with no head is refused at once.

    def ask(self, question: Callable[[Any], Any], *key: Any) -> Any:
        """`question(model)`, as JSON gives it back."""
        return json.loads(cached(_answer, kind="scores")(self, question, key))

    def save_fine_tuned(
        self, folder: Path, sentences: Sequence[list[str]], labels: np.ndarray, **options: Any
    ) -> None:
        """Write a copy after `fine_tune`, with its tokenizer, as transformers saves a model."""
        import torch

        from ppce.models.checkpoints import save

        try:
            weights = cached(tuned_weights, kind="trainings")(self, sentences, labels, **options)
            for name, parameter in self.loaded.model.named_parameters():
                parameter.copy_(torch.tensor(weights[name]))
            save(self.loaded.model, self.loaded.tokenizer, folder)
        finally:
            self.unload()  # Its weights are no longer the named model's.


language_model = _AskedModel


def _answer(model: LazyModel, question: Callable[[Any], Any], _key: object) -> str:
    return json.dumps(question(model.loaded))


def at_layers(embeddings: Embeddings, layers: Iterable[int] | None) -> Embeddings:
    """Without the other layers and the time that extraction took, which decide no score."""
    kept = {layer: embeddings._layers[layer] for layer in check_layers(layers, embeddings.layers)}
    source = {name: value for name, value in embeddings.source.items() if name != "seconds"}
    return Embeddings(embeddings.words, embeddings.counts, kept, source, embeddings.vocabulary_size)


def evaluate_lexical(
    embeddings: Embeddings, *, layers: Iterable[int] | None = None, **options: Any
) -> pd.DataFrame:
    # Read first, as a benchmark's name does not say what its file holds.
    options["benchmarks"] = load_benchmarks(options.get("benchmarks", EMBEDDED))
    if "methods" in options:
        options["methods"] = named_methods(options["methods"])
    return cached(lexical.evaluate_lexical, kind="scores")(at_layers(embeddings, layers), **options)

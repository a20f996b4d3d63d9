"""The library's slow calls, remembered under PPCE_CACHE by content and settings."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import ppce
from ppce.cache.store import cached_json, content_sha256, entry_path, from_checkpoint
from ppce.data.benchmarks import load_benchmarks
from ppce.data.corpora import CorpusLike, find_corpus
from ppce.embeddings import sampling
from ppce.embeddings.contexts import Contexts, Sample
from ppce.embeddings.stored import extract, imported_token_states, token_states
from ppce.embeddings.words import Embeddings
from ppce.errors import check_layers
from ppce.evaluation import lexical
from ppce.evaluation.results import results_table
from ppce.files import file_sha256, json_sha256
from ppce.models.lazy_encoder import LazyEncoder
from ppce.models.lazy_model import LazyModel
from ppce.postprocess.methods import named_methods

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

# Raise it when a change to the code changes which sentences are sampled.
_CONTEXTS_RECIPE = 2

encoder = LazyEncoder
language_model = LazyModel


@cache
def code_checksum() -> str:
    """For entries that are cheap enough to make again after any change to the package."""
    package = Path(ppce.__file__).parent
    return json_sha256([file_sha256(file) for file in sorted(package.rglob("*.py"))])


def _with_defaults(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    arguments = inspect.signature(function).bind_partial(**options)
    arguments.apply_defaults()
    return dict(arguments.arguments)


def _sample(
    function: Callable[..., Any], corpus: CorpusLike, wanted: object, options: dict[str, Any]
) -> dict[str, Any]:
    found = find_corpus(corpus)
    checksums = [content_sha256(file) for file in found.files]
    key = [
        _CONTEXTS_RECIPE,
        [version(package) for package in ("sacremoses", "sentencex", "mwparserfromhell")],
        [
            found.name,
            found.partial,
            list(zip([f.suffixes for f in found.files], checksums, strict=True)),
        ],
        wanted,
        _with_defaults(function, options),
    ]

    def compute(checkpoint: Path | None) -> dict[str, Any]:
        return dict(vars(function(found, wanted, _checkpoint=checkpoint, **options)))

    if callable(options.get("segmenter")):
        # A function has no checksum, so its contexts are chosen afresh. Their extraction is cached.
        fields = compute(None)
    else:
        entry = entry_path("contexts", key)
        fields = cached_json("contexts", key, lambda: from_checkpoint(entry, compute))
    fields["source"]["corpus_sha256"] = checksums
    return fields


def sample_contexts(corpus: CorpusLike, words: Iterable[str], **options: Any) -> Contexts:
    return Contexts._from_json(_sample(sampling.sample_contexts, corpus, list(words), options))


def sample_sentences(corpus: CorpusLike, count: int, **options: Any) -> Sample:
    return Sample(**_sample(sampling.sample_sentences, corpus, count, options))


def evaluate_lexical(embeddings: Embeddings, **options: Any) -> pd.DataFrame:
    """Cached unless a method is a transformer of the user's own, which has no checksum."""
    options = _with_defaults(lexical.evaluate_lexical, options)
    options["methods"] = named_methods(options["methods"])
    options["benchmarks"] = load_benchmarks(options["benchmarks"])
    if not all(isinstance(method, str) for method in options["methods"].values()):
        return lexical.evaluate_lexical(embeddings, **options)
    described = {
        "benchmarks": [(b.name, b.partial, b.checksum) for b in options["benchmarks"]],
        "methods": list(options["methods"].items()),
        "layers": check_layers(options["layers"], embeddings.layers),
    }
    key = [code_checksum(), embeddings._checksum, options | described]

    def compute() -> object:
        return lexical.evaluate_lexical(embeddings, **options).to_dict("records")

    return results_table(cached_json("scores", key, compute))

"""The library's slow calls, remembered under PPCE_CACHE by content and settings."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

import ppce
from ppce import storage
from ppce.data.benchmarks import load_benchmarks
from ppce.data.corpora import CorpusLike, find_corpus
from ppce.data.neurox import ActivationFiles
from ppce.errors import check_layers
from ppce.evaluation import lexical
from ppce.evaluation.results import results_table
from ppce.files import PathLike, file_sha256, json_sha256
from ppce.postprocess.methods import named_methods
from ppce.representations import extraction, sampling
from ppce.representations.contexts import Contexts, Sample
from ppce.representations.embeddings import Embeddings
from ppce.representations.tokens import TokenStates
from ppce.runs import token_states as token_files
from ppce.runs.lazy_encoder import LazyEncoder
from ppce.runs.settings import choose_layers
from ppce.runs.store import cached, cached_json, checkpoint_of, entry_path

if TYPE_CHECKING:
    from ppce.representations.encoder import Encoder

EncoderLike: TypeAlias = "Encoder | LazyEncoder"

# Raise a number when a change to the code changes what those calls return.
_CONTEXTS_RECIPE = 1
_STATES_RECIPE = 1

encoder = LazyEncoder


@cache
def code_checksum() -> str:
    """For entries that are cheap enough to make again after any change to the package."""
    package = Path(ppce.__file__).parent
    parts = ("data", "postprocess", "representations", "evaluation")
    return json_sha256(
        [file_sha256(f) for part in parts for f in sorted(package.glob(f"{part}/*.py"))]
    )


def _with_defaults(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    arguments = inspect.signature(function).bind_partial(**options)
    arguments.apply_defaults()
    return dict(arguments.arguments)


def _sample(
    function: Callable[..., Any], corpus: CorpusLike, wanted: object, options: dict[str, Any]
) -> dict[str, Any]:
    found = find_corpus(corpus)
    checksums = [file_sha256(file) for file in found.files]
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

    def compute() -> dict[str, Any]:
        return dict(vars(function(found, wanted, **options)))

    # A function has no checksum, so its contexts are chosen afresh. Their extraction is cached.
    fields = (
        compute() if callable(options.get("segmenter")) else cached_json("contexts", key, compute)
    )
    fields["source"]["corpus_sha256"] = checksums
    return fields


def sample_contexts(corpus: CorpusLike, words: Iterable[str], **options: Any) -> Contexts:
    return Contexts._from_json(_sample(sampling.sample_contexts, corpus, list(words), options))


def sample_sentences(corpus: CorpusLike, count: int, **options: Any) -> Sample:
    return Sample(**_sample(sampling.sample_sentences, corpus, count, options))


def _loaded(encoder: EncoderLike) -> "Encoder":
    return encoder.load() if isinstance(encoder, LazyEncoder) else encoder


def extract(encoder: EncoderLike, contexts: Contexts) -> Embeddings:
    """Resumable. An entry with all layers serves any subset of them."""
    key = [_STATES_RECIPE, encoder._fingerprint(), contexts.checksum]
    whole = entry_path("embeddings", [key, list(range(encoder.depth + 1))])
    own = entry_path("embeddings", [key, encoder.layers])

    def make(path: Path) -> None:
        checkpoint = checkpoint_of(path)
        try:
            embeddings = extraction.extract(_loaded(encoder), contexts, checkpoint=checkpoint)
        except storage.DamagedFileError:
            checkpoint.unlink()
            embeddings = extraction.extract(_loaded(encoder), contexts, checkpoint=checkpoint)
        embeddings.save(path)

    def read(path: Path) -> Embeddings:
        header, tensors = storage.read(path)
        # The same content may have been extracted under another model's or corpus's name.
        source = {**header["source"], **encoder.source, **contexts.source}
        source["extraction"] = json_sha256(key)
        return Embeddings._from_stored(
            {**header, "layers": encoder.layers, "source": source}, tensors
        )

    if whole != own and whole.exists():
        with suppress(storage.DamagedFileError):
            return read(whole)
    return cached(own, read=read, make=make)


def token_states(
    encoder: EncoderLike, sentences: Sequence[Sequence[str]], *, spaced: bool = True
) -> TokenStates:
    """The states of every word of the sentences, memory-mapped. Resumable."""

    def states_from(start: int) -> Iterable[np.ndarray]:
        return _loaded(encoder).iter_encode(sentences[start:], spaced=spaced)

    key = [encoder._fingerprint(), spaced]
    return _token_states(key, sentences, encoder.layers, encoder.dim, states_from)


def imported_token_states(
    files: Sequence[PathLike], sentences: Sequence[Sequence[str]], *, layers: Any = None
) -> TokenStates:
    """As `token_states`, from NeuroX's HDF5 files."""
    activations = ActivationFiles(files)
    layers = choose_layers(layers, activations.layers)
    places = [activations.layers.index(layer) for layer in layers]

    def states_from(start: int) -> Iterable[np.ndarray]:
        return (states[places] for states in activations.states_of(sentences[start:]))

    key = [file_sha256(file) for file in activations.files]
    return _token_states(key, sentences, layers, activations.dim, states_from)


def _token_states(
    origin: object,
    sentences: Sequence[Sequence[str]],
    layers: list[int],
    dim: int,
    states_from: Callable[[int], Iterable[np.ndarray]],
) -> TokenStates:
    lengths = np.array([len(sentence) for sentence in sentences])
    return cached(
        entry_path("tokens", [_STATES_RECIPE, origin, layers, sentences]),
        read=lambda path: token_files.read(path, layers, dim, lengths),
        make=lambda path: token_files.write(path, states_from),
    )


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

"""The slow passes over a corpus or through a model, kept in the cache.

Each goes on from where an interrupted call stopped. An entry serves any subset of its layers.
"""

import inspect
import json
import uuid
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from ppce.cache import cached, fingerprint, planning, token_files
from ppce.cache.keys import UnknownContentError
from ppce.cache.sealed_arrays import sealed
from ppce.cache.store import (
    content_sha256,
    from_checkpoint,
    layered_entry,
    layers_in,
    made_once,
)
from ppce.data.corpora import Corpus, CorpusLike, find_corpus
from ppce.data.neurox import ActivationFiles
from ppce.embeddings.states.token_states import TokenStates
from ppce.embeddings.words import extraction, sampling
from ppce.embeddings.words.contexts import Contexts, Sample
from ppce.embeddings.words.corpus_reading import fill_reservoirs
from ppce.embeddings.words.reservoirs import offer_to_one
from ppce.embeddings.words.segmentation import SegmenterLike, language_code, make_segmenter
from ppce.embeddings.words.tally import Tally, merged, tally_bytes
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.models.encoder import LazyEncoder
from ppce.support import storage
from ppce.support.errors import check_integer
from ppce.support.files import PathLike, json_sha256
from ppce.support.layers import choose_layers
from ppce.support.resources import require_disk


def sample_contexts(corpus: CorpusLike, words: Iterable[str], **options: Any) -> Contexts:
    """`ppce.sample_contexts`, with the same arguments. The corpus counts by its files' content."""
    listed, found = words if isinstance(words, str) else list(words), find_corpus(corpus)
    call = inspect.signature(sampling.sample_contexts).bind_partial(**options)
    call.apply_defaults()
    fields = json.loads(_contexts_as_json(found, listed, call.kwargs))
    fields["source"]["corpus_sha256"] = list(map(content_sha256, found.files))
    return Contexts._from_json(fields)


@partial(cached, kind="contexts")
def _contexts_as_json(
    corpus: Corpus, words: Iterable[str], options: dict[str, Any], checkpoint: Path | None = None
) -> str:
    """One text is read back far faster than a million tuples."""
    options = options | {"_checkpoint": checkpoint}
    return json.dumps(vars(sampling.sample_contexts(corpus, words, **options)))


@planning.deferred
def sample_sentences(
    corpus: CorpusLike,
    count: int,
    *,
    seed: int = 0,
    language: str = "en",
    segmenter: SegmenterLike = None,
) -> Sample:
    """Up to `count` distinct sentences of a corpus, drawn uniformly and split into words.

    `seed`, `language` and `segmenter` are as for `sample_contexts`.

        sample = sample_sentences("wikipedia", 1000)
        tokens = token_states(encoder, sample.sentences, spaced=sample.spaced)
    """
    splitter, found = make_segmenter(segmenter, language_code(language)), find_corpus(corpus)
    texts = _lowest_keys(found, count, seed, language_code(language))
    sentences = [[token for token in splitter.tokens(text) if token.strip()] for text in texts]
    source = {"corpus": found.name, "partial": found.partial}
    checksums = list(map(content_sha256, found.files))
    return Sample(sentences, splitter.spaced, source | {"corpus_sha256": checksums})


@planning.deferred
def sample_texts(
    corpus: CorpusLike, count: int, *, seed: int = 0, language: str = "en"
) -> list[str]:
    """Up to `count` distinct sentences of a corpus, drawn uniformly, as they are written.

    >>> embedder.fit(sample_texts("wikipedia", 5000))
    """
    return _lowest_keys(find_corpus(corpus), count, seed, language_code(language))


@partial(cached, kind="contexts")
def _lowest_keys(
    corpus: Corpus, count: int, seed: int, language: str, checkpoint: Path | None = None
) -> list[str]:
    (chosen,), _ = fill_reservoirs(
        corpus,
        partial(offer_to_one, seed=seed),
        reservoirs=1,
        capacity=check_integer("count", count, minimum=1),
        language=language,
        checkpoint=checkpoint,
    )
    return [text for _, text in chosen]


def _loaded(encoder: LazyEncoder, entry: Path) -> LazyEncoder:
    """With the entry's layers, which are more than were asked for if a larger one is mended."""
    return encoder.with_options(layers=layers_in(entry))


def entry_for(kind: str, layers: list[int], *makers: object) -> Path:
    """`makers` are the code and the data that decide the entry, whatever its layers."""
    try:
        return layered_entry(kind, fingerprint(*makers), layers)
    except UnknownContentError as reason:
        warnings.warn(f"The model is run each time: {reason}.", stacklevel=4)
        return layered_entry(kind, uuid.uuid4().hex, layers)


def model_key(encoder: LazyEncoder, *, chat: bool = False) -> list[object]:
    """The same for an `Encoder` and a lazy one, at any layers."""
    subclasses = [kind for kind in type(encoder).__mro__ if not kind.__module__.startswith("ppce.")]
    return [encoder._fingerprint(), LazyEncoder, subclasses]


def _embeddings_entry(encoder: LazyEncoder, contexts: Contexts) -> Path:
    text = json_sha256([contexts.words, contexts.sentences, contexts.spaced])
    return entry_for("embeddings", encoder.layers, _tally, model_key(encoder), text)


def extract(encoder: LazyEncoder, contexts: Contexts) -> Embeddings:
    """Each word's embedding at each of the encoder's layers: the mean over its contexts.

    `encoder` is an `Encoder` or a `LazyEncoder`, and `contexts` what `sample_contexts` returns.

        contexts = sample_contexts("wikipedia", ["bank", "river"], max_contexts=10)
        extract(encoder, contexts).vectors(layer=8, method="zscore")
    """

    def make(path: Path) -> None:
        storage.write(path, *_tally(encoder, contexts, path))

    def is_wanted(tensor: str) -> bool:
        return tensor == "counts" or int(tensor.partition(".")[0]) in encoder.layers

    read = partial(storage.read, keep=is_wanted)
    header, tensors = made_once(_embeddings_entry(encoder, contexts), read=read, make=make)
    tensors = {name: sealed(tensor) for name, tensor in tensors.items()}
    return extraction.embeddings_of((header, tensors), encoder, contexts)


def extract_shard(encoder: LazyEncoder, contexts: Contexts, *, shard: int, shards: int) -> None:
    """Do one share of `extract`'s work. Whoever finishes the last share merges them."""
    entry = _embeddings_entry(encoder, contexts)
    parts = [
        entry.parent.with_name("shards") / f"{entry.stem}-{n + 1}of{shards}{entry.suffix}"
        for n in range(shards)
    ]

    def part(number: int) -> Tally | None:
        def make(path: Path) -> None:
            if not entry.exists():  # Else it was merged while this process waited for the lock.
                storage.write(path, *_tally(encoder, contexts, path, shard=number, shards=shards))

        def read(path: Path) -> Tally | None:
            return None if entry.exists() else storage.read(path)

        return made_once(parts[number], read=read, make=make)

    def merge(path: Path) -> None:
        storage.write(path, *reduce(merged, filter(None, map(part, range(shards)))))

    part(shard)
    if entry.exists() or all(path.exists() for path in parts):
        made_once(entry, read=Path.stat, make=merge)
        for path in parts:
            path.unlink(missing_ok=True)


def _tally(encoder: LazyEncoder, contexts: Contexts, entry: Path, **share: int) -> Tally:
    words, layers = len(contexts.words), len(layers_in(entry))
    # A checkpoint stays until its successor is whole, so there are two copies at times.
    present = sum(file.stat().st_size for file in entry.parent.glob(f"{entry.stem}.checkpoint"))
    require_disk(
        entry.parent,
        2 * tally_bytes(words, layers, encoder.dim) - present,
        f"Extracting {words:,} words at {layers} layers",
        f"{extraction.SHRINK_ADVICE} Or run ppce cache prune, or move PPCE_CACHE.",
    )
    loaded = _loaded(encoder, entry)
    return from_checkpoint(
        entry, lambda file: extraction.extract_shard(loaded, contexts, checkpoint=file, **share)
    )


def token_states(
    encoder: LazyEncoder, sentences: Sequence[Sequence[str]], *, spaced: bool = True
) -> TokenStates:
    """The states of every word at the encoder's layers, read-only and mapped from the disk.

    Each sentence is a list of words. `spaced=False` is for words that are written with no spaces
    between them, as in Chinese.

        tokens = token_states(encoder, [["The", "river", "bank"]])
        tokens.by_layer[8]  # (3, dim)
    """
    words = [list(map(str, sentence)) for sentence in sentences]  # NumPy has strings of its own.
    entry = entry_for("tokens", encoder.layers, token_states, model_key(encoder), words, spaced)

    def states_from(start: int) -> Iterable[np.ndarray]:
        return _loaded(encoder, entry).iter_encode(sentences[start:], spaced=spaced)

    lengths = list(map(len, sentences))
    return mapped_states(entry, states_from, lengths, encoder.layers, encoder.dim)


def text_states(encoder: LazyEncoder, texts: Sequence[str], **reading: Any) -> TokenStates:
    """As `token_states`, with one row for each text. `reading` has `Encoder.embed`'s options.

    text_states(encoder, ["A fine film.", "A dull one."]).by_layer[8]  # (2, dim)
    """
    plain = list(map(str, texts))
    entry = entry_for("tokens", encoder.layers, text_states, model_key(encoder), plain, reading)

    def states_from(start: int) -> Iterable[np.ndarray]:
        rows = _loaded(encoder, entry).iter_embed(texts[start:], **reading)
        return (row[:, None] for row in rows)

    return mapped_states(entry, states_from, [1] * len(texts), encoder.layers, encoder.dim)


def imported_token_states(
    files: Sequence[PathLike], sentences: Sequence[Sequence[str]], *, layers: Any = None
) -> TokenStates:
    """Each word's states, read from NeuroX's HDF5 files in place of running a model."""
    activations = ActivationFiles(files)
    layers = choose_layers(layers, activations.layers)
    entry = entry_for("tokens", layers, imported_token_states, activations.files, sentences)

    def states_from(start: int) -> Iterable[np.ndarray]:
        places = [activations.layers.index(layer) for layer in layers_in(entry)]
        return (states[places] for states in activations.states_of(sentences[start:]))

    return mapped_states(entry, states_from, list(map(len, sentences)), layers, activations.dim)


def mapped_states(
    entry: Path,
    states_from: Callable[[int], Iterable[np.ndarray]],
    lengths: list[int],
    layers: list[int],
    dim: int,
) -> TokenStates:
    shape = (sum(lengths), dim)
    by_layer = made_once(
        entry,
        read=lambda _: token_files.read(entry, layers, shape),
        make=lambda _: token_files.write(entry, states_from, shape=shape),
    )
    return TokenStates(by_layer, np.array(lengths))

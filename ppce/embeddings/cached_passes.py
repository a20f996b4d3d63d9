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
from ppce.embeddings.static import piece_sums
from ppce.embeddings.words import extraction, sampling
from ppce.embeddings.words.contexts import Contexts, Sample
from ppce.embeddings.words.corpus_reading import fill_reservoirs
from ppce.embeddings.words.reservoirs import offer_to_one
from ppce.embeddings.words.segmentation import SegmenterLike, language_code, make_segmenter
from ppce.embeddings.words.tally import Tally, merged
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.models.encoder import LazyEncoder
from ppce.models.texts import Reading, View
from ppce.support import storage
from ppce.support.errors import check_integer
from ppce.support.files import json_sha256
from ppce.support.resources import require_disk


def cached_contexts(corpus: CorpusLike, words: Iterable[str], **options: Any) -> Contexts:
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
        states = ppce.states(encoder, sample)
    """
    splitter, found = make_segmenter(segmenter, language), find_corpus(corpus)
    texts = _lowest_keys(found, count, seed, language_code(language))
    sentences = [[token for token in splitter.tokens(text) if token.strip()] for text in texts]
    source = {"corpus": found.name, "partial": found.partial}
    checksums = list(map(content_sha256, found.files))
    return Sample(sentences, splitter.spaced, source | {"corpus_sha256": checksums})


@planning.deferred
def sample_texts(
    corpus: CorpusLike, count: int, *, seed: int = 0, language: str = "en", short: bool = False
) -> list[str]:
    """Up to `count` distinct sentences of a corpus, drawn uniformly, as they are written.

    With `short`, those of over 140 characters are drawn only if there are too few others.

    >>> embedder.fit(sample_texts("wikipedia", 5000))
    """
    return _lowest_keys(find_corpus(corpus), count, seed, language_code(language), short)


@partial(cached, kind="contexts")
def _lowest_keys(
    corpus: Corpus,
    count: int,
    seed: int,
    language: str,
    short: bool = False,
    checkpoint: Path | None = None,
) -> list[str]:
    (chosen,), _ = fill_reservoirs(
        corpus,
        partial(offer_to_one, seed=seed, short=short),
        reservoirs=1,
        capacity=check_integer("count", count, minimum=1),
        language=language,
        checkpoint=checkpoint,
    )
    return [text for _, text in chosen]


def _entry_for(kind: str, layers: list[int], *makers: object) -> Path:
    """`makers` are the code and the data that decide the entry, whatever its layers.

    It has more layers than were asked for, if a larger one is there to be read or mended.
    """
    try:
        return layered_entry(kind, fingerprint(*makers), layers)
    except UnknownContentError as reason:
        warnings.warn(f"The model is run each time: {reason}.", stacklevel=4)
        return layered_entry(kind, uuid.uuid4().hex, layers)


def model_key(encoder: LazyEncoder) -> list[object]:
    """The same for an `Encoder` and a lazy one, at any layers."""
    subclasses = [kind for kind in type(encoder).__mro__ if not kind.__module__.startswith("ppce.")]
    return [encoder._fingerprint(), LazyEncoder, subclasses]


def _embeddings_entry(encoder: LazyEncoder, contexts: Contexts) -> Path:
    text = json_sha256([contexts.words, contexts.sentences, contexts.spaced])
    return _entry_for("embeddings", encoder.layers, _tally, model_key(encoder), text)


def cached_embeddings(encoder: LazyEncoder, contexts: Contexts) -> Embeddings:
    """`ppce.extract`, which loads the model only if the cache lacks the result."""
    entry = _embeddings_entry(encoder, contexts)
    tally = _stored_tally(entry, encoder.layers, lambda: _tally(encoder, contexts, entry))
    return extraction.embeddings_of(tally, encoder, contexts)


def cached_piece_sums(
    encoder: LazyEncoder, reading: Reading, view: View, texts: list[str]
) -> Tally:
    """`piece_sums`, which loads the model only if the cache lacks the result."""
    makers = piece_sums.piece_sums, model_key(encoder), reading, view, texts
    entry = _entry_for("embeddings", encoder.layers, *makers)

    def make() -> Tally:
        loaded = encoder.with_options(layers=layers_in(entry))
        _require_disk(entry, *piece_sums.needs(loaded, texts))
        return from_checkpoint(entry, partial(piece_sums.piece_sums, loaded, reading, view, texts))

    return _stored_tally(entry, encoder.layers, make)


def _stored_tally(entry: Path, layers: list[int], make: Callable[[], Tally]) -> Tally:
    def is_wanted(tensor: str) -> bool:
        return tensor == "counts" or int(tensor.partition(".")[0]) in layers

    read = partial(storage.read, keep=is_wanted)
    header, tensors = made_once(entry, read=read, make=lambda path: storage.write(path, *make()))
    return header, {name: sealed(tensor) for name, tensor in tensors.items()}


def _require_disk(entry: Path, size: int, work: str, advice: str) -> None:
    # A checkpoint stays until its successor is whole, so there are two copies at times.
    present = sum(file.stat().st_size for file in entry.parent.glob(f"{entry.stem}.checkpoint"))
    advice += " Or run ppce cache prune, or move PPCE_CACHE."
    require_disk(entry.parent, 2 * size - present, work, advice)


def cache_shard(encoder: LazyEncoder, contexts: Contexts, *, shard: int, shards: int) -> None:
    """Do one share of `cached_embeddings`' work. Whoever finishes the last share merges them."""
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
    loaded = encoder.with_options(layers=layers_in(entry))
    _require_disk(entry, *extraction.needs(loaded, contexts))
    return from_checkpoint(
        entry, lambda file: extraction.tally_of(loaded, contexts, checkpoint=file, **share)
    )


def stored_states(
    states_of: Callable[[Any, list[int]], Iterable[np.ndarray]],
    items: Sequence[Any],
    *makers: object,
    layers: list[int],
    shape: tuple[int, int],
) -> dict[int, np.ndarray]:
    """For each layer an array of `shape`, (rows, dim), read-only and mapped from the disk.

    `states_of(items, layers)` yields an array (layers, rows, dim) for each item. `makers` are all
    else that decides them, the calling code included.
    """
    entry = _entry_for("tokens", layers, stored_states, items, *makers)

    def make(path: Path) -> None:
        token_files.write(path, lambda done: states_of(items[done:], layers_in(path)), shape=shape)

    return made_once(entry, read=lambda path: token_files.read(path, layers, shape), make=make)


def word_states(
    encoder: LazyEncoder, sentences: Sequence[Sequence[str]], *, spaced: bool
) -> dict[int, np.ndarray]:
    """`encoder.encode`, stored: a row for each word."""

    def states_of(some: list[list[str]], layers: list[int]) -> Iterable[np.ndarray]:
        return encoder.with_options(layers=layers).iter_encode(some, spaced=spaced)

    words = [list(map(str, sentence)) for sentence in sentences]  # NumPy has strings of its own.
    makers, shape = (word_states, model_key(encoder), spaced), (sum(map(len, words)), encoder.dim)
    return stored_states(states_of, words, *makers, layers=encoder.layers, shape=shape)


def text_states(
    encoder: LazyEncoder, texts: Sequence[str], **reading: Any
) -> dict[int, np.ndarray]:
    """`encoder.embed`, with its options, stored: a row for each text."""

    def states_of(some: list[str], layers: list[int]) -> Iterable[np.ndarray]:
        rows = encoder.with_options(layers=layers).iter_embed(some, **reading)
        return (row[:, None] for row in rows)

    makers, shape = (text_states, model_key(encoder), reading), (len(texts), encoder.dim)
    return stored_states(states_of, [*map(str, texts)], *makers, layers=encoder.layers, shape=shape)

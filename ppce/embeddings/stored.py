"""A model's passes over text, kept in the cache. An entry serves any subset of its layers."""

import copy
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ppce import storage
from ppce.cache import token_files
from ppce.cache.locks import holding
from ppce.cache.store import (
    content_sha256,
    from_checkpoint,
    layered_entry,
    layers_in,
    lock_of,
    made_once,
)
from ppce.data.formats.neurox import ActivationFiles
from ppce.embeddings import extraction
from ppce.embeddings.contexts import Contexts
from ppce.embeddings.sums import Tally, tally_bytes
from ppce.embeddings.tokens import TokenStates
from ppce.embeddings.words import Embeddings
from ppce.files import PathLike, json_sha256
from ppce.layers import choose_layers
from ppce.models.lazy_encoder import LazyEncoder
from ppce.resources import require_disk

if TYPE_CHECKING:
    from ppce.models.encoder import Encoder

EncoderLike: TypeAlias = "Encoder | LazyEncoder"

# Raise it when a change to the code changes the states.
RECIPE = 1


def _loaded(encoder: EncoderLike, entry: Path) -> "Encoder":
    """With the entry's layers, which are more than were asked for if a larger one is mended."""
    loaded = encoder.load() if isinstance(encoder, LazyEncoder) else copy.copy(encoder)
    loaded.layers = layers_in(entry)
    return loaded


def _embeddings_key(encoder: EncoderLike, contexts: Contexts) -> list[object]:
    return [RECIPE, encoder._fingerprint(), contexts.checksum]


def embeddings_entry(encoder: EncoderLike, contexts: Contexts) -> Path:
    return layered_entry("embeddings", _embeddings_key(encoder, contexts), encoder.layers)


def extract(encoder: EncoderLike, contexts: Contexts) -> Embeddings:
    """Resumable."""
    entry = embeddings_entry(encoder, contexts)

    def make(path: Path) -> None:
        tally = _tally(encoder, contexts, path, shard=0, shards=1)
        _save(tally, encoder, contexts, path)

    def is_wanted(tensor: str) -> bool:
        return tensor == "counts" or int(tensor.partition(".")[0]) in encoder.layers

    def read(path: Path) -> Embeddings:
        header, tensors = storage.read(path, keep=is_wanted)
        # The same content may have been extracted under another model's or corpus's name.
        source = {**header["source"], **encoder.source, **contexts.source}
        source["extraction"] = json_sha256(_embeddings_key(encoder, contexts))
        return Embeddings._from_stored(
            {**header, "layers": encoder.layers, "source": source}, tensors
        )

    return made_once(entry, read=read, make=make)


def extract_shard(encoder: EncoderLike, contexts: Contexts, *, shard: int, shards: int) -> None:
    """Do one share of `extract`'s work. Whoever finishes the last share merges them."""
    entry = embeddings_entry(encoder, contexts)
    parts = [
        entry.parent.with_name("shards") / f"{entry.stem}-{n + 1}of{shards}{entry.suffix}"
        for n in range(shards)
    ]

    def part(number: int) -> Tally | None:
        def make(path: Path) -> None:
            if not entry.exists():  # Else it was merged while this process waited for the lock.
                _tally(encoder, contexts, path, shard=number, shards=shards).save(path)

        def read(path: Path) -> Tally | None:
            return None if entry.exists() else Tally.load(path)

        return made_once(parts[number], read=read, make=make)

    part(shard)
    with holding(lock_of(entry), waiting_for="is merging the same embeddings"):
        if not entry.exists() and all(path.exists() for path in parts):
            whole = Tally(np.zeros(len(contexts.words), np.int64))
            for tally in filter(None, map(part, range(shards))):
                whole.merge(tally)
            _save(whole, encoder, contexts, entry)
        if entry.exists():
            for path in parts:
                path.unlink(missing_ok=True)


def _tally(encoder: EncoderLike, contexts: Contexts, entry: Path, **share: int) -> Tally:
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


def _save(tally: Tally, encoder: EncoderLike, contexts: Contexts, entry: Path) -> None:
    extraction.embeddings_of(tally, contexts.words, encoder.source | contexts.source).save(entry)


def _tokens_key(encoder: EncoderLike, sentences: Sequence[Sequence[str]], spaced: bool) -> Any:
    return [RECIPE, encoder._fingerprint(), spaced, sentences]


def tokens_entry(encoder: EncoderLike, sentences: Sequence[Sequence[str]], *, spaced: bool) -> Path:
    return layered_entry("tokens", _tokens_key(encoder, sentences, spaced), encoder.layers)


def token_states(
    encoder: EncoderLike, sentences: Sequence[Sequence[str]], *, spaced: bool = True
) -> TokenStates:
    """The states of every word of the sentences, memory-mapped. Resumable."""

    def states_from(entry: Path, start: int) -> Iterable[np.ndarray]:
        return _loaded(encoder, entry).iter_encode(sentences[start:], spaced=spaced)

    key = _tokens_key(encoder, sentences, spaced)
    return _token_states(key, sentences, encoder.layers, encoder.dim, states_from, encoder.name)


def imported_token_states(
    files: Sequence[PathLike], sentences: Sequence[Sequence[str]], *, layers: Any = None
) -> TokenStates:
    """As `token_states`, from NeuroX's HDF5 files."""
    activations = ActivationFiles(files)

    def states_from(entry: Path, start: int) -> Iterable[np.ndarray]:
        places = [activations.layers.index(layer) for layer in layers_in(entry)]
        return (states[places] for states in activations.states_of(sentences[start:]))

    key = [RECIPE, [content_sha256(file) for file in activations.files], sentences]
    layers, name = choose_layers(layers, activations.layers), activations.files[0].name
    return _token_states(key, sentences, layers, activations.dim, states_from, name)


def _token_states(
    key: object,
    sentences: Sequence[Sequence[str]],
    layers: list[int],
    dim: int,
    states_from: Callable[[Path, int], Iterable[np.ndarray]],
    name: str,
) -> TokenStates:
    lengths = np.array([len(sentence) for sentence in sentences])
    shape = (int(lengths.sum()), dim)
    by_layer = made_once(
        layered_entry("tokens", key, layers),
        read=lambda entry: token_files.read(entry, layers, shape),
        make=lambda entry: token_files.write(
            entry,
            lambda start: states_from(entry, start),
            shape=shape,
            about=f"{name}, {len(sentences):,} sentences",
        ),
    )
    return TokenStates(by_layer, lengths, json_sha256(key))

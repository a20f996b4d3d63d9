"""The library's slow calls, remembered under PPCE_CACHE by content and settings."""

import inspect
import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppce import storage
from ppce.data.corpora import CorpusLike, find_corpus
from ppce.files import file_sha256
from ppce.representations import extraction, sampling
from ppce.representations.contexts import Contexts
from ppce.representations.embeddings import Embeddings
from ppce.runs.store import cached, entry_path

if TYPE_CHECKING:
    from ppce.representations.encoder import Encoder

# Raise a number when a change to the code changes what that call returns.
_CONTEXTS_RECIPE = 1
_STATES_RECIPE = 1


def _write_json(path: Path, value: object) -> None:
    packed = zlib.compress(json.dumps(value).encode(), level=1)
    storage.write(path, {"kind": "a cache entry"}, {"json": np.frombuffer(packed, np.uint8)})


def _read_json(path: Path) -> Any:
    return json.loads(zlib.decompress(storage.read(path)[1]["json"].data))


def _with_defaults(function: Any, options: dict[str, Any]) -> dict[str, Any]:
    arguments = inspect.signature(function).bind_partial(**options)
    arguments.apply_defaults()
    return dict(arguments.arguments)


def sample_contexts(corpus: CorpusLike, words: Iterable[str], **options: Any) -> Contexts:
    """`ppce.sample_contexts`, cached unless the segmenter is a function, which has no checksum."""
    if callable(options.get("segmenter")):
        return sampling.sample_contexts(corpus, words, **options)
    found, words = find_corpus(corpus), list(words)
    key = [
        _CONTEXTS_RECIPE,
        [version(package) for package in ("sacremoses", "sentencex", "mwparserfromhell")],
        [found.name, found.partial, [(file.suffixes, file_sha256(file)) for file in found.files]],
        words,
        _with_defaults(sampling.sample_contexts, options),
    ]
    return cached(
        entry_path("contexts", key),
        read=lambda path: Contexts._from_json(_read_json(path)),
        make=lambda path: _write_json(
            path, vars(sampling.sample_contexts(found, words, **options))
        ),
    )


def extract(encoder: "Encoder", contexts: Contexts) -> Embeddings:
    """`ppce.extract`, cached and resumable. An entry with all layers serves any subset of them."""
    key = [_STATES_RECIPE, encoder._fingerprint(), contexts.checksum]
    whole = entry_path("embeddings", [key, list(range(encoder._network.depth + 1))])
    own = entry_path("embeddings", [key, encoder.layers])

    def make(path: Path) -> None:
        checkpoint = path.with_suffix(".checkpoint")
        try:
            embeddings = extraction.extract(encoder, contexts, checkpoint=checkpoint)
        except storage.DamagedFileError:
            checkpoint.unlink()
            embeddings = extraction.extract(encoder, contexts, checkpoint=checkpoint)
        embeddings.save(path)

    def read(path: Path) -> Embeddings:
        header, tensors = storage.read(path)
        # The same content may have been extracted under another model's or corpus's name.
        source = {**header["source"], **encoder._describe(), **contexts.source}
        return Embeddings._from_stored(
            {**header, "layers": encoder.layers, "source": source}, tensors
        )

    if whole != own and whole.exists():
        with suppress(storage.DamagedFileError):
            return read(whole)
    return cached(own, read=read, make=make)

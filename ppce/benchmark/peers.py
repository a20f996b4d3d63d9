"""Other tools, made to give what `Encoder.encode` and `extract` give, so that all can be timed."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from itertools import accumulate

import numpy as np
import torch

from ppce.embeddings.words.contexts import Contexts
from ppce.models.encoder import Encoder
from ppce.support.errors import InputError, first_line

# Without their dependencies, whose pins are not ours.
INSTALL = "pip install --no-deps neurox==1.0.9 minicons==0.3.39 wonderwords"
# This also leaves out OpenVINO's telemetry.
INSTALL_OPENVINO = "pip install --no-deps optimum-intel==2.4.0 optimum==2.3.1 openvino==2026.4.1"
_NEUROX, _MINICONS = "neurox.data.extraction.transformers_extractor", "minicons.cwe"
_MINICONS_BATCH = 32


def require_peers() -> None:
    try:
        for name in (_NEUROX, _MINICONS, "sentence_transformers"):
            import_module(name)
    except ImportError as error:
        raise InputError(
            f"The benchmark needs the tools that it compares ({first_line(error)}). Run: {INSTALL} "
            "&& pip install sentence-transformers"
        ) from error


class Peer:
    """Loads its own copy of an encoder's model, and reads the same text."""

    def iter_encode(self, sentences: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        """For each sentence (layers, words, dim): the mean of each word's pieces."""
        raise NotImplementedError

    def word_vectors(self, contexts: Contexts) -> np.ndarray:
        """(layers, words, dim), from a pass for each occurrence: neither tool shares sentences."""
        frame = contexts.to_frame()
        by_word: dict[str, np.ndarray] = {}
        encoded = self.iter_encode(frame["tokens"].tolist())
        for word, position, states in zip(frame["word"], frame["position"], encoded, strict=True):
            by_word[word] = by_word.get(word, 0) + states[:, position]
        counts = frame["word"].value_counts()
        return np.stack([by_word[word] / counts[word] for word in contexts.words], axis=1)


class NeuroX(Peer):
    """One sentence a pass, as its `extract_representations` goes, less the writing of a file."""

    def __init__(self, like: Encoder) -> None:
        self._prefix, self._device = like.source["prefix"], str(like.device)
        self._tool = import_module(_NEUROX)
        self._loaded = self._tool.get_model_and_tokenizer(like.name, device=self._device)

    def iter_encode(self, sentences: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        options = {"device": self._device, "aggregation": "average", "tokenization_counts": {}}
        for words in sentences:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                states, _ = self._tool.extract_sentence_representations(
                    self._prefix + " ".join(words), *self._loaded, **options
                )
            # It takes a space at the start for an empty word.
            yield states[:, len(self._prefix) :]


class Minicons(Peer):
    """Batches in the order given. It pools one word a sentence, so the pooling here is ours."""

    def __init__(self, like: Encoder) -> None:
        self._prefix = like.source["prefix"]
        self._tool = import_module(_MINICONS).CWE(like.name, device=str(like.device))

    def iter_encode(self, sentences: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        for start in range(0, len(sentences), _MINICONS_BATCH):
            batch = sentences[start : start + _MINICONS_BATCH]
            texts = [self._prefix + " ".join(words) for words in batch]
            with torch.no_grad():
                _, layers = self._tool.encode_text(texts, layer="all")
            offsets = self._tool.tokenizer(texts, return_offsets_mapping=True)["offset_mapping"]
            for row, (words, spans) in enumerate(zip(batch, offsets, strict=True)):
                states = np.stack([layer[row, : len(spans)] for layer in layers])
                yield self._pooling(words, spans) @ states

    def _pooling(self, words: Sequence[str], spans: list[tuple[int, int]]) -> np.ndarray:
        """(words, pieces). A piece belongs to the word in which it ends, a special one to none."""
        bounds = np.array([*accumulate((len(word) + 1 for word in words), initial=0)])
        ends = np.array([end for _, end in spans]) - len(self._prefix)
        is_special = np.array([end == 0 for _, end in spans])
        owns = (bounds[:-1, None] <= ends) & (ends < bounds[1:, None]) & ~is_special
        return np.asarray(owns / owns.sum(axis=1, keepdims=True).clip(1), dtype=np.float32)


def sentence_transformer(model: str, device: object, **options: object) -> object:
    library = import_module("sentence_transformers")
    return library.SentenceTransformer(model, device=str(device), **options)


def on_openvino(model: str) -> object | None:
    """That library's model on its fastest back end for a CPU, in float32, if it is installed."""
    if not (find_spec("openvino") and find_spec("optimum")):
        return None
    # Left alone, it takes bfloat16 on a processor that has it.
    options = {"export": True, "ov_config": {"INFERENCE_PRECISION_HINT": "f32"}}
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        return sentence_transformer(model, "cpu", backend="openvino", model_kwargs=options)


PEERS = {"NeuroX": NeuroX, "minicons": Minicons}

"""One pass of a model over the chosen sentences, keeping sums and moments but no occurrence."""

import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ppce import storage
from ppce.errors import InputError
from ppce.files import PathLike, json_sha256
from ppce.progress import progress
from ppce.representations.contexts import Contexts, Sentence
from ppce.representations.embeddings import Embeddings
from ppce.representations.sums import LayerSums

if TYPE_CHECKING:
    from ppce.representations.encoder import Encoder

SECONDS_BETWEEN_CHECKPOINTS = 120
OCCURRENCES_PER_BLOCK = 1000
_GOLDEN = 0.6180339887


def extract(
    encoder: "Encoder", contexts: Contexts, *, checkpoint: PathLike | None = None
) -> Embeddings:
    """Each word's embedding at each of the encoder's layers: the mean over its contexts.

    With `checkpoint`, progress is saved to that file every two minutes, and the same call goes
    on from there after an interruption. Remove the file once the result is saved.
    """
    if not isinstance(contexts, Contexts):
        raise InputError("Call extract(encoder, contexts) with what sample_contexts returns.")
    state = _Progress(encoder, contexts, checkpoint)
    tokenise = encoder._pieces.of_words if contexts.spaced else encoder._pieces.of_unspaced
    blocks = _blocks(contexts, encoder.causal)[state.blocks_done :]
    remaining = len(contexts) - int(state.counts.sum())
    with progress("Extracting", unit="occurrences", total=remaining) as advance:
        for block in blocks:
            pieces = [
                tokenise(tokens, [(start, end) for _, start, end in occurrences])
                for tokens, occurrences in block
            ]
            words = np.array([word for _, occurrences in block for word, _, _ in occurrences])
            state.add(words, encoder._pool(pieces, encoder.pooling, advance))
    source = {**encoder.source, **contexts.source, "seconds": round(state.seconds, 1)}
    return Embeddings(list(contexts.words), state.counts, state.layers, source)


def _blocks(contexts: Contexts, causal: bool) -> list[list[Sentence]]:
    """Sentences of like length together, so that each block packs with little padding."""

    def length(sentence: Sentence) -> int:
        end = max(occurrence.end for occurrence in sentence.occurrences) if causal else None
        return len(sentence.tokens[:end])

    blocks: dict[int, list[Sentence]] = defaultdict(list)
    occurrences = 0
    for sentence in sorted(contexts.sentences, key=length):
        blocks[occurrences // OCCURRENCES_PER_BLOCK].append(sentence)
        occurrences += len(sentence.occurrences)
    # Short and long blocks mingle, so that the time left can be judged from the start.
    return [blocks[number] for number in sorted(blocks, key=lambda n: (n + 0.5) * _GOLDEN % 1)]


class _Progress:
    """The sums so far. Blocks come in a fixed order, so a resumed run gives the same bits."""

    def __init__(self, encoder: "Encoder", contexts: Contexts, file: PathLike | None) -> None:
        self.file = None if file is None else Path(file).expanduser()
        self.counts = np.zeros(len(contexts.words), np.int64)
        self.layers: dict[int, LayerSums] = {}
        self.blocks_done = 0
        self._numbers = encoder.layers
        self._started = self._saved = time.monotonic()
        if self.file is not None:
            job = [encoder._fingerprint(), encoder.layers, contexts.checksum, OCCURRENCES_PER_BLOCK]
            self._job = json_sha256(job)
            if self.file.exists():
                self._resume(self.file)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def add(self, words: np.ndarray, states: np.ndarray) -> None:
        for number, rows in zip(self._numbers, states, strict=True):
            if number in self.layers:
                self.layers[number].add(words, rows)
            else:
                self.layers[number] = LayerSums.of(len(self.counts), words, rows)
        self.counts += np.bincount(words, minlength=len(self.counts))
        self.blocks_done += 1
        if self.file is not None and time.monotonic() - self._saved >= SECONDS_BETWEEN_CHECKPOINTS:
            self._save(self.file)

    def _save(self, file: Path) -> None:
        header = {"job": self._job, "blocks_done": self.blocks_done, "seconds": self.seconds}
        tensors = {"counts": self.counts}
        for number, layer in self.layers.items():
            tensors |= layer.tensors(str(number))
        storage.write(file, {"kind": "an unfinished extraction", **header}, tensors)
        self._saved = time.monotonic()

    def _resume(self, file: Path) -> None:
        header, tensors = storage.read(file)
        if header.get("job") != self._job:
            raise InputError(f"{file} is not a checkpoint of this extraction. Name another file.")
        self.counts, self.blocks_done = tensors["counts"], header["blocks_done"]
        self._started -= header["seconds"]
        self.layers = {
            number: LayerSums.from_tensors(tensors, str(number), int(self.counts.sum()))
            for number in self._numbers
        }

"""One pass of a model over the chosen sentences, keeping sums and moments but no occurrence."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Sized
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ppce.embeddings.words.contexts import Contexts, Sentence
from ppce.embeddings.words.tally import LayerSums, Tally, empty_tensors, tally_bytes
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.models.batching import PIECES_PER_ROW, Request, of_spans
from ppce.models.model import Model
from ppce.support import storage
from ppce.support.checkpoint_timer import CheckpointTimer
from ppce.support.errors import InputError
from ppce.support.files import PathLike, json_sha256
from ppce.support.progress import progress
from ppce.support.resources import require_memory

OCCURRENCES_PER_BLOCK = 1000
SHRINK_ADVICE = "Ask for fewer layers or words (vocabulary_size)."
_GOLDEN = 0.6180339887

Block = TypeVar("Block", bound=Sized)


def extract(
    encoder: Model, contexts: Contexts, *, checkpoint: PathLike | None = None
) -> Embeddings:
    """Each word's embedding at each of the encoder's layers: the mean over its contexts.

    It runs the model on each call; `Lexicon.extract` is the form that is cached.
    With `checkpoint`, progress is saved to that file every two minutes, and the same call goes
    on from there after an interruption. Remove the file once the result is saved.
    """
    if not isinstance(contexts, Contexts):
        raise InputError("Call extract(encoder, contexts) with what sample_contexts returns.")
    file = None if checkpoint is None else Path(checkpoint).expanduser()
    return embeddings_of(tally_of(encoder, contexts, checkpoint=file), encoder, contexts)


def embeddings_of(tally: Tally, encoder: Model, contexts: Contexts) -> Embeddings:
    header, tensors = tally
    source = {**encoder.source, **contexts.source, "seconds": round(header["seconds"], 1)}
    layers = {layer: LayerSums.from_tensors(tensors, layer) for layer in encoder.layers}
    return Embeddings(list(contexts.words), tensors["counts"], layers, source)


def one_layer(
    embeddings: Embeddings, layer: int | None, *, facts: Iterable[str] = ()
) -> Embeddings:
    """For a cache key: no other layer, and of `source` only `facts` and how words are looked up."""
    number, kept = embeddings._one_layer(layer), {"static", "case_sensitive", "language", *facts}
    source = {name: value for name, value in sorted(embeddings.source.items()) if name in kept}
    sums = {number: embeddings._layers[number]}
    return Embeddings(embeddings.words, embeddings.counts, sums, source, embeddings.vocabulary_size)


def tally_of(
    encoder: Model,
    contexts: Contexts,
    *,
    shard: int = 0,
    shards: int = 1,
    checkpoint: Path | None = None,
) -> Tally:
    """The sums over one share of the sentences. All the shares' tallies merge into the whole."""
    encoder.refresh()
    require_room(encoder, *needs(encoder, contexts))
    tokenise = encoder.pieces.of_words if contexts.spaced else encoder.pieces.of_unspaced

    def read(block: list[Sentence]) -> tuple[list[Request], list[int]]:
        spans = ((tokens, [(start, end) for _, start, end in own]) for tokens, own in block)
        requests = [of_spans(tokenise(*sentence), encoder.pooling) for sentence in spans]
        return requests, [word for _, occurrences in block for word, _, _ in occurrences]

    reading = [encoder.source["weights"], encoder.layers, contexts.checksum]
    return summed(
        encoder,
        _blocks(contexts, encoder.causal)[shard::shards],
        read,
        partial(empty_tensors, len(contexts.words), encoder.layers, encoder.dim),
        job=json_sha256([reading, OCCURRENCES_PER_BLOCK, shard, shards]),
        checkpoint=checkpoint,
    )


def needs(encoder: Model, contexts: Contexts) -> tuple[int, str, str]:
    """The bytes of the sums and, in case there is no room, the work in words and some advice."""
    words, layers = len(contexts.words), len(encoder.layers)
    work = f"Extracting {words:,} words at {layers} layers"
    return tally_bytes(words, layers, encoder.dim), work, SHRINK_ADVICE


def require_room(encoder: Model, size: int, work: str, advice: str) -> None:
    """For `size` bytes of sums, every layer's states for one block and one batch, and the model."""
    states = 4 * (OCCURRENCES_PER_BLOCK + PIECES_PER_ROW) * len(encoder.layers) * encoder.dim
    model = encoder.model.get_memory_footprint() if encoder.device.type == "cpu" else 0
    require_memory(size + states + model, work, advice)


def summed(
    encoder: Model,
    blocks: Sequence[Block],
    read: Callable[[Block], tuple[list[Request], list[int]]],
    empty: Callable[[], dict[str, np.ndarray]],
    *,
    job: str,
    checkpoint: Path | None,
) -> Tally:
    """Run the model on each block of texts, and add its vectors to the `empty` tensors.

    `read` gives a block's requests and, for each of their vectors, the row that it adds to. `job`
    tells a checkpoint of this work from another's. Blocks come in a fixed order, so a resumed pass
    gives the same bits as an undisturbed one.
    """
    from ppce.embeddings.words.device_sums import Summing  # A cached result loads no torch.
    from ppce.models.passes import pool

    header, tensors = _so_far(encoder, job, empty, checkpoint)
    summing, timer = Summing(tensors, encoder.layers, encoder.device), CheckpointTimer()
    started, left = time.monotonic() - header["seconds"], blocks[header["blocks"] :]
    with progress("Extracting", unit="texts", total=sum(map(len, left))) as advance:
        for block in left:
            requests, rows = read(block)
            states = pool(encoder.network, requests, encoder.layers, advance, steps=len(block))
            summing.add(np.array(rows), states)
            header.update(blocks=header["blocks"] + 1, seconds=time.monotonic() - started)
            if checkpoint is not None and timer.is_due:
                storage.write(checkpoint, header, summing.tensors())
                timer.restart()
    return header, summing.tensors()


def _so_far(encoder: Model, job: str, empty: Callable[[], Any], checkpoint: Path | None) -> Tally:
    """That of the checkpoint, if there is one, and else an empty tally."""
    if checkpoint is None or not checkpoint.exists():
        header = {
            "kind": "an unfinished extraction",
            "job": job,
            "layers": encoder.layers,
            "blocks": 0,
            "seconds": 0.0,
        }
        return header, empty()
    header, tensors = storage.read(checkpoint)
    if header.get("job") != job:
        raise InputError(f"{checkpoint} is not a checkpoint of this extraction. Name another file.")
    return header, tensors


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

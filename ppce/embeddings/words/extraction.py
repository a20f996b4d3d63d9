"""One pass of a model over the chosen sentences, keeping sums and moments but no occurrence."""

import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ppce.embeddings.words.contexts import Contexts, Sentence
from ppce.embeddings.words.tally import LayerSums, Tally, empty_tensors, tally_bytes
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.models.batching import PIECES_PER_ROW, of_spans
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
    """The sums over one share of the sentences. All the shares' tallies merge into the whole.

    Blocks come in a fixed order, so a resumed pass gives the same bits as an undisturbed one.
    """
    from ppce.embeddings.words.device_sums import Summing  # A cached result loads no torch.
    from ppce.models.passes import pool

    encoder.refresh()
    word_count = len(contexts.words)
    # The sums, every layer's states for one block and for one batch, and the model.
    require_memory(
        tally_bytes(word_count, len(encoder.layers), encoder.dim)
        + 4 * (OCCURRENCES_PER_BLOCK + PIECES_PER_ROW) * len(encoder.layers) * encoder.dim
        + (encoder.model.get_memory_footprint() if encoder.device.type == "cpu" else 0),
        f"Extracting {word_count:,} words at {len(encoder.layers)} layers",
        SHRINK_ADVICE,
    )
    header, tensors = _so_far(encoder, contexts, [shard, shards], checkpoint)
    summing, timer = Summing(tensors, encoder.layers, encoder.device), CheckpointTimer()
    started = time.monotonic() - header["seconds"]
    tokenise = encoder.pieces.of_words if contexts.spaced else encoder.pieces.of_unspaced
    blocks = _blocks(contexts, encoder.causal)[shard::shards][header["blocks"] :]
    remaining = sum(len(sentence.occurrences) for block in blocks for sentence in block)
    with progress("Extracting", unit="occurrences", total=remaining) as advance:
        for block in blocks:
            spans = ((tokens, [(start, end) for _, start, end in own]) for tokens, own in block)
            requests = [of_spans(tokenise(*sentence), encoder.pooling) for sentence in spans]
            words = np.array([word for _, occurrences in block for word, _, _ in occurrences])
            summing.add(
                words, pool(encoder.network, requests, encoder.layers, advance, steps=len(words))
            )
            header.update(blocks=header["blocks"] + 1, seconds=time.monotonic() - started)
            if checkpoint is not None and timer.is_due:
                storage.write(checkpoint, header, summing.tensors())
                timer.restart()
    return header, summing.tensors()


def _so_far(encoder: Model, contexts: Contexts, share: list[int], checkpoint: Path | None) -> Tally:
    """That of the checkpoint, if there is one, and else an empty tally."""
    reading = [encoder.source["weights"], encoder.layers, contexts.checksum]
    job = json_sha256([reading, OCCURRENCES_PER_BLOCK, *share])
    if checkpoint is None or not checkpoint.exists():
        header = {
            "kind": "an unfinished extraction",
            "job": job,
            "layers": encoder.layers,
            "blocks": 0,
            "seconds": 0.0,
        }
        return header, empty_tensors(len(contexts.words), encoder.layers, encoder.dim)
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

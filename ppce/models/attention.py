"""Attention between words, after Clark et al. (2019)."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ppce.errors import InputError
from ppce.models.batching import by_length
from ppce.models.encoder import Encoder
from ppce.models.pieces import Pieces, each_word
from ppce.progress import progress


def word_maps(encoder: Encoder, sentences: Sequence[list[str]]) -> Iterator[tuple[int, np.ndarray]]:
    """Each sentence's number and map, longest first. The encoder's attention becomes eager.

    A map is (layers, heads, words, words + 2): what each word gives to the special tokens before
    the sentence, to each word, and to those after. It sums over the pieces that are attended to,
    and averages over the attending ones.
    """
    network = encoder._network
    encoder.model.set_attn_implementation("eager")  # The default one returns no weights.
    pieces = [encoder._pieces.of_words(words, each_word(len(words))) for words in sentences]
    for words, (ids, _) in zip(sentences, pieces, strict=True):
        if len(ids) > network.width:
            raise InputError(
                f"“{' '.join(words)[:60]}” has {len(ids):,} pieces, and attention spans only "
                f"{network.width:,}. Split it."
            )
    with progress("Reading attention", unit="sentences", total=len(sentences)) as advance:
        for batch in by_length([len(one.ids) for one in pieces], encoder.device.type):
            weights = _piece_maps(encoder, [pieces[number].ids for number in batch])
            for number, attention in zip(batch, weights, strict=True):
                yield number, _of_words(attention, pieces[number], network.offset)
            advance(len(batch))


def _of_words(attention: np.ndarray, pieces: Pieces, offset: int) -> np.ndarray:
    bounds = offset + np.array([*(start for start, _ in pieces.spans), len(pieces.ids)])
    group = np.searchsorted(bounds, np.arange(attention.shape[-1]), side="right")
    members = np.eye(len(bounds) + 1, dtype=np.float32)[group]
    words = members[:, 1:-1]
    return (words / words.sum(axis=0)).T @ attention @ members


@torch.no_grad()
def _piece_maps(encoder: Encoder, batch: list[list[int]]) -> np.ndarray:
    """(batch, layers, heads, length, length)."""
    inputs = encoder._network.inputs(batch)
    output = encoder.model(**inputs, **encoder._network.options, output_attentions=True)
    layers, length = getattr(output, "attentions", None) or (), inputs["input_ids"].shape[1]
    if not layers or any(one is None or one.shape[2:] != (length, length) for one in layers):
        raise InputError(
            f"{encoder.name} gives no attention weights between its pieces. Choose a model such "
            "as google-bert/bert-base-cased."
        )
    return torch.stack(layers, dim=1).float().cpu().numpy()

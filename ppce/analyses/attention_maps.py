"""Attention between words, after Clark et al. (2019)."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ppce.models.model import Model
from ppce.models.pieces import Pieces
from ppce.support.errors import InputError
from ppce.support.progress import progress


def word_maps(encoder: Model, sentences: Sequence[list[str]]) -> Iterator[tuple[int, np.ndarray]]:
    """Each sentence's number and map, longest first. The encoder's attention becomes eager.

    A map is (layers, heads, words, words + 2): what each word gives to the special tokens before
    the sentence, to each word, and to those after. It sums over the pieces that are attended to,
    and averages over the attending ones. The layers are those of `attention_layers`.
    """
    attention_layers(encoder)  # At one length alone, Longformer's windows can pass for a full map.
    network = encoder.network
    pieces = [encoder.pieces.of_words(words) for words in sentences]
    for words, (ids, _) in zip(sentences, pieces, strict=True):
        if len(ids) > network.width:
            raise InputError(
                f"“{' '.join(words)[:60]}” has {len(ids):,} pieces, and attention spans only "
                f"{network.width:,}. Split it."
            )
    with progress("Reading attention", unit="sentences", total=len(sentences)) as advance:
        for batch in network.batches([one.ids for one in pieces]):
            weights = torch.stack(_weights(encoder, [pieces[n].ids for n in batch]), dim=1)
            for number, attention in zip(batch, weights.float().cpu().numpy(), strict=True):
                yield number, _of_words(attention, pieces[number], network.offset)
            advance(len(batch))


def attention_layers(encoder: Model) -> list[int]:
    """The numbers of the layers that have attention maps: 1 to the last, in most models.

    A hybrid's other layers mix by recurrence or linear attention. The encoder's attention becomes
    eager.
    """
    count = len(_weights(encoder, [[5, 6, 7]]))
    if count == encoder.depth:
        return list(range(1, count + 1))
    layers = [
        layer
        for layer, block in enumerate(encoder.network.blocks or (), start=1)
        if any(type(part).__name__.endswith("Attention") for part in block.modules())
    ]
    if len(layers) != count:
        raise InputError(
            f"The attention maps of {encoder.name} fit no layers. Choose another model."
        )
    return layers


def _of_words(attention: np.ndarray, pieces: Pieces, offset: int) -> np.ndarray:
    bounds = offset + np.array([*(start for start, _ in pieces.spans), len(pieces.ids)])
    group = np.searchsorted(bounds, np.arange(attention.shape[-1]), side="right")
    members = np.eye(len(bounds) + 1, dtype=np.float32)[group]
    words = members[:, 1:-1]
    return (words / words.sum(axis=0)).T @ attention @ members


@torch.no_grad()
def _weights(encoder: Model, batch: list[list[int]]) -> list[torch.Tensor]:
    """For each layer that has attention, (batch, heads, length, length)."""
    encoder.model.set_attn_implementation("eager")  # The default one returns no weights.
    inputs = encoder.network.inputs(batch)
    output = encoder.model(**inputs, **encoder.network.options, output_attentions=True)
    length = inputs["input_ids"].shape[1]
    layers = [one for one in getattr(output, "attentions", None) or () if one is not None]
    are_square = all(one.shape[1:] == (layers[0].shape[1], length, length) for one in layers)
    # SqueezeBERT gives its scores from before the softmax.
    if not layers or not are_square or any(one.min() < 0 for one in layers):
        raise InputError(
            f"{encoder.name} gives no attention weights between its pieces. Choose a model such "
            "as google-bert/bert-base-cased."
        )
    return layers

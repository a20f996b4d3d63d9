"""Run a batch's sentences end to end in one row, with attention alone keeping them apart.

The matrix products then see no padding, and are all of full size whatever the lengths.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import torch
from transformers import AttentionInterface

# Listed, not measured: a short probe would miss a window on attention, such as ModernBERT's.
FAMILIES = (
    "albert",
    "bert",
    "camembert",
    "distilbert",
    "electra",
    "gpt2",
    "roberta",
    "xlm-roberta",
)
_ATTENTION = "ppce_within_sentences"


def _within_sentences(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: None,
    *,
    sentence_lengths: list[int],
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """From (1, heads, pieces, size) to (1, pieces, heads, size), by runs of equal length."""
    attend, outputs, start = AttentionInterface()["sdpa"], [], 0
    for length, run in groupby(sentence_lengths):
        end = start + length * len(list(run))
        batch = (
            part[0, :, start:end].unflatten(1, (-1, length)).transpose(0, 1)
            for part in (query, key, value)
        )
        outputs.append(attend(module, *batch, None, **options)[0].flatten(0, 1))
        start = end
    return torch.cat(outputs)[None], None


AttentionInterface.register(_ATTENTION, _within_sentences)


@contextmanager
def in_one_row(model: Any, padded: dict[str, torch.Tensor]) -> Iterator[dict[str, Any]]:
    """Yield the inputs that stand for `padded`. The model takes them only inside the block."""
    ids, is_real = padded["input_ids"], padded["attention_mask"].bool()
    embeddings: Any = getattr(model, "embeddings", None)
    if hasattr(embeddings, "create_position_ids_from_input_ids"):  # RoBERTa's don't start at 0.
        positions = embeddings.create_position_ids_from_input_ids(ids, embeddings.padding_idx)
    else:
        positions = torch.arange(ids.shape[1]).expand_as(ids)
    by_piece = {**padded, "position_ids": positions}
    row = {name: one[is_real][None] for name, one in by_piece.items() if name != "attention_mask"}
    usual = model.config._attn_implementation
    model.config._attn_implementation = _ATTENTION
    try:
        yield row | {"sentence_lengths": is_real.sum(dim=1).tolist()}
    finally:
        model.config._attn_implementation = usual

"""The paper's sentence classifier, after jiant 1.x."""

from collections.abc import Sequence

import torch
from torch import nn

from ppce.probes.glue.packed_lstm import Packing, both_ways
from ppce.support import kernels


class BiLSTM(nn.Module):
    """Equal to a bidirectional nn.LSTM. Each layer's output is multiplied by its `dropouts`."""

    def __init__(self, inputs: int, hidden: int, layers: int) -> None:
        super().__init__()
        sizes = [inputs] + [2 * hidden] * (layers - 1)
        self.rightward = nn.ModuleList(nn.LSTM(size, hidden) for size in sizes)
        self.leftward = nn.ModuleList(nn.LSTM(size, hidden) for size in sizes)
        self.widths = [2 * hidden] * layers

    def forward(
        self,
        rows: torch.Tensor,
        packing: Packing,
        dropouts: Sequence[torch.Tensor | int],
        frozen: slice | None = None,
    ) -> torch.Tensor:
        for rightward, leftward, dropout in zip(
            self.rightward, self.leftward, dropouts, strict=True
        ):
            rows, frozen = both_ways(rightward, leftward, rows, packing, frozen) * dropout, None
        return rows


class SentenceClassifier(nn.Module):
    """Returns (batch, outputs) for each sentence of the examples, given as its word vectors,
    (batch, length, dim), and their mask.
    """

    def __init__(
        self,
        dim: int,
        outputs: int,
        *,
        pair: bool,
        hidden_size: int = 1024,
        lstm_layers: int = 2,
        attention: bool = True,
        head_size: int = 512,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        hidden, head = hidden_size, head_size
        encoded = 2 * hidden + dim
        self.dropout = nn.Dropout(dropout)
        self.encoder = BiLSTM(dim, hidden, lstm_layers)
        self.attends = pair and attention
        if self.attends:
            self.after_attention = BiLSTM(2 * encoded, hidden // 2 or 1, 1)
            pooled = 2 * (hidden // 2 or 1)
        else:
            self.project = nn.Linear(encoded, head)
            pooled = head
        self.head = nn.Sequential(
            nn.Linear(4 * pooled if pair else pooled, head),
            nn.Tanh(),
            nn.LayerNorm(head),
            nn.Dropout(dropout),
            nn.Linear(head, outputs),
        )

    def forward(self, *sentences: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        vectors, masks = zip(*sentences, strict=True)
        packing = Packing(masks)
        of_words, *of_layers = self._dropouts(
            [vectors[0].shape[-1], *self.encoder.widths], masks, packing
        )
        words = packing.pack(vectors) * of_words
        states = self.encoder(words, packing, of_layers)
        frozen = slice(states.shape[1], states.shape[1] + words.shape[1])
        states = torch.cat([states, words], dim=1)
        if self.attends:
            first, second = packing.unpack(states)
            affinity = first @ second.mT
            contexts = _context(affinity, second, masks[1]), _context(affinity.mT, first, masks[0])
            dropouts = self._dropouts(self.after_attention.widths, masks, packing)
            states = torch.cat([states, packing.pack(contexts)], dim=1)
            states = self.after_attention(states, packing, dropouts, frozen)
        else:
            states = kernels.linear(states, self.project.weight, self.project.bias, frozen=frozen)
        pooled = [sentence.max(dim=1).values for sentence in packing.unpack(states, -torch.inf)]
        if len(pooled) == 1:
            return self.head(pooled[0])
        u, v = pooled
        return self.head(torch.cat([u, v, (u - v).abs(), u * v], dim=-1))

    def _dropouts(
        self, widths: list[int], masks: Sequence[torch.Tensor], packing: Packing
    ) -> list[torch.Tensor | int]:
        """For each width, what dropout multiplies by. A seed draws as it would on padded input."""
        if not self.training:
            return [1] * len(widths)
        kept = 1 - self.dropout.p
        drawn = [
            [mask.new_empty((*mask.shape, width)).bernoulli_(kept) for width in widths]
            for mask in masks
        ]
        return [packing.pack(batches) / kept for batches in zip(*drawn, strict=True)]


def _context(affinity: torch.Tensor, other: torch.Tensor, other_mask: torch.Tensor) -> torch.Tensor:
    return affinity.masked_fill(~other_mask[:, None], -torch.inf).softmax(dim=-1) @ other

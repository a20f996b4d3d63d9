"""The paper's sentence classifier, after jiant 1.x."""

import torch
from torch import nn


class BiLSTM(nn.Module):
    """Equal to a bidirectional nn.LSTM on each sentence alone, with dropout after each layer.

    Each sentence is mirrored within its own length, so neither direction reads padding before a
    word. Packing the batch would do the same, but is slow on a CPU.
    """

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        sizes = [inputs] + [2 * hidden] * (layers - 1)
        self.rightward = nn.ModuleList(nn.LSTM(size, hidden, batch_first=True) for size in sizes)
        self.leftward = nn.ModuleList(nn.LSTM(size, hidden, batch_first=True) for size in sizes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        places = torch.arange(mask.numel(), device=mask.device).view_as(mask)
        first, last = places[:, :1], places[:, :1] + mask.sum(dim=1, keepdim=True) - 1
        mirror = torch.where(mask, first + last - places, places).flatten()

        def mirrored(words: torch.Tensor) -> torch.Tensor:
            return words.flatten(0, 1).index_select(0, mirror).view_as(words)

        for rightward, leftward in zip(self.rightward, self.leftward, strict=True):
            backwards = mirrored(leftward(mirrored(states))[0])
            states = self.dropout(torch.cat([rightward(states)[0], backwards], dim=-1))
        return states


class SentenceClassifier(nn.Module):
    """The network that `GlueClassifier` trains: a BiLSTM, max-pooling and an MLP."""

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
        encoded, half = 2 * hidden_size + dim, hidden_size // 2 or 1
        self.dropout = nn.Dropout(dropout)
        self.encoder = BiLSTM(dim, hidden_size, lstm_layers, dropout)
        self.attends = pair and attention
        if self.attends:
            self.after_attention = BiLSTM(2 * encoded, half, 1, dropout)
        else:
            self.project = nn.Linear(encoded, head_size)
        pooled = 2 * half if self.attends else head_size
        self.head = nn.Sequential(
            nn.Linear(4 * pooled if pair else pooled, head_size),
            nn.Tanh(),
            nn.LayerNorm(head_size),
            nn.Dropout(dropout),
            nn.Linear(head_size, outputs),
        )

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        """(batch, outputs), from each text's vectors, (batch, words, dim), and then their masks."""
        texts, masks = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
        states = []
        for vectors, mask in zip(texts, masks, strict=True):
            c = self.dropout(vectors)
            states.append(torch.cat([self.encoder(c, mask), c], dim=-1))
        pooled = []
        for own, other, mask, others_mask in zip(
            states, states[::-1], masks, masks[::-1], strict=True
        ):
            if self.attends:
                affinity = (own @ other.mT).masked_fill(~others_mask[:, None], -torch.inf)
                context = affinity.softmax(dim=-1) @ other
                words = self.after_attention(torch.cat([own, context], dim=-1), mask)
            else:
                words = self.project(own)
            pooled.append(words.masked_fill(~mask[..., None], -torch.inf).max(dim=1).values)
        if len(pooled) == 1:
            return self.head(pooled[0])
        u, v = pooled
        return self.head(torch.cat([u, v, (u - v).abs(), u * v], dim=-1))

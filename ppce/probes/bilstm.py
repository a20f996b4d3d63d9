"""The paper's sentence classifier, after jiant 1.x. Tensors are (batch, length, features)."""

import torch
from torch import nn


class BiLSTM(nn.Module):
    """Equal to nn.LSTM on packed sequences, but padded input takes the fast kernels on a CPU."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        sizes = [inputs] + [2 * hidden] * (layers - 1)
        self.rightward = nn.ModuleList(nn.LSTM(size, hidden, batch_first=True) for size in sizes)
        self.leftward = nn.ModuleList(nn.LSTM(size, hidden, batch_first=True) for size in sizes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        # Each sentence is reversed within its own length, so that padding still comes last.
        places = torch.arange(mask.shape[1], device=mask.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
        reverse = (torch.arange(len(mask), device=mask.device)[:, None], mirrored)
        for rightward, leftward in zip(self.rightward, self.leftward, strict=True):
            both = [rightward(states)[0], leftward(states[reverse])[0][reverse]]
            states = self.dropout(torch.cat(both, dim=-1))
        return states


class SentenceClassifier(nn.Module):
    """Takes each sentence of an example as (word vectors, mask); returns (batch, outputs)."""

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
        self.encoder = BiLSTM(dim, hidden, lstm_layers, dropout)
        self.attends = pair and attention
        if self.attends:
            self.after_attention = BiLSTM(2 * encoded, hidden // 2 or 1, 1, dropout)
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
        masks = [mask for _, mask in sentences]
        states = []
        for vectors, mask in sentences:
            words = self.dropout(vectors)
            states.append(torch.cat([self.encoder(words, mask), words], dim=-1))
        if self.attends:
            affinity = states[0] @ states[1].mT
            states = [
                self.after_attention(
                    _with_context(states[0], affinity, states[1], masks[1]), masks[0]
                ),
                self.after_attention(
                    _with_context(states[1], affinity.mT, states[0], masks[0]), masks[1]
                ),
            ]
        else:
            states = [self.project(sentence) for sentence in states]
        pooled = [
            sentence.masked_fill(~mask[..., None], -torch.inf).max(dim=1).values
            for sentence, mask in zip(states, masks, strict=True)
        ]
        if len(pooled) == 1:
            return self.head(pooled[0])
        u, v = pooled
        return self.head(torch.cat([u, v, (u - v).abs(), u * v], dim=-1))


def _with_context(
    own: torch.Tensor, affinity: torch.Tensor, other: torch.Tensor, other_mask: torch.Tensor
) -> torch.Tensor:
    weights = affinity.masked_fill(~other_mask[:, None], -torch.inf).softmax(dim=-1)
    return torch.cat([own, weights @ other], dim=-1)

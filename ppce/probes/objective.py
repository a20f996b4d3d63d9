"""Fine-tune a language model with its own loss, plus alpha times a linear probe's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ppce.models.language_model import LanguageModel
from ppce.probes.schedule import Schedule
from ppce.probes.training import train, zeroed_linear

_PROBE_LEARNING_RATE = 1e-3


def fine_tune(
    model: LanguageModel,
    sentences: Sequence[list[str]],
    labels: np.ndarray,
    *,
    layer: int,
    alpha: float,
    schedule: Schedule,
    seed: int,
    checkpoint: Path | None = None,
) -> None:
    """In place, for the whole schedule. Any alpha meets the same batches, masks and dropout.

    `labels` has a class number for each word of the sentences, or -1 where it has none.
    """
    pieces = [model.of_words(words) for words in sentences]
    by_sentence = np.split(labels, np.cumsum(list(map(len, sentences)))[:-1])
    # Under Adam, scaling the probe's output makes it learn that much faster than the model.
    speed = _PROBE_LEARNING_RATE / schedule.learning_rate

    def build() -> Any:
        probe = zeroed_linear(model.network.dim, int(labels.max()) + 1)
        return nn.ModuleDict({"model": model.model.requires_grad_(), "probe": probe})

    def loss(both: Any, batch: np.ndarray) -> torch.Tensor:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        blanks = [model.exercise(pieces[number].ids, rng) for number in batch]
        losses, output = model.losses(blanks, output_hidden_states=True)
        states = output.hidden_states[layer][:, model.network.offset :]
        words, gold = [], []
        for row, number, shown in zip(states, batch, blanks, strict=True):
            for (start, end), label in zip(pieces[number].spans, by_sentence[number], strict=True):
                if end <= len(shown.ids) and label >= 0:
                    words.append(row[start:end].mean(dim=0))
                    gold.append(label)
        total = losses.sum() / max(1, len(losses))
        if not words:
            return total
        logits = speed * both["probe"](torch.stack(words))
        return total + alpha * functional.cross_entropy(logits, torch.tensor(gold).to(model.device))

    train(
        build,
        loss,
        None,
        rows=np.arange(len(sentences)),
        lengths=np.array([len(one.ids) for one in pieces]),
        schedule=schedule,
        seed=seed,
        device=model.device,
        checkpoint=checkpoint,
        label=f"Fine-tuning with alpha {alpha:g}",
    )
    model.model.zero_grad()
    model.model.requires_grad_(False)

"""Train the BiLSTM on a GLUE task over frozen word vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ppce.devices import choose_device
from ppce.embeddings.features import blocks
from ppce.probes.bilstm import SentenceClassifier
from ppce.probes.glue import Architecture, TokenisedTask, score
from ppce.probes.schedule import Schedule
from ppce.probes.training import train

_EXAMPLES_PER_SCORED_BATCH = 64


def train_classifier(
    data: TokenisedTask,
    vectors: np.ndarray,
    *,
    architecture: Architecture,
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> dict[str, np.ndarray]:
    """The test predictions of the best model on dev, and `checks`: rows of step and dev score."""
    task, device = data.task, choose_device(device)
    regression = not task.classes
    table = torch.from_numpy(vectors).to(device)
    labels = torch.tensor(task.examples["label"].tolist(), device=device)
    lengths = np.max([[len(text) for text in column] for column in data.texts], axis=0)

    def outputs(model: Any, batch: np.ndarray) -> torch.Tensor:
        sentences = []
        for column in data.texts:
            texts = [torch.from_numpy(column[row]) for row in batch]
            words = pad_sequence(texts, batch_first=True, padding_value=-1).to(device)
            sentences.append((table[words], words >= 0))
        return model(*sentences)

    def loss(model: Any, batch: np.ndarray) -> torch.Tensor:
        if regression:
            return functional.mse_loss(outputs(model, batch)[:, 0], labels[batch])
        return functional.cross_entropy(outputs(model, batch), labels[batch])

    @torch.no_grad()
    def predict(model: Any, split: str) -> np.ndarray:
        rows = task.rows(split)
        order = np.argsort(lengths[rows], kind="stable")
        batches = blocks(rows[order], _EXAMPLES_PER_SCORED_BATCH)
        found = torch.cat([outputs(model, batch) for batch in batches]).cpu().numpy()
        guesses = found[:, 0].astype(np.float64) if regression else found.argmax(axis=1)
        return guesses[np.argsort(order)]

    model, history = train(
        lambda: SentenceClassifier(
            vectors.shape[1],
            len(task.classes) or 1,
            pair=len(data.texts) == 2,
            architecture=architecture,
        ),
        loss,
        lambda model: score(task.labels("dev"), predict(model, "dev"), regression=regression),
        rows=task.rows("train"),
        lengths=lengths[task.rows("train")],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training on {task.name}",
    )
    return {"predictions": predict(model, "test"), "checks": np.array(history.checks)}

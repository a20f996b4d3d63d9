"""Train the BiLSTM on a GLUE task over frozen word vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ppce.embeddings.states.probe_input import blocks
from ppce.probes.glue.bilstm import SentenceClassifier
from ppce.probes.glue.tasks import TokenisedTask, score
from ppce.probes.training.loop import train
from ppce.probes.training.schedule import Schedule
from ppce.support.devices import choose_device

_EXAMPLES_PER_SCORED_BATCH = 64


def train_classifier(
    task: TokenisedTask,
    vectors: np.ndarray,
    *,
    architecture: dict[str, Any],
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> dict[str, np.ndarray]:
    """The test predictions of the best model on dev, and `checks`: rows of step and dev score."""
    device, regression = choose_device(device), not task.classes
    table = torch.from_numpy(vectors).to(device)
    labels = torch.tensor(task.examples["label"].tolist(), device=device)
    lengths = task.lengths.max(axis=0)
    columns = len(task.lengths)

    def outputs(model: Any, batch: np.ndarray) -> torch.Tensor:
        sentences = []
        for column in range(columns):
            words = torch.from_numpy(task.padded(column, batch)).to(device)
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
            vectors.shape[1], len(task.classes) or 1, pair=columns == 2, **architecture
        ),
        loss,
        lambda model: score(task, "dev", predict(model, "dev")),
        rows=task.rows("train"),
        lengths=lengths[task.rows("train")],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training on {task.name}",
    )
    return {"predictions": predict(model, "test"), "checks": np.array(history.checks)}

"""Wallace et al.'s (2019) question: does a number's vector tell its size?"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppce.cache import cached
from ppce.data.numbers import FEWEST_NUMBERS, NumberTask, number_task, numbers_in, published
from ppce.probes.training.schedule import Schedule


class NumeracyTask(NumberTask):
    """One task on one range of `numbers`, of which `pools` has each split's.

    Example:
        >>> task = NumeracyTask.on("decoding", "0..99", examples=3000)
        >>> states = ppce.states("bert-base-uncased", [[number] for number in task.numbers])
        >>> task.train(states.vectors(layer=8), schedule=schedule)["test"]
    """

    FEWEST_NUMBERS = FEWEST_NUMBERS

    @classmethod
    def on(
        cls, kind: str, span: str, *, examples: int, seed: int = 0, known: np.ndarray | None = None
    ) -> "NumeracyTask":
        """Draw a task with so many training `examples`.

        `kind` is "list-maximum", "decoding" or "addition", and `span` is like "0..99" or
        "0.0..99.9". With `known`, a mask of the range, only those numbers are used.
        """
        task = number_task(kind, numbers_in(span), examples=examples, seed=seed, known=known)
        return cls(**vars(task))

    @property
    def span(self) -> str:
        return f"{self.numbers[0]}..{self.numbers[-1]}"

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.span}"

    @property
    def published(self) -> pd.Series:
        """Wallace et al.'s scores by embedder, or NaN where the lecture quotes none."""
        return published().reindex(columns=[self.name])[self.name]

    def train(
        self, embedder: np.ndarray | str, *, schedule: Schedule, seed: int = 0, device: Any = None
    ) -> dict[str, float]:
        """Train a probe, and return its `metric` on "dev" and on "test". The result is cached.

        `embedder` is frozen vectors, (numbers, dim); "char-cnn" or "char-lstm", which learn with
        the probe; or "untrained-cnn" or "untrained-lstm", which do not.
        """
        dev, predictions = train_numeracy(self, embedder, schedule, seed, device)
        return {"dev": dev, "test": self.score(predictions)}


@partial(cached, kind="trainings")
def train_numeracy(
    task: NumberTask,
    embedder: np.ndarray | str,
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> tuple[float, np.ndarray]:
    """The best score on dev, and that epoch's predictions for test."""
    import torch
    from torch import nn
    from torch.nn import functional

    from ppce.probes.linguistic.number_networks import (
        WIDTH,
        Characters,
        Maximum,
        regressor,
        spellings_of,
    )
    from ppce.probes.training.loop import train
    from ppce.support.devices import choose_device

    device = choose_device(device)
    table = spellings_of(task.numbers) if isinstance(embedder, str) else torch.tensor(embedder)
    table, dim = table.to(device), WIDTH if isinstance(embedder, str) else embedder.shape[1]
    is_maximum, seen = task.metric == "accuracy", task.targets[task.rows["train"]]
    # Values are standardised, so that one learning rate suits every range.
    centre, scale = seen.mean(), seen.std()
    scaled = task.targets if is_maximum else ((task.targets - centre) / scale).astype(np.float32)
    targets = torch.tensor(scaled, device=device)

    def build() -> Any:
        embed: Any = nn.Identity()
        if isinstance(embedder, str):
            state, kind = embedder.split("-")
            embed = Characters(kind).requires_grad_(state == "char")
        head = Maximum(dim) if is_maximum else regressor(dim * task.inputs.shape[1])
        return nn.ModuleList([embed, head])

    def outputs(probe: Any, rows: np.ndarray) -> torch.Tensor:
        distinct, places = np.unique(task.inputs[rows], return_inverse=True)
        return probe[1](probe[0](table[distinct])[places.reshape(len(rows), -1)])

    def loss(probe: Any, rows: np.ndarray) -> torch.Tensor:
        error = functional.cross_entropy if is_maximum else functional.mse_loss
        return error(outputs(probe, rows), targets[rows])

    @torch.no_grad()
    def predict(probe: Any, split: str) -> np.ndarray:
        found = outputs(probe, task.rows[split]).cpu().numpy()
        return found.argmax(1) if is_maximum else found.astype(float) * scale + centre

    probe, history = train(
        build,
        loss,
        lambda probe: (1 if is_maximum else -1) * task.score(predict(probe, "dev"), "dev"),
        rows=task.rows["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training on {task.kind}",
    )
    return abs(history.best_score), predict(probe, "test")

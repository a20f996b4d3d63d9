"""Wallace et al.'s (2019) question: does a number's vector tell its size?"""

from typing import Any

import numpy as np
import pandas as pd

from ppce.data.numbers import FEWEST_NUMBERS, NumberTask, number_task, numbers_in, published
from ppce.probes.training.schedule import Schedule
from ppce.probes.training.trainer import train

_CHARACTERS = " 0123456789.-"
_WIDEST_FILTER = 5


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
        is_maximum, seen = self.metric == "accuracy", self.targets[self.rows["train"]]
        # Values are standardised, so that one learning rate suits every range.
        centre, scale = seen.mean(), seen.std()
        targets = self.targets if is_maximum else np.float32((self.targets - centre) / scale)
        table = _spellings(self.numbers) if isinstance(embedder, str) else embedder

        def build() -> Any:
            from ppce.probes.linguistic.number_networks import NumberProbe

            reader = embedder if isinstance(embedder, str) else embedder.shape[1]
            return NumberProbe(reader, len(_CHARACTERS), self.inputs.shape[1], is_maximum)

        def batch(rows: np.ndarray) -> list[Any]:
            distinct, places = np.unique(self.inputs[rows], return_inverse=True)
            return [table[distinct], places.reshape(len(rows), -1), targets[rows]]

        def score(outputs: np.ndarray, split: str) -> float:
            guesses = outputs.argmax(1) if is_maximum else outputs.astype(float) * scale + centre
            return self.score(guesses, split)

        dev, test = train(
            build,
            batch,
            self.rows,
            score=lambda outputs: (1 if is_maximum else -1) * score(outputs, "dev"),
            keep=lambda probe, outputs: score(outputs, "test"),
            schedule=schedule,
            seed=seed,
            device=device,
            label=f"Training on {self.kind}",
        )
        return {"dev": abs(dev), "test": test}


def _spellings(numbers: list[str]) -> np.ndarray:
    """Padded on the left, so that a digit's place is its distance from the end."""
    length = max(_WIDEST_FILTER, *map(len, numbers))
    return np.array([list(map(_CHARACTERS.index, one.rjust(length))) for one in numbers])

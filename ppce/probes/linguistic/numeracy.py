"""Wallace et al.'s (2019) question: does a number's vector tell its size?"""

import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.splits import SPLITS
from ppce.probes.training.schedule import Schedule
from ppce.probes.training.trainer import train
from ppce.support.errors import InputError, unknown

KINDS = ("list-maximum", "decoding", "addition")

_LIST_LENGTH = 5
_MOST_NUMBERS = 100_000
_NEIGHBOURS = 10
_HELD_OUT_EXAMPLES = 2_000
_RANGE = re.compile(r"(-?\d{1,9}(?:\.\d{1,3})?) ?\.\. ?(-?\d{1,9}(?:\.\d{1,3})?)")
_CHARACTERS = " 0123456789.-"
_WIDEST_FILTER = 5


@dataclass(frozen=True, eq=False, repr=False)
class NumeracyTask:
    """One task on one range of `numbers`, of which `pools` has each split's.

    `inputs` is (examples, 5 or 1 or 2) of places in `numbers`, and `rows` has each split's
    examples. A target is the maximum's place in its list, or a value.

    Example:
        >>> task = NumeracyTask.on("decoding", "0..99", examples=3000)
        >>> states = ppce.states("bert-base-uncased", [[number] for number in task.numbers])
        >>> task.train(states.vectors(layer=8), schedule=schedule)["test"]
    """

    kind: str
    numbers: list[str]
    pools: dict[str, np.ndarray]
    inputs: np.ndarray
    targets: np.ndarray
    rows: dict[str, np.ndarray]

    FEWEST_NUMBERS = 60

    @classmethod
    def on(
        cls, kind: str, span: str, *, examples: int, seed: int = 0, known: np.ndarray | None = None
    ) -> "NumeracyTask":
        """Draw a task with so many training `examples`.

        `kind` is "list-maximum", "decoding" or "addition", and `span` is like "0..99" or
        "0.0..99.9". With `known`, a mask of the range, only those numbers are used. Of
        them, 70% are for train, 10% for dev and 20% for test.
        """
        if kind not in KINDS:
            raise unknown("task", kind, KINDS)
        numbers = numbers_in(span)
        rng, values = np.random.default_rng(seed), np.array(numbers, float)
        order = rng.permutation(len(numbers))
        order = order if known is None else order[known[order]]
        parts = np.split(order, [len(order) * 7 // 10, len(order) * 8 // 10])
        pools = dict(zip(SPLITS, map(np.sort, parts), strict=True))
        drawn = [
            _examples(kind, pool, examples if split == "train" else None, rng)
            for split, pool in pools.items()
        ]
        inputs = np.concatenate(drawn)
        targets = values[inputs].argmax(1) if kind == "list-maximum" else values[inputs].sum(1)
        rows = np.split(np.arange(len(inputs)), np.cumsum(list(map(len, drawn)))[:-1])
        return cls(kind, numbers, pools, inputs, targets, dict(zip(SPLITS, rows, strict=True)))

    @property
    def metric(self) -> str:
        return "accuracy" if self.kind == "list-maximum" else "rmse"

    @property
    def span(self) -> str:
        return f"{self.numbers[0]}..{self.numbers[-1]}"

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.span}"

    @property
    def published(self) -> pd.Series:
        """Wallace et al.'s scores by embedder, or NaN where the lecture quotes none."""
        table = pd.read_csv(str(files("ppce.data") / "reference" / "lecture_numeracy.csv"))
        return table.set_index("task").reindex([self.name]).loc[self.name]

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
        targets = self.targets if is_maximum else ((self.targets - centre) / scale).astype("f")
        table = _spellings(self.numbers) if isinstance(embedder, str) else embedder

        def build() -> Any:
            from ppce.probes.linguistic.number_networks import NumberProbe

            reader = embedder if isinstance(embedder, str) else embedder.shape[1]
            return NumberProbe(reader, len(_CHARACTERS), self.inputs.shape[1], is_maximum)

        def batch(rows: np.ndarray) -> list[Any]:
            distinct, places = np.unique(self.inputs[rows], return_inverse=True)
            return [table[distinct], places.reshape(len(rows), -1), targets[rows]]

        def score(outputs: np.ndarray, split: str) -> float:
            gold = self.targets[self.rows[split]]
            if is_maximum:
                return float(np.mean(outputs.argmax(axis=1) == gold))
            return float(np.sqrt(np.mean((outputs.astype(float) * scale + centre - gold) ** 2)))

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


def numbers_in(span: str) -> list[str]:
    """As they are written, from "0..99", "-50..50" or, in steps of a tenth, "0.0..99.9"."""
    if not (match := _RANGE.fullmatch(span.strip())):
        raise InputError(f"Unknown range {span!r}. Write it as 0..99, -50..50 or 0.0..99.9.")
    decimals = max(len(end.partition(".")[2]) for end in match.groups())
    first, last = (round(float(end) * 10**decimals) for end in match.groups())
    if not (fewest := NumeracyTask.FEWEST_NUMBERS) <= last - first + 1 <= _MOST_NUMBERS:
        raise InputError(f"A range has {fewest} to {_MOST_NUMBERS:,} numbers; not {span}.")
    return [f"{step / 10**decimals:.{decimals}f}" for step in range(first, last + 1)]


def _examples(
    kind: str, pool: np.ndarray, count: int | None, rng: np.random.Generator
) -> np.ndarray:
    if kind == "decoding":
        return np.resize(rng.permutation(pool), max(count or 0, len(pool)))[:, None]
    count = count or _HELD_OUT_EXAMPLES
    if kind == "addition":
        return rng.choice(pool, (count, 2))
    lists = []
    for is_close in rng.random(count) < 0.5:
        width = min(_NEIGHBOURS, len(pool)) if is_close else len(pool)
        start = rng.integers(len(pool) - width + 1)
        lists.append(pool[start + rng.choice(width, _LIST_LENGTH, replace=False)])
    return np.array(lists)

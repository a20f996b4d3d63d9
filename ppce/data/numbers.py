"""Wallace et al.'s (2019) tasks on a range of numbers, of which test has ones never trained on."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ppce.data.sources import data_root
from ppce.data.splits import SPLITS
from ppce.support.errors import InputError, unknown

TASKS = ("list-maximum", "decoding", "addition")
LIST_LENGTH = 5
FEWEST_NUMBERS = 60

_MOST_NUMBERS = 100_000
_NEIGHBOURS = 10
_HELD_OUT_EXAMPLES = 2_000
_RANGE = re.compile(r"(-?\d{1,9}(?:\.\d{1,3})?) ?\.\. ?(-?\d{1,9}(?:\.\d{1,3})?)")


def numbers_in(span: str) -> list[str]:
    """As they are written, from "0..99", "-50..50" or, in steps of a tenth, "0.0..99.9"."""
    if not (match := _RANGE.fullmatch(span.strip())):
        raise InputError(f"Unknown range {span!r}. Write it as 0..99, -50..50 or 0.0..99.9.")
    decimals = max(len(end.partition(".")[2]) for end in match.groups())
    first, last = (round(float(end) * 10**decimals) for end in match.groups())
    if not FEWEST_NUMBERS <= last - first + 1 <= _MOST_NUMBERS:
        raise InputError(f"A range has {FEWEST_NUMBERS} to {_MOST_NUMBERS:,} numbers; not {span}.")
    return [f"{step / 10**decimals:.{decimals}f}" for step in range(first, last + 1)]


@dataclass(frozen=True, eq=False)
class NumberTask:
    """`inputs` is (examples, 5 or 1 or 2) of places in `numbers`; `rows` has each split's examples.

    A target is the maximum's place in its list, or a value. `pools` has each split's numbers.
    """

    kind: str
    numbers: list[str]
    pools: dict[str, np.ndarray]
    inputs: np.ndarray
    targets: np.ndarray
    rows: dict[str, np.ndarray]

    def __repr__(self) -> str:
        span = f"{self.numbers[0]}..{self.numbers[-1]}"
        return f"<NumberTask {self.kind} on {span}: {len(self.inputs):,} examples>"

    @property
    def metric(self) -> str:
        return "accuracy" if self.kind == "list-maximum" else "rmse"

    def score(self, predictions: np.ndarray, split: str = "test") -> float:
        gold = self.targets[self.rows[split]]
        if self.metric == "accuracy":
            return float(np.mean(predictions == gold))
        return float(np.sqrt(np.mean((predictions - gold) ** 2)))


def number_task(
    kind: str, numbers: list[str], *, examples: int, seed: int, known: np.ndarray | None = None
) -> NumberTask:
    """Of ascending `numbers`, 70% are for train, 10% for dev and 20% for test.

    With `known`, only the numbers where it is true are used.
    """
    if kind not in TASKS:
        raise unknown("task", kind, TASKS)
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
    return NumberTask(kind, numbers, pools, inputs, targets, dict(zip(SPLITS, rows, strict=True)))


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
        lists.append(pool[start + rng.choice(width, LIST_LENGTH, replace=False)])
    return np.array(lists)


def local_glove() -> list[str]:
    root = data_root()
    return [str(file) for file in sorted(root.glob("static/glove*"))[:1]] if root else []


def published() -> pd.DataFrame:
    """Wallace et al.'s scores as the lecture has them: (embedders, task:range)."""
    table = pd.read_csv(Path(__file__).parent / "reference" / "lecture_numeracy.csv")
    return table.set_index("task").T

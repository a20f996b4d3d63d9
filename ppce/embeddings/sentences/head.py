"""What an embedder does after pooling, and has learnt from texts: the mix and the method."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppce.embeddings.sentences.plan import Plan
from ppce.postprocess.estimators import applied
from ppce.postprocess.stages import unit_rows
from ppce.postprocess.transformer import fit_in_blocks
from ppce.support.errors import InputError

_FEWEST_TEXTS = 10  # Fewer can't tell even how much a neuron varies.


@dataclass(frozen=True, eq=False)
class Head:
    """From pooled states, (texts, parts, dim), to the embedder's vectors.

    `scaler` z-scores the parts side by side, and `transform` is the method. Each may be None.
    """

    plan: Plan
    idf: np.ndarray | None
    scaler: Any = None
    transform: Any = None

    def mixed(self, pooled: np.ndarray) -> np.ndarray:
        if self.scaler is not None:
            pooled = applied(self.scaler, pooled.reshape(len(pooled), -1)).reshape(pooled.shape)
        vectors = pooled.mean(axis=1)
        for dense in self.plan.recipe.dense if self.plan.is_last_layer else ():
            vectors = dense(vectors)
        return unit_rows(vectors) if self.plan.recipe.normalises else vectors

    def __call__(self, pooled: np.ndarray) -> np.ndarray:
        vectors = self.mixed(pooled)
        if self.transform is not None:
            return applied(self.transform, vectors)
        return vectors if self.plan.label == "raw" else unit_rows(vectors)


def fit_head(
    plan: Plan,
    idf: np.ndarray | None,
    blocks: Callable[[], Iterable[np.ndarray]],
    labels: Any = None,
) -> Head:
    """`blocks()` gives the pooled states, and is called once for each thing that is learnt."""

    def filled() -> Iterator[np.ndarray]:
        count = 0
        for block in blocks():
            count += len(block)
            yield block
        if count < _FEWEST_TEXTS:
            raise InputError(f"There are {count} texts to fit on. Give a few thousand.")

    head = Head(plan, idf)
    if plan.mix == "zscore":
        scaler = fit_in_blocks("zscore", lambda: (b.reshape(len(b), -1) for b in filled()))
        head = replace(head, scaler=scaler)
    if plan.learns_its_method:
        head = replace(
            head, transform=fit_in_blocks(plan.method, lambda: map(head.mixed, filled()), labels)
        )
    return head

"""Train and score a structural probe (Hewitt and Manning, 2019), which finds trees in states."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.treebanks import Treebank
from ppce.data.trees import Tree, tree_of
from ppce.evaluation.estimate import Estimate
from ppce.probes.linguistic.tree_scores import (
    root_accuracy,
    spanning_tree,
    spearman_by_length,
    uuas,
)
from ppce.probes.training.schedule import Schedule
from ppce.probes.training.trainer import restored, train
from ppce.support.errors import unknown

_TARGETS = ("distance", "depth")


@dataclass(frozen=True, eq=False, repr=False)
class TreeTask:
    """A treebank's `trees`, with the numbers of each split's in `rows`.

    A sentence that occurs in an earlier split is left out of `rows`, and `left_out_note` says so.
    Copies of a sentence have the same number in `groups`, and are resampled together.

    Example:
        >>> task, z = TreeTask.of(bank), ppce.states("bert-base-cased", bank).vectors(layer=7)
        >>> probe = task.train(lambda: MyProbe(768, 64), z, target="depth", schedule=schedule)
        >>> task.depth_scores(task.predict(probe, task.by_sentence(z), target="depth"))
    """

    trees: Sequence[Tree]
    rows: dict[str, np.ndarray]
    groups: np.ndarray
    left_out_note: str = ""

    edges = staticmethod(spanning_tree)

    @classmethod
    def of(cls, bank: Treebank) -> "TreeTask":
        words = bank.labelled("head")
        rows = {split: np.unique(words.sentence[words.rows(split)]) for split in bank.splits}
        trees = list(map(tree_of, bank.annotated))
        return cls(trees, rows, pd.factorize(words.keys)[0], words.left_out_note)

    @property
    def _lengths(self) -> np.ndarray:
        return np.array([len(tree.heads) for tree in self.trees])

    @property
    def train_words(self) -> np.ndarray:
        return np.arange(self._lengths[self.rows["train"]].sum())

    def gold(self, split: str = "test") -> list[Tree]:
        return [self.trees[number] for number in self.rows[split]]

    def by_sentence(self, vectors: np.ndarray, split: str = "test") -> list[np.ndarray]:
        """From a vector for every word of the treebank, those of each sentence in a split."""
        parts = np.split(vectors, np.cumsum(self._lengths)[:-1])
        return [parts[number] for number in self.rows[split]]

    def train(
        self,
        build: Callable[[], Any],
        vectors: np.ndarray,
        *,
        target: str,
        schedule: Schedule,
        seed: int = 0,
        device: Any = None,
    ) -> Any:
        """Return the probe at dev's lowest loss, on the CPU. Its weights are cached.

        Args:
            build: Makes a torch module that maps (words, dim) to points, (words, rank). Its
                `distance_loss(points, d, w)` or `depth_loss(points, d, w)` is minimised. There
                `points` is (sentences, n, rank), padded; `d` has the true distances or depths; and
                `w`, (sentences, n), is 1 over its sentence's length for a word and 0 for padding.
            vectors: (words, dim) in float32, through all the trees.
            target: "distance" or "depth".
        """
        import torch

        if target not in _TARGETS:
            raise unknown("target", target, _TARGETS)
        lengths, starts = self._lengths, np.cumsum(self._lengths) - self._lengths
        gold = [getattr(tree, f"{target}s") for tree in self.trees]

        def batch(trees: np.ndarray) -> list[np.ndarray]:
            places = np.arange(lengths[trees].max())
            is_word = places < lengths[trees, None]
            w = (is_word / lengths[trees, None]).astype(np.float32)
            d = np.array([np.pad(gold[n], (0, len(places) - lengths[n])) for n in trees], "f")
            return [vectors[(starts[trees, None] + places)[is_word]], w, d]

        def loss(probe: Any, z: Any, w: Any, d: Any) -> Any:
            mapped = probe(z)  # It is most of the work, so the padding comes after it.
            points = mapped.new_zeros(*w.shape, mapped.shape[1]).index_put((w > 0,), mapped)
            return getattr(probe, f"{target}_loss")(points, d, w)

        # No `lengths`: with batches of like length, dev's loss jumps and the rate falls early.
        _, weights = train(
            build,
            batch,
            self.rows,
            loss=loss,
            schedule=schedule,
            seed=seed,
            device=device,
            label=f"Training a {target} probe",
        )
        with torch.random.fork_rng([]):
            return restored(build(), weights)

    @staticmethod
    def predict(probe: Any, sentences: Iterable[np.ndarray], *, target: str) -> list[np.ndarray]:
        """The probe's `distances(points, w)` or `depths(points, w)`, for each sentence."""
        import torch

        exact, found = copy.deepcopy(probe).double().requires_grad_(False), []
        for vectors in sentences:
            points = exact(torch.tensor(vectors, dtype=torch.float64))[None]
            w = points.new_full((1, len(vectors)), 1 / len(vectors))
            found.append(getattr(exact, f"{target}s")(points, w)[0].numpy())
        return found

    def distance_scores(self, distances: Sequence[np.ndarray]) -> dict[str, dict[str, float]]:
        """UUAS and DSpr on the test trees, as parts of rows for the results table."""
        dspr = spearman_by_length(distances, [tree.distances for tree in self.gold()])
        return {"uuas": self.uuas(distances), "dspr": {"value": dspr}}

    def uuas(self, distances: Sequence[np.ndarray], split: str = "test") -> dict[str, float]:
        edges = sum(max(0, (~tree.is_punctuation).sum() - 1) for tree in self.gold(split))
        return self.uuas_estimate(distances, split).row() | {"n": edges}

    def uuas_estimate(self, distances: Sequence[np.ndarray], split: str = "test") -> Estimate:
        """The same score, to choose by or to compare with another probe's."""
        return uuas(distances, self.gold(split), self.groups[self.rows[split]])

    def depth_scores(self, depths: Sequence[np.ndarray]) -> dict[str, dict[str, float]]:
        """Root% and NSpr, likewise."""
        nspr = spearman_by_length(depths, [tree.depths for tree in self.gold()])
        return {"root": {"value": root_accuracy(depths, self.gold())}, "nspr": {"value": nspr}}

"""Train and score an edge probe (Tenney et al., 2019), which labels spans from a mix of layers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppce.cache import cached
from ppce.data.span_tasks import SpanTask, load_span_task
from ppce.embeddings.states.probe_input import Features, blocks
from ppce.embeddings.states.token_states import TokenStates
from ppce.evaluation.bootstrap import ratio_by_group
from ppce.postprocess.methods import Method
from ppce.probes.training.schedule import Schedule
from ppce.support.errors import check_distinct_tasks


class Mixed(NamedTuple):
    dev_score: float
    predictions: np.ndarray
    weights: np.ndarray


class EdgeTask(SpanTask):
    """Spans of `sentences` to label. See `SpanTask` for its arrays.

    Example:
        >>> (task,) = EdgeTask.read(["dependencies"], sentences=400)
        >>> states = ppce.states("bert-base-cased", task.sentences)
        >>> task.test_f1(task.train(MyProbe, states, schedule=schedule).predictions)
    """

    @classmethod
    def read(
        cls, tasks: Sequence[str], *, sentences: int | None = None, seed: int = 0
    ) -> list["EdgeTask"]:
        """From names, or name:folder for your own files, with so many training `sentences` each."""
        check_distinct_tasks(task.partition(":")[0].lower() for task in tasks)
        return [cls(**vars(load_span_task(task, sentences=sentences, seed=seed))) for task in tasks]

    def train(
        self,
        probe: Callable[..., Any],
        states: TokenStates,
        *,
        method: Method = "raw",
        schedule: Schedule,
        seed: int = 0,
        device: Any = None,
    ) -> Mixed:
        """Train with a sigmoid for each label, to dev's best micro-F1. The result is cached.

        Args:
            probe: `probe(layers, dim, spans, priors)` builds a torch module, where `priors` has
                each label's training rate. The module maps states, (words, layers, dim), and a
                mask of each target's words, (spans, targets, words), to logits, (targets, labels).
                Its attribute `weights` is its mix of the layers.
            states: Of the task's `sentences`, at the layers to mix.
            method: Is fitted on each layer's training words.

        Returns:
            The `dev_score`, the test targets' `predictions` as booleans, and the `weights`.
        """
        tokens = TokenStates(states.by_layer, states.lengths)  # The model's name is no part of it.
        features = Features(tokens, method, train=self.train_words)
        return train_edge(probe, features, self, schedule, seed, device)

    def test_f1(self, predicted: np.ndarray) -> dict[str, Any]:
        """Micro-F1 of (test targets, labels): `value`, `n`, and an interval over sentences."""
        targets = self.targets_in(self.splits["test"])
        gold = self.labels[targets]
        hits, both = (predicted & gold).sum(axis=1), predicted.sum(axis=1) + gold.sum(axis=1)
        return ratio_by_group(2 * hits, both, self.sentence[targets])


@partial(cached, kind="trainings")
def train_edge(
    build: Callable[..., Any],
    features: Features,
    task: SpanTask,
    schedule: Schedule,
    seed: int,
    device: Any = None,
    checkpoint: Path | None = None,
) -> Mixed:
    import torch
    from torch.nn import functional

    from ppce.probes.training.loop import train
    from ppce.support.devices import choose_device

    device, layers = choose_device(device), len(features.tokens.layers)
    priors = task.labels[task.targets_in(task.splits["train"])].mean(axis=0)
    dev_labels = task.labels[task.targets_in(task.splits["dev"])]

    def logits(probe: Any, targets: np.ndarray) -> torch.Tensor:
        spans = task.spans[targets]
        words = np.unique(np.concatenate([np.arange(*span) for span in spans.reshape(-1, 2)]))
        inside = ((spans[..., :1] <= words) & (words < spans[..., 1:])).swapaxes(0, 1)
        states = torch.from_numpy(features[words]).view(len(words), layers, -1)
        return probe(states.to(device), torch.from_numpy(inside).to(device))

    def loss(probe: Any, sentences: np.ndarray) -> torch.Tensor:
        targets = task.targets_in(sentences)
        gold = torch.from_numpy(task.labels[targets]).to(device, torch.float32)
        return functional.binary_cross_entropy_with_logits(logits(probe, targets), gold)

    @torch.no_grad()
    def predict(probe: Any, split: str) -> np.ndarray:
        batches = blocks(task.splits[split], schedule.batch_size)
        return torch.cat([logits(probe, task.targets_in(one)) > 0 for one in batches]).cpu().numpy()

    def dev_f1(probe: Any) -> float:
        predicted = predict(probe, "dev")
        return float(2 * (predicted & dev_labels).sum() / (predicted.sum() + dev_labels.sum()))

    probe, history = train(
        lambda: build(layers, features.dim, task.spans.shape[1], priors),
        loss,
        dev_f1,
        rows=task.splits["train"],
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        label=f"Training on {task.name}",
    )
    return Mixed(history.best_score, predict(probe, "test"), probe.weights.detach().cpu().numpy())

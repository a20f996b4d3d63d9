"""Fine-tune a language model with its own loss, plus alpha times a linear probe's."""

import random
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ppce.data.treebanks import Treebank
from ppce.models.language_model import LazyModel
from ppce.probes.linguistic.probe_tasks import tagged_words
from ppce.probes.linguistic.tags import Tags
from ppce.probes.training.adam_probe import zeroed_linear
from ppce.probes.training.schedule import Schedule
from ppce.probes.training.trainer import restored, train
from ppce.support.files import PathLike
from ppce.support.ownership import check_folder, publish, staging_in

_PROBE_LEARNING_RATE = 1e-3
_OUTPUT = "fine-tuning"


def _weighted_sum(language_loss: Any, probe_loss: Any, alpha: float) -> Any:
    return language_loss + alpha * probe_loss


class ProbeObjective:
    """A treebank's tags, parted into some to teach a model and some to test what it has learnt.

    Args:
        bank: From `ppce.read_treebank`.
        task: "pos", "morphology" or "dependency-label".
        seed: Of the parting, and of each fine-tuning's batches, masks and dropout.

    Attributes:
        sentences: Two thirds of the training sentences, to fine-tune on.
        labels: A class number for each of their words, or -1.
        held_out: The other third with dev and test, for `ppce.states` and `ppce.probe`.

    Example:
        >>> lesson = ProbeObjective(ppce.read_treebank("ewt", sentences=750), "pos")
        >>> lesson.fine_tune("bert-base-cased", "tuned", layer=12, alpha=1)
        >>> ppce.probe(ppce.states("tuned", lesson.held_out, layers=12), lesson.held_out)
    """

    def __init__(self, bank: Treebank, task: str, *, seed: int = 0) -> None:
        data, count = tagged_words(task, bank), len(bank.splits["train"])
        taught, kept = np.split(random.Random(seed).sample(range(count), count), [count * 2 // 3])
        # Left out here, since the held-out part does not know which sentences taught the model.
        scored = np.flatnonzero((data.split != "train") & ~data.seen)
        notes = tuple(filter(None, [data.left_out_note]))
        self.held_out = replace(data.take([*kept, *scored]), partial=bank.partial, notes=notes)
        lesson = data.take(taught)
        self.seed, self.sentences, self.labels = seed, lesson.sentences, Tags.of(lesson).values

    def fine_tune(
        self,
        model: PathLike,
        folder: PathLike,
        *,
        layer: int,
        alpha: float,
        total_loss: Callable[[Any, Any, float], Any] = _weighted_sum,
        epochs: int = 1,
        learning_rate: float = 5e-5,
        **options: Any,
    ) -> None:
        """Save a fine-tuned copy of `model`, with its tokenizer, in `folder`. It is cached.

        A linear probe reads `layer`, and Adam minimises `total_loss(language_loss, probe_loss,
        alpha)` in batches of 16. Any alpha meets the same batches, masks and dropout. `options`
        are those of `LazyModel`. `folder` must be new, empty, or that of an earlier fine-tuning.
        """
        import torch
        from torch.nn import functional

        from ppce.models.checkpoints import save

        check_folder(target := Path(folder).expanduser(), _OUTPUT)
        # In half precision, Adam's small steps would be rounded away.
        copy, alpha = LazyModel(deepcopy(model), **options | {"dtype": "float32"}), float(alpha)
        pieces = [copy.pieces.of_words(words) for words in self.sentences]
        labels, starts = self.labels, np.cumsum([0, *map(len, self.sentences)])
        # Under Adam, scaling the probe's output makes it learn that much faster than the model.
        speed = _PROBE_LEARNING_RATE / learning_rate

        def build() -> Any:
            probe = zeroed_linear(copy.network.dim, int(labels.max()) + 1, copy.device)
            return torch.nn.ModuleDict({"model": copy.model.requires_grad_(), "probe": probe})

        def loss(both: Any, batch: torch.Tensor) -> torch.Tensor:
            rng, numbers = np.random.default_rng(int(torch.randint(2**62, ()))), batch.tolist()
            blanks = [copy.exercise(pieces[number].ids, rng) for number in numbers]
            losses, states = copy.losses(blanks, layer=layer)
            words, gold = [], []
            for row, number, shown in zip(states, numbers, blanks, strict=True):
                for word, (start, end) in enumerate(pieces[number].spans, starts[number]):
                    if end <= len(shown.ids) and labels[word] >= 0:
                        words.append(row[start:end].mean(dim=0))
                        gold.append(labels[word])
            total = losses.sum() / max(1, len(losses))
            if not words:
                return total
            logits = speed * both["probe"](torch.stack(words).to(copy.device))
            of_probe = functional.cross_entropy(logits, torch.tensor(gold).to(copy.device))
            return total_loss(total, of_probe, alpha)

        _, weights = train(
            build,
            lambda numbers: [numbers],
            {"train": np.arange(len(pieces))},
            loss=loss,
            lengths=np.array([len(one.ids) for one in pieces]),
            schedule=Schedule(epochs=epochs, batch_size=16, learning_rate=learning_rate, clip=1),
            seed=self.seed,
            device=copy.device,
            label=f"Fine-tuning with alpha {alpha:g}",
        )
        with staging_in(target if target.is_dir() else target.parent) as staging:
            save(restored(build(), weights)["model"], copy.tokenizer, staging)
            publish(staging, target, _OUTPUT, last="config.json")

"""Fine-tune a language model with its own loss, plus alpha times a linear probe's."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppce.cache import cached
from ppce.data.treebanks import Treebank
from ppce.models.lazy_model import LazyModel
from ppce.probes.linguistic.tasks import held_out, load_probe_task
from ppce.probes.training.schedule import Schedule
from ppce.support.files import PathLike

if TYPE_CHECKING:
    from ppce.models.language_model import LanguageModel

_PROBE_LEARNING_RATE = 1e-3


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
        first, self.held_out = held_out(bank, task, seed=seed)
        self.seed, self.sentences = seed, first.sentences[: len(first.splits["train"])]
        taught = load_probe_task(task, first, sentences=None, seed=seed)
        self.labels = np.full(sum(map(len, self.sentences)), -1)
        self.labels[taught.rows["train"]] = taught.labels[taught.rows["train"]]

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
        alpha)` in batches of 16. `options` are those of `LazyModel`.
        """
        import torch

        from ppce.models.checkpoints import save

        # In half precision, Adam's small steps would be rounded away.
        copy = LazyModel(model, **options | {"dtype": "float32"})
        schedule = Schedule(epochs=epochs, batch_size=16, learning_rate=learning_rate, clip=1)
        how = {"layer": layer, "alpha": float(alpha), "schedule": schedule, "seed": self.seed}
        weights = cached(tuned_weights, kind="trainings")(
            copy, self.sentences, self.labels, total_loss=total_loss, **how
        )
        for name, parameter in copy.model.named_parameters():
            parameter.copy_(torch.tensor(weights[name]))
        save(copy.model, copy.tokenizer, Path(folder))

    def __repr__(self) -> str:
        return f"<ProbeObjective: {self.held_out.name}, {len(self.sentences):,} sentences>"


def tuned_weights(
    model: LazyModel, *task: Any, checkpoint: Path | None = None, **options: Any
) -> dict[str, np.ndarray]:
    fine_tune(model.loaded, *task, checkpoint=checkpoint, **options)
    return {name: one.cpu().numpy() for name, one in model.model.named_parameters()}


def fine_tune(
    model: "LanguageModel",
    sentences: Sequence[list[str]],
    labels: np.ndarray,
    *,
    layer: int,
    alpha: float,
    schedule: Schedule,
    seed: int,
    total_loss: Callable[[Any, Any, float], Any] = _weighted_sum,
    checkpoint: Path | None = None,
) -> None:
    """In place, for the whole schedule. Any alpha meets the same batches, masks and dropout.

    `labels` has a class number for each word of the sentences, or -1 where it has none.
    """
    import torch
    from torch import nn
    from torch.nn import functional

    from ppce.probes.training.loop import train, zeroed_linear

    pieces = [model.of_words(words) for words in sentences]
    by_sentence = np.split(labels, np.cumsum(list(map(len, sentences)))[:-1])
    # Under Adam, scaling the probe's output makes it learn that much faster than the model.
    speed = _PROBE_LEARNING_RATE / schedule.learning_rate

    def build() -> Any:
        probe = zeroed_linear(model.network.dim, int(labels.max()) + 1)
        return nn.ModuleDict({"model": model.model.requires_grad_(), "probe": probe})

    def loss(both: Any, batch: np.ndarray) -> torch.Tensor:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        blanks = [model.exercise(pieces[number].ids, rng) for number in batch]
        losses, output = model.losses(blanks, output_hidden_states=True)
        states = output.hidden_states[layer][:, model.network.offset :]
        words, gold = [], []
        for row, number, shown in zip(states, batch, blanks, strict=True):
            for (start, end), label in zip(pieces[number].spans, by_sentence[number], strict=True):
                if end <= len(shown.ids) and label >= 0:
                    words.append(row[start:end].mean(dim=0))
                    gold.append(label)
        total = losses.sum() / max(1, len(losses))
        if not words:
            return total
        logits = speed * both["probe"](torch.stack(words))
        of_probe = functional.cross_entropy(logits, torch.tensor(gold).to(model.device))
        return total_loss(total, of_probe, alpha)

    train(
        build,
        loss,
        None,
        rows=np.arange(len(sentences)),
        lengths=np.array([len(one.ids) for one in pieces]),
        schedule=schedule,
        seed=seed,
        device=model.device,
        checkpoint=checkpoint,
        label=f"Fine-tuning with alpha {alpha:g}",
    )
    model.model.zero_grad()
    model.model.requires_grad_(False)

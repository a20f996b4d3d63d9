"""Adam's loop: seeded, stopped early on dev, resumable, on any device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ppce.cache.result_files import read_result, write_result
from ppce.probes.training.schedule import BYTES_PER_WEIGHT, Schedule
from ppce.support.checkpoint_timer import CheckpointTimer
from ppce.support.errors import InputError
from ppce.support.progress import progress
from ppce.support.resources import require_memory

_BATCHES_SORTED_TOGETHER = 50


@dataclass
class History:
    learning_rate: float
    step: int = 0
    best_score: float = -np.inf
    stale_checks: int = 0
    has_stalled: bool = False


def optimise(
    build: Callable[[], Any],
    loss: Callable[[Any, np.ndarray], torch.Tensor],
    dev_score: Callable[[Any], float] | None,
    *,
    rows: np.ndarray,
    schedule: Schedule,
    seed: int,
    device: torch.device,
    lengths: np.ndarray | None = None,
    checkpoint: Path | None = None,
    label: str = "Training",
) -> tuple[Any, History]:
    """Train `build()` on batches of `rows`, and return it as it was at its best dev score.

    `loss(model, batch)` is minimised and `dev_score(model)` maximised; without that, the last
    step's model is returned. With `lengths`, parallel to `rows`, a batch holds rows of like
    length. Each step's batch and dropout follow from the seed and the step's number, so a resumed
    training equals an undisturbed one.
    """
    _check_that_it_fits(build, device)
    accelerators = [] if device.type == "cpu" else [device]
    # torch.manual_seed formats a stack trace for each kind of accelerator that is not in use.
    reseed = torch.manual_seed if accelerators else torch.default_generator.manual_seed
    with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"):
        torch.manual_seed(seed)
        model = build()
        if all(weight.is_cpu for weight in model.parameters()):  # Else it may span several GPUs.
            model.to(device)
        state = _State(model, schedule, checkpoint)
        steps = islice(_steps(rows, lengths, schedule, seed), state.history.step, None)
        left = schedule.epochs * -(-len(rows) // schedule.batch_size) - state.history.step
        with progress(label, unit="steps", total=left) as advance:
            for batch, dropout_seed, is_checked in steps:
                reseed(dropout_seed)
                state.step(loss(model.train(), batch))
                if is_checked and dev_score is not None:
                    state.check(dev_score(model.eval()))
                if state.history.has_stalled:
                    break
                state.save_if_due()
                advance(1)
    if dev_score is not None:
        model.load_state_dict(state.best)
    model.zero_grad()
    return model.eval(), state.history


def _check_that_it_fits(build: Callable[[], Any], device: torch.device) -> None:
    with torch.device("meta"):
        weights = list(build().parameters())
    count = sum(weight.numel() for weight in weights)
    gpus = {on.index or 0 for on in [device, *(w.device for w in weights)] if on.type == "cuda"}
    require_memory(
        BYTES_PER_WEIGHT * count,
        f"Training {count:,} weights",
        "Lower hidden_size, or choose a smaller model.",
        limit=sum(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus) or None,
    )


def _steps(
    rows: np.ndarray, lengths: np.ndarray | None, schedule: Schedule, seed: int
) -> Iterator[tuple[np.ndarray, int, bool]]:
    """For each step its batch, the seed of its dropout, and whether dev is scored after it."""
    size = schedule.batch_size
    for epoch in range(schedule.epochs):
        rng = np.random.default_rng([seed, epoch])
        order = rng.permutation(len(rows))
        if lengths is not None:
            pool = np.arange(len(rows)) // (size * _BATCHES_SORTED_TOGETHER)
            order = order[np.lexsort((lengths[order], pool))]
        starts = rng.permutation(np.arange(0, len(rows), size))
        for number, start in enumerate(starts, start=1):
            dropout_seed = int(np.random.default_rng([seed, epoch, number]).integers(2**63))
            is_checked = number == len(starts) or number % (schedule.check_every or np.inf) == 0
            yield rows[order[start : start + size]], dropout_seed, is_checked


class _State:
    """All that a checkpoint holds."""

    def __init__(self, model: Any, schedule: Schedule, file: Path | None) -> None:
        self._model, self._schedule, self._file = model, schedule, file
        self.history = History(schedule.learning_rate)
        self.best: dict[str, torch.Tensor] = {}
        self._optimizer = torch.optim.Adam(model.parameters(), amsgrad=schedule.amsgrad, fused=True)
        self._timer = CheckpointTimer()
        if file is not None and file.exists():
            self._resume(*read_result(file))

    def step(self, loss: torch.Tensor) -> None:
        if not torch.isfinite(loss):
            raise InputError(
                f"The loss is not finite at step {self.history.step}. Lower learning_rate."
            )
        self._optimizer.zero_grad()
        loss.backward()
        if self._schedule.clip is not None:
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), self._schedule.clip)
        self._optimizer.param_groups[0]["lr"] = self.history.learning_rate
        self._optimizer.step()
        self.history.step += 1

    def check(self, score: float) -> None:
        history, schedule = self.history, self._schedule
        if score > history.best_score or not self.best:
            self.best = {name: value.clone() for name, value in self._model.state_dict().items()}
            history.best_score, history.stale_checks = float(score), 0
            return
        history.stale_checks += 1
        if history.stale_checks % schedule.decay_patience == 0:
            history.learning_rate *= schedule.decay
            history.has_stalled = history.learning_rate < schedule.min_learning_rate
        history.has_stalled |= history.stale_checks == schedule.patience

    def save_if_due(self) -> None:
        if self._file is None or not self._timer.is_due:
            return
        moments = self._optimizer.state_dict()["state"]  # By the number of their weight.
        groups = {"model": self._model.state_dict(), "best": self.best, **moments}
        write_result(self._file, (self.history, _converted(groups, lambda one: one.cpu().numpy())))
        self._timer.restart()

    def _resume(self, history: History, arrays: dict[Any, Any]) -> None:
        groups = _converted(arrays, torch.tensor)
        self._model.load_state_dict(groups.pop("model"))
        self.history, self.best = history, groups.pop("best")
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": groups})
        # Fused Adam pairs a weight with its moments by their place in memory, so they must lie
        # alike. A file has them row by row, and a model may hold a weight transposed.
        for weight, moments in self._optimizer.state.items():
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(weight).copy_(moments[name])


def _converted(groups: dict[Any, Any], convert: Callable[[Any], Any]) -> dict[Any, Any]:
    return {key: {name: convert(one) for name, one in own.items()} for key, own in groups.items()}

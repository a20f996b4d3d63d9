"""Adam's loop: seeded, stopped early on dev, resumable, on any device."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ppce.probes.training.schedule import BYTES_PER_WEIGHT, Schedule
from ppce.support import storage
from ppce.support.checkpoint_timer import CheckpointTimer
from ppce.support.errors import InputError
from ppce.support.progress import progress
from ppce.support.resources import require_memory

_BATCHES_SORTED_TOGETHER = 50


@dataclass
class History:
    step: int = 0
    best_score: float = -1e300  # Finite, as it is saved in JSON.
    stale_checks: int = 0
    decays: int = 0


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
        history = state.history
        per_epoch = -(-len(rows) // schedule.batch_size)
        last_step = schedule.epochs * per_epoch
        batches: list[np.ndarray] = []
        with progress(label, unit="steps", total=last_step - history.step) as advance:
            while history.step < last_step and not state.has_stalled:
                epoch, number = divmod(history.step, per_epoch)
                if number == 0 or not batches:
                    rng = np.random.default_rng([seed, epoch])
                    batches = _shuffled_batches(len(rows), schedule.batch_size, lengths, rng)
                reseed(int(np.random.default_rng([seed, epoch, number + 1]).integers(2**63)))
                state.step(loss(model.train(), rows[batches[number]]))
                if dev_score is not None and (
                    number + 1 == per_epoch
                    or (number + 1) % (schedule.check_every or per_epoch) == 0
                ):
                    with torch.no_grad():
                        state.check(float(dev_score(model.eval())))
                state.save_if_due()
                advance(1)
    if dev_score is not None:
        model.load_state_dict(state.best)
    model.zero_grad()
    return model.eval(), history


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


def _shuffled_batches(
    count: int, size: int, lengths: np.ndarray | None, rng: np.random.Generator
) -> list[np.ndarray]:
    order = rng.permutation(count)
    if lengths is not None:
        pool = np.arange(count) // (size * _BATCHES_SORTED_TOGETHER)
        order = order[np.lexsort((lengths[order], pool))]
    return [order[start : start + size] for start in rng.permutation(np.arange(0, count, size))]


class _State:
    """All that a checkpoint holds."""

    def __init__(self, model: Any, schedule: Schedule, file: Path | None) -> None:
        self.model = model
        self.history = History()
        self.best: dict[str, torch.Tensor] = {}
        self._schedule = schedule
        self._optimizer = torch.optim.Adam(model.parameters(), amsgrad=schedule.amsgrad, fused=True)
        self._file = file
        self._timer = CheckpointTimer()
        if file is not None and file.exists():
            with suppress(storage.DamagedFileError):
                self._resume(*storage.read(file))

    @property
    def _learning_rate(self) -> float:
        return self._schedule.learning_rate * self._schedule.decay**self.history.decays

    @property
    def has_stalled(self) -> bool:
        out_of_patience = self.history.stale_checks >= (self._schedule.patience or np.inf)
        too_slow = (
            self.history.decays > 0 and self._learning_rate < self._schedule.min_learning_rate
        )
        return out_of_patience or too_slow

    def step(self, loss: torch.Tensor) -> None:
        if not torch.isfinite(loss):
            raise InputError(
                f"The loss is not finite at step {self.history.step}. Lower learning_rate."
            )
        self._optimizer.zero_grad()
        loss.backward()
        if self._schedule.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._schedule.clip)
        self._optimizer.param_groups[0]["lr"] = self._learning_rate
        self._optimizer.step()
        self.history.step += 1

    def check(self, score: float) -> None:
        history = self.history
        if score > history.best_score or not self.best:
            self.best = {name: value.clone() for name, value in self.model.state_dict().items()}
            history.best_score, history.stale_checks = score, 0
        else:
            history.stale_checks += 1
            history.decays += history.stale_checks % self._schedule.decay_patience == 0

    def save_if_due(self) -> None:
        if self._file is None or not self._timer.is_due:
            return
        groups = {"model": self.model.state_dict(), "best": self.best}
        groups |= {
            str(number): kept for number, kept in self._optimizer.state_dict()["state"].items()
        }
        tensors = {
            f"{group}/{name}": value.cpu().numpy()
            for group, values in groups.items()
            for name, value in values.items()
        }
        header = {"kind": "an unfinished training", "history": asdict(self.history)}
        storage.write(self._file, header, tensors)
        self._timer.restart()

    def _resume(self, header: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
        groups: dict[str, dict[str, torch.Tensor]] = {"best": {}}
        for key, value in tensors.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = torch.from_numpy(value)
        self.model.load_state_dict(groups.pop("model"))
        self.best = groups.pop("best")
        weights = list(self.model.parameters())
        # Fused Adam pairs a weight with its moments by their place in memory, so they must lie
        # alike. A file has them row by row, and a model may hold a weight transposed.
        moments = {
            int(number): {
                name: value
                if name == "step"
                else torch.empty_like(weights[int(number)]).copy_(value)
                for name, value in kept.items()
            }
            for number, kept in groups.items()
        }
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})
        self.history = History(**header["history"])

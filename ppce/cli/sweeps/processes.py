"""Each step in a process of its own, so that a crash costs one step and no more."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ppce.notebook.ledger import Ledger
from ppce.support import errors
from ppce.support.progress import PREFIX_VARIABLE

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Step:
    """`action` is one of the worker's. It is not tried if a step in `after` has just failed."""

    name: str
    action: str
    arguments: dict[str, Any]
    label: str = ""
    after: tuple[str, ...] = ()


def run_steps(
    steps: Iterable[Step],
    out: Path,
    *,
    launch: str,
    jobs: int,
    threads: int,
    gpus: Sequence[str] = (),
) -> bool:
    """`jobs` at a time, each with its share of the `gpus`. Returns whether all succeeded."""
    waiting, all_succeeded = deque(steps), True
    running: dict[int, _Process] = {}  # By their slot, from 0 to jobs - 1.
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                slot = min(set(range(jobs)) - running.keys())
                variables = _variables(threads, gpus[slot % len(gpus) :: jobs] if gpus else [])
                running[slot] = _Process(waiting.popleft(), out, launch, variables)
            time.sleep(0.1)
            for slot in [slot for slot, process in running.items() if process.has_ended]:
                all_succeeded &= running.pop(slot).conclude()
    finally:
        for process in running.values():
            process.stop()
    return all_succeeded


def _variables(threads: int, gpus: Sequence[str]) -> dict[str, str]:
    variables = dict.fromkeys((*_THREAD_VARIABLES, "RAYON_NUM_THREADS"), str(threads))
    return variables | ({"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus else {})


class _Process:
    """The worker lives while its standard input is open, so it never outlives its launcher."""

    def __init__(self, step: Step, out: Path, launch: str, variables: dict[str, str]) -> None:
        self._step, self._ledger, self._launch = step, Ledger(out), launch
        self._started = time.monotonic()
        self._say("started")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ppce.cli.sweeps.worker"],
            stdin=subprocess.PIPE,
            env=os.environ | variables | {PREFIX_VARIABLE: f"{step.name}: "},
            start_new_session=True,  # Ctrl-C is the launcher's to handle.
            bufsize=0,
        )
        order = json.dumps({"step": asdict(step), "out": str(out), "launch": launch})
        with suppress(BrokenPipeError):
            self._input.write(f"{order}\n".encode())

    @property
    def _input(self) -> Any:
        return self._process.stdin

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        self._input.close()
        self._process.wait()

    def conclude(self) -> bool:
        self.stop()
        code, name = self._process.returncode, self._step.name
        if code == 0:
            self._say("done", f"({time.monotonic() - self._started:.0f} s)")
        elif code == -signal.SIGTERM:  # A scheduler wants the machine. The step stays pending.
            self._say("stopped")
        else:
            error = self._ledger.failure(name, launch=self._launch)
            if error is None:
                error = f"It {errors.KILLED}" if code < 0 else "See the error above."
                with suppress(OSError):
                    self._ledger.record_failure(name, error, launch=self._launch)
            self._say("failed", f"\n  {error}")
        return code == 0

    def _say(self, state: str, more: str = "") -> None:
        line = "  ".join(filter(None, [f"{state:7}", self._step.name, self._step.label]))
        print(f"{line} {more}".rstrip(), flush=True)

"""Steps run in worker processes, so that a crash costs one step and no more."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ppce.notebook import sweep_notes
from ppce.support.errors import KILLED

_THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "RAYON")]


class Step(NamedTuple):
    """`work` tells the worker what to do: a `run`, its `extraction` or, if empty, the report."""

    name: str
    work: dict[str, Any]
    label: str = ""


class _Worker:
    """A process for one job's steps, whose imports so serve many. A new one follows if it ends."""

    def __init__(self, out: Path, variables: dict[str, str], lifeline: int, kernels: int) -> None:
        self._out, self._variables, self._lifeline = out, variables, lifeline
        self._kernels = kernels
        self._process: subprocess.Popen[bytes] | None = None

    def do(self, step: Step) -> int:
        """0, or else the exit status with which the process ended."""
        if self._process is None:
            self._socket, theirs = socket.socketpair()
            arguments = map(str, [self._out, theirs.fileno(), self._kernels])
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "ppce.cli.sweeps.worker", *arguments],
                    stdin=self._lifeline,
                    pass_fds=[theirs.fileno()],
                    env=os.environ | self._variables,
                    start_new_session=True,  # Ctrl-C is the launcher's to handle.
                )
        with suppress(ConnectionError):
            self._socket.sendall(f"{json.dumps(step)}\n".encode())
            if self._socket.recv(1):
                return 0
        return self.end()

    def end(self) -> int:
        process, self._process = self._process, None
        if process is None:
            return 0
        self._socket.close()
        return process.wait()


def run_steps(
    steps: Sequence[Step], out: Path, *, jobs: int, threads: int, gpus: Sequence[str] = ()
) -> bool:
    """`jobs` at a time, each with its share of the `gpus`. Returns whether all succeeded."""
    # A worker lives while this pipe is open, so it never outlives its launcher.
    lifeline, own_end = os.pipe()
    kernels, idle = sum("extraction" not in step.work for step in steps), []
    for job in range(jobs):
        variables = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        if gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[job % len(gpus) :: jobs])
        idle.append(_Worker(out, variables, lifeline, kernels))

    def run(step: Step) -> bool:
        worker = idle.pop(0)
        try:
            return _run_step(step, out, worker)
        finally:
            idle.append(worker)

    pool = ThreadPoolExecutor(jobs)
    try:
        return all(list(pool.map(run, steps)))
    finally:
        os.close(own_end)
        pool.shutdown(cancel_futures=True)
        for worker in idle:
            worker.end()
        os.close(lifeline)


def _run_step(step: Step, out: Path, worker: _Worker) -> bool:
    started = time.monotonic()
    _say("started", step)
    sweep_notes.failure_file(out, step.name).unlink(missing_ok=True)
    code = worker.do(step)
    if code == 0:
        _say("done", step, f"({time.monotonic() - started:.0f} s)")
    elif code == -signal.SIGTERM:  # By a scheduler or the launcher. The step stays pending.
        _say("stopped", step)
    else:
        if (error := sweep_notes.failure(out, step.name)) is None:
            error = f"It {KILLED}" if code < 0 else "Its error is in the terminal or the log."
            with suppress(OSError):  # The disk is full.
                sweep_notes.record_failure(out, step.name, error)
        _say("failed", step, f"\n  {error}")
    return code == 0


def _say(state: str, step: Step, more: str = "") -> None:
    line = "  ".join(filter(None, [f"{state:7}", step.name, step.label]))
    print(f"{line} {more}".rstrip() + "\n", end="", flush=True)  # One write, as threads share it.

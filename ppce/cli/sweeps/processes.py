"""Each step in a process of its own, so that a crash costs one step and no more."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ppce.notebook import sweep_notes
from ppce.support.errors import KILLED
from ppce.support.progress import PREFIX_VARIABLE

_THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "RAYON")]


class Step(NamedTuple):
    """`work` tells the worker what to do: a `run`, its `extraction` or, if empty, the report."""

    name: str
    work: dict[str, Any]
    label: str = ""


def run_steps(
    steps: Iterable[Step], out: Path, *, jobs: int, threads: int, gpus: Sequence[str] = ()
) -> bool:
    """`jobs` at a time, each with its share of the `gpus`. Returns whether all succeeded."""
    shares = [",".join(gpus[job % len(gpus) :: jobs]) if gpus else "" for job in range(jobs)]
    # A worker lives while this pipe is open, so it never outlives its launcher.
    workers_end, own_end = os.pipe()

    def run(step: Step) -> bool:
        variables = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        variables |= {"CUDA_VISIBLE_DEVICES": share} if (share := shares.pop(0)) else {}
        try:
            return _run_step(step, out, variables, workers_end)
        finally:
            shares.append(share)

    pool = ThreadPoolExecutor(jobs)
    try:
        return all(list(pool.map(run, steps)))
    finally:
        os.close(own_end)
        pool.shutdown(cancel_futures=True)
        os.close(workers_end)


def _run_step(step: Step, out: Path, variables: dict[str, str], pipe: int) -> bool:
    started = time.monotonic()
    _say("started", step)
    sweep_notes.failure_file(out, step.name).unlink(missing_ok=True)
    code = subprocess.call(
        [sys.executable, "-P", "-m", "ppce.cli.sweeps.worker", out, json.dumps(step)],
        stdin=pipe,
        env=os.environ | variables | {PREFIX_VARIABLE: f"{step.name}: "},
        start_new_session=True,  # Ctrl-C is the launcher's to handle.
    )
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

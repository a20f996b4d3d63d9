"""Carry out one step of a sweep. The arguments are the sweep's folder, and the step as JSON."""

import json
import os
import signal
import sys
import threading
import uuid
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil

from ppce.cli.kernel_process import Kernels
from ppce.support.errors import InputError, RunFailedError


def _write_report(out: Path, kernels: Kernels) -> None:
    from ppce.cli.report import write_report

    write_report(out, kernels)


def _run(out: Path, kernels: Kernels, run: dict[str, Any]) -> None:
    from ppce.cli.execute import execute
    from ppce.cli.sweeps.grid import PlannedRun
    from ppce.cli.sweeps.run_keys import is_done, key_of

    planned = PlannedRun.from_json(run)
    if not is_done(planned, out):  # Another launcher may have done it meanwhile.
        # The attempt tells this record from an earlier one that is otherwise the same.
        facts = {"key": key_of(planned), "attempt": uuid.uuid4().hex}
        execute(planned.notebook, planned.parameters, out, kernels, name=planned.name, facts=facts)


def _extract(run: dict[str, Any], extraction: str, **share: Any) -> None:
    """A `share` of one of a run's extractions, or else the sampling for it."""
    from ppce.cli.sweeps.grid import PlannedRun

    planned = PlannedRun.from_json(run)
    found: Any = next((one for one in planned.extractions if one.name == extraction), None)
    if found is None:
        raise RunFailedError(f"The inputs of {planned.name} changed after the launch.")
    if share:
        found.extract(**share)
    else:
        found.sample()


def _die_with_the_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is ever written to it.
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)  # If that signal is ignored.


def main(out: Path, name: str, work: dict[str, Any]) -> None:
    threading.Thread(target=_die_with_the_launcher, daemon=True).start()
    # A kernel starts first, so that its imports and those below run side by side.
    kernels = None if "extraction" in work else Kernels()
    from ppce.cache.store import holding
    from ppce.notebook import sweep_notes

    lock = out / sweep_notes.FOLDER / "locks" / f"{name}.lock"
    try:
        with kernels or nullcontext(), holding(lock, waiting_for="is doing the same step"):
            if kernels is None:
                _extract(**work)
            else:
                (_run if work else _write_report)(out, kernels, **work)
    except (InputError, RunFailedError, OSError) as error:
        try:
            sweep_notes.record_failure(out, name, str(error))
        except OSError:  # The disk is full.
            print(f"ppce: {error}", file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *json.loads(sys.argv[2])[:2])

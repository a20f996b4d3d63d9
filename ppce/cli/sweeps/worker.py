"""Carry out one step of a sweep, which the launcher gives as the one argument."""

import json
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ppce.cache.locks import holding
from ppce.cli.execute import execute
from ppce.cli.notebooks import find_notebook
from ppce.cli.report import write_report
from ppce.cli.sweeps.grid import PlannedRun
from ppce.cli.sweeps.processes import Step
from ppce.cli.sweeps.run_keys import is_done, key_of
from ppce.notebook.ledger import Ledger
from ppce.support.errors import InputError, RunFailedError, first_line


def _do(step: Step, out: Path, launch: str) -> None:
    if step.action == "report":
        write_report(out)
        return
    work = dict(step.arguments)
    given = work.pop("run")
    run = PlannedRun(find_notebook(given["notebook"]), given["parameters"], given["name"])
    if step.action == "sample":
        _slow_step(run, work["name"]).draw()
    elif step.action == "extract":
        _slow_step(run, work.pop("name")).extract(**work)
    elif not is_done(run, out):  # Another launcher may have done it meanwhile.
        # The launch tells this record from an earlier one that is otherwise the same.
        facts = {"key": key_of(run), "launch": launch}
        execute(run.notebook, run.parameters, out, name=run.name, facts=facts)


def _slow_step(run: PlannedRun, name: str) -> Any:
    for step in run.slow_steps:
        if step.name == name:
            return step
    raise RunFailedError(f"The inputs of {run.name} changed after the launch. Launch it again.")


def _die_with_the_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is ever written to it.
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)  # If that signal is ignored.


def main() -> int:
    order = json.loads(sys.argv[1])
    threading.Thread(target=_die_with_the_launcher, daemon=True).start()
    step, out, launch = Step(**order["step"]), Path(order["out"]), order["launch"]
    ledger = Ledger(out)
    try:
        with holding(ledger.lock(step.name), waiting_for="is doing the same step"):
            ledger.clear_failure(step.name)
            for earlier in step.after:
                if cause := ledger.failure(earlier, launch=launch):
                    raise RunFailedError(cause)
            _do(step, out, launch)
        return 0
    except (InputError, RunFailedError, OSError) as error:
        message = str(error)
    except Exception as error:
        traceback.print_exc()
        message = f"{type(error).__name__}: {first_line(error)}"
    try:
        ledger.record_failure(step.name, message, launch=launch)
    except OSError:  # The disk is full.
        print(f"ppce: {message}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())

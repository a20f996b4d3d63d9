"""Carry out one step of a sweep, which the launcher writes to standard input."""

import json
import os
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from ppce.cache.locks import holding
from ppce.cli.sweeps.processes import Step
from ppce.notebook.ledger import Ledger
from ppce.support.errors import InputError, RunFailedError, first_line

if TYPE_CHECKING:
    from ppce.cli.sweeps.grid import PlannedRun
    from ppce.cli.sweeps.needs import Need


def _planned(notebook: str, parameters: dict[str, Any], name: str) -> "PlannedRun":
    from ppce.cli.notebooks import find_notebook
    from ppce.cli.sweeps.grid import PlannedRun

    return PlannedRun(find_notebook(notebook), parameters, name)


def _need(run: dict[str, Any], need: str) -> "Need":
    from ppce.cli.sweeps.needs import needs_of

    for found in needs_of(_planned(**run)):
        if found.name == need:
            return found
    raise RunFailedError(f"The inputs of {run['name']} changed after the launch. Launch it again.")


def _sample(out: Path, *, run: dict[str, Any], need: str) -> None:
    _need(run, need).sample()


def _extract(
    out: Path, *, run: dict[str, Any], need: str, layers: list[Any], parts: list[int], of: int
) -> None:
    replace(_need(run, need), layers=layers).extract(parts, of=of)


def _run(out: Path, *, run: dict[str, Any]) -> None:
    from ppce.cli.execute import execute
    from ppce.cli.sweeps.stamps import is_done, stamp

    one = _planned(**run)
    if not is_done(one, out):  # Another launcher may have done it meanwhile.
        execute(one.notebook, one.parameters, out, name=one.name, facts={"stamp": stamp(one)})


def _report(out: Path) -> None:
    from ppce.cli.report import write_report

    write_report(out)


_ACTIONS: dict[str, Any] = {"sample": _sample, "extract": _extract, "run": _run, "report": _report}


def _die_with_the_launcher() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)


def main() -> int:
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_die_with_the_launcher, daemon=True).start()
    step, out, launch = Step(**order["step"]), Path(order["out"]), order["launch"]
    ledger = Ledger(out)
    try:
        with holding(ledger.lock(step.name), waiting_for="is doing the same step"):
            ledger.clear_failure(step.name)
            for earlier in step.after:
                if cause := ledger.failure(earlier, launch=launch):
                    raise RunFailedError(cause)
            _ACTIONS[step.action](out, **step.arguments)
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

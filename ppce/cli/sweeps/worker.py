"""Carry out one step of a sweep, which the launcher writes to standard input."""

import json
import os
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ppce.cache.locks import holding
from ppce.cli.sweeps.processes import Step
from ppce.errors import InputError, RunFailedError, first_line
from ppce.notebook.ledger import Ledger


def _sample(out: Path, *, need: dict[str, Any]) -> None:
    from ppce.cli.sweeps.needs import Need

    Need(**need).text.sample()


def _extract(out: Path, *, need: dict[str, Any], parts: list[int], of: int) -> None:
    from ppce.cli.sweeps.needs import Need

    Need(**need).extract(parts, of=of)


def _run(out: Path, *, notebook: str, parameters: dict[str, Any], name: str) -> None:
    from ppce.cli.execute import execute
    from ppce.cli.notebooks import find_notebook
    from ppce.cli.sweeps.grid import PlannedRun
    from ppce.cli.sweeps.stamps import is_done, stamp

    run = PlannedRun(find_notebook(notebook), parameters, name)
    if not is_done(run, out):  # Another launcher may have done it meanwhile.
        execute(run.notebook, parameters, out, name=name, facts={"stamp": stamp(run)})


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

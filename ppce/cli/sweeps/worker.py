"""Carry out one step of a sweep. The arguments are the sweep's folder, and the step as JSON."""

import json
import os
import signal
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ppce.cache.store import holding
from ppce.cli.execute import execute
from ppce.cli.notebooks import find_notebook
from ppce.cli.report import write_report
from ppce.cli.sweeps.grid import PlannedRun
from ppce.cli.sweeps.run_keys import is_done, key_of
from ppce.notebook import sweep_notes
from ppce.support.errors import InputError, RunFailedError


def do(out: Path, run: Any = None, extraction: str = "", **share: Any) -> None:
    """The report; or a run; or a `share` of one of its extractions, or else the sampling for it."""
    if run is None:
        write_report(out)
        return
    planned = PlannedRun(find_notebook(run["notebook"]), run["parameters"], run["name"])
    if extraction:
        found: Any = next((one for one in planned.extractions if one.name == extraction), None)
        if found is None:
            raise RunFailedError(f"The inputs of {planned.name} changed after the launch.")
        if share:
            found.extract(**share)
        else:
            found.sample()
    elif not is_done(planned, out):  # Another launcher may have done it meanwhile.
        # The attempt tells this record from an earlier one that is otherwise the same.
        facts = {"key": key_of(planned), "attempt": uuid.uuid4().hex}
        execute(planned.notebook, planned.parameters, out, name=planned.name, facts=facts)


def _die_with_the_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is ever written to it.
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)  # If that signal is ignored.


def main(out: Path, name: str, work: dict[str, Any]) -> None:
    threading.Thread(target=_die_with_the_launcher, daemon=True).start()
    lock = out / sweep_notes.FOLDER / "locks" / f"{name}.lock"
    try:
        with holding(lock, waiting_for="is doing the same step"):
            do(out, **work)
    except (InputError, RunFailedError, OSError) as error:
        try:
            sweep_notes.record_failure(out, name, str(error))
        except OSError:  # The disk is full.
            print(f"ppce: {error}", file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *json.loads(sys.argv[2])[:2])

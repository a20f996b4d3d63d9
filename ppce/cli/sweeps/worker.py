"""Carry out a sweep's steps, as they come through a socket, until one fails.

The arguments are the sweep's folder, the socket's descriptor, and the most kernels that it needs.
"""

import json
import os
import signal
import socket
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ppce.cli.kernel_process import Kernels, collect_garbage_seldom
from ppce.support.errors import InputError, RunFailedError
from ppce.support.progress import PREFIX_VARIABLE


def _do(out: Path, kernels: Kernels, run: Any = None, extraction: str = "", **share: Any) -> None:
    """The report; or a run; or a `share` of one of its extractions, or else the sampling for it."""
    # Imported only now, while the first kernel starts.
    from ppce.cli.execute import execute
    from ppce.cli.notebooks import find_notebook
    from ppce.cli.opening_cells import opening_of
    from ppce.cli.report import write_report
    from ppce.cli.sweeps.grid import PlannedRun
    from ppce.cli.sweeps.run_keys import is_done, key_of

    if run is None:
        write_report(out, kernels)
        return
    opening_of.cache_clear()  # It holds the data of the step before.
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
        execute(planned.notebook, planned.parameters, out, kernels, name=planned.name, facts=facts)


def _die_with_the_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is ever written to it.
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)  # If that signal is ignored.


def _step(out: Path, kernels: Kernels, name: str, work: dict[str, Any]) -> None:
    from ppce.cache.store import holding
    from ppce.notebook import sweep_notes

    os.environ[PREFIX_VARIABLE] = f"{name}: "
    lock = out / sweep_notes.FOLDER / "locks" / f"{name}.lock"
    try:
        with holding(lock, waiting_for="is doing the same step"):
            _do(out, kernels, **work)
    except (InputError, RunFailedError, OSError) as error:
        try:
            sweep_notes.record_failure(out, name, str(error))
        except OSError:  # The disk is full.
            print(f"ppce: {error}", file=sys.stderr)
        sys.exit(1)


def _last_edit() -> float:
    return max(file.stat().st_ctime for file in Path(__file__).parents[2].rglob("[!.]*.py"))


def main(out: Path, launcher: socket.socket, most_kernels: int) -> None:
    collect_garbage_seldom()
    threading.Thread(target=_die_with_the_launcher, daemon=True).start()
    edited_at = _last_edit()
    with Kernels(most_kernels) as kernels:
        for line in launcher.makefile():
            name, work, _ = json.loads(line)
            _step(out, kernels, name, work)
            # Only a new process is sure to free a model's memory, or to see an edit to ppce.
            if "extraction" in work or _last_edit() != edited_at:
                return
            launcher.sendall(b"!")


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])), int(sys.argv[3]))

"""A kernel's process, which starts before it is needed and imports its libraries meanwhile.

It then reads its orders, as JSON, and becomes a kernel. If its input ends with no orders, it
exits. This module imports little, so that the first process starts before the caller's imports.
"""

import atexit
import gc
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module

# What most notebooks need. Not torch or the hub's client: a notebook may set their variables first.
# NumPy is among them, so its number of threads is set by then.
_IMPORTED = (
    *("ppce.notebook.run", "ppce.postprocess.transformer"),
    *("matplotlib.backends.backend_pdf", "fontTools.subset"),
)


class Kernels:
    """The processes for `count` kernels that run in turn. The next one is always waiting."""

    def __init__(self, count: int = 1) -> None:
        self._left, self._started = count, [_start()] if count else []

    def __enter__(self) -> "Kernels":
        return self

    def __exit__(self, *error: object) -> None:
        for process in self._started:  # The last but one may have been interrupted as it started.
            with process:
                process.kill()

    def take(self, options: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """Make the waiting process a kernel, with ipykernel's options."""
        process, self._left = self._started[-1], self._left - 1
        self._started = [process, _start()] if self._left else [process]
        environment = {**os.environ, **env, "JPY_PARENT_PID": str(os.getpid())}
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin as orders:  # Its death is noticed later.
            orders.write(json.dumps([options, environment]).encode())
        return process


def collect_garbage_seldom() -> None:
    """For a process that mostly imports. Python's usual rate takes a fifth of that time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Nor need it look once more at its end.


def _start() -> subprocess.Popen[bytes]:
    # This Python: a user's own python3 kernelspec may point at any environment.
    command = [sys.executable, "-P", "-m", __name__]
    # In a session of its own, as Ctrl-C is the caller's to handle.
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _become_a_kernel() -> None:
    usual = gc.get_threshold()
    collect_garbage_seldom()
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    from ipykernel.kernelapp import IPKernelApp

    from ppce.cache.package_code import libraries_behind_results

    for name in _IMPORTED:
        import_module(name)
    libraries_behind_results()  # It reads the package's code, which every key in the cache needs.
    gc.freeze()
    gc.set_threshold(*usual)  # A notebook's garbage may be a model.
    if orders := sys.stdin.read():
        options, environment = json.loads(orders)
        os.environ.update(environment)
        # As in JupyterLab, the user's modules come after Python's own and before any library.
        libraries = (place for place, one in enumerate(sys.path) if one.endswith("-packages"))
        sys.path.insert(next(libraries, len(sys.path)), "")
        app = IPKernelApp.instance(parent_handle=int(environment["JPY_PARENT_PID"]))
        app.initialize(options)
        # ipykernel closes its sockets while a thread may still use them, which on a busy machine
        # prints a traceback. Exit handlers run last first, so this one precedes ipykernel's.
        atexit.register(os.dup2, os.open(os.devnull, os.O_WRONLY), 2)
        app.start()


if __name__ == "__main__":
    _become_a_kernel()

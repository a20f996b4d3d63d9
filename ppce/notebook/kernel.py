"""Where a notebook is running, and how its kernel shows warnings and interrupts."""

import os
import sys
import warnings
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from ppce.support.files import json_sha256
from ppce.support.private_paths import without_paths

# Jupyter tells a kernel the path of its notebook by this, and so does `ppce run`.
SESSION_VARIABLE = "JPY_SESSION_NAME"


def request() -> dict[str, Any]:
    """The client's message that is being executed. It is empty outside a kernel."""
    return getattr(get_ipython(), "parent_header", {})


def current_cell() -> str:
    """Its id or, from a client such as papermill that sends none, its code."""
    code = request().get("content", {}).get("code", "")
    return request().get("metadata", {}).get("cellId", code)


def notebook_file() -> Path | None:
    """None for a new notebook too, as its kernel is not told when it is renamed."""
    file = Path(os.environ.get(SESSION_VARIABLE, ""))
    return file if file.suffix == ".ipynb" and not file.name.startswith("Untitled") else None


def notebook_identity() -> str:
    """Tells this notebook from another that gives its run the same name."""
    if file := notebook_file():
        return os.path.relpath(file.name, project_root())
    history = getattr(get_ipython(), "user_ns", {}).get("In", sys.argv[:1])
    return request().get("metadata", {}).get("cellId") or json_sha256(history)


def project_root() -> Path:
    """The nearest folder that has the notebooks. JupyterLab starts a kernel beside its notebook."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if here.is_relative_to(folder / "notebooks") or any(folder.glob("notebooks/00_start.*")):
            return folder
    return here


def quieten() -> None:
    """From here on, an interrupt is one line, and so is a warning, which shows only once."""
    seen: set[str] = set()

    def warn(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if (text := f"{category.__name__}: {message}") not in seen:
            seen.add(text)
            print(without_paths(text), file=sys.stderr)

    def interrupt(shell: Any, kind: type, error: Any, traceback: Any, **options: Any) -> None:
        line = "Interrupted. Finished work is in the cache: run the cell again to go on from there."
        error._render_traceback_ = lambda: [line]
        shell.showtraceback((kind, error, traceback))

    warnings.showwarning = warn
    if shell := get_ipython():
        shell.set_custom_exc((KeyboardInterrupt,), interrupt)

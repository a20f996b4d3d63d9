"""Run a notebook through papermill, and leave a whole run folder or none."""

import logging
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError

from ppce.cli.kernels import kernel_options, manager_class
from ppce.cli.notebooks import Notebook, read_notebook
from ppce.cli.pages import notebook_page
from ppce.cli.parameters import settings_of
from ppce.notebook import folders
from ppce.support import errors
from ppce.support.errors import RunFailedError
from ppce.support.files import write_text

_START_ATTEMPTS = 3
_WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(
    notebook: Notebook,
    parameters: Mapping[str, Any],
    out: Path,
    *,
    name: str | None = None,
    facts: Mapping[str, Any] | None = None,
) -> Path:
    """Returns the run's folder, `out / name`. `facts` are added to run.json."""
    started = time.monotonic()
    failed = out / f"{name or notebook.name}.failed.ipynb"
    with folders.staging_in(out.resolve()) as staging:
        execute_into(staging, notebook, parameters, keep_failed_as=failed)
        # A user's own notebook may record nothing, or only some of its parameters.
        record = folders.read_record(staging) if (staging / folders.RECORD).exists() else {}
        record["parameters"] = settings_of(notebook, parameters).as_json() | record.get(
            "parameters", {}
        )
        record |= {"notebook": notebook.name, "chapter": record.get("chapter", notebook.chapter)}
        record["notebook_sha256"] = notebook.code_checksum
        record["seconds"] = round(time.monotonic() - started, 1)
        folders.write_record(staging, {**record, **(facts or {})})
        folder = out / (name or folders.run_name(notebook.name, record["parameters"]))
        folders.publish(staging, folder)
        return folder


def execute_into(
    staging: Path, notebook: Notebook, parameters: Mapping[str, Any], *, keep_failed_as: Path
) -> None:
    """Leave the executed notebook, its HTML and whatever it writes in `staging`."""
    executed = staging / notebook.path.name
    try:
        _papermill(notebook, parameters, executed)
    except papermill.PapermillExecutionError as error:
        cause = " ".join(error.evalue.split())
        # What the user can mend comes with no traceback, and a full disk is no fault of a cell.
        if len(error.traceback) > 1 and error.ename not in ("OSError", "PermissionError"):
            executed.replace(keep_failed_as)
            cause = f"cell {error.exec_count}: {error.ename}: {cause[:300]} (see {keep_failed_as})"
        raise RunFailedError(f"{notebook.name}: {cause}") from error
    except DeadKernelError as error:
        raise RunFailedError(f"{notebook.name}: the kernel {errors.KILLED}") from error
    node = _for_readers(read_notebook(executed))
    write_text(executed, nbformat.writes(node))
    write_text(executed.with_suffix(".html"), notebook_page(node, notebook.name, staging))
    keep_failed_as.unlink(missing_ok=True)


def _for_readers(node: Any) -> Any:
    """Without this machine's paths, and the bars that downloads leave standing at 0%."""
    node.metadata.pop("widgets", None)
    for cell in (cell for cell in node.cells if "outputs" in cell):
        cell.outputs = [shown for shown in cell.outputs if _WIDGET not in shown.get("data", {})]
    for name in ("input_path", "output_path"):
        node.metadata.get("papermill", {}).pop(name, None)
    return node


def _papermill(notebook: Notebook, parameters: Mapping[str, Any], executed: Path) -> None:
    # Its warnings about parameters rest on the reading that assign_parameters replaces.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    os.environ[folders.STAGING_VARIABLE] = str(executed.parent)
    try:
        for attempt in range(1, _START_ATTEMPTS + 1):
            try:
                with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
                    spec, config = kernel_options(sockets)
                    papermill.execute_notebook(
                        read_notebook(notebook.path),
                        # papermill reads braces in a path as a template.
                        str(executed).replace("{", "{{").replace("}", "}}"),
                        parameters=dict(parameters),
                        kernel_name="python3",
                        language="python",
                        progress_bar=False,
                        kernel_manager_class=manager_class(spec),
                        config=config,
                    )
                return
            except RuntimeError as error:
                if not str(error).startswith(("Kernel died before", "Kernel didn't respond")):
                    raise
                if attempt == _START_ATTEMPTS:
                    raise RunFailedError(
                        f"{notebook.name}: {error}. Check that ipykernel runs."
                    ) from error
    finally:
        del os.environ[folders.STAGING_VARIABLE]

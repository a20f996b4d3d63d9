"""Run a notebook through papermill, and leave a whole run folder or none."""

import logging
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from ppce.cli.kernel_process import Kernels
from ppce.cli.links import relinked
from ppce.cli.notebooks import Notebook, read_notebook
from ppce.cli.pages import notebook_page
from ppce.cli.parameters import settings_of
from ppce.notebook import folders
from ppce.notebook.kernel import SESSION_VARIABLE
from ppce.support import errors, own_modules, ownership
from ppce.support.errors import RunFailedError
from ppce.support.files import json_sha256, write_text
from ppce.support.private_paths import without_paths

_SECONDS_TO_START = 180  # A cluster's shared disk can be that slow.
_KERNEL_OPTIONS = [
    "--f={connection_file}",
    f"--ext={own_modules.__name__}",
    # Without this, ipykernel copies progress lines into the notebook as well.
    "--IPKernelApp.capture_fd_output=False",
    # A kernel that is shut down after an error may log its own interruption.
    "--IPKernelApp.log_level=CRITICAL",
]


def execute(
    notebook: Notebook,
    parameters: Mapping[str, Any],
    out: Path,
    kernels: Kernels,
    *,
    name: str | None = None,
    facts: Mapping[str, Any] | None = None,
) -> Path:
    """Returns the run's folder, `out / name`. `facts` are added to run.json."""
    started, known = time.monotonic(), settings_of(notebook, parameters).as_json()
    folders.check_free(out / (name or folders.run_name(notebook.name, known)))
    failed = out / f"{name or notebook.name}.failed.ipynb"
    with ownership.staging_in(out) as staging:
        execute_into(staging, notebook, parameters, kernels, keep_failed_as=failed)
        # A user's own notebook may record nothing, or set a parameter in a later cell.
        record = folders.read_record(staging) if (staging / folders.RECORD).exists() else {}
        recorded, hidden = record.get("parameters", {}), without_paths(known)
        known |= {n: value for n, value in recorded.items() if hidden.get(n, ...) != value}
        modules = sorted(own_modules.checksums_in(staging).values())
        record |= {
            "notebook": notebook.name,
            "chapter": record.get("chapter", notebook.chapter),
            "parameters": known,
            "notebook_sha256": json_sha256([notebook.code_checksum, modules]),
            "seconds": round(time.monotonic() - started, 1),
        }
        folders.write_record(staging, {**record, **(facts or {})})
        folder = out / (name or folders.run_name(notebook.name, known))
        folders.publish_run(staging, folder)
        return folder


def execute_into(
    staging: Path,
    notebook: Notebook,
    parameters: Mapping[str, Any],
    kernels: Kernels,
    *,
    keep_failed_as: Path,
) -> None:
    """Leave the executed notebook, its HTML and whatever it writes in `staging`.

    They will end up in a folder beside `keep_failed_as`.
    """
    executed = staging / notebook.path.name
    staging.mkdir(exist_ok=True)
    try:
        _papermill(notebook, parameters, executed, kernels)
    except papermill.PapermillExecutionError as error:
        cause = " ".join(error.evalue.split())
        # What the user can mend comes with no traceback, and a full disk is no fault of a cell.
        if len(error.traceback) > 1 and error.ename not in ("OSError", "PermissionError"):
            _keep_failure(executed, keep_failed_as)
            cause = f"cell {error.exec_count}: {error.ename}: {cause[:300]} (see {keep_failed_as})"
        raise RunFailedError(f"{notebook.name}: {cause}") from error
    except DeadKernelError as error:
        raise RunFailedError(f"{notebook.name}: the kernel {errors.KILLED}") from error
    except RuntimeError as error:  # How jupyter_client says that no kernel came up.
        raise RunFailedError(f"{notebook.name}: {error}. Check that ipykernel runs.") from error
    node = folders.for_readers(read_notebook(executed))
    write_text(executed.with_suffix(".html"), notebook_page(node, notebook.name, staging))
    for cell in (cell for cell in node.cells if cell.cell_type == "markdown"):
        cell.source = relinked(cell.source, written_in=notebook.path.parent, read_in=keep_failed_as)
    write_text(executed, nbformat.writes(node))
    _keep_failure(None, keep_failed_as)


def _keep_failure(executed: Path | None, file: Path) -> None:
    """With None, only remove the last one."""
    with ownership.staging_in(file.parent) as staging:
        if executed:
            executed.rename(staging / file.name)
        ownership.publish(staging, file.parent, file.stem)


def _papermill(
    notebook: Notebook, parameters: Mapping[str, Any], executed: Path, kernels: Kernels
) -> None:
    # Its warnings about parameters rest on the reading that assign_parameters replaces.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    variables = {folders.STAGING_VARIABLE: executed.parent, SESSION_VARIABLE: notebook.path}

    class Provisioner(LocalProvisioner):
        async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
            self.process = kernels.take(cmd, {name: str(one) for name, one in variables.items()})
            self.pid = self.pgid = self.process.pid
            return self.connection_info

    class Manager(AsyncKernelManager):
        kernel_spec = KernelSpec(argv=_KERNEL_OPTIONS, language="python", display_name="ppce")
        client_factory = _Client  # type: ignore[assignment]

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self.provisioner = Provisioner(kernel_spec=self.kernel_spec, parent=self)

    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        papermill.execute_notebook(
            read_notebook(notebook.path),
            # papermill reads braces in a path as a template.
            str(executed).replace("{", "{{").replace("}", "}}"),
            parameters=dict(parameters),
            kernel_name="python3",
            language="python",
            progress_bar=False,
            request_save_on_cell_execute=False,
            start_timeout=_SECONDS_TO_START,
            kernel_manager_class=Manager,
            # Unix sockets: kernels that start together would race for TCP ports.
            config=Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/k"}}),
        )


class _ShellChannel(AsyncZMQSocketChannel):
    """Notices a reply that arrives just before a send.

    For a cell with an Output widget, nbclient sends while it waits for the cell's reply. A send
    uses up ZeroMQ's signal that a message has come, so the run could wait for ever.
    """

    def send(self, msg: dict[str, Any]) -> None:
        super().send(msg)
        _ = self.socket.events  # Reading this makes pyzmq wake whoever waits for a message.


class _Client(AsyncKernelClient):
    shell_channel_class = _ShellChannel  # type: ignore[assignment]

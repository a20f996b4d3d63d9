"""A live kernel, driven as JupyterLab drives one."""

import os
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.client()
        self.cell_ids, self.deleted = set(), []
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)

    def start(self, source, cell_id):
        content = {"code": source, "silent": False, "store_history": True, "allow_stdin": True}
        metadata, self.deleted = {"cellId": cell_id, "deletedCells": self.deleted}, []
        self.cell_ids.add(cell_id)
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        return request["header"]["msg_id"]

    def delete_all_cells(self):
        self.cell_ids, self.deleted = set(), list(self.cell_ids)

    def outputs(self, request):
        """Each output's content, until the cell has ended."""
        while True:
            message = self.client.get_iopub_msg(timeout=400)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                self.client.get_shell_msg(timeout=10)
                return
            if message["msg_type"] in ("display_data", "execute_result", "error", "stream"):
                yield message["content"]

    def run(self, source, cell_id="scratch"):
        return list(self.outputs(self.start(source, cell_id)))

    def text(self, source, cell_id="scratch"):
        return "\n".join(map(as_text, self.run(source, cell_id)))


def as_text(output):
    plain = output.get("data", {}).get("text/plain")
    return plain or output.get("text") or "\n".join(output.get("traceback", []))


@contextmanager
def live_kernel(cwd, **environment):
    with TemporaryDirectory(dir="/tmp") as sockets:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        argv += ["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=CRITICAL"]
        own = type("Manager", (KernelManager,), {"kernel_spec": KernelSpec(argv=argv)})
        manager = own(transport="ipc", ip=f"{sockets}/k")
        variables = os.environ | {name: str(value) for name, value in environment.items()}
        manager.start_kernel(cwd=str(cwd), env=variables)
        kernel = Kernel(manager)
        try:
            yield kernel
        finally:
            kernel.client.stop_channels()
            manager.shutdown_kernel()

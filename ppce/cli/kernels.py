"""How papermill starts a kernel, and talks to it."""

import sys
from types import ModuleType
from typing import Any

from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from traitlets.config import Config


def kernel_options(
    sockets: str, *extensions: ModuleType, **environment: object
) -> tuple[KernelSpec, Config]:
    """For a kernel of this Python: a user's own python3 kernelspec may point at any environment."""
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    # Without this, ipykernel copies progress lines into the notebook as well.
    argv.append("--IPKernelApp.capture_fd_output=False")
    # A kernel that is shut down after an error may log its own interruption.
    argv.append("--IPKernelApp.log_level=CRITICAL")
    argv += [f"--ext={module.__name__}" for module in extensions]
    # Unix sockets: kernels that start together would race for TCP ports.
    config = Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/k"}})
    # Jupyter reads $ in a value as the start of another variable's name.
    env = {name: str(value).replace("$", "$$") for name, value in environment.items()}
    return KernelSpec(argv=argv, env=env, language="python", display_name="ppce"), config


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


def manager_class(spec: KernelSpec) -> type[AsyncKernelManager]:
    return type(
        "ThisPython", (AsyncKernelManager,), {"kernel_spec": spec, "client_factory": _Client}
    )

"""Progress that reaches whoever is waiting: a bar on a screen, and a line now and then in a log."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

SECONDS_BETWEEN_LOG_LINES = 15
# Set for each step of a sweep, where several share one terminal.
PREFIX_VARIABLE = "PPCE_STEP"


def _has_live_display() -> bool:
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell is not None and hasattr(shell, "kernel"):
        # JupyterLab offers the kernel a keyboard; papermill does not.
        return bool(shell.get_parent().get("content", {}).get("allow_stdin"))
    return sys.stderr.isatty() and PREFIX_VARIABLE not in os.environ


def tell(message: str) -> None:
    # A kernel's sys.stderr goes into the notebook, which nobody sees until the end.
    print(f"  {os.environ.get(PREFIX_VARIABLE, '')}{message}", file=sys.__stderr__, flush=True)


@contextmanager
def progress(label: str, *, unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done. Short work shows nothing."""
    if _has_live_display():
        # Text, as a widget turns into an error message once its notebook is saved and reopened.
        # JupyterLab paints standard error red.
        screen = sys.stderr if sys.stderr.isatty() else sys.stdout
        with tqdm(
            desc=label, unit=f" {unit}", total=total, delay=1, smoothing=0, file=screen
        ) as bar:
            yield bar.update
        return

    started = last_line = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            line = tqdm.format_meter(
                done, total, now - started, ncols=0, prefix=label, unit=f" {unit}"
            )
            tell(line)

    yield advance


def each(items: Collection[T], label: str, *, unit: str) -> Iterator[T]:
    """Loop over `items`, showing progress."""
    with progress(label, unit=unit, total=len(items)) as advance:
        for item in items:
            yield item
            advance(1)

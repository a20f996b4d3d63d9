"""A warning belongs to the result that it was raised for: it is stored, and raised on each use."""

import json
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

from ppce.support.files import write_text

_MOST_KEPT = 100

_file: ContextVar[Path | None] = ContextVar("file", default=None)
# The warnings module has one state for all threads, so they share one change to it.
_lock, _change, _keepers = threading.Lock(), ExitStack(), list[Path]()


@contextmanager
def keeping(file: Path) -> Iterator[None]:
    """Add this thread's warnings to `file` as they come, so that resumed work has them all."""
    with _lock:
        if not _keepers:
            _change.enter_context(warnings.catch_warnings())
            # A later caller may have other filters than this one.
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("always", RuntimeWarning)
            warnings.showwarning = partial(_keep, warnings.showwarning)
        _keepers.append(file)
    token = _file.set(file)
    try:
        yield
    finally:
        _file.reset(token)
        with _lock:
            _keepers.remove(file)
            if not _keepers:
                _change.close()


def _keep(show: Any, message: object, category: type[Warning], *place: Any) -> None:
    if (file := _file.get()) is None:
        show(message, category, *place)
        return
    # It must be made again from its name and its text.
    kind = next(
        kind
        for kind in category.__mro__
        if "<" not in kind.__qualname__ and not isinstance(kind.__init__, FunctionType)  # type: ignore[misc]
    )
    kept, new = _read(file), [f"{kind.__module__}:{kind.__qualname__}", str(message)]
    if new not in kept and len(kept) < _MOST_KEPT:
        write_text(file, json.dumps([*kept, new]))


def _read(file: Path) -> list[list[str]]:
    return json.loads(file.read_bytes()) if file.exists() else []


def raise_again(file: Path) -> None:
    for name, message in _read(file):
        category = UserWarning
        with suppress(ImportError, AttributeError):
            category = resolve_name(name)
        warnings.warn(message, category, stacklevel=5)

"""Keep a function's results on disk."""

import inspect
import os
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from ppce.cache import store
from ppce.cache.keys import UnknownContentError, fingerprint
from ppce.cache.results import UnstorableError, read_result, write_result
from ppce.support.errors import unknown

Result = TypeVar("Result")


def cached(function: Callable[..., Result], *, kind: str = "results") -> Callable[..., Result]:
    """The same function, whose result is computed once and from then on read from the cache.

    It is computed again when an argument changes, or the function's code, or any code or variable
    that the code names. An argument called `device` does not count. A parameter called
    `checkpoint` that is left at None is given a path, at which to save unfinished work.

    The result may hold arrays, DataFrames, numbers, strings and None, in lists, tuples, dicts,
    NamedTuples and dataclasses. Its arrays are read-only. `kind` is the heading under which
    `ppce cache list` counts it.

        @cached
        def spectrum(states):
            return np.linalg.svd(states, compute_uv=False)
    """
    if kind not in store.KINDS:
        raise unknown("kind", kind, store.KINDS)

    @wraps(function)
    def with_cache(*args: Any, **kwargs: Any) -> Result:
        return _answer(function, kind, args, kwargs)  # type: ignore[no-any-return]

    return with_cache


def _answer(function: Callable[..., Any], kind: str, args: Any, kwargs: Any) -> Any:
    name = getattr(function, "__name__", type(function).__name__)
    signature = inspect.signature(function)
    call = signature.bind_partial(*args, **kwargs)
    call.apply_defaults()
    is_resumable = "checkpoint" in signature.parameters and call.arguments.get("checkpoint") is None
    computed = []

    def compute(checkpoint: Path | None) -> Any:
        if is_resumable:
            call.arguments["checkpoint"] = checkpoint
        return function(*call.args, **call.kwargs)

    def make(entry: Path) -> None:
        computed.append(store.from_checkpoint(entry, compute) if is_resumable else compute(None))
        write_result(entry, computed[0], about=name)

    if (key := key_of(name, function, _deciding(call))) is None:
        return compute(None)
    entry = store.entry_path(kind, key)
    try:
        return store.made_once(entry, read=read_result, make=make)
    except UnstorableError as reason:
        warnings.warn(f"{name} is computed each time: {reason}.", stacklevel=3)
        store.drop_checkpoints(entry)
        return computed[0]


def key_of(name: str, *values: object) -> str | None:
    """Their fingerprint; or None, with a warning that `name` can't be cached."""
    try:
        return fingerprint(*values)
    except UnknownContentError as reason:
        warnings.warn(f"{name} is computed each time: {reason}.", stacklevel=4)
        return None


def _deciding(call: inspect.BoundArguments) -> list[object]:
    """The arguments by name, and the files that any of them names in a string or a list."""
    arguments = dict(call.arguments)
    for name, parameter in call.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name)
    arguments.pop("device", None)
    listed = (v if isinstance(v, list | tuple) else [v] for _, v in sorted(arguments.items()))
    texts = (value for values in listed for value in values if isinstance(value, str))
    # Unlike Path.is_file, it takes a text that is too long to be a name.
    files = [Path(text) for text in map(os.path.expanduser, texts) if os.path.isfile(text)]  # noqa: PTH113
    return [sorted(arguments.items()), files]

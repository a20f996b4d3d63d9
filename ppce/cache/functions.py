"""Keep a function's results on disk."""

import inspect
import re
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from ppce import __all__ as public_names  # type: ignore[attr-defined]
from ppce.cache import store
from ppce.cache.keys import UnknownContentError, fingerprint_with_files
from ppce.cache.package_code import is_ppce
from ppce.cache.result_files import UnstorableError, read_result, write_result

Result = TypeVar("Result")

_PROCESSOR = re.compile(r"none|auto|cpu|mps|cuda(:\w+)?", re.IGNORECASE)


def cached(function: Callable[..., Result], *, kind: str = "results") -> Callable[..., Result]:
    """The same function, whose result is computed once and from then on read from the cache.

    It is computed again when an argument changes, or the function's code, or any code, variable or
    file that those name. An argument called `device` does not count if it is one such as "cuda".
    A parameter called `checkpoint` that is left at None is given a path, at which to save
    unfinished work. The warnings that the function raised are raised again with its result.

    The result may hold arrays, DataFrames, numbers, strings and None, in lists, tuples, dicts,
    NamedTuples and dataclasses. Its arrays are read-only. `kind` is the heading under which
    `ppce cache list` counts it.

        @cached
        def spectrum(states):
            return np.linalg.svd(states, compute_uv=False)
    """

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

    def compute(checkpoint: Path) -> Any:
        if is_resumable:
            call.arguments["checkpoint"] = checkpoint
        return function(*call.args, **call.kwargs)

    def make(entry: Path) -> None:
        computed.append(store.from_checkpoint(entry, compute) if is_resumable else compute(entry))
        write_result(entry, computed[0])

    try:
        entry = store.entry_path(kind, _key(function, name, call))
    except UnknownContentError as reason:
        warnings.warn(f"{name} is computed each time: {reason}.", stacklevel=3)
    else:
        try:
            return store.made_once(entry, read=read_result, make=make)
        except UnstorableError as reason:
            warnings.warn(f"{name} is computed each time: {reason}.", stacklevel=3)
            store.drop_checkpoints(entry)
            return computed[0]
    with TemporaryDirectory() as folder:
        return compute(Path(folder, "checkpoint"))


def _key(function: Callable[..., Any], name: str, call: inspect.BoundArguments) -> str:
    arguments = dict(call.arguments)
    for parameter in call.signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(parameter.name)
    if _PROCESSOR.fullmatch(str(arguments.get("device"))):
        arguments.pop("device", None)
    # ppce gives its inner functions a Path where it means one, so "raw" is no folder to them.
    is_inner = is_ppce(str(getattr(function, "__module__", ""))) and name not in public_names
    given = [] if is_inner else arguments.values()
    return fingerprint_with_files(function, sorted(arguments.items()), given=given)

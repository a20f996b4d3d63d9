"""While a sweep is planned, slow calls are noted and not made.

A sweep learns from them what each run will read, so that the package need know no notebook.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, NoReturn, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_noted: ContextVar[list[partial[Any]] | None] = ContextVar("noted", default=None)


class PlanEnds(BaseException):
    """The notebook needs a real result to go on."""


class Placeholder:
    """Stands for a call's result. It can be handed to another call; any other use ends the plan."""

    def __init__(self, call: partial[Any]) -> None:
        self._call = call

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else PlanEnds

    def _use(self, *arguments: Any) -> NoReturn:
        raise PlanEnds

    __len__ = __iter__ = __getitem__ = __bool__ = _fingerprint = _use


def deferred(function: Function) -> Function:
    """Mark a function whose calls a plan notes, with all their arguments by name."""

    @wraps(function)
    def either(*arguments: Any, **options: Any) -> Any:
        if (noted := _noted.get()) is None:
            return function(*arguments, **options)
        by_name = dict(zip(inspect.signature(function).parameters, arguments, strict=False))
        noted.append(partial(either, **by_name, **options))
        return Placeholder(noted[-1])

    return either  # type: ignore[return-value]


def end() -> None:
    """For a step that a plan can't go past."""
    if _noted.get() is not None:
        raise PlanEnds


@contextmanager
def planning(calls: list[partial[Any]]) -> Iterator[None]:
    """Run a block as far as a plan may go, and add to `calls`."""
    token = _noted.set(calls)
    try:
        with suppress(PlanEnds):
            yield
    finally:
        _noted.reset(token)

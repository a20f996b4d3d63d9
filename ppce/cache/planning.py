"""A mode in which the slow steps of a notebook's opening cells are noted, and not done.

A sweep learns from it what each run will read, so that the package need know no notebook.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_noted: ContextVar[list["Pending"] | None] = ContextVar("noted", default=None)


class PlanEnds(BaseException):
    """The notebook needs a real result to go on."""


@dataclass(frozen=True, eq=False)
class Pending:
    """A call that was noted. It can be handed to another such call; any other use ends the plan."""

    function: Callable[..., Any]
    call: inspect.BoundArguments

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.call.arguments)

    def result(self, **changed: Any) -> Any:
        """Make the call after all, with some arguments changed."""
        call = inspect.BoundArguments(self.call.signature, self.arguments | changed)  # type: ignore[arg-type]
        return self.function(*call.args, **call.kwargs)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else PlanEnds

    def _use(self, *arguments: Any) -> NoReturn:
        raise PlanEnds

    __len__ = __iter__ = __getitem__ = __bool__ = _use


def plannable(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def call_or_note(*args: P.args, **kwargs: P.kwargs) -> Any:
        if (noted := _noted.get()) is None:
            return function(*args, **kwargs)
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        noted.append(Pending(function, call))
        return noted[-1]

    return call_or_note


def is_on() -> bool:
    return _noted.get() is not None


def end() -> None:
    """For a step that a plan must not take."""
    if is_on():
        raise PlanEnds


@contextmanager
def noting(calls: list[Pending]) -> Iterator[None]:
    """Add to `calls` until the block ends, or the plan does."""
    token = _noted.set(calls)
    try:
        with suppress(PlanEnds):
            yield
    finally:
        _noted.reset(token)

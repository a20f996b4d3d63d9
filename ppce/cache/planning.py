"""While a sweep is planned, a notebook's opening cells run only until they need a model."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_is_on = ContextVar("is_on", default=False)


class PlanEnds(BaseException):
    """The notebook needs a real result to go on."""


def is_on() -> bool:
    return _is_on.get()


def end() -> None:
    """For a step that a plan must not take."""
    if is_on():
        raise PlanEnds


@contextmanager
def planning() -> Iterator[None]:
    """Run a block as far as a plan may go."""
    token = _is_on.set(True)
    try:
        with suppress(PlanEnds):
            yield
    finally:
        _is_on.reset(token)

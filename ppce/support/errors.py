"""Errors that the user can mend. The terminal and JupyterLab show them as one line."""

from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral

KILLED = "was killed, most often for lack of memory. Ask for fewer layers, or a smaller preset."


class UserError(Exception):
    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the traceback, which %debug still has."""
        return [f"{type(self).__name__}: {self}"]


class InputError(UserError, ValueError):
    """A bad argument, setting or file content."""


class MissingFileError(UserError, FileNotFoundError):
    """A file or data set that is not there and can't be fetched."""


class RunFailedError(RuntimeError):
    """A notebook that did not reach its end. The message is one line."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".: ") if lines else type(error).__name__


def unreadable(file: object, error: BaseException) -> InputError:
    return InputError(f"Could not read {file} ({first_line(error)}). Check that the file is whole.")


def unknown(kind: str, name: object, known: Collection[str]) -> InputError:
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")


def check_distinct_tasks(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Several tasks are called {name}. Rename or drop all but one.")


def check_integer(name: str, value: object, *, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)

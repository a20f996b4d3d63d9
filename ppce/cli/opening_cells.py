"""Run a notebook's opening cells in this process, to learn its parameters and what it will read."""

import ast
import io
import linecache
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import Mock

from IPython.core.inputtransformer2 import TransformerManager

from ppce.cache.keys import UnknownContentError, fingerprint
from ppce.cache.planning import planning
from ppce.cli.notebooks import Notebook
from ppce.notebook.run import Run
from ppce.notebook.settings import Settings
from ppce.support.errors import InputError, first_line


@dataclass(eq=False)
class Outcome:
    """Of the inputs cells up to one of them, for all runs that agree on the parameters it read.

    `calls` are the slow ones that were noted, and `checksums` are of the data that was read.
    `rests_on` has those parameters, and `variables` what the last cell set.
    """

    calls: list[partial[Any]] = field(default_factory=list)
    checksums: list[str] = field(default_factory=list)
    rests_on: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    is_whole: bool = False
    error: Exception | None = None
    of_next_cell: list["Outcome"] = field(default_factory=list)


class Opening:
    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        # Magics such as %load_ext do nothing here.
        self._variables: dict[str, Any] = {
            "__name__": "__main__",
            "__session__": str(notebook.path),
            "get_ipython": Mock(),
        }
        if str(Path.cwd()) not in sys.path:  # As in the kernel, for the user's own modules.
            sys.path.append(str(Path.cwd()))
        self._start = Outcome()
        with planning(self._start.calls):
            for source in notebook.declaration:
                self._execute(source)
        self._start.variables = dict(self._variables)
        self.settings = next(v for v in self._variables.values() if isinstance(v, Settings))

    def outcome(self, given: Mapping[str, Any]) -> Outcome:
        """Of the inputs cells in planning mode, as far as they get."""
        self._variables.clear()
        self._variables.update(self._start.variables | dict(given))
        outcome = self._start
        for source in self._notebook.inputs:
            now = self.settings.as_json()
            known = (one for one in outcome.of_next_cell if one.rests_on.items() <= now.items())
            outcome = next(known, None) or self._plan(source, now, after=outcome)
            self._variables.update(outcome.variables)
            if not outcome.is_whole:
                break
        return outcome

    def _plan(self, source: str, parameters: dict[str, Any], *, after: Outcome) -> Outcome:
        before, outcome = dict(self._variables), Outcome([*after.calls], [*after.checksums])
        self.settings._read.clear()
        try:
            with planning(outcome.calls):
                self._execute(source)
                outcome.is_whole = True
        except (InputError, OSError) as error:
            outcome.error = error
        # A cell may use the variable `seed` itself, and not `settings.seed`.
        nodes = (
            node for cell in self._notebook.inputs for node in ast.walk(ast.parse(_as_python(cell)))
        )
        named = {node.id for node in nodes if isinstance(node, ast.Name)}
        read = self.settings._read.union(named)
        outcome.rests_on = {name: value for name, value in parameters.items() if name in read}
        for name, value in self._variables.items():
            if name not in before or value is not before[name]:
                outcome.variables[name] = value
                if not (callable(value) or isinstance(value, ModuleType | Run)):
                    # What rests on a model is left out, as it can't be had yet.
                    with planning([]), suppress(UnknownContentError):
                        outcome.checksums.append(fingerprint(value))
        after.of_next_cell.append(outcome)
        return outcome

    def _execute(self, source: str) -> None:
        code = _as_python(source)
        file = f"<{self._notebook.name} {hash(code)}>"
        # Settings reads the source of its cell from here, as it does in a kernel.
        linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
        try:
            with redirect_stdout(io.StringIO()):
                exec(compile(code, file, "exec"), self._variables)
        except (InputError, OSError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise InputError(f"An opening cell of {self._notebook.name} fails: {cause}.") from error


_as_python = cache(TransformerManager().transform_cell)
opening_of = cache(Opening)


def inputs_of(notebook: Notebook, given: Mapping[str, Any]) -> Outcome:
    return opening_of(notebook).outcome(given) if notebook.inputs else Outcome()

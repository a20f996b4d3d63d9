"""Run a notebook's opening cells in this process, to learn its parameters and what it will read."""

import ast
import io
import linecache
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import Mock

from IPython.core.inputtransformer2 import TransformerManager

from ppce.cache import planning
from ppce.cache.keys import UnknownContentError, fingerprint
from ppce.cli.notebooks import Notebook
from ppce.cli.slow_steps import Extraction, Sampling, noting
from ppce.notebook.run import Run
from ppce.notebook.settings import Settings
from ppce.support.errors import InputError, first_line


@dataclass(eq=False)
class Outcome:
    """Of one cell, for all runs that agree on `rests_on`: the parameters that it read."""

    rests_on: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    steps: list[Sampling | Extraction] = field(default_factory=list)
    cost: dict[str, Any] = field(default_factory=dict)
    is_whole: bool = False
    error: Exception | None = None
    of_next_cell: list["Outcome"] = field(default_factory=list)

    @cached_property
    def checksums(self) -> list[str]:
        """Of the data that it read. What rests on a model is left out, as it can't be had yet."""
        checksums = []
        for value in self.variables.values():
            if not (callable(value) or isinstance(value, ModuleType | Run)):
                with planning.planning(), suppress(UnknownContentError):
                    checksums.append(fingerprint(value))
        return checksums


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
        with noting(self._start.steps):  # The cells' imports then find the stand-ins.
            for source in notebook.declaration:
                self._execute(source)
        self._start.variables = dict(self._variables)
        self._settings = next(v for v in self._variables.values() if isinstance(v, Settings))

    def settings(self, given: Mapping[str, Any]) -> Settings:
        return Settings(dict(given), self._settings._declared)

    def outcomes(self, given: Mapping[str, Any]) -> list[Outcome]:
        """Of the inputs cells in planning mode, as far as they get."""
        self._variables.clear()
        self._variables.update(self._start.variables)
        self._variables.update(given)
        path = [self._start]
        for source in self._notebook.inputs:
            now, known = self._settings.as_json(), path[-1].of_next_cell
            same = (one for one in known if all(now[n] == v for n, v in one.rests_on.items()))
            if (outcome := next(same, None)) is None:
                known.append(outcome := self._plan(source, now))
            self._variables.update(outcome.variables)
            path.append(outcome)
            if not outcome.is_whole:
                break
        return path[1:]

    def _plan(self, source: str, parameters: dict[str, Any]) -> Outcome:
        before, outcome = dict(self._variables), Outcome()
        self._settings._read.clear()
        try:
            with noting(outcome.steps):
                self._execute(source)
                outcome.is_whole = True
        except (InputError, OSError) as error:
            outcome.error = error
        read = self._settings._read | self._named_directly()
        outcome.rests_on = {name: value for name, value in parameters.items() if name in read}
        outcome.variables = {
            name: value
            for name, value in self._variables.items()
            if name not in before or value is not before[name]
        }
        runs = (one for one in self._variables.values() if isinstance(one, Run))
        outcome.cost = dict(next((run.cost for run in runs), {}))
        return outcome

    def _named_directly(self) -> set[str]:
        """A cell may use the variable `seed` itself, and not `settings.seed`."""
        trees = (ast.parse(_as_python(source)) for source in self._notebook.inputs)
        return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}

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

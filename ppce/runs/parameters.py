"""Hand the command line's parameters to the notebooks that take them."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ppce.data.benchmarks import load_benchmarks
from ppce.errors import InputError, unknown
from ppce.runs import settings
from ppce.runs.notebooks import Notebook


def assign_parameters(
    notebooks: Sequence[Notebook], given: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Each notebook's share of the command line's parameters, checked before any of them starts."""
    taken = sorted({name for notebook in notebooks for name in notebook.defaults})
    for name in given:
        if name not in taken:
            raise unknown("parameter", name, taken or ["(none: no cell is tagged parameters)"])
    shares = []
    for notebook in notebooks:
        share = {
            name: _typed(name, text, notebook.defaults[name])
            for name, text in given.items()
            if name in notebook.defaults
        }
        if "preset" in notebook.defaults:
            resolved = settings.resolve(notebook.name, notebook.defaults | share)
            if "benchmarks" in notebook.defaults:
                load_benchmarks(resolved.benchmarks)
        shares.append(share)
    return shares


def _typed(name: str, text: str, default: Any) -> Any:
    if text in ("None", "null") and default is None:
        return None
    if settings.is_known(name):
        value = settings.parse(name, text)
        return list(value) if name == "methods" else "all" if value is None else value
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        return settings.parse_boolean(name, text)
    value = text
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(text)
    if isinstance(default, list):
        return list(value) if isinstance(value, list | tuple) else settings.split_list(value)
    if isinstance(default, int | float) and not isinstance(value, int | float):
        raise InputError(f"{name} must be a number, not {text!r}.")
    return value

"""Hand the parameters of a command line or a grid to the notebooks that take them."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from ppce.cli.notebooks import Notebook
from ppce.data.benchmarks import NAMES, load_benchmarks
from ppce.errors import InputError, unknown
from ppce.files import existing_file
from ppce.notebook import settings

Typed = str | list[str]


def check_names(notebooks: Sequence[Notebook], names: Iterable[str]) -> None:
    taken = sorted({name for notebook in notebooks for name in notebook.defaults})
    for name in names:
        if name not in taken:
            raise unknown("parameter", name, taken or ["(none: no cell is tagged parameters)"])


def assign_parameters(
    notebooks: Sequence[Notebook], given: Mapping[str, Typed], *, fetch: bool = True
) -> list[dict[str, Any]]:
    """Each notebook's share of the parameters, checked before any of them starts.

    Without `fetch`, named benchmarks are not loaded, so one that can't be had raises nothing.
    """
    check_names(notebooks, given)
    shares = []
    for notebook in notebooks:
        share = {
            name: _value(name, text, notebook.defaults[name])
            for name, text in given.items()
            if name in notebook.defaults
        }
        if "preset" in notebook.defaults:
            resolved = settings.resolve(notebook.chapter, notebook.defaults | share)
            if "benchmarks" in notebook.defaults:
                _check_benchmarks(tuple(resolved.benchmarks), fetch)
            for file in vars(resolved).get("baselines") or []:
                existing_file(file)
        shares.append(share)
    return shares


@cache
def _check_benchmarks(names: tuple[str, ...], fetch: bool) -> None:
    if fetch:
        load_benchmarks(names)
    elif files := [name for name in names if name.lower() not in NAMES]:
        load_benchmarks(files)


def recorded_parameters(notebook: Notebook, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """As run.json will have them: with the defaults, and with what the preset fills in."""
    given = notebook.defaults | dict(parameters)
    has_preset = "preset" in given
    return (
        settings.resolve(notebook.chapter, given) if has_preset else settings.Settings(**given)
    ).as_json()


def _value(name: str, text: Typed, default: Any) -> Any:
    if text in ("None", "null", "~", "") and default is None:
        return None
    if settings.is_known(name):
        value = settings.parse(name, text)
        return list(value) if name in settings.LABELLED else "all" if value is None else value
    if isinstance(text, list):
        if not isinstance(default, list | tuple | None):
            raise InputError(f"{name} takes one value, not a list. To vary it, put it in grid.")
        example = default[0] if default else None
        return [_value("", item, example) for item in text]
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        return settings.parse_boolean(name, text)
    value = text
    with suppress(ValueError, SyntaxError):
        value = int(text) if text.isdecimal() else ast.literal_eval(text)
    if isinstance(default, list):
        return list(value) if isinstance(value, list | tuple) else settings.split_list(value)
    if isinstance(default, int | float) and not isinstance(value, int | float):
        raise InputError(f"{name or 'Each item'} must be a number, not {text!r}.")
    return value

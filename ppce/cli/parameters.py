"""Hand the parameters of a command line or a grid to the notebooks that take them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ppce.cli.notebooks import Notebook
from ppce.cli.opening_cells import opening_of
from ppce.notebook.settings import Parameter, Settings
from ppce.notebook.types import type_like
from ppce.support.errors import unknown


def check_names(notebooks: Sequence[Notebook], names: Iterable[str]) -> None:
    taken = sorted({name for notebook in notebooks for name in notebook.defaults})
    for name in names:
        if name not in taken:
            raise unknown("parameter", name, taken or ["(none: no cell is tagged parameters)"])


def settings_of(notebook: Notebook, given: Mapping[str, Any]) -> Settings:
    """What the notebook will see, with its defaults and presets filled in."""
    # A plain papermill notebook declares no types, so each is that of the default.
    plain = {name: Parameter(type_like(one), one) for name, one in notebook.defaults.items()}
    declared = opening_of(notebook).settings._declared if notebook.declaration else plain
    return Settings(dict(given), declared)


def assign_parameters(
    notebooks: Sequence[Notebook], given: Mapping[str, str | list[str]]
) -> list[dict[str, Any]]:
    """Each notebook's share of the parameters, typed and checked before any of them starts."""
    check_names(notebooks, given)
    shares = []
    for notebook in notebooks:
        texts = {
            name: None if _means_default(text, notebook, name) else text
            for name, text in given.items()
            if name in notebook.defaults
        }
        typed = settings_of(notebook, texts).as_json() if texts else {}
        # None would stand for the default, so a word such as layers' "all" goes on as it is.
        shares.append({n: text if typed[n] is None else typed[n] for n, text in texts.items()})
    return shares


def _means_default(text: str | list[str], notebook: Notebook, name: str) -> bool:
    default = notebook.defaults[name]
    if text == "" and isinstance(default, list):
        return False
    return text in ("None", "null", "~", "") and (default is None or bool(notebook.declaration))

"""Read a grid file into the runs that it asks for, each checked before any starts."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError

from ppce.cli.notebooks import SUMMARY, Notebook, find_notebook
from ppce.cli.opening_cells import Outcome, inputs_of
from ppce.cli.parameters import assign_parameters, check_names, settings_of
from ppce.cli.sweeps.extractions import Extraction, extractions_in
from ppce.data.formats.text import read_text
from ppce.notebook import folders, types
from ppce.notebook.settings import Settings
from ppce.support.errors import InputError, first_line, unknown
from ppce.support.files import existing_file, json_sha256

MAX_RUNS = 20_000
_MAX_BYTES = 1_000_000
_MAX_NAME_BYTES = 200
_OF_A_NOTEBOOK = ("parameters", "grid", "named_by")
_SECTIONS = ("notebooks", *_OF_A_NOTEBOOK, "extraction_jobs", "slurm")


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """`name` is its folder's. `label` has the values that vary."""

    notebook: Notebook
    parameters: dict[str, Any]
    name: str
    label: str = ""

    @property
    def settings(self) -> Settings:
        return settings_of(self.notebook, self.parameters)

    @cached_property
    def inputs(self) -> Outcome:
        """What its inputs cells gave in planning."""
        return inputs_of(self.notebook, self.parameters)

    @cached_property
    def extractions(self) -> list[Extraction]:
        return list(extractions_in(self.inputs.calls))

    def as_json(self) -> dict[str, Any]:
        """Enough for another process to plan it again."""
        return {
            "notebook": str(self.notebook.path),
            "parameters": self.parameters,
            "name": self.name,
        }


@dataclass(frozen=True)
class Grid:
    name: str
    runs: list[PlannedRun]
    extraction_jobs: int | None
    slurm: dict[str, Any]


def read_grid(path: Path) -> Grid:
    file = existing_file(path)
    try:
        top = section(_load(file), "the file", _SECTIONS)
        jobs = top.get("extraction_jobs")
        return Grid(
            f"{file.stem}-{json_sha256(os.path.relpath(file))[:6]}",
            _distinct(_runs(top)),
            types.parse("extraction_jobs", types.Count, jobs) if jobs else None,
            section(top.get("slurm"), "slurm"),
        )
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def _distinct(runs: Iterable[PlannedRun]) -> list[PlannedRun]:
    """A run that is asked for twice is made once."""
    by_name: dict[str, PlannedRun] = {}
    for run in runs:
        first = by_name.setdefault(run.name.lower(), run)  # Some disks ignore letter case.
        ours, theirs = run.settings.as_json(), first.settings.as_json()
        if differing := [name for name in ours if ours[name] != theirs.get(name)]:
            raise InputError(
                f"Two runs would share the folder {run.name}. They differ in "
                f"{', '.join(differing)}: name one of those in named_by, or leave named_by out."
            )
    return list(by_name.values())


def _load(file: Path) -> Any:
    if file.stat().st_size > _MAX_BYTES:
        raise InputError("A grid file holds at most 1 MB. Check that it is the right file.")
    try:
        # Every value stays text until its parameter's type is known: YAML reads 04 as 4, and the
        # language "no" as false.
        return YAML(typ="base").load(read_text(file).replace("\u00a0", " "))
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        place = f"Line {mark.line + 1}" if mark else "It"
        cause = str(problem)[:120] if problem else first_line(error)
        raise InputError(
            f"{place} is not valid YAML ({cause}). Indent with spaces, and give each key once."
        ) from error


def section(value: Any, where: str, keys: tuple[str, ...] | None = None) -> dict[str, Any]:
    """A mapping, which may be left empty. With `keys`, only those, in any letter case."""
    if value in (None, "", "~", "null", []):
        return {}
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise InputError(f"In {where}, each line must be a name, a colon, a space and a value.")
    if "<<" in value:
        raise InputError(f"In {where}, << is not read. Put shared values in the top parameters.")
    if keys is None:
        return value
    lowered = {key.lower(): item for key, item in value.items()}
    if len(lowered) < len(value):
        raise InputError(f"A key is given twice in {where}. Give each once.")
    for key in lowered:
        if key not in keys:
            raise unknown("key", key, keys)
    return lowered


class _Block(NamedTuple):
    """The top of the file, or what stands under one notebook."""

    parameters: dict[str, Any]
    grid: dict[str, Any]
    named_by: list[str]


def _block(given: Mapping[str, Any], notebooks: list[Notebook]) -> _Block:
    fixed, varied = (section(given.get(name), name) for name in ("parameters", "grid"))
    if both := fixed.keys() & varied.keys():
        raise InputError(f"{min(both)} is in both parameters and grid. Keep one.")
    named_by = list(map(str, types.split_list(given.get("named_by", ""))))
    check_names(notebooks, [*fixed, *varied, *named_by])
    return _Block(fixed, varied, named_by)


def _runs(top: Mapping[str, Any]) -> Iterator[PlannedRun]:
    entries = [_entry(entry) for entry in types.split_list(top.get("notebooks", ""))]
    # The report is written after every sweep, so the summary is no run of it.
    entries = [(notebook, own) for notebook, own in entries if notebook.chapter != SUMMARY]
    if not entries:
        raise InputError("It names no notebook. Add a line such as notebooks: [lexical].")
    shared = _block(top, [notebook for notebook, _ in entries])
    plans = [
        (notebook, _axes(shared, notebook) | _axes(own, notebook), shared.named_by + own.named_by)
        for notebook, own in entries
    ]
    count = sum(prod(map(len, axes.values())) for _, axes, _ in plans)
    if count > MAX_RUNS:
        raise InputError(
            f"It has {count:,} runs, and the limit is {MAX_RUNS:,}. Move layers or methods from "
            "grid to parameters, so that one run takes them all."
        )
    for notebook, axes, named_by in plans:
        varied = [name for name, values in axes.items() if len(values) > 1]
        for values in product(*axes.values()):
            given = dict(zip(axes, values, strict=True))
            (parameters,) = assign_parameters([notebook], given)
            name = _folder_name(notebook, parameters, named_by)
            label = " ".join(f"{axis}={','.join(_as_list(given[axis]))}" for axis in varied)
            yield PlannedRun(notebook, parameters, name, label)


def _folder_name(notebook: Notebook, parameters: dict[str, Any], named_by: list[str]) -> str:
    values = settings_of(notebook, parameters).as_json()
    if not (naming := {name: values[name] for name in named_by if name in values}):
        return folders.run_name(notebook.name, values)
    name = folders.plain_name(notebook.name, naming)
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise InputError(f"The folder name {name[:60]}... is too long. Shorten named_by.")
    return name


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _entry(entry: Any) -> tuple[Notebook, _Block]:
    """A notebook, and the settings that are its alone."""
    entry = {entry: None} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or len(entry) != 1:
        raise InputError("Write each notebook as '- lexical', or '- glue:' above its own settings.")
    ((name, own),) = entry.items()
    notebook = find_notebook(name)
    return notebook, _block(section(own, name, _OF_A_NOTEBOOK), [notebook])


def _axes(block: _Block, notebook: Notebook) -> dict[str, list[Any]]:
    """The values of each parameter that the notebook has: one if it is fixed."""
    axes = {name: [one] for name, one in block.parameters.items() if name in notebook.defaults}
    axes |= {n: _values(notebook, n, v) for n, v in block.grid.items() if n in notebook.defaults}
    for name, values in axes.items():
        if not all(isinstance(item, str) for value in values for item in _as_list(value)):
            raise InputError(f"A value of {name} must be text, a number or a list of those.")
        if not values:
            raise InputError(f"{name} has no value in grid. Give a list, as in {name}: [a, b].")
    return axes


def _values(notebook: Notebook, name: str, typed: Any) -> list[Any]:
    """A list as it is, and a template as one value. 0-4 and a, b are lists too."""
    if not (typed and isinstance(typed, str)):
        return types.split_list(typed)
    span = re.fullmatch(r"(\d{1,4})-(\d{1,4})", typed)
    is_text = settings_of(notebook, {})._declared[name].annotation in (str, str | None)
    if "{" in typed or (is_text and not span and "," not in typed):
        return [typed]
    if is_text:
        raise InputError(
            f"In grid, {name}: {typed} could be one text or several. Write several in brackets, "
            f"as in {name}: [a, b], or move it to parameters."
        )
    if span:
        return list(map(str, range(int(span[1]), int(span[2]) + 1)))
    return types.split_list(typed)

"""Find a notebook, and learn which parameters it takes."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat

from ppce.cli.links import relinked
from ppce.data.formats.text import read_text
from ppce.notebook.settings import MODEL_OPTIONS, assignments
from ppce.support.errors import InputError, first_line, unknown
from ppce.support.files import existing_file, json_sha256, write_text

SUMMARY = "90_summary"


@dataclass(frozen=True, eq=False)
class Notebook:
    """`chapter` is the name that it gives to `Run`, which a renamed copy keeps.

    `checksum` changes with any edit; `code_checksum` with none to the prose or to the defaults.
    `declaration` is its code cells up to the parameters cell, and `inputs` those from there to
    the last cell tagged inputs. Both are empty unless it makes a `Settings`.
    `imported` has every name in its import statements.
    """

    path: Path
    defaults: dict[str, Any]
    chapter: str
    checksum: str
    code_checksum: str
    declaration: tuple[str, ...]
    inputs: tuple[str, ...]
    imported: frozenset[str]

    @property
    def name(self) -> str:
        return self.path.stem


def shipped_folder() -> Path:
    """Inside the package when it came from a wheel; beside it in a checkout."""
    package = Path(__file__).parents[1]
    inside = package / "notebooks"
    return inside if inside.is_dir() else package.parent / "notebooks"


def find_notebook(name: str) -> Notebook:
    """By path, by number (04), by word (lexical) or by both. ./notebooks wins."""
    folders = (shipped_folder(), Path("notebooks"))
    known = {path.stem: path for folder in folders for path in sorted(folder.glob("*.ipynb"))}
    wanted = name.lower().removesuffix(".ipynb")
    wanted = wanted.zfill(2) if wanted.isdecimal() else wanted
    matches = [stem for stem in known if stem.lower() == wanted] or [
        stem for stem in known if wanted in stem.lower().split("_", 1)
    ]
    if Path(name).is_file() or "/" in name or (name.endswith(".ipynb") and not matches):
        path = existing_file(name)
    elif not matches:
        raise unknown("notebook", name, known)
    else:
        # A user's 04_lexical-Copy1 must not take over the number from 04_lexical.
        shipped = [stem for stem in matches if (shipped_folder() / f"{stem}.ipynb").exists()]
        if len(shipped or matches) > 1:
            raise InputError(f"{name!r} could be {' or '.join(matches)}. Give the whole name.")
        path = known[(shipped or matches)[0]]
    cells = read_notebook(path).cells
    code_cells = [cell for cell in cells if cell.cell_type == "code"]
    sources = tuple(cell.source for cell in code_cells)
    chapter = re.search(r"""\bRun\(\s*["'](\w+)["']""", "\n".join(sources))
    imports = re.findall(r"(?m)^\s*(?:import [\w., ]+|from \w+)", "\n".join(sources))
    parameters, inputs = _tagged(code_cells, "parameters"), _tagged(code_cells, "inputs")
    declared = max((n + 1 for n in parameters if "Settings(globals()" in sources[n]), default=0)
    defaults = {name: value for n in parameters for name, value in _defaults(path, sources[n])}
    if declared and "model_options=True" in sources[declared - 1]:
        defaults = {name: one.default for name, one in MODEL_OPTIONS.items()} | defaults
    return Notebook(
        path.resolve(),
        defaults,
        chapter[1] if chapter else path.stem,
        json_sha256([[cell.cell_type, cell.source] for cell in cells]),
        json_sha256([one for n, one in enumerate(sources) if n not in parameters]),
        sources[:declared],
        sources[declared : max(inputs) + 1] if declared and inputs else (),
        frozenset(re.findall(r"\w+", " ".join(imports))),
    )


def read_notebook(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(
            f"{path} is not a notebook ({first_line(error)}). Give an .ipynb file."
        ) from error


def _tagged(cells: list[Any], tag: str) -> list[int]:
    return [place for place, cell in enumerate(cells) if tag in cell.metadata.get("tags", [])]


def _defaults(path: Path, source: str) -> Iterator[tuple[str, Any]]:
    """Each parameter with its default, or with None where that is no plain value."""
    # Parsed as Python: papermill's own reading loses a parameter whose default holds "=".
    try:
        parameters = list(assignments(source))
    except SyntaxError as error:
        raise InputError(f"The parameters cell of {path} must be plain Python: {error}.") from error
    for name, _, value, _ in parameters:
        default = None
        with suppress(ValueError):
            default = ast.literal_eval(value)
        yield name, default


def copy_notebooks(destination: Path) -> Iterator[tuple[Path, bool]]:
    """Copy the notebooks and the manual that they link to. Yields each, and whether it is new."""
    source = shipped_folder().parent
    for pattern in ("notebooks/*.ipynb", "notebooks/sweeps/*.yaml", "docs/*.md"):
        for file in sorted(source.glob(pattern)):
            target = destination / file.relative_to(source)
            if is_new := not target.exists():
                text = read_text(file)
                if file.suffix == ".md":
                    text = relinked(text, written_in=target.parent, read_in=target.parent)
                write_text(target, text)
            yield target, is_new

"""What a finished run showed, read back from its executed notebook."""

from pathlib import Path
from typing import Any

import nbformat

from ppce.notebook import folders


def shown_notebook(folder: Path, name: str) -> Any:
    """One that is gone or damaged counts as empty, for the numbers are safe in results.csv."""
    file = folder / (folders.SHOWN if (folder / folders.SHOWN).exists() else f"{name}.ipynb")
    try:
        return nbformat.read(file, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError):
        return nbformat.v4.new_notebook()


def title_of(node: Any) -> str:
    openings = (cell.source for cell in node.cells if cell.cell_type == "markdown")
    line = next(openings, "").partition("\n")[0]
    return line[2:].strip() if line.startswith("# ") else ""


def headline_of(node: Any) -> list[Any]:
    """The outputs that are the headline figure, or else the first figure, and its caption."""
    figures = [
        cell.outputs[place : place + 2]
        for cell in node.cells
        for place, output in enumerate(cell.get("outputs", []))
        if "alt" in output.get("metadata", {}).get("image/png", {})
    ]
    marked = [one for one in figures if one[0].metadata["image/png"].get("headline")]
    return next(iter(marked or figures), [])

"""What a finished run showed, read back from its executed notebook."""

import html
from pathlib import Path
from typing import Any

import nbformat

from ppce.notebook import folders
from ppce.support.private_paths import without_paths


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


def headline_of(node: Any) -> str:
    """The headline figure, or else the first, with its caption, as HTML. Empty if it has none."""
    outputs = [output for cell in node.cells for output in cell.get("outputs", [])]
    figures = [one for one in outputs if "alt" in one.get("metadata", {}).get("image/png", {})]
    if not figures:
        return ""
    figure = max(figures, key=lambda one: bool(one.metadata["image/png"].get("headline")))
    about, png = (
        figure.metadata["image/png"],
        html.escape("".join(figure.data["image/png"].split())),
    )
    caption, width = html.escape(without_paths(about["alt"])), int(about.get("width", 1000))
    return (
        f'<img src="data:image/png;base64,{png}" alt="{caption}" width="{width}">'
        f'<p class="caption tex2jax_ignore mathjax_ignore"><i>{caption}</i></p>'
    )

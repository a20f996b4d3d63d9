"""One HTML file with every finished run in a folder."""

import copy
import json
from pathlib import Path
from typing import Any

from ppce.errors import MissingFileError
from ppce.files import write_text
from ppce.runs import folders, pages
from ppce.runs.notebooks import read_notebook


def write_report(out: Path) -> Path:
    runs = [_describe(folder) for folder in folders.finished_runs(out)]
    if not any(run["chapter"] for run in runs):
        raise MissingFileError(f"{out} has no finished run. Make one with: ppce run --out {out}")
    report = out / "report.html"
    write_text(report, pages.render("report.html", title="ppce report", runs=runs))
    return report


def _describe(folder: Path) -> dict[str, Any]:
    record = folders.read_record(folder)
    chapter = headline = ""
    executed = folder / f"{record['notebook']}.ipynb"
    if executed.exists():
        node = read_notebook(executed)
        chapter = pages.cells_html(node, code=False)
        tagged = copy.copy(node)
        tagged.cells = [cell for cell in node.cells if "headline" in cell.metadata.get("tags", [])]
        headline = pages.cells_html(tagged, code=False) if tagged.cells else ""
    return {
        "name": folder.name,
        "notebook": record["notebook"],
        "model": record["parameters"].get("model", ""),
        "preset": record["parameters"].get("preset", ""),
        "partial": record.get("partial"),
        "record": json.dumps(record, indent=2, ensure_ascii=False),
        "chapter": chapter,
        "headline": headline,
    }

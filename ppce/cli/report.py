"""One HTML file for a folder of runs: the summary notebook, then the runs' own chapters."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ppce.cache.locks import holding
from ppce.cli import pages
from ppce.cli.execute import execute_into
from ppce.cli.notebooks import SUMMARY, Notebook, find_notebook, read_notebook
from ppce.errors import InputError
from ppce.files import write_text
from ppce.notebook import folders
from ppce.notebook.summary.collection import require_runs

# A chapter is about 1 MB, and the report must stay small enough to mail.
_MOST_CHAPTERS = 12


def write_report(
    out: Path, *, notebook: Notebook | None = None, parameters: Mapping[str, Any] | None = None
) -> Path:
    """Also leaves report.csv and report.tex beside it, and the figures in 90_summary/."""
    require_runs(out)
    notebook = notebook or find_notebook(SUMMARY)
    lock = out / ".report.lock"
    with (
        holding(lock, waiting_for="is writing the report"),
        folders.staging_in(out.resolve()) as staging,
    ):
        runs = _described(out)
        given = {"runs": str(out), **(parameters or {})}
        execute_into(staging, notebook, given, keep_failed_as=out / f"{notebook.name}.failed.ipynb")
        executed = _without_empty_sections(read_notebook(staging / notebook.path.name))
        summary = pages.cells_html(executed, code=False)
        page = pages.render("report.html", title="ppce report", summary=summary, runs=runs)
        write_text(staging / "report.html", page)
        for file in sorted(staging.glob("report.*"), key=lambda file: file.suffix == ".html"):
            file.replace(out / file.name)
        folders.publish(staging, out / notebook.name)
    return out / "report.html"


def _without_empty_sections(node: Any) -> Any:
    """A section whose code showed nothing is about runs that were not made."""
    sections: list[list[Any]] = [[]]
    for cell in node.cells:
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            sections.append([])
        sections[-1].append(cell)
    node.cells = sections[0]
    for section in sections[1:]:
        outputs = [cell.outputs for cell in section if cell.cell_type == "code"]
        if any(outputs) or not outputs:
            node.cells += section
    return node


def _described(out: Path) -> list[dict[str, Any]]:
    records = {folder: folders.read_record(folder) for folder in require_runs(out)}
    by_age = sorted(records, key=lambda folder: records[folder].get("finished", ""))
    newest = {records[folder]["notebook"]: folder for folder in by_age}
    shown = set(records if len(records) <= _MOST_CHAPTERS else newest.values())
    return [_describe(out, folder, record, folder in shown) for folder, record in records.items()]


def _describe(
    out: Path, folder: Path, record: dict[str, Any], with_chapter: bool
) -> dict[str, Any]:
    chapter = ""
    if with_chapter:
        with suppress(InputError, FileNotFoundError):  # Its numbers are safe in results.csv.
            is_interactive = (folder / folders.SHOWN).exists()
            executed = folders.SHOWN if is_interactive else f"{record['notebook']}.ipynb"
            chapter = pages.cells_html(read_notebook(folder / executed), code=False)
    return {
        "name": str(folder.relative_to(out)),
        "notebook": record["notebook"],
        "model": record["parameters"].get("model", ""),
        "preset": record["parameters"].get("preset", ""),
        "partial": record.get("partial"),
        "findings": record.get("findings", []),
        "record": json.dumps(record, indent=2, ensure_ascii=False),
        "chapter": chapter,
    }

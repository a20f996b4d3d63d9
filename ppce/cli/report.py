"""One HTML file for a folder of runs: the summary notebook, then the runs' own chapters."""

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ppce.cache.locks import holding
from ppce.cli import pages
from ppce.cli.execute import execute_into
from ppce.cli.notebooks import SUMMARY, Notebook, find_notebook, read_notebook
from ppce.notebook import folders
from ppce.notebook.summary.collection import require_runs
from ppce.notebook.summary.shown import shown_notebook, title_of
from ppce.support.files import write_text

# The report must stay small enough to mail. A chapter is a few hundred kB.
_MOST_BYTES, _MOST_CHAPTERS = 17_000_000, 40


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
        given = {"runs": str(out), **(parameters or {})}
        execute_into(staging, notebook, given, keep_failed_as=out / f"{notebook.name}.failed.ipynb")
        executed = _without_empty_sections(read_notebook(staging / notebook.path.name))
        write_text(staging / "report.html", _page(executed, out, staging / "report.csv"))
        for file in sorted(staging.glob("report.*"), key=lambda file: file.suffix == ".html"):
            file.replace(out / file.name)
        folders.publish(staging, out / notebook.name)
    return out / "report.html"


def _page(executed: Any, out: Path, table: Path) -> str:
    """The contents stand between the summary's opening and its first section."""
    summary, csv = pages.cells_html(executed, code=False), pages.attachment(table)
    contents, cells = pages.contents_of(summary), summary.select("div.cell")
    first = next((place for place, cell in enumerate(cells) if cell.h2), len(cells))
    opening, rest = ("".join(map(str, some)) for some in (cells[:first], cells[first:]))
    runs = _described(out, room=_MOST_BYTES - len(opening + rest) - len(csv["url"] if csv else ""))
    parts = {"opening": opening, "contents": contents, "summary": rest, "csv": csv, "runs": runs}
    return pages.render("report.html", title="ppce report", **parts)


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


def _described(out: Path, *, room: int) -> list[dict[str, Any]]:
    """With as many chapters as fit: first each notebook's newest, then each other model's."""
    records = {folder: folders.read_record(folder) for folder in require_runs(out)}
    newest_first = sorted(records, key=lambda one: records[one].get("finished", ""), reverse=True)
    seen: Counter[object] = Counter()
    turns, chapters = {}, {}
    for folder in newest_first:
        notebook, model = records[folder]["notebook"], records[folder]["parameters"].get("model")
        turns[folder] = seen[notebook, str(model)], seen[notebook]
        seen.update([notebook, (notebook, str(model))])
    titles: dict[str, str] = {}
    for folder in sorted(turns, key=turns.__getitem__)[:_MOST_CHAPTERS]:
        node = shown_notebook(folder, records[folder]["notebook"])
        titles.setdefault(records[folder]["notebook"], title_of(node))
        if len(chapter := _chapter(node)) <= room:
            chapters[folder], room = chapter, room - len(chapter)
    varied = _varied(records.values())
    return [
        {
            "name": str(folder.relative_to(out)),
            "notebook": record["notebook"],
            "title": titles.get(record["notebook"]) or record["notebook"],
            "label": _label(record, varied[record["notebook"]]) or folder.name,
            "partial": record.get("partial"),
            "findings": record.get("findings", []),
            "record": json.dumps(record, indent=2, ensure_ascii=False),
            "chapter": chapters.get(folder, ""),
        }
        for folder, record in records.items()
    ]


def _chapter(node: Any) -> str:
    soup = pages.cells_html(node, code=False)
    for heading in soup.select("h1, h2, h3"):
        heading.name = f"h{int(heading.name[1]) + 3}"
    return str(soup).strip()


def _varied(records: Iterable[dict[str, Any]]) -> dict[str, set[str]]:
    """For each notebook, the parameters in which its runs differ."""
    values = defaultdict(set)
    for record in records:
        for name, value in record["parameters"].items():
            values[record["notebook"], name].add(str(value))
    varied: dict[str, set[str]] = defaultdict(set)
    for (notebook, name), own in values.items():
        varied[notebook] |= {name} if len(own) > 1 else set()
    return varied


def _label(record: dict[str, Any], varied: set[str]) -> str:
    given = dict(record["parameters"])
    parts = [given.pop("model", ""), given.pop("preset", "")]
    parts += [f"{name}={value}" for name, value in given.items() if name in varied]
    return textwrap.shorten(", ".join(map(str, filter(None, parts))), 200)

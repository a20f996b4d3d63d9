"""One HTML file for a folder of runs: the summary notebook, without its code."""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from ppce.cache.store import holding
from ppce.cli.execute import execute_into
from ppce.cli.kernel_process import Kernels
from ppce.cli.notebooks import SUMMARY, Notebook, find_notebook, read_notebook, shipped_folder
from ppce.cli.pages import page
from ppce.notebook.summary.collection import require_runs
from ppce.support import ownership
from ppce.support.files import write_text

_PAGE = "report.html"
_FILES = (_PAGE, "report.csv", "report.tex")


def check_report(out: Path) -> None:
    """Before any work: refuse if the report would take the place of a file of the user's."""
    ownership.check_files(out, "report", _FILES)


def write_report(
    out: Path,
    kernels: Kernels,
    *,
    notebook: Notebook | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> Path:
    """Also leaves report.csv and report.tex beside it, and the figures in 90_summary/."""
    require_runs(out)
    # Not a copy in ./notebooks, which an upgrade of ppce would leave behind.
    notebook = notebook or find_notebook(str(shipped_folder() / f"{SUMMARY}.ipynb"))
    with holding(out / ".report.lock", waiting_for="is writing the report"):
        check_report(out)
        with ownership.staging_in(out) as staging:
            own, given = staging / notebook.name, {"runs": str(out), **(parameters or {})}
            failed = out / f"{notebook.name}.failed.ipynb"
            execute_into(own, notebook, given, kernels, keep_failed_as=failed)
            for file in own.glob("report.*"):
                file.rename(staging / file.name)
            executed = _without_empty_sections(read_notebook(own / notebook.path.name))
            text = page(executed, "ppce report", code=False, csv=staging / "report.csv")
            write_text(staging / _PAGE, text)
            ownership.publish(staging, out, "report", last=_PAGE)
    return out / _PAGE


def _without_empty_sections(node: Any) -> Any:
    """A section whose code showed nothing is about runs that were not made."""
    starts = (cell.cell_type == "markdown" and cell.source.startswith("## ") for cell in node.cells)
    numbered = list(zip(accumulate(starts), node.cells, strict=True))
    with_code = {section for section, cell in numbered if section and cell.cell_type == "code"}
    empty = with_code - {section for section, cell in numbered if cell.get("outputs")}
    node.cells = [cell for section, cell in numbered if section not in empty]
    return node

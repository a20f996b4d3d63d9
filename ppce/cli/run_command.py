"""`ppce run`: check all that can be checked, run the notebooks in turn, and write the report."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppce.cli.execute import execute
from ppce.cli.kernel_process import Kernels
from ppce.cli.notebooks import SUMMARY, find_notebook
from ppce.cli.opening_cells import inputs_of
from ppce.cli.parameters import assign_parameters
from ppce.cli.report import check_report, write_report
from ppce.notebook import folders
from ppce.support.errors import InputError

_MOST_LINES_OF_FINDINGS = 9


def run_job(
    names: Sequence[str], pairs: Sequence[Sequence[str]], out: Path, kernels: Kernels
) -> None:
    """`pairs` has the name and the value of each parameter."""
    given: dict[str, str] = {}
    for name, value in pairs:
        if given.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice. Give it once; a list is written a,b.")
    check_report(out)
    notebooks = [find_notebook(name) for name in names]
    runs = list(zip(notebooks, assign_parameters(notebooks, given), strict=True))
    for notebook, parameters in runs[1:]:  # A mistake in a later one should not cost a wait.
        if error := inputs_of(notebook, parameters).error:
            raise error
    summary: dict[str, Any] = {}
    lines: list[str] = []
    for notebook, parameters in runs:
        if notebook.chapter == SUMMARY:
            summary = {"notebook": notebook, "parameters": parameters}
            continue
        print(f"Running {notebook.name}", flush=True)
        folder = execute(notebook, parameters, out, kernels)
        record = folders.read_record(folder)
        print(f"  {folder} ({record['seconds']:.0f} s)", flush=True)
        lines.append(_main_finding(record))
    # Later notebooks build on earlier ones, so the earlier findings are left to the report.
    while sum(len(text.splitlines()) for text in lines) > _MOST_LINES_OF_FINDINGS:
        del lines[0]
    print(*filter(None, lines), f"Report: {write_report(out, kernels, **summary)}", sep="\n")


def _main_finding(record: dict[str, Any]) -> str:
    note = " (partial data)" * bool(record.get("partial"))
    texts = (f"{one['topic']}{note}: {one['text']}" for one in record.get("findings", []))
    return textwrap.fill(
        next(texts, ""), 100, subsequent_indent="  ", max_lines=_MOST_LINES_OF_FINDINGS
    )

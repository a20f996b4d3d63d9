"""Promises about the repository as a whole."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from ppce.runs import settings
from ppce.runs.notebooks import find_notebook

ROOT = Path(__file__).parents[1]
LEVELS = [
    {
        "capacity",
        "cards",
        "checkpoint_timer",
        "devices",
        "errors",
        "files",
        "parallel",
        "progress",
        "storage",
    },
    {"data", "postprocess"},
    {"representations"},
    {"evaluation", "probes", "loading", "plots", "diagrams"},
    {"runs"},
]


def test_imports_point_one_way():
    level = {name: number for number, names in enumerate(LEVELS) for name in names}
    for file in (ROOT / "ppce").rglob("[!_]*.py"):
        own = level[Path(file.relative_to(ROOT / "ppce").parts[0]).stem]
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "ppce":
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(level[name] <= own for name in used), (file.name, used)


def test_importing_and_help_do_not_load_torch():
    code = "import sys, ppce.runs.cli, ppce.runs.cache; ppce.load; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda file: file.stem)
def test_a_notebook_is_clean_and_checks_every_parameter(file):
    cells = [cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    documented = (ROOT / "docs/running.md").read_text()
    for name in find_notebook(str(file)).defaults:
        assert settings.is_known(name), name
        assert f"{name}={name}" in cells[1].source, name
        assert f"`{name}`" in documented, name


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_the_docs_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor

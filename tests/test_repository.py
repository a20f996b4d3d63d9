"""Promises about the repository as a whole."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import nbformat
import pytest

from ppce.cli.notebooks import find_notebook

ROOT = Path(__file__).parents[1]


def package_imports():
    """Each module of the package, and those that it imports, inside functions too."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): file
        for file in (ROOT / "ppce").rglob("[!_]*.py")
    }
    graph = {}
    for module, file in files.items():
        named = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                named |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                named |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        graph[module] = named & files.keys()
    return graph


def test_imports_point_down_the_architectures_table():
    rows = re.findall(r"^\| (\d+) \| (.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    levels = {
        "ppce." + part.strip("/").replace("/", "."): int(level)
        for level, parts in rows
        for part in re.findall(r"`(.*?)`", parts)
    }

    def level_of(module):
        parts = [part for part in levels if f"{module}.".startswith(f"{part}.")]
        assert parts, f"docs/architecture.md gives {module} no level"
        return levels[max(parts, key=len)]

    for module, imported in package_imports().items():
        assert [name for name in imported if level_of(name) > level_of(module)] == [], module


def test_no_module_imports_itself_through_others():
    graph = package_imports()
    assert "ppce.notebook.plots" in graph["ppce.notebook.run"]
    TopologicalSorter(graph).prepare()


def test_importing_and_help_do_not_load_torch():
    code = "import sys, ppce.cli.main, ppce._compat.cache; ppce.load; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda file: file.stem)
def test_a_notebook_is_clean_and_checks_every_parameter(file):
    cells = [cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    documented = (ROOT / "docs/running.md").read_text()
    for name in find_notebook(str(file)).defaults:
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

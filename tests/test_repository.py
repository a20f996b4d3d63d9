"""Promises about the repository as a whole."""

import ast
import re
import subprocess
import symtable
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import nbformat
import pytest

import ppce
from ppce.cli.notebooks import find_notebook
from ppce.notebook.settings import assignments
from tests.notebook_code import code_of

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
PACKAGES = ["ppce", "ppce.cache", "ppce.benchmark"]
PACKAGES += [f"ppce.{stub.parent.name}" for stub in sorted(ROOT.glob("ppce/*/__init__.pyi"))]


def package_imports(*, for_types=True):
    """Each module of the package, and those that it imports, inside functions too."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): file
        for file in (ROOT / "ppce").rglob("[!_]*.py")
    }
    graph = {}
    for module, file in files.items():
        named = set()
        tree = ast.parse(file.read_text())
        if not for_types:
            tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
        for node in ast.walk(tree):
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
    graph = package_imports(for_types=False)
    assert "ppce.notebook.folders" in graph["ppce.notebook.run"]
    TopologicalSorter(graph).prepare()


def test_importing_and_help_do_not_load_torch():
    code = "import sys, ppce.cli.main, ppce.cache; ppce.load; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_a_notebook_is_clean_and_its_parameters_are_documented(file):
    cells = [cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    (declaring,) = (cell for cell in cells if "parameters" in cell.metadata.get("tags", []))
    common = (ROOT / "docs/running.md").read_text()
    for name, _, _, comment in assignments(declaring.source):
        assert comment or f"`{name}`" in common, name


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_a_notebook_uses_public_names_alone(file):
    for node in ast.walk(code_of(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ppce"):
            assert node.module in PACKAGES
            assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)
        elif isinstance(node, ast.Attribute):
            of_namedtuples = ("_fields", "_replace")
            is_private = re.match("_[^_]", node.attr) and node.attr not in of_namedtuples
            assert not is_private or ast.unparse(node.value) == "self"
            assert ast.unparse(node.value) != "ppce" or node.attr in ppce.__all__


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_is_listed_and_explains_itself(package):
    names, listed = import_module(package).__all__, (ROOT / "docs/api.md").read_text()
    module = __import__(package, fromlist=names)  # With those names that are modules.
    for name in names:
        assert re.search(rf"`(ppce\.)?{name}\b", listed), name
        assert getattr(module, name).__doc__, name


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name
)
def test_the_docs_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_no_cell_reuses_a_parameters_name(file):
    cells = [cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"]
    code = "\n".join(c.source for c in cells if "parameters" not in c.metadata.get("tags", []))
    symbols = symtable.symtable(code, file.name, "exec").get_symbols()
    assigned = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
    assert assigned & set(find_notebook(str(file)).defaults) == set()

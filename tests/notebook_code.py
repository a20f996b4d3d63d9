"""The functions and classes that a notebook defines, without running its experiment."""

import ast
from pathlib import Path
from types import ModuleType

import nbformat

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def code_of(notebook_text):
    cells = nbformat.reads(notebook_text, 4).cells
    return ast.parse("\n".join(cell.source for cell in cells if cell.cell_type == "code"))


def definitions(notebook, *, edit=("", "")):
    """Its imports, functions, classes and CONSTANTS, after replacing a text as `edit` says."""
    cells = nbformat.read(NOTEBOOKS / f"{notebook}.ipynb", 4).cells
    source = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    assert edit[0] in source
    code = ast.parse(source.replace(*edit))
    code.body = [
        statement
        for statement in code.body
        if isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        or (isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]).isupper())
    ]
    module = ModuleType("__main__")
    exec(compile(code, notebook, "exec"), vars(module))
    return module

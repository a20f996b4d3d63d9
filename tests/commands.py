"""Run the command line as a user does."""

import os
import subprocess
import sys
import time

import nbformat

from ppce.cli.execute import execute
from ppce.cli.kernel_process import Kernels
from ppce.cli.notebooks import find_notebook
from ppce.cli.parameters import assign_parameters
from ppce.evaluation.results import read_results


def start(*arguments, cwd, module="ppce", preexec_fn=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=preexec_fn,
    )


def finish(process):
    output, errors = process.communicate(timeout=400)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def command(*arguments, **options):
    return finish(start(*arguments, **options))


def options(**parameters):
    return [part for name, value in parameters.items() for part in ("-p", name, value)]


def results_of(name, out, **parameters):
    """As `ppce run` does it, but without the seconds that its start and its report take."""
    notebook = find_notebook(str(name))
    (typed,) = assign_parameters([notebook], {key: str(one) for key, one in parameters.items()})
    with Kernels() as kernels:
        return read_results(execute(notebook, typed, out, kernels) / "results.csv")


def own_notebook(folder, *cells, name="mine"):
    node = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    place = next((n for n, cell in enumerate(cells) if "Settings(globals()" in cell), 0)
    node.cells[place].metadata.tags = ["parameters"]
    for cell in node.cells:
        if cell.source.startswith("# inputs"):
            cell.metadata.tags = ["inputs"]
    node.metadata.kernelspec = {"name": "python3", "display_name": "Python", "language": "python"}
    folder.mkdir(exist_ok=True)
    nbformat.write(node, folder / f"{name}.ipynb")
    return folder / f"{name}.ipynb"


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result

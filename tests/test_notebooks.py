"""Every notebook on tiny models: live in a kernel, and beside its copy from release 0.1."""

import re
from importlib import import_module
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from ppce.cli.notebooks import find_notebook, shipped_folder
from ppce.cli.parameters import assign_parameters
from ppce.evaluation.results import KEY, read_results
from tests.commands import command, options
from tests.kernels import live_kernel
from tests.notebook_code import RELEASED

HERE = Path(__file__).parent
CASES = {
    name: case
    for file in sorted(HERE.glob("notebook_cases/*.py"))
    for name, case in import_module(f"tests.notebook_cases.{file.stem}").CASES.items()
}
SHIPPED = sorted(file.stem for file in shipped_folder().glob("*.ipynb"))
TIMED = "91_benchmark"


def as_named_today(name, table):
    """Release 0.1 had Adam's probe alone in 06, and took the words of 16's tests as independent."""
    if name == "06_neurons":
        has_probe = (table["variant"] != "probeless") | (table["metric"] != "salient_share")
        renamed = "adam-" + table["variant"].replace("", "all")
        return table.assign(variant=renamed.where(has_probe, "probeless"))
    return table.query("metric != 'p'") if name == "16_attention" else table


@pytest.fixture
def parameters(name, tmp_path, tiny_model, tiny_lm, corpus, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {k: str(v) for k, v in CASES[name](tmp_path, tiny_model, tiny_lm, corpus).items()}


def shown(outputs):
    """Without progress bars and warnings, and with no control's random id."""
    errors = ["\n".join(output["traceback"]) for output in outputs if "traceback" in output]
    assert not errors, errors[0]
    displays = (output["data"] for output in outputs if "data" in output)
    return [data for data in displays if not re.search("widget", " ".join(data))]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n == TIMED)) for n in SHIPPED]
)
def test_any_cell_can_be_run_again_after_run_all(name, parameters, tmp_path):
    notebook = find_notebook(name)
    (typed,) = assign_parameters([notebook], parameters)
    cells = [cell for cell in nbformat.read(notebook.path, 4).cells if cell.cell_type == "code"]
    for cell in cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source += "".join(f"\n{key} = {value!r}" for key, value in typed.items())

    def saved():
        return [file.read_text() for file in tmp_path.glob("outputs/interactive/*/re*.csv")]

    with live_kernel(tmp_path) as kernel:
        first = {cell.id: shown(kernel.run(cell.source, cell.id)) for cell in cells}
        tables = saved()
        # Backwards, so that each cell meets what all later ones left behind.
        for cell in [*reversed(cells), cells[-1]]:
            again = shown(kernel.run(cell.source, cell.id))
            assert again == first[cell.id] or name == TIMED, cell.source
    assert tables
    assert saved() == tables or name == TIMED


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(RELEASED))
def test_a_copy_from_the_first_release_still_runs_and_scores_the_same(name, parameters, tmp_path):
    copy = tmp_path / "released" / f"{name}.ipynb"
    copy.parent.mkdir()
    copy.write_bytes(RELEASED[name])
    tables = []
    for notebook in (copy, name):
        done = command("run", notebook, *options(**parameters), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        found = [*tmp_path.glob(f"outputs/{name}-*/results.csv"), tmp_path / "outputs/report.csv"]
        table = read_results(max(found[:-1] or found, key=lambda file: file.stat().st_mtime))
        tables.append(as_named_today(name, table) if notebook is copy else table)
    old, new = (table.set_index(KEY).sort_index() for table in tables)
    assert len(old)
    if name == TIMED:
        assert list(old.index) == list(new.index)
    else:
        pd.testing.assert_frame_equal(new.loc[old.index], old, rtol=1e-4, atol=1e-6)

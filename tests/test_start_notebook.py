"""The template at the end of notebook 00."""

import json
import re

import nbformat
import pandas as pd
import pytest

from ppce.cli.notebooks import find_notebook
from ppce.evaluation.results import read_results
from tests import tiny
from tests.commands import command, options

pytestmark = pytest.mark.slow


def finished(notebook, folder, **parameters):
    done = command("run", notebook, *options(**parameters), cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    (file,) = folder.glob("outputs/*/results.csv")
    (finding,) = json.loads(file.with_name("run.json").read_text())["findings"]
    return read_results(file), finding["text"]


def test_the_template_runs_as_a_notebook_of_its_own(tiny_model, tmp_path):
    node = nbformat.read(find_notebook("start").path, 4)
    sources = re.findall(r"```python\n(.*?)```", node.cells[-1].source, re.DOTALL)
    node.cells = list(map(nbformat.v4.new_code_cell, sources))
    for cell in node.cells:
        cell.metadata.tags = re.findall(r"^# Tag: (\w+)", cell.source)
    nbformat.write(node, tmp_path / "my_question.ipynb")
    table = pd.DataFrame({"text": tiny.sentences(60), "label": ["a", "b"] * 30})
    table.to_csv(tmp_path / "mine.csv", index=False)

    asked = {"model": tiny_model("bert"), "data": "mine.csv", "layers": "0-1"}
    results, finding = finished("my_question.ipynb", tmp_path, **asked)
    assert set(results.query("split == 'dev'")["layer"]) == {0, 1, tiny.DEPTH}
    assert set(results.query("variant == 'raw-last-layer'")["layer"]) == {tiny.DEPTH}
    best = results.query("variant == '' and split == 'test' and metric == 'accuracy'").squeeze()
    assert f"has a test accuracy of {best.value:.3f}." in finding
    assert finding in (tmp_path / "outputs/report.html").read_text(encoding="utf-8")

"""The data that the probing notebooks read."""

import pytest

from ppce.cli.notebooks import find_notebook
from ppce.cli.opening import opening_of
from ppce.data.span_tasks import FETCHABLE
from ppce.probes.linguistic.probe_tasks import NAMES
from tests.commands import results_of
from tests.notebook_cases.probes import CASES


@pytest.mark.parametrize("preset", ["quick", "standard", "paper"])
def test_the_default_tasks_are_all_that_can_be_fetched_and_learnt(preset):
    too_rare = ("subject-number", "object-number") if preset == "quick" else ()
    learnable = [name for name in NAMES if name not in too_rare]
    for notebook, tasks in {"11_probing": learnable, "12_edge_probing": FETCHABLE}.items():
        assert opening_of(find_notebook(notebook)).settings({"preset": preset}).tasks == list(tasks)


@pytest.mark.slow
def test_probing_a_file_at_one_layer_reads_no_treebank(tiny_model, tmp_path):
    given = CASES["11_probing"](tmp_path, tiny_model, None, None)
    given |= {"treebank": "nowhere", "tasks": tmp_path / "mine.txt", "layers": 1}
    results = results_of("11", tmp_path, **given | {"complexity": False})
    assert (set(results["task"]), results["partial"].any()) == ({"mine"}, False)

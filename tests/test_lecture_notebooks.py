"""What notebooks 11 to 14 write into their results, on tiny models."""

import json

import pytest

from ppce.cli.notebooks import find_notebook
from ppce.cli.opening import opening_of
from ppce.data.span_tasks import FETCHABLE
from ppce.evaluation.results import read_results
from ppce.probes.tasks import NAMES
from tests.commands import command, options
from tests.notebook_cases.probes import CASES


@pytest.fixture
def run(tiny_model, tmp_path):
    def results(notebook, **more):
        given = CASES[notebook](tmp_path, tiny_model, None, None) | more
        done = command("run", notebook, *options(**given), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        (file,) = tmp_path.glob("outputs/*/results.csv")
        assert json.loads(file.with_name("run.json").read_text())["findings"]
        table = read_results(file)
        assert "untrained" not in set(table["method"])
        return table

    return results


@pytest.mark.parametrize("preset", ["quick", "standard", "paper"])
def test_the_default_tasks_are_all_that_need_no_files_made_by_hand(preset):
    for notebook, tasks in {"11_probing": NAMES, "12_edge_probing": FETCHABLE}.items():
        assert opening_of(find_notebook(notebook)).settings({"preset": preset}).tasks == list(tasks)


@pytest.mark.slow
def test_probing(run):
    results = run("11_probing")
    assert len(results.query("variant == '' and split == 'test'")) == 3 * 2 * 2
    scores = results.query("task == 'pos' and method == 'raw'").set_index(["variant", "metric"])
    real, control, selectivity = (
        scores["value"].sort_index()[key].item()
        for key in [("knn", "accuracy"), ("knn-control", "accuracy"), ("knn", "selectivity")]
    )
    assert selectivity == pytest.approx(real - control)
    assert {"mlp1-width-10", "untrained", "untrained-linear-control"} <= set(results["variant"])


@pytest.mark.slow
def test_probing_a_file_at_one_layer_reads_no_treebank(run, tmp_path):
    results = run("11_probing", treebank="nowhere", tasks=tmp_path / "mine.txt", layers=1)
    assert (set(results["task"]), results["partial"].any()) == ({"mine"}, False)


@pytest.mark.slow
def test_edge_probing(run):
    results = run("12_edge_probing")
    mixes = results.query("metric == 'mixing_weight' and variant == ''").groupby(["task", "method"])
    assert mixes["value"].sum().tolist() == pytest.approx([1] * 4)
    centres = results.query("metric == 'centre_of_gravity'").set_index(["task", "method"])["value"]
    assert centres.sort_index().tolist() == pytest.approx((2 * mixes["value"].last()).tolist())
    pronouns = results.query("task == 'pronouns'")["variant"].value_counts()
    assert pronouns.to_dict() == {"": 2 * 2, "untrained": 2, "nearest-noun": 1}


@pytest.mark.slow
def test_structural_probe(run, tiny_model):
    results = run("13_structural_probe")
    metrics = results.query("variant == '' and split == 'test'").groupby("model")["metric"]
    assert metrics.nunique().to_dict() == {str(tiny_model("bert")): 4, str(tiny_model("gpt2")): 2}
    assert set(results["variant"]) == {"", "untrained", "rank-2", "rank-16", "linear-chain"}


@pytest.mark.slow
def test_numeracy(run):
    results = run("14_numeracy")
    assert set(results["task"]) == {"list-maximum:0..99", "list-maximum:-30..30", "decoding:0..99"}
    static = results.query("variant == 'static.txt'")
    assert set(static["task"]) == {"list-maximum:0..99", "decoding:0..99"}
    assert (set(static["coverage"]), static["partial"].all()) == ({0.8}, True)

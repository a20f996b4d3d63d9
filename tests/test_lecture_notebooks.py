"""Notebooks 11 to 13, through papermill, on tiny models."""

import pytest

from ppce.evaluation.results import read_results
from tests import tiny
from tests.commands import command, options


@pytest.fixture
def run(tiny_model, tmp_path):
    tiny.save_parsed(tmp_path / "bank")

    def results(notebook, **parameters):
        given = options(model=tiny_model("bert"), layers="0,2", epochs=1, **parameters)
        done = command("run", notebook, *given, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        table = read_results(next(tmp_path.glob("outputs/*/results.csv")))
        assert "untrained" in set(table["variant"]) - set(table["method"])
        return table

    return results


def test_probing(run, tmp_path):
    lines = (
        f"{split}\t{len(s) % 2}\t{s}" for split in ("tr", "va", "te") for s in tiny.sentences(20)
    )
    (tmp_path / "mine.txt").write_text("\n".join(lines))
    tasks = "pos,word-order,tense,mine.txt"
    results = run("11", treebank="bank", tasks=tasks, complexity="true", probes="linear,mlp1,knn")
    headline = results.query("variant == '' and split == 'test'")
    assert len(headline) == 4 * 2 * 2
    scores = results.query("task == 'pos' and method == 'raw'").set_index(["variant", "metric"])[
        "value"
    ]
    expected = scores["mlp1", "accuracy"].item() - scores["mlp1-control", "accuracy"].item()
    assert scores["mlp1", "selectivity"].item() == pytest.approx(expected)
    assert {"mlp1-width-10", "knn"} <= set(results["variant"])


def test_probing_a_file_reads_no_treebank(run, tmp_path):
    lines = (f"{s}\t{len(t) % 2}\t{t}" for s in ("tr", "va", "te") for t in tiny.sentences(20))
    (tmp_path / "mine.txt").write_text("\n".join(lines))
    assert not run("11", treebank="nowhere", tasks="mine.txt")["partial"].any()


def test_edge_probing(run):
    tasks = ",".join(f"{name}:bank" for name in ("dependencies", "coreference", "pronouns"))
    results = run("12", tasks=tasks, cumulative="true")
    mixes = results.query("metric == 'mixing_weight' and variant == ''").groupby(["task", "method"])
    assert mixes["value"].sum().tolist() == pytest.approx([1] * 4)
    centres = results.query("metric == 'centre_of_gravity'").set_index(["task", "method"])["value"]
    assert centres.sort_index().tolist() == pytest.approx((2 * mixes["value"].last()).tolist())
    assert len(results.query("task == 'pronouns' and variant == ''")) == 2 * 2


def test_structural_probe(run, tiny_model):
    results = run("13", treebank="bank", compare_with=tiny_model("gpt2"), text="A $cat$ <b> ran.")
    headline = (
        results.query("variant == '' and split == 'test'").groupby("model")["metric"].nunique()
    )
    assert headline.to_dict() == {str(tiny_model("bert")): 4, str(tiny_model("gpt2")): 2}
    assert set(results.query("method == 'raw'")["variant"]) >= {"rank-2", "rank-16"}

"""Notebooks 14 to 18, through papermill, on tiny models."""

import pytest

import ppce
from ppce.evaluation.results import read_results
from ppce.models.language_model import LanguageModel
from tests import tiny
from tests.commands import command, options


@pytest.fixture
def run(tiny_lm, tmp_path):
    tiny.save_parsed(tmp_path / "bank", longest=7)  # Attention can't pass the window.

    def results(notebook, **parameters):
        done = command("run", notebook, *options(model=tiny_lm("bert"), **parameters), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return read_results(next(tmp_path.glob("outputs/*/results.csv")))

    return results


def test_numeracy(run, tmp_path):
    (tmp_path / "static.txt").write_text("".join(f"{n} {n / 50} 1.0\n" for n in range(80)))
    small = {"examples": 64, "epochs": 1, "layers": "0,2", "baselines": "static.txt"}
    results = run("14", ranges="0..99,-50..50", **small).query("split == 'test'")
    assert results.query("variant == ''").groupby("task").size().to_dict() == {
        f"{kind}:{span}": 4
        for kind, span in [
            *((kind, "0..99") for kind in ("list-maximum", "decoding", "addition")),
            ("list-maximum", "-50..50"),
        ]
    }
    static = results.query("variant == 'static.txt'")
    assert static[["coverage", "partial"]].values.tolist() == [[0.8, True]] * 3


def test_factual_knowledge(run, tiny_lm, tmp_path):
    bert, gpt2 = (set(LanguageModel(tiny_lm(one)).piece_of(tiny.WORDS)) for one in ("bert", "gpt2"))
    word = min(bert & gpt2)
    rows = [f"<b> was ___ .,{word},one", f"=1+1 ___,{word},one", f"old ___,{word},two"]
    rows += ["the ___,xyzzy,one", f"___ was old,{word},two"]  # The last is for BERT alone.
    (tmp_path / "mine.csv").write_text("\n".join(["query,answer,relation", *rows]))
    results = run("15", tasks="mine.csv", compare_with=tiny_lm("gpt2"), text="the ___ was")
    headline = results.query("variant == '' and metric == 'mrr'")
    assert headline[["n", "coverage"]].values.tolist() == [[3, 0.6]] * 2
    assert "'=1+1" in next(tmp_path.glob("outputs/*/predictions.csv")).read_text()


def test_attention(run, tiny_model, tmp_path):
    results = run("16", treebank="bank", text="A $cat$ <b> ran.")
    assert len(results.query("metric == 'importance'")) == tiny.DEPTH * 2
    losses = results.query("metric == 'loss'").set_index("variant")["value"]
    assert losses["random-0"] == pytest.approx(losses["least-important-0"])
    assert losses["random-0"] != losses["random-0.8"]
    done = command("run", "16", *options(model=tiny_model("bert"), treebank="bank"), cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith("Or set pruning to false.")


def test_saliency(run):
    results = run("17", treebank="bank", sentences=3, text="the river ___ was", answer="a")
    values = results.set_index(["variant", "metric"])["value"]
    gains = [
        values[f"random-{n}", "probability"] - values[f"gradient-{n}", "probability"]
        for n in (1, 2, 3)
    ]
    assert values["gradient", "gain_over_random"] == pytest.approx(sum(gains) / 3)


def test_probe_objective(run, tmp_path):
    lines = (f"{line},{'cat' in line}" for line in tiny.sentences(200))
    (tmp_path / "mine.csv").write_text("\n".join(["text,label", *lines]))
    results = run(
        "18", treebank="bank", data="mine.csv", alpha="0.5", focus_layer=2, dtype="bfloat16"
    )
    assert results.groupby("variant").size().to_dict() == {
        "alpha-0": 5,
        "alpha-0.5": 5,
        "alpha-0.5-over-alpha-0": 8,
        "untouched": 5,
    }
    scores = results.query("metric in ('accuracy', 'gain')").pivot(
        index=["task", "method"], columns="variant", values="value"
    )
    assert scores["alpha-0.5-over-alpha-0"].tolist() == pytest.approx(
        (scores["alpha-0.5"] - scores["alpha-0"]).tolist()
    )
    saved = next(tmp_path.glob("outputs/*/alpha-0.5"))
    assert ppce.Encoder(saved).depth == LanguageModel(saved).network.depth == tiny.DEPTH

"""Notebooks 01 to 05, through papermill and real kernels."""

import json
import re

import nbformat
import pandas as pd
import pytest
import transformers as hf

import ppce
from ppce.cli import notebooks
from ppce.evaluation.results import read_results
from tests import tiny
from tests.commands import command, options, results_of

HOSTILE_NAME = "=<b>$50%_x$"


@pytest.fixture(scope="module")
def main_job(tiny_model, corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("main-job")
    (folder / f"{HOSTILE_NAME}.csv").write_text("cat;dog;8\nice cream;bread;5\ncar;girl;1\n")
    given = options(
        model=tiny_model("bert"),
        compare_with=tiny_model("gpt2"),
        corpus=corpus,
        layers="0,3",
        benchmarks=f"ws353,google,{HOSTILE_NAME}.csv",
    )
    done = command("run", *given, cwd=folder, PPCE_CACHE=str(folder / "cache"))
    assert (done.returncode, done.stderr) == (0, "")
    return folder


@pytest.mark.parametrize("layers", ["last", "3"])
def test_a_shallower_model_is_compared_at_its_own_layers(layers, tiny_model, corpus, tmp_path):
    shallow = tmp_path / "shallow"
    model = hf.AutoModel.from_pretrained(tiny_model("gpt2"), n_layer=1)
    model.save_pretrained(shallow)
    hf.AutoTokenizer.from_pretrained(tiny_model("gpt2")).save_pretrained(shallow)
    models = {"model": tiny_model("bert"), "compare_with": shallow}
    results = results_of("01", tmp_path, corpus=corpus, layers=layers, **models)
    theirs = results.loc[results["model"].str.endswith("shallow"), "layer"]
    assert set(theirs) == ({1} if layers == "last" else {0, 1})


def test_each_run_leaves_a_whole_folder(main_job):
    runs = sorted(file.parent for file in main_job.glob("outputs/*/run.json"))
    assert [run.name[:2] for run in runs] == ["01", "02", "03", "04"]
    for run in runs:
        assert {".ipynb", ".html", ".png", ".pdf", ".csv"} <= {f.suffix for f in run.iterdir()}
        written = run.glob("[!.]*")
        assert max(written, key=lambda file: file.stat().st_mtime_ns).name == "run.json"
        record = json.loads((run / "run.json").read_text())
        assert record["parameters"]["layers"] == [0, 3]
        assert ("statistics rest on only" in str(record["partial"])) == (run.name[:2] != "01")
        assert {"versions", "hardware", "seconds", "source"} <= set(record)
        assert read_results(run / "results.csv")["value"].notna().all()
        outputs = [
            o
            for cell in nbformat.read(next(run.glob("*.ipynb")), 4).cells
            for o in cell.get("outputs", [])
        ]
        assert not [output for output in outputs if output.get("name") == "stderr"]


def test_the_notebooks_numbers_are_the_librarys(main_job):
    embeddings = ppce.load(next(main_job.glob("outputs/02*/embeddings.safetensors")))
    expected = ppce.evaluate_lexical(embeddings, benchmarks=["ws353"], methods=["abtt+zscore"])
    results = read_results(next(main_job.glob("outputs/04*/results.csv")))
    assert len(results.query("variant == ''")) == 3 * 2 * 10
    assert len(results.merge(expected)) == 2


def test_the_report_is_one_file_and_users_text_stays_text(main_job):
    for page in [main_job / "outputs/report.html", *main_job.glob("outputs/04*/*.html")]:
        text = page.read_text()
        assert not re.search(r"<script|<link|src=\"(?!data:)|@import|\$\$", text)
        assert "<math" in text or page.name == "report.html"  # Two layers test no claim.
        assert "=&lt;b&gt;$50%_x$" in text
        assert HOSTILE_NAME not in text


def test_plain_papermill_gives_the_same_table(main_job, tiny_model, corpus, tmp_path):
    given = options(
        model=tiny_model("bert"), corpus=corpus, layers="3", benchmarks="ws353", bos="false"
    )
    notebook = notebooks.find_notebook("lexical").path
    done = command(
        notebook,
        "out.ipynb",
        *given,
        module="papermill",
        cwd=tmp_path,
        JUPYTER_DATA_DIR=str(tmp_path),
    )
    assert done.returncode == 0, done.stderr
    alone = read_results(next(tmp_path.glob("outputs/interactive/04*/results.csv")))
    together = read_results(next(main_job.glob("outputs/04*/results.csv"))).query(
        "task == 'ws353' and layer == 3 and variant == ''"
    )
    pd.testing.assert_frame_equal(alone.query("variant == ''"), together.reset_index(drop=True))


def test_glue_runs_to_its_end(tiny_model, corpus, tmp_path):
    tasks = ",".join(tiny.save_glue(tmp_path))
    given = options(
        model=tiny_model("gpt2"),
        corpus=corpus,
        tasks=tasks,
        layers="0,2",
        train_seed="0,1",
        hidden_size=4,
        epochs=1,
    )
    done = command("run", "glue", *given, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    results = read_results(next(tmp_path.glob("outputs/05*/results.csv")))
    assert results["metric"].value_counts().to_dict() == {
        "accuracy": 17,
        "corr": 16,
        "p": 16,
        "p_holm": 8,
    }
    assert results["partial"].all()
    page = (tmp_path / "outputs/report.html").read_text()
    assert "SST-2 has 60 of its 67,349 training examples" in page
    labels = [pd.read_csv(f"{tmp_path}/SST-2/{one}.tsv", sep="\t") for one in ("train", "dev")]
    share = (labels[1]["label"] == labels[0]["label"].mode()[0]).mean()
    assert results.query("variant == 'majority'")["value"].item() == pytest.approx(share)
    assert f"always guessing the commonest label, which scores {share:.3f}" in page

"""The command line and the notebooks, through papermill and real kernels."""

import json
import re
import shutil

import nbformat
import pandas as pd
import pytest
import transformers as hf

import ppce
from ppce.cli import notebooks, pages
from ppce.evaluation.results import read_results
from tests import tiny
from tests.commands import command, options, own_notebook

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
    given = options(model=tiny_model("bert"), compare_with=shallow, corpus=corpus, layers=layers)
    assert command("run", "01", *given, cwd=tmp_path).returncode == 0
    results = read_results(next(tmp_path.glob("outputs/01*/results.csv")))
    theirs = results.loc[results["model"].str.endswith("shallow"), "layer"]
    assert set(theirs) == ({1} if layers == "last" else {0, 1})


def test_each_run_leaves_a_whole_folder(main_job):
    runs = sorted(file.parent for file in main_job.glob("outputs/*/run.json"))
    assert [run.name[:2] for run in runs] == ["01", "02", "03", "04"]
    for run in runs:
        assert {".ipynb", ".html", ".png", ".pdf", ".csv"} <= {f.suffix for f in run.iterdir()}
        assert max(run.iterdir(), key=lambda file: file.stat().st_mtime_ns).name == "run.json"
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
    assert len(results) == 3 * 2 * 10
    assert len(results.merge(expected)) == 2


def test_the_report_is_one_file_and_users_text_stays_text(main_job):
    for page in [main_job / "outputs/report.html", *main_job.glob("outputs/04*/*.html")]:
        text = page.read_text()
        assert not re.search(r"<script|<link|src=\"(?!data:)|@import|\$\$", text)
        assert "<math" in text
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
        "task == 'ws353' and layer == 3"
    )
    pd.testing.assert_frame_equal(alone, together.reset_index(drop=True))


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (options(corpus="absent.txt"), "Give a file"),
        (options(corpus="empty.txt"), "is empty"),
        (options(benchmarks="absent.csv"), "Check the path"),
        (options(model="no-one/no-model"), "Give a folder, or a hub id"),
        (options(model="broken"), "save the checkpoint again"),
        (options(methods="zscor"), "Did you mean 'zscore'"),
        (options(layers="99"), "Choose from 0, 1, 2, 3"),
        (options(layer="1"), "Did you mean 'layers'"),
        (["lexicon"], "Choose from: 01_variance"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gives_one_line_and_no_result(arguments, fix, tiny_model, tmp_path):
    (tmp_path / "empty.txt").touch()
    shutil.copytree(tiny_model("bert"), tmp_path / "broken")
    (tmp_path / "broken/model.safetensors").write_bytes(b"cut off")
    model = [] if "model" in arguments else options(model=tiny_model("bert"))
    done = command("run", "04", *arguments, *model, cwd=tmp_path, HF_HUB_OFFLINE="1")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert fix in line
    assert not list(tmp_path.glob("outputs/*"))


def test_a_users_notebook_gets_typed_values_this_python_and_live_progress(tmp_path):
    spec = tmp_path / "kernels/python3"
    spec.mkdir(parents=True)
    (spec / "kernel.json").write_text(
        '{"argv": ["false"], "language": "python", "display_name": "x"}'
    )
    notebook = own_notebook(
        tmp_path,
        'query = "a=b"\nflag = True\nrate = 0.1\nsizes = [1]',
        "assert (query, flag, rate, sizes) == ('007', False, 1e-5, [2, 3])",
        "import ppce.progress as p\np.SECONDS_BETWEEN_LOG_LINES = 0\n"
        "with p.progress('Counting', unit='x', total=2) as advance:\n    advance(1)",
    )
    given = options(query="007", flag="false", rate="1e-5", sizes="2,3")
    done = command(
        "run", notebook, *given, "--out", "o{ut}", cwd=tmp_path, JUPYTER_PATH=str(tmp_path)
    )
    assert done.returncode == 0, done.stderr
    assert "Counting:  50%" in done.stderr
    assert (tmp_path / "o{ut}/report.html").exists()


def test_a_fault_in_a_cell_is_named_and_kept_for_reading(tmp_path):
    done = command("run", own_notebook(tmp_path, "x = 0", "1 / x"), cwd=tmp_path)
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (1, True)
    assert [path.name for path in (tmp_path / "outputs").iterdir()] == ["mine.failed.ipynb"]


def test_init_overwrites_nothing_and_local_notebooks_win(tmp_path, monkeypatch):
    edited = own_notebook(tmp_path / "notebooks", "edited = True", name="04_lexical")
    assert command("init", tmp_path, cwd=tmp_path).returncode == 0
    assert (tmp_path / "notebooks/01_variance.ipynb").exists()
    monkeypatch.chdir(tmp_path)
    for name in ("lexical", "04", "4", "04_lexical", str(edited)):
        assert notebooks.find_notebook(name).defaults == {"edited": True}


def test_data_list(tmp_path):
    listed = dict(
        line.split(maxsplit=1) for line in command("data", "list", cwd=tmp_path).stdout.splitlines()
    )
    assert (listed["ws353"], listed["men"]) == ("embedded", "not downloaded")


def test_a_bad_equation_does_not_cost_the_page():
    node = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell(r"$x^$ and $\frac{a}{b}$")]
    )
    page = pages.notebook_page(node, "<title>")
    assert "<code>x^</code>" in page
    assert "<mfrac>" in page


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
        "accuracy": 16,
        "corr": 16,
        "p": 8,
        "p_holm": 8,
    }
    assert results["partial"].all()
    assert "sst2 has only part of its rows" in (tmp_path / "outputs/report.html").read_text()


def test_neurons_give_the_same_from_exported_activations(tiny_model, tmp_path):
    given = options(treebank=tiny.save_treebank(tmp_path / "bank"), keep="0.1", epochs=2)
    first = options(
        model=tiny_model("bert"), export_activations="true", text="<b> cat", neuron="1,1"
    )
    done = command("run", "neurons", *given, *first, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "&lt;b&gt;</span>" in (tmp_path / "outputs/report.html").read_text()
    second = options(activations=next(tmp_path.glob("outputs/06*/activations.hdf5")))
    done = command("run", "neurons", *given, *second, "--out", "again", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    direct, imported = (
        read_results(next(tmp_path.glob(f"{out}/06*/results.csv"))) for out in ("outputs", "again")
    )
    pd.testing.assert_frame_equal(direct.drop(columns="model"), imported.drop(columns="model"))
    shares = direct.query("metric == 'salient_share' and variant == ''").groupby(
        ["method", "train_seed"]
    )["value"]
    assert shares.sum().tolist() == pytest.approx([1] * 4)

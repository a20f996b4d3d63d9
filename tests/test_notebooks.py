"""Every notebook on tiny models, live in a kernel, and its results against the pinned ones."""

import html
import re
from collections import namedtuple
from functools import cache
from importlib import import_module
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import ppce
from ppce.cli.kernel_process import Kernels
from ppce.cli.notebooks import SUMMARY, find_notebook, shipped_folder
from ppce.cli.parameters import assign_parameters
from ppce.cli.report import write_report
from ppce.evaluation.results import KEY, read_results, write_results
from ppce.models import LazyModel
from ppce.notebook.folders import read_record
from tests import tiny
from tests.commands import results_of
from tests.kernels import live_kernel

HERE = Path(__file__).parent
CASES = {
    name: case
    for file in sorted(HERE.glob("notebook_cases/*.py"))
    for name, case in import_module(f"tests.notebook_cases.{file.stem}").CASES.items()
}
SHIPPED = sorted(file.stem for file in shipped_folder().glob("*.ipynb"))
TIMED = "91_benchmark"
THROUGH_PAPERMILL = ("04_lexical", "06_neurons")
# `changed` has the cells that showed something else when they were run again.
Live = namedtuple("Live", "folder parameters run results changed")

pytestmark = pytest.mark.slow


def shown(outputs):
    """Without progress bars and warnings, and with no control's random id."""
    errors = ["\n".join(output["traceback"]) for output in outputs if "traceback" in output]
    assert not errors, errors[0]
    displays = (output["data"] for output in outputs if "data" in output)
    return [data for data in displays if not re.search("widget", " ".join(data))]


def code_of(notebook, parameters):
    """Its code cells, with the parameters typed in."""
    (typed,) = assign_parameters([notebook], parameters)
    cells = [cell for cell in nbformat.read(notebook.path, 4).cells if cell.cell_type == "code"]
    for cell in cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source += "".join(f"\n{key} = {value!r}" for key, value in typed.items())
    return cells


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One for all notebooks, as importing torch takes longer than most of them do."""
    with live_kernel(tmp_path_factory.mktemp("kernel")) as running:
        # A solver that stops early magnifies each processor's own rounding.
        running.run("from ppce.embeddings.static import refit; refit._TOLERANCE = 1e-7")
        yield running


def run_all(kernel, cells, folder, cache_folder):
    """What each cell shows, with no cell or variable left from the last notebook."""
    move = f"os.chdir({str(folder)!r}); os.environ['PPCE_CACHE'] = {str(cache_folder)!r}"
    kernel.delete_all_cells()
    shown(kernel.run(f"import os; {move}\n%reset -f"))
    return {cell.id: shown(kernel.run(cell.source, cell.id)) for cell in cells}


def run_all_and_again(kernel, name, parameters, folder):
    cells = code_of(find_notebook(name), parameters)
    first = run_all(kernel, cells, folder, folder / "cache")
    (file,) = folder.glob("outputs/interactive/*/re*.csv")
    results, saved = read_results(file), file.read_text()
    # Backwards, so that each cell meets what all later ones left behind.
    again = [] if name == TIMED else [*reversed(cells), cells[-1]]
    again = [cell for cell in again if "timing.side_by_side" not in cell.source]
    changed = [c.source for c in again if shown(kernel.run(c.source, c.id)) != first[c.id]]
    changed += [file.name] * (file.read_text() != saved)
    return Live(folder, parameters, file.parent, results, changed)


@pytest.fixture(scope="module")
def live(kernel, tmp_path_factory, tiny_model, tiny_lm, corpus):
    """Each notebook runs once for all the tests here."""

    @cache
    def of(name):
        folder = tmp_path_factory.mktemp(name)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.setenv("PPCE_CACHE", str(folder / "cache"))
            given = CASES[name](folder, tiny_model, tiny_lm, corpus)
            parameters = {key: str(one) for key, one in given.items()}
            return run_all_and_again(kernel, name, parameters, folder)

    return of


@pytest.mark.parametrize("name", sorted({*SHIPPED} - {TIMED}))
def test_any_cell_can_be_run_again_after_run_all(name, live):
    assert live(name).changed == []
    assert name == SUMMARY or read_record(live(name).run)["findings"]


@pytest.mark.parametrize("name", sorted({*SHIPPED} - {TIMED, SUMMARY}))
def test_no_file_of_a_run_holds_a_path(name, live, tmp_path_factory):
    path = str(tmp_path_factory.getbasetemp()).encode()
    files = (file for file in live(name).run.rglob("*") if file.is_file())
    assert [file.name for file in files if path in file.read_bytes()] == []


def without_paths(results):
    """A file by its name, and a tiny model by its family: pytest numbers their folders."""
    assert not results.astype(str).stack().str.contains("/tmp/").any()
    named = results.replace(r"folder:\w+/", "", regex=True)
    return named.replace(r"^(bert|gpt2|llama)\d\b", r"\1", regex=True)


@pytest.mark.parametrize("name", sorted({*SHIPPED} - {TIMED, SUMMARY}))
def test_the_results_are_the_pinned_ones(name, live, request):
    file, results = HERE / "pinned" / f"{name}.csv", without_paths(live(name).results)
    # These differ between processors. So does the order of a static model's nearly equal cosines.
    is_rounded = results["variant"].isin(["ppce, int8", "ppce, sign"])
    results = results[~is_rounded & (results["metric"] != "texts_per_second")]
    atol = 0.02 if name == "10_static" else 1e-4
    if request.config.getoption("--pin"):
        write_results(results, file)
    pinned, found = (one.set_index(KEY).sort_index() for one in (read_results(file), results))
    pd.testing.assert_frame_equal(found, pinned, rtol=1e-3, atol=atol, check_index_type=False)


@pytest.mark.parametrize("name", THROUGH_PAPERMILL)
def test_papermill_gives_the_kernels_results(name, live, tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_CACHE", str(live(name).folder / "cache"))
    results = results_of(name, tmp_path, **live(name).parameters)
    pd.testing.assert_frame_equal(results, live(name).results, rtol=1e-4, atol=1e-6)


def explored(kernel, live, name, folder):
    """After Run All, a function that sets parameters, runs some cells and gives their text."""
    cells = code_of(find_notebook(name), live(name).parameters)
    run_all(kernel, cells, folder, live(name).folder / "cache")

    def again(is_wanted, **changed):
        texts = []
        for cell in cells:
            if "parameters" in cell.metadata.get("tags", []):
                lines = (f"\n{key} = {value!r}" for key, value in changed.items())
                kernel.run(cell.source + "".join(lines), cell.id)
            elif is_wanted(cell.source):
                texts.append(kernel.text(cell.source, cell.id))
        return "\n".join(texts)

    return again


@pytest.mark.parametrize(
    "skipped",
    [
        "ppce.states(",
        "ppce.geometry(",
        "scores = ppce.probe(states, tags, methods=settings",
        "@cached",
    ],
)
def test_a_cell_left_out_gives_no_model_anothers_numbers(
    skipped, kernel, live, tiny_model, tmp_path
):
    again = explored(kernel, live, "00_start", tmp_path)
    again(lambda source: skipped not in source, model=str(tiny_model("gpt2")))
    berts = without_paths(live("00_start").results).query("task != 'pos' or split == 'dev'")
    for file in tmp_path.glob("outputs/interactive/*/results.csv"):
        of_gpt2 = without_paths(read_results(file)).query("model == 'gpt2' and method == 'raw'")
        assert of_gpt2.merge(berts, on=["task", "layer", "metric", "value"]).empty
    assert len(list(tmp_path.glob("outputs/interactive/00*"))) == 1


def test_exploring_the_methods(kernel, live, tiny_model, tmp_path):
    again, gpt2 = explored(kernel, live, "03_normalization", tmp_path), str(tiny_model("gpt2"))
    figures = again(lambda source: "run.figure(" in source, model=gpt2)
    assert (figures.count("bert"), figures.count("gpt2")) == (2 * 4, 0)
    stale = again(lambda source: "encoder = " not in source, model=gpt2)
    assert "another model" in stale.splitlines()[-1]
    (mistake,) = again(lambda source: "run.finding(" in source, focus_layer=40).splitlines()
    assert "Unknown layer 40" in mistake

    for word in ("cat", "dog"):
        assert again(bool, word=word).splitlines()[-1].startswith("Saved")
    (finding,) = read_record(live("03_normalization").run)["findings"]
    page = write_report(tmp_path / "outputs", Kernels()).read_text()
    assert html.unescape(page).count(finding["text"][-70:]) == 1


def test_no_page_quotes_an_own_corpus_unasked(live):
    assert "drawn at random" not in (live("02_extraction").run / "shown.ipynb").read_text()
    assert "xyzzy" not in (live("02_extraction").run / "shown.ipynb").read_text()
    assert "xyzzy" in (live("02_extraction").run / "dropped_words.csv").read_text()


def test_the_tour(live):
    results, (finding,) = live("00_start").results, read_record(live("00_start").run)["findings"]
    assert set(results["task"]) == {"geometry", "pos", "neighbours"}
    best = results.query("variant == '' and metric == 'accuracy'").squeeze()
    method = {"raw": "no post-processing", "zscore": "z-score"}[best.method]
    said = f"layer {best.layer} with {method}. On the test split it tags {best.value:.1%}"
    assert said in finding["text"]


def test_the_check_of_dense_sampling(live):
    results = live("02_extraction").results.query("task == 'similarity'")
    pairs = results.pivot_table("n", ["seed", "layer", "method"], "variant")
    assert len(pairs) == 2 * 2 * 3
    assert pairs["dense-apart"].equals(pairs["uniform-apart"])
    assert (pairs["dense-apart"] < pairs["dense-all"]).all()


def test_probing(live):
    results = live("11_probing").results
    assert len(results.query("variant == '' and split == 'test'")) == 3 * 2 * 2
    scores = results.query("task == 'pos' and method == 'raw'").set_index(["variant", "metric"])
    real, control, selectivity = (
        scores["value"].sort_index()[key].item()
        for key in [("knn", "accuracy"), ("knn-control", "accuracy"), ("knn", "selectivity")]
    )
    assert selectivity == pytest.approx(real - control)
    assert {"adam-mlp1-width-10", "untrained-adam-linear-control"} <= set(results["variant"])


def test_edge_probing(live):
    results = live("12_edge_probing").results
    mixes = results.query("metric == 'mixing_weight' and variant == ''").groupby(["task", "method"])
    assert mixes["value"].sum().tolist() == pytest.approx([1] * 4)
    centres = results.query("metric == 'centre_of_gravity'").set_index(["task", "method"])["value"]
    assert centres.sort_index().tolist() == pytest.approx((2 * mixes["value"].last()).tolist())
    pronouns = results.query("task == 'pronouns'")["variant"].value_counts()
    assert pronouns.to_dict() == {"": 2 * 2, "untrained": 2, "nearest-noun": 1}


def test_structural_probe(live):
    results = without_paths(live("13_structural_probe").results)
    metrics = results.query("variant == '' and split == 'test'").groupby("model")["metric"]
    assert metrics.nunique().to_dict() == {"bert": 4, "gpt2": 2}
    assert set(results["variant"]) == {"", "untrained", "rank-2", "rank-16", "linear-chain"}


def test_numeracy(live):
    results = live("14_numeracy").results
    assert set(results["task"]) == {"list-maximum:0..99", "list-maximum:-30..30", "decoding:0..99"}
    static = results.query("variant == 'static.txt'")
    assert set(static["task"]) == {"list-maximum:0..99", "decoding:0..99"}
    assert (set(static["coverage"]), static["partial"].all()) == ({0.8}, True)


def test_factual_knowledge(live):
    headline = live("15_factual_knowledge").results.query("variant == '' and metric == 'mrr'")
    assert headline[["n", "coverage"]].values.tolist() == [[3, 0.6]] * 2


def test_attention(live):
    results = live("16_attention").results
    assert len(results.query("metric == 'importance'")) == tiny.DEPTH * 2
    losses = results.query("metric == 'loss'").set_index("variant")["value"]
    assert losses["random-0"] == pytest.approx(losses["least-important-0"])
    assert losses["random-0"] != losses["random-0.8"]


def test_saliency(live):
    values = live("17_saliency").results.set_index(["variant", "metric"])["value"]
    gains = [
        values[f"random-{n}", "probability"] - values[f"gradient-{n}", "probability"]
        for n in (1, 2, 3)
    ]
    assert values["gradient", "gain_over_random"] == pytest.approx(sum(gains) / 3)


def test_probe_objective(live):
    results = live("18_probe_objective").results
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
    saved = live("18_probe_objective").run / "alpha-0.5"
    assert ppce.Encoder(saved).depth == LazyModel(saved).network.depth == tiny.DEPTH


def test_benchmark(live):
    results = live(TIMED).results
    differences = results.query("metric == 'difference' and variant != ''")["value"]
    assert len(differences) == 8
    assert differences.max() < 1e-3
    for _, rows in results.query("task in ('encode', 'extract')").groupby(["model", "task"]):
        value = rows.set_index(["metric", "variant"])["value"]
        rates = value["per_second"]
        assert value["speedup", ""] == pytest.approx(rates[""] / rates.drop("").max())
    rates = results.query("task == 'embedder'").set_index(["metric", "variant"])["value"]
    theirs = rates["per_second"][["sentence-transformers", "OpenVINO"]]
    assert rates["speedup", ""] == pytest.approx(rates["per_second", "ppce"] / theirs.max())
    errors = results.query("task == 'bfloat16' and metric == 'error'")["value"]
    assert errors.between(1e-4, 0.1).tolist() == [True, True]

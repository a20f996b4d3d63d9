"""The report, from run folders that hold the paper's own values or made-up ones."""

import base64
import json
import os
import shutil
import subprocess
from itertools import product

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from ppce.cli.notebooks import shipped_folder
from ppce.data import paper
from ppce.evaluation.results import KEY, over_seeds, read_results
from ppce.models import LazyEncoder
from ppce.notebook import folders, latex
from ppce.notebook.ledger import Ledger
from ppce.notebook.summary.collection import collect
from ppce.notebook.summary.lineage import fine_tuned_pairs
from ppce.support.errors import InputError
from tests import tiny
from tests.commands import command
from tests.kernels import live_kernel
from tests.runs import cells, save_run

BERT, XLNET = "google-bert/bert-base-cased", "xlnet/xlnet-base-cased"
GLUE = ["sst2", "mnli", "qnli", "rte", "mrpc", "stsb"]
HOSTILE = ["<b>", "50%_x", "=1+1", "$a$ \\input{x} & [y] --", "银行é"]
ODD_NAME = '"><b>50%41 #run'


def test_presets_vocabularies_settings_and_weights_are_never_averaged(tmp_path):
    def facts(words="w", weights="1"):
        return {"vocabulary": {"sha256": words}, "source": {"model": "m", "weights": weights}}

    save_run(tmp_path, cells(0.2), facts=facts(), missing="skip")
    save_run(tmp_path, cells(0.4), facts=facts(), missing="skip", seed=1)
    save_run(tmp_path, cells(0.5), facts=facts(), missing="skip", seed=2, preset="standard")
    save_run(tmp_path, cells(0.6), facts=facts(words="v"), missing="skip", seed=3)
    save_run(tmp_path, cells(0.7), facts=facts(weights="2"), missing="skip", seed=4)
    save_run(tmp_path, cells(0.8), facts=facts(), missing="mean", seed=5)
    setups = collect(tmp_path).setups
    means = pd.concat(over_seeds(setup.means) for setup in setups)
    assert means["value"].tolist() == pytest.approx([0.3, 0.5, 0.6, 0.7, 0.8])
    assert means.iloc[0][["sd", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [0.02**0.5, 0.2, 0.4]
    )
    assert len({setup.label for setup in setups}) == 5


def test_runs_of_an_edited_notebook_are_kept_apart_and_old_ones_are_named(tmp_path):
    old = save_run(tmp_path, cells(0.2), facts={"notebook_sha256": "before"})
    new = save_run(tmp_path, cells(0.9), facts={"notebook_sha256": "after"}, seed=1)
    plan = {old.name: ("", folders.record_sha256(old)), new.name: ("", "since replaced")}
    Ledger(tmp_path).record_plan("grid", plan)
    Ledger(tmp_path).record_failure(new.name, "since mended", launch="")
    found = collect(tmp_path)
    assert [setup.means["value"].item() for setup in found.setups] == [0.2, 0.9]
    assert found.unfinished[["run", "state"]].to_numpy().tolist() == [
        [old.name, "an out-of-date run stands in; pending"]
    ]


def test_a_run_made_in_jupyterlab_is_told_from_its_namesake(tmp_path):
    save_run(tmp_path, cells(0.2))
    save_run(tmp_path / "interactive", cells(0.4))
    assert collect(tmp_path).table[["setup", "run", "value"]].to_numpy().tolist() == [
        ["04_lexical, quick, in JupyterLab", "interactive/run-00", 0.4],
        ["04_lexical, quick", "run-00", 0.2],
    ]


@pytest.mark.parametrize(("other", "starts"), [("a/m", ["", ""]), ("a/n", ["n, ", "m, "])])
def test_the_values_of_a_sweep_are_labelled_and_in_order(other, starts, tmp_path):
    save_run(tmp_path, cells(0.16), notebook="mine", model="a/m", rank=16, fixed=1)
    save_run(tmp_path, cells(0.8), notebook="mine", model=other, rank=8, fixed=1)
    save_run(tmp_path, cells(0.5))
    found = collect(tmp_path)
    (own,) = found.by_notebook(without=found.of("04_lexical")).values()
    assert own.side_by_side()[["model", "value"]].to_numpy().tolist() == [
        [f"{starts[0]}rank=8", 0.8],
        [f"{starts[1]}rank=16", 0.16],
    ]


def test_a_newer_releases_folder_is_not_replaced(tmp_path):
    theirs, ours = save_run(tmp_path, cells(0.1)), save_run(tmp_path, cells(0.2))
    (theirs / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer ppce"):
        folders.publish(ours, theirs)


def test_a_repeated_row_counts_once_and_a_hole_has_no_mean(tmp_path):
    save_run(tmp_path, cells(0.1, tasks="ab"), facts={"finished": "2020"})
    save_run(tmp_path, cells(0.3, layers=(0, 1)), facts={"finished": "2021"})
    (setup,) = collect(tmp_path).setups
    assert setup.means[["layer", "value"]].to_numpy().tolist() == [[0, pytest.approx(0.2)]]
    assert setup.holes[["task", "layer"]].to_numpy().tolist() == [["b", 1]]


def test_tasks_that_were_run_more_fully_also_have_a_mean_of_their_own(tmp_path):
    for task, value in {"stsb": 0.2, "mrpc": 0.4}.items():
        save_run(tmp_path, cells(value, [task], layers=(0, 1)))
    (even,) = collect(tmp_path).setups
    assert even.with_fullest_tasks == [even]
    save_run(tmp_path, cells(0.9, ["rte"], layers=[1]))
    whole, part = collect(tmp_path).setups[0].with_fullest_tasks
    assert whole.profiles[0].curve("raw").to_dict() == pytest.approx({1: 0.5})
    assert part.profiles[0].curve("raw").to_dict() == pytest.approx({0: 0.3, 1: 0.3})
    assert part.label == "04_lexical, quick, only MRPC and STS-B"


def test_holms_correction_spans_the_runs_of_a_setup(tmp_path):
    for layer, p in enumerate([0.01, 0.02, 0.04]):
        rows = [
            cells(p, layers=[layer], variant="against-raw", metric=m)[0] for m in ("p", "p_holm")
        ]
        save_run(tmp_path, rows, notebook="05_glue")
    adjusted = collect(tmp_path).table.query("metric == 'p_holm'")
    assert adjusted["value"].tolist() == pytest.approx([0.03, 0.04, 0.04])


def test_a_corrected_p_with_no_plain_one_is_reported_as_it_is(tmp_path):
    rows = cells(0.3, variant="alpha-1-over-alpha-0", metric="p_holm")
    save_run(tmp_path, rows, notebook="18_probe_objective")
    assert collect(tmp_path).table[["metric", "value"]].to_numpy().tolist() == [["p_holm", 0.3]]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("results.csv", "model,task", "damaged, edited or gone"),
        ("run.json", "{", "damaged"),
        ("run.json", '{"format_version": 2}', "newer ppce"),
    ],
)
def test_a_damaged_or_newer_run_is_named(file, text, cause, tmp_path):
    (save_run(tmp_path, cells(0.1)) / file).write_text(text)
    with pytest.raises(InputError, match=f"{file}.*{cause}"):
        collect(tmp_path)


def test_a_fine_tuned_copy_is_told_from_a_stranger(tiny_model, tmp_path):
    import torch
    from transformers import AutoModel

    base = tiny_model("bert")
    copy = shutil.copytree(base, tmp_path / f"{'a' * len(str(base))}")
    model = AutoModel.from_pretrained(base).requires_grad_(False)
    for weights in model.parameters():
        weights += 0.02 * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0))
    model.save_pretrained(copy)
    stranger = tiny.save_model("bert", tmp_path / "stranger", seed=1)
    sources = {str(m): LazyEncoder(m).source for m in (copy, stranger, base)}
    assert fine_tuned_pairs(sources) == [(str(base), str(copy))]
    assert len(fine_tuned_pairs(sources, str(stranger))) == 2


@given(st.text())
def test_escaped_text_holds_no_command_of_its_own(text):
    rest = latex.escape(text)
    for replacement in sorted(latex._SPECIAL.values(), key=len, reverse=True):
        rest = rest.replace(replacement, "")
    assert not set(rest.replace("{}", "")) & set("\\{}$&#%_^~\n")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    lexical = sorted(paper.tasks() - set(GLUE))
    for model, (notebook, tasks) in product(
        (BERT, XLNET), (("04_lexical", lexical), ("05_glue", GLUE))
    ):
        rows = paper.values(model, tasks).drop(columns="table")
        save_run(out, rows, notebook=notebook, model=model, preset="paper")
    for seed in (0, 1):
        rows = cells(0.5 + seed / 10, HOSTILE, (0, 1)) + cells(0.4, HOSTILE, (0, 1), ["zscore"])
        save_run(out, rows[seed:], model="=<i>$m$", seed=seed, facts={"partial": ["<u>few"]})
    for rank in ("<b>$8", "a/16"):
        save_run(out, cells(0.5, layers=(0, 1)), notebook="mine", rank=rank)
    stating = {"findings": [{"topic": "Mine", "text": "It is <u>."}]}
    save_run(out, [], notebook="empty", facts=stating).rename(out / ODD_NAME)
    save_run(out, cells(0.5) + cells(0.6, metric="own"), preset="standard")  # An edited copy.
    for method, shares in {"raw": (0.75, 0.25), "zscore": (0.5, 0.5)}.items():
        rows = [cells(share, layers=[n], methods=[method])[0] for n, share in enumerate(shares)]
        rows = [row | {"metric": "salient_share"} for row in rows]
        rows += [row | {"variant": "adam-recipe", "train_seed": 0, "value": 0.5} for row in rows]
        save_run(out, rows + cells(0.9, layers=[None], methods=[method]), notebook="06_neurons")
    done = command("report", out, cwd=out)
    assert (done.returncode, done.stderr) == (0, "")
    return out


def test_the_papers_values_bear_out_its_claims_and_contrary_ones_do_not(report):
    page = BeautifulSoup((report / "report.html").read_text(), "html.parser")
    rows = page.find("summary", string="The verdicts.").parent.tbody.find_all("tr")
    verdicts = {}
    for row in rows:
        verdict, _, _, setup = (cell.text for cell in row.find_all("td"))
        verdicts[row.th.text, "paper" in setup] = verdict
    for claim in (
        "z-score helps lexical tasks.",
        "Higher layers gain most.",
        "SST-2 barely changes.",
    ):
        assert verdicts[claim, True] == "holds"
    assert verdicts["z-score helps lexical tasks.", False] == "does not hold"
    assert "over 858 cells, ours lie 0.000 from the paper's" in page.text
    assert "method and seed: 1." in page.text
    assert "0.550 ± 0.071" in page.text
    assert not page.select("u, script, link")
    assert all(tag.parent["class"] == ["reading"] for tag in page.select("b"))  # Topics alone.
    assert ODD_NAME in page.text
    assert all(word in page.text for word in [*HOSTILE, "=<i>$m$", "Partial data: <u>few"])


def test_any_notebooks_runs_are_drawn_and_no_section_is_empty(report):
    page = BeautifulSoup((report / "report.html").read_text(), "html.parser")
    assert "The results of m (mine, 2 setups)." in [image["alt"] for image in page.select("img")]
    assert "The results of empty hold no number" in page.text
    links = [link["href"] for link in page.select("nav a")]
    assert links == [f"#{heading['id']}" for heading in page.select("h2[id]")]
    held = base64.b64decode(page.select_one("a[download]")["href"].partition(",")[2])
    assert held == (report / "report.csv").read_bytes()
    headings = [heading.text for heading in page.select("h2")]
    assert "The paper's figures" in headings
    assert "Base and fine-tuned" not in headings


def test_a_probe_with_no_training_seed_is_judged_without_its_variants(report):
    page = BeautifulSoup((report / "report.html").read_text(), "html.parser")
    claim = page.find("th", string="z-score raises the last layer's share of salient neurons.")
    assert [cell.text for cell in claim.find_next_siblings()][:3] == [
        "holds",
        "rise > 0",
        "m 0.250",
    ]


@pytest.mark.slow
def test_in_jupyterlab_it_finds_the_work_done_there_and_each_cell_can_be_run_again(tmp_path):
    made = tmp_path / "outputs/interactive"
    save_run(made, cells(0.5, layers=(0, 1), methods=("raw", "zscore")))
    save_run(made, cells(0.1, layers=(0, 1)), notebook="03_normalization")
    (tmp_path / "notebooks").mkdir()
    node = nbformat.read(shipped_folder() / "90_summary.ipynb", as_version=4)
    code = {cell.id: cell.source for cell in node.cells if cell.cell_type == "code"}
    with live_kernel(tmp_path / "notebooks") as kernel:
        shown = {name: kernel.text(source, name) for name, source in code.items()}
        (file,) = made.glob("90_summary-*/report.tex")
        tables = file.read_text()
        for name in [*reversed(code), list(code)[-1]]:
            assert kernel.text(code[name], name) == shown[name]
    assert file.read_text() == tables
    assert "The results of m (03_normalization, quick, in JupyterLab)." in "".join(shown.values())
    assert "Figure 2, lexical tasks (04_lexical, quick, in JupyterLab)" in "".join(shown.values())


def test_the_csv_has_every_row_once_and_no_formula(report):
    table = read_results(report / "report.csv")
    assert len(table) == 858 + 468 + 39 + 4 + 2 + 10
    assert not table.duplicated(["setup", *KEY]).any()
    assert set(HOSTILE) < set(table["task"])
    as_saved = pd.read_csv(report / "report.csv", dtype=str, keep_default_na=False)
    assert not as_saved.stack().str.startswith("=").any()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_text_stays_text(report, tmp_path):
    flags = ["-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape"]
    done = subprocess.run(
        ["pdflatex", *flags, report / "report.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-1500:]
    text = subprocess.check_output(
        ["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True
    )
    assert all(word in text for word in [*HOSTILE[:4], "[U+94F6]"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_chromium_shows_it_with_no_outside_request(report, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    files = [f"--user-data-dir={tmp_path}", f"--log-net-log={tmp_path}/net.json"]
    done = subprocess.run(
        ["chromium", *(f"--{flag}" for flag in flags.split()), *files, "--enable-logging=stderr",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom", (report / "report.html").as_uri()],
        capture_output=True, text=True, timeout=120,
    )  # fmt: skip
    assert "<mfrac>" in done.stdout
    assert done.stdout.count('src="data:image/png') == len(list(report.glob("90_summary/*.png")))
    assert "CONSOLE" not in done.stderr  # Where a load that the page's policy stopped would show.
    events = json.loads((tmp_path / "net.json").read_text())["events"]
    initiators = {event.get("params", {}).get("initiator") for event in events}
    assert initiators <= {None, "not an origin"}  # The browser's own, and none of the page's.

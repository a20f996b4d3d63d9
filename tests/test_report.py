"""The report, from run folders that hold the paper's own values or made-up ones."""

import base64
import json
import os
import re
import shutil
import subprocess
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from ppce.cli.notebooks import shipped_folder
from ppce.data import glue, paper
from ppce.evaluation.results import KEY, read_results
from ppce.notebook.summary import latex
from tests.commands import command
from tests.kernels import live_kernel
from tests.runs import cells, chose, save_run

BERT, XLNET = "google-bert/bert-base-cased", "xlnet/xlnet-base-cased"
GLUE = ["sst2", "mnli", "qnli", "rte", "mrpc", "stsb"]
LEXICAL = list(
    pd.read_csv(Path(paper.__file__).parent / "reference/paper_lexical.csv").task.unique()
)
HOSTILE = ["<b>", "50%_x", "=1+1", "$a$ \\input{x} & [y] --", "银行é"]
ODD_NAME = '"><b>50%41 #run'
HOME, SECRET = "/home/a-user", "the patient has asked not to be named"
STORED_07 = Path(__file__).parents[1] / "outputs/reproduction/07_your_data-bert-base-cased"


@given(st.text())
def test_escaped_text_holds_no_command_of_its_own(text):
    rest = latex.escape(text)
    for replacement in sorted(latex._SPECIAL.values(), key=len, reverse=True):
        rest = rest.replace(replacement, "")
    assert not set(rest.replace("{}", "")) & set("\\{}$&#%_^~\n")


def save_the_papers_values(out):
    for model, (notebook, tasks) in product(
        (BERT, XLNET), (("04_lexical", LEXICAL), ("05_glue", GLUE))
    ):
        rows = paper.values(model, tasks).drop(columns="table")
        save_run(out, rows, notebook=notebook, model=model, preset="paper", attention=True)


def save_as_the_first_releases_did(out):
    """A run on the user's own model and file, with their paths and texts all over it."""
    model, findings = (
        f"{HOME}/models/best",
        [{"topic": "Best", "text": f"{HOME}/models/best wins."}],
    )
    given = {"model": model, "data": [f"{HOME}/notes.csv"], "text": SECRET}
    rows = cells(0.5, [f"{HOME}/other.csv"], (0, 1))
    folder = save_run(out, rows, notebook="07_your_data", facts={"findings": findings}, **given)
    save_run(out, rows, notebook="07_your_data", **given | {"text": "x"}, note=SECRET)
    save_run(out, rows, notebook="07_your_data", **given, note="short")
    node = nbformat.read(STORED_07 / "07_your_data.ipynb", 4)
    table = nbformat.v4.new_output(
        "display_data", {"text/html": f"<td>{SECRET}</td><td>{model}</td>"}
    )
    node.cells.append(nbformat.v4.new_code_cell(f"model = {model!r}", outputs=[table]))
    nbformat.write(node, folder / "07_your_data.ipynb")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    save_the_papers_values(out)
    save_as_the_first_releases_did(out)
    for seed in (0, 1):
        rows = cells(0.5 + seed / 10, HOSTILE, (0, 1)) + cells(0.4, HOSTILE, (0, 1), ["zscore"])
        save_run(out, rows[seed:], model="=<i>$m$", seed=seed, facts={"partial": ["<u>few"]})
        dev = cells(0.7, layers=(4, 6), split="dev", variant="linear", n=47)
        rows = dev + chose(layer=[4, 6][seed], score=[0.723, 0.767][seed], usual=0.767)
        how = {"validation": "Dev scores are from 5-fold cross-validation."}
        save_run(out, rows, notebook="seeded", seed=seed, facts=how)
    for rank in ("<b>$8", "a/16"):
        save_run(out, cells(0.5, layers=(0, 1)), notebook="mine", rank=rank)
    save_run(out, cells(0.7, layers=(0, 1)), notebook="mine", rank="a/16", model="tuned")
    stating = {"findings": [{"topic": "Mine", "text": "It is <u>."}]}
    save_run(out, [], notebook="empty", facts=stating).rename(out / ODD_NAME)
    save_run(out, [], notebook="empty", facts=stating, seed=1)
    save_run(
        out, cells(0.5) + cells(0.6, metric="own"), preset="standard", model=f"{HOME}/edit"
    )  # An edited copy.
    for method, shares in {"raw": (0.5, 0.25, 0.25), "zscore": (0.25, 0.25, 0.5)}.items():
        rows = [cells(share, layers=[n], methods=[method])[0] for n, share in enumerate(shares)]
        rows = [row | {"metric": "salient_share"} for row in rows]
        rows += [row | {"variant": "adam-recipe", "train_seed": 0, "value": 0.5} for row in rows]
        save_run(out, rows + cells(0.9, layers=[None], methods=[method]), notebook="06_neurons")
    (out / "90_summary").mkdir()
    (out / "90_summary/notes.md").write_text("mine")
    done = command("report", out, "-p", "base", "m", cwd=out)
    assert (done.returncode, done.stderr) == (0, "")
    return out


@pytest.fixture(scope="module")
def page(report):
    return BeautifulSoup((report / "report.html").read_text(), "html.parser")


def rows_under(page, caption):
    """The cells of each row of a table, by its first."""
    table = page.find("summary", string=lambda text: caption in text).parent
    rows = [[cell.text for cell in row.find_all(["th", "td"])] for row in table.select("tbody tr")]
    assert len({row[0] for row in rows}) == len(rows)
    return {row[0]: row[1:] for row in rows}


def test_each_claim_has_one_verdict_and_the_papers_values_bear_it_out(page):
    verdicts = rows_under(page, "The verdicts")
    for claim in (
        "z-score helps lexical tasks.",
        "Higher layers gain most.",
        "SST-2 barely changes.",
    ):
        assert verdicts[claim][0] == "holds"
    scores = paper.values(BERT, LEXICAL).groupby("method")["value"].mean()
    gain = f"{scores['zscore'] - scores['raw']:.3f}"
    assert gain in verdicts["z-score helps lexical tasks."]
    assert "The paper also has GPT-2 and RoBERTa." in page.text
    assert "On lexical tasks, a score is 0.000 from the paper's" in page.text
    assert page.find("math")


def test_the_papers_own_scores_lie_within_every_threshold(tmp_path):
    for model in (BERT, XLNET, "FacebookAI/roberta-base", "openai-community/gpt2"):
        for notebook, tasks in (("04_lexical", LEXICAL), ("05_glue", GLUE)):
            rows = paper.values(model, tasks).drop(columns="table")
            if len(rows):
                rows["method"] = rows["method"].replace("abtt-literal", "abtt")
                save_run(
                    tmp_path, rows, notebook=notebook, model=model, preset="paper", attention=True
                )
    assert command("report", tmp_path, cwd=tmp_path).returncode == 0
    page = BeautifulSoup((tmp_path / "report.html").read_text(), "html.parser")
    verdicts = rows_under(page, "The verdicts")
    assert len(verdicts) >= 9
    for claim, (_, test, *models) in verdicts.items():
        side, threshold = re.search(r"([<>]) (-?[\d.]+)", test).groups()
        values = [float(cell.partition(",")[0]) for cell in models if re.search(r"\d", cell)]
        assert values, claim
        assert all((value > float(threshold)) == (side == ">") for value in values), (claim, values)
    assert "The paper also has" not in page.text


def test_a_claim_about_glue_is_judged_on_the_papers_classifier_alone(tmp_path):
    def run(model, gains, task="stsb", p=0.5, learnt=0.0, layers=None, **given):
        rows, layers = [], layers or ([12] if task == "stsb" else [0, 6, 12])
        for seed, gain in enumerate(gains):
            cell = {"layers": layers, "train_seed": seed, "split": "test"}
            rows += cells(0.7, [task], **cell) + cells(
                0.7 + gain, [task], methods=["zscore"], **cell
            )
            rows += cells(p, [task], methods=["zscore"], variant="against-raw", metric="p", **cell)
            rows += cells(learnt, [task], variant="against-majority", metric="p", **cell)
        save_run(tmp_path, rows, notebook="05_glue", model=model, **{"epochs": 100} | given)

    run("a", [0.0, 0.0], attention=False)
    run("a", [0.1, 0.2], attention=True, hidden_size=128)
    run("a", [0.3, 0.4], p=0.001, attention=True, hidden_size=512)
    run("a", [0.9], attention=True)  # The largest, but one seed settles nothing.
    run("b", [0.0, -0.02], attention=True, missing="jiant")
    run("g", [0.0, -0.02], attention=True)
    run("h", [0.0, -0.02], attention=True, missing="jiant", hidden_size=256)
    run("c", [0.0, 0.1], attention=True)
    run("d", [0.1, 0.1], attention=True, epochs=4)
    run("e", [0.1], p=0.001, attention=True)
    run("f", [0.02, 0.02], attention=True)
    run("c", [0.0], "sst2", learnt=1.0)
    run("a", [0.02], "sst2", attention=False)
    run("b", [0.05], "sst2", p=0.001, attention=False, missing="jiant")
    run("d", [0.05], "sst2", p=0.001, attention=False, hidden_size=128)
    run("e", [0.0], "sst2", hidden_size=128)
    run("f", [0.0], "sst2")
    run("g", [0.0], "sst2", layers=[12])
    sample = SimpleNamespace(name="sst2", split=pd.Series(["train"] * 3000 + ["test"] * 872))
    run("h", [0.0], "sst2", facts={"partial": [f"SST-2 has {glue.why_partial(sample)}"]})
    assert command("report", tmp_path, cwd=tmp_path).returncode == 0
    page = BeautifulSoup((tmp_path / "report.html").read_text(), "html.parser")
    verdicts = rows_under(page, "The verdicts")
    verdict, _, *models = verdicts["On STS-B, z-score helps the last layer."]
    assert verdict == "mixed"
    assert dict(zip("abcdefgh", models, strict=True)) == {
        "a": "0.350",
        "b": "-0.010, fails",
        "c": "0.050, open",  # Its seeds disagree.
        "d": "open",  # Too few epochs.
        "e": "0.100, open",  # One seed.
        "f": "0.020, open",  # Not significant.
        "g": "-0.010, open",  # Not jiant's missing words.
        "h": "-0.010, open",  # A smaller classifier.
    }
    assert "The finding holds for a; it fails for b; it is open for c, d," in page.text
    verdict, _, *models = verdicts["SST-2 barely changes."]
    assert verdict == "mixed"
    assert dict(zip("abcdefgh", models, strict=True)) == {
        "a": "0.020, open",  # Not significant.
        "b": "0.050, fails",
        "c": "0.000, open",  # It learnt nothing.
        "d": "0.050, open",  # A smaller classifier, which can neither refute the claim
        "e": "0.000, open",  # nor bear it out.
        "f": "0.000",
        "g": "open",  # One layer, which says nothing of the mean over all.
        "h": "open",  # Part of the training set.
    }
    assert verdicts["z-score helps GLUE in middle and higher layers."][0] == "not settled"
    assert "from 0.70 to 1.05 in a," in page.text
    assert "+0.150 +0.100 to +0.200" in " ".join(page.text.split())


def test_a_claim_is_not_judged_on_the_lower_layers_alone(tmp_path):
    rows = paper.values(BERT, LEXICAL).drop(columns="table").query("layer < 4")
    facts = {"source": {"model": BERT, "depth": 12}}
    save_run(tmp_path, rows, notebook="04_lexical", model=BERT, facts=facts)
    assert command("report", tmp_path, cwd=tmp_path).returncode == 0
    assert "The verdicts, with" not in (tmp_path / "report.tex").read_text()


def test_a_probe_with_no_training_seed_is_judged_without_its_variants(page):
    verdicts = rows_under(page, "The verdicts")
    verdict, _, *values = verdicts["z-score raises the last layer's share of salient neurons."]
    assert (verdict, *filter(None, values)) == ("holds", "0.250")


def test_seeds_whose_best_layers_differ_are_each_named(page, report):
    (row,) = rows_under(page, "were chosen on dev").values()
    assert row[:5] == [
        "layer 4, raw (1 of 2 seeds); layer 6, raw (1 of 2 seeds)",
        "0.745 ± 0.031",
        "layer 6, raw",
        "0.767",
        "-0.022 ± 0.031",
    ]
    assert "layer 4, raw {(}1 of 2 seeds)" in (report / "report.tex").read_text()
    assert "on dev (n = 47)" in page.text
    caption = "chosen on dev. Dev scores are from 5-fold cross-validation. The gain is over"
    assert caption in (report / "report.tex").read_text()


def test_users_text_stays_text_and_a_finding_stands_once(page):
    assert not page.select("u, script, link")
    assert all(tag.parent["class"] == ["reading"] for tag in page.select("b"))  # Topics alone.
    assert all(word in page.text for word in [*HOSTILE, "=<i>$m$", "Partial data: <u>few"])
    assert page.text.count("It is <u>.") == 1
    assert "0.550 ± 0.071" in page.text


def test_it_holds_no_text_or_path_of_the_users(report):
    files = [*report.glob("report.*"), *report.glob("90_summary/*")]
    for private in (HOME, SECRET, str(report)):
        assert [file.name for file in files if private.encode() in file.read_bytes()] == []
    assert "/best wins." in (report / "report.html").read_text()


def test_the_users_files_stay_and_one_in_the_way_stops_it(report, tmp_path):
    assert (report / "90_summary/notes.md").read_text() == "mine"
    out = shutil.copytree(report, tmp_path / "paper")
    (out / "report.tex").write_text("my paper")
    before = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
    done = command("report", out, cwd=tmp_path)
    assert (done.returncode, "report.tex" in done.stderr) == (1, True)
    assert {file: file.read_bytes() for file in before} == before


def test_every_link_leads_somewhere_and_no_section_is_empty(page, report):
    links = [link["href"] for link in page.select("a:not([download])")]
    assert links == [f"#{heading['id']}" for heading in page.select("h2[id]")]
    held = base64.b64decode(page.select_one("a[download]")["href"].partition(",")[2])
    assert held == (report / "report.csv").read_bytes()
    headings = [heading.text for heading in page.select("h2")]
    assert "The paper's figures" in headings
    assert (report / "90_summary/mine.pdf").exists()


def test_a_fine_tuned_model_is_set_against_its_base(page):
    table = page.find("summary", string=lambda text: "Accuracy less that of m" in text)
    assert [cell.text for cell in table.parent.select("td")][::3] == ["0.200", "0.200"]


@pytest.mark.slow
def test_in_jupyterlab_it_finds_the_work_done_there_and_another_classifier_settles_nothing(
    tmp_path,
):
    made = tmp_path / "outputs/interactive"
    rows = cells(0.5, ["sst2"], (0, 1)) + cells(0.7, ["sst2"], (0, 1), ["zscore"])
    save_run(made, rows, notebook="05_glue", attention=False)
    few_rows = {"partial": ["sst2 was trained on 3,000 of its examples"]}
    save_run(made, rows, notebook="05_glue", attention=True, facts=few_rows)
    save_run(made, cells(0.1, layers=[None]), notebook="03_normalization")
    (tmp_path / "notebooks").mkdir()
    node = nbformat.read(shipped_folder() / "90_summary.ipynb", as_version=4)
    with live_kernel(tmp_path / "notebooks") as kernel:
        code = (cell for cell in node.cells if cell.cell_type == "code")
        shown = "".join(kernel.text(cell.source, cell.id) for cell in code)
    (file,) = made.glob("90_summary-*/report.tex")
    assert "SST-2 barely changes. & not settled" in file.read_text()
    assert "from “03_normalization”" in shown


def test_the_csv_has_every_row_once_and_no_formula(report):
    table = read_results(report / "report.csv")
    assert len(table) == 858 + 468 + 6 + 39 + 12 + 6 + 2 + 14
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
    too_wide = re.findall(rb"Overfull \\hbox \((\d+)", done.stdout)
    assert max(map(int, too_wide), default=0) < 10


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

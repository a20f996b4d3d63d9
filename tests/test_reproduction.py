"""The published reproduction: whole, safe to share, and what the docs say that it is."""

import re
from pathlib import Path

import pandas as pd
import pytest

from ppce.data import paper
from ppce.runs import folders
from ppce.runs.sweeps.grid import read_grid

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "outputs/reproduction"
PAGE = ROOT / "docs/reproduction.md"
RUNS = folders.finished_runs(PUBLISHED)
MODELS = {"bert-base-cased": "BERT", "roberta-base": "RoBERTa", "gpt2": "GPT-2"}


def table_rows(text):
    """The cells of each row of a page's tables, without their markup."""
    return [
        [cell.strip(" *`") for cell in line.strip("|").split("|")]
        for line in text.splitlines()
        if line.startswith("| ")
    ]


def printed(value):
    return f"{value:z.3f}".replace("0.", ".", 1)


@pytest.fixture(scope="module")
def report():
    rows = pd.read_csv(PUBLISHED / "report.csv", low_memory=False)
    return rows.assign(model=rows["model"].str.rpartition("/")[2])


def test_every_published_run_is_one_of_the_grid():
    planned = {run.name for run in read_grid(PUBLISHED / "grid.yaml").runs}
    assert RUNS
    assert {folder.name for folder in RUNS} <= planned


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_run_is_unedited_rendered_and_in_the_report(folder, report):
    record = folders.read_record(folder)
    assert folders.results_sha256(folder) == record["results_sha256"]
    assert (folder / f"{record['notebook']}.html").is_file()
    own = pd.read_csv(folder / folders.RESULTS)["value"]
    reported = report.loc[report["run"] == folder.name, "value"]
    assert reported.to_numpy() == pytest.approx(own.to_numpy(), nan_ok=True)


def test_it_is_small_and_names_no_folder_or_mailbox():
    texts = [PUBLISHED / "report.csv", *PUBLISHED.glob("*/results.csv")]
    texts += [file for kind in ("ipynb", "html", "json") for file in PUBLISHED.rglob(f"*.{kind}")]
    figures = [file for kind in ("png", "pdf") for file in PUBLISHED.rglob(f"*.{kind}")]
    assert sum(file.stat().st_size for file in texts + figures) < 25_000_000
    private = re.compile(r"[\s\"'>=]/(?:home|Users|root|work|tmp)/\S{,40}|@[a-z]+\.(?:com|org|edu)")
    assert {file.name: found for file in texts if (found := private.findall(file.read_text()))} == {}


def test_the_docs_verdicts_are_the_reports():
    page = (PUBLISHED / "90_summary/90_summary.html").read_text()
    judged = re.findall(
        r"<th>([^<]+)</th>\s*<td>(holds|mixed|does not hold)</td>\s*<td>.*?</td>\s*<td>(.*?)</td>",
        page,
    )
    documented = {row[0]: row for row in table_rows(PAGE.read_text())}
    assert judged
    for claim, verdict, measured in judged:
        row = documented[claim]
        assert row[-1] == verdict, claim
        for model, value in re.findall(r"([\w-]+) (-?[\d,.]+)", measured):
            cell = row[2 + list(MODELS).index(model)]
            decimals = len(cell.partition(".")[2])
            number, exact = (float(text.replace(",", "")) for text in (cell, value))
            assert number == round(exact, decimals), (claim, model)


def test_the_docs_lexical_means_are_the_runs(report):
    lexical = report[report["notebook"] == "04_lexical"]
    means = lexical.pivot_table("value", ["model", "method"], "layer")
    documented = table_rows(PAGE.read_text())
    for model, name in MODELS.items():
        for method in ("raw", "zscore", "abtt"):
            assert [name, method, *map(printed, means.loc[(model, method), [0, 4, 8, 11, 12]])] in (
                [cell.split(" (")[0] for cell in row] for row in documented
            )


def test_bert_is_close_to_the_papers_tables_where_they_are_comparable(report):
    tasks = ["men", "ws353", "ws353-rel", "ws353-sim", "simlex999", "rw", "rg65", "msr"]
    ours = report.query("notebook == '04_lexical' and model == 'bert-base-cased'")
    both = ours.merge(paper.values("bert-base-cased", tasks), on=["task", "layer", "method"])
    assert len(both) == len(tasks) * 13 * 3
    assert (both["value_x"] - both["value_y"]).abs().mean() < 0.03

"""The published reproduction: whole, safe to share, and what the docs say that it is."""

import re
from pathlib import Path

import pytest

from ppce.cli.sweeps.grid import read_grid
from ppce.data import paper
from ppce.evaluation.results import KEY, read_results
from ppce.notebook import folders

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "outputs/reproduction"
PAGE = ROOT / "docs/reproduction.md"
README = " ".join((ROOT / "README.md").read_text().split())
RUNS = folders.finished_runs(PUBLISHED)
MODELS = {"bert-base-cased": "BERT", "roberta-base": "RoBERTa", "gpt2": "GPT-2"}


def table_rows(text):
    """The cells of each row of a page's tables, without their markup."""
    return [
        [re.sub(r"[*`]", "", cell).strip() for cell in line.strip("|").split("|")]
        for line in text.splitlines()
        if line.startswith("| ")
    ]


def printed(value, decimals=3):
    return f"{value:z.{decimals}f}".replace("0.", ".", 1)


@pytest.fixture(scope="module")
def report():
    return read_results(PUBLISHED / "report.csv")


@pytest.fixture(scope="module")
def lexical(report):
    rows = report[report["notebook"] == "04_lexical"]
    return rows.assign(model=rows["model"].str.rpartition("/")[2])


def test_the_published_runs_are_the_grids():
    """A folder's name changes when its notebook gains a parameter, so the records are compared."""

    def folders_of(run):
        wanted = {name: run.settings.as_json()[name] for name in ("model", *run.parameters)}
        return [
            folder
            for folder in RUNS
            if (record := folders.read_record(folder))["notebook"] == run.notebook.name
            and wanted.items() <= ({"sampling": "uniform"} | record["parameters"]).items()
        ]

    made = [folders_of(run) for run in read_grid(PUBLISHED / "grid.yaml").runs]
    assert sorted(made) == [[folder] for folder in sorted(RUNS)]


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_run_is_unedited_rendered_and_in_the_report(folder, report):
    record = folders.read_record(folder)
    assert folders.results_sha256(folder) == record["results_sha256"]
    assert (folder / f"{record['notebook']}.html").is_file()
    own = read_results(folder / folders.RESULTS)
    both = own.merge(report[report["run"] == folder.name], on=KEY, how="left")
    assert list(both["value_y"]) == pytest.approx(list(both["value_x"]), nan_ok=True)


def test_it_is_small_and_names_no_folder_or_mailbox():
    texts = [PUBLISHED / "report.csv", *PUBLISHED.glob("*/results.csv")]
    texts += [file for kind in ("ipynb", "html", "json") for file in PUBLISHED.rglob(f"*.{kind}")]
    figures = [file for kind in ("png", "pdf") for file in PUBLISHED.rglob(f"*.{kind}")]
    assert sum(file.stat().st_size for file in texts + figures) < 30_000_000
    private = re.compile(r"[\s\"'>=]/(?:home|Users|root|work|tmp)/\S{,40}|@[a-z]+\.(?:com|org|edu)")
    assert {
        file.name: found for file in texts if (found := private.findall(file.read_text()))
    } == {}


def test_the_docs_verdicts_are_the_reports():
    page = (PUBLISHED / "report.html").read_text()
    judged = re.findall(
        r"<th>([^<]+)</th>\s*<td>(holds|mixed|does not hold)</td>\s*<td>.*?</td>\s*<td>(.*?)</td>",
        page,
    )
    documented = {row[0]: row for row in table_rows(PAGE.read_text())}
    assert judged
    for claim, verdict, measured in judged:
        row = documented[claim]
        assert row[-1] == verdict, claim
        values = dict(re.findall(r"([\w-]+) (-?[\d,.]+)", measured))
        assert values.keys() == MODELS.keys(), claim
        for model, value in values.items():
            cell = row[2 + list(MODELS).index(model)]
            decimals = len(cell.partition(".")[2])
            number, exact = (float(text.replace(",", "")) for text in (cell, value))
            assert number == round(exact, decimals), (claim, model)


def test_the_docs_lexical_means_are_the_runs(lexical):
    means = lexical.pivot_table("value", ["model", "method"], "layer")
    documented = table_rows(PAGE.read_text())
    for model, name in MODELS.items():
        for method in ("raw", "zscore", "abtt"):
            assert [name, method, *map(printed, means.loc[(model, method), [0, 4, 8, 11, 12]])] in (
                [cell.split(" (")[0] for cell in row] for row in documented
            )


def test_the_readmes_gains_are_the_runs(lexical):
    last = lexical.query("layer == 12").pivot_table("value", "model", "method")
    for model, name in MODELS.items():
        raw, zscore = (printed(last.loc[model, method], 2) for method in ("raw", "zscore"))
        assert f"from {raw} to {zscore} in {name}" in README


def test_the_readmes_distances_from_the_paper_are_the_runs(lexical):
    ours = lexical.query("model == 'bert-base-cased'")
    theirs = paper.values("bert-base-cased", ours["task"].unique())
    both = ours.merge(theirs, on=["task", "layer", "method"])
    assert len(both) == 11 * 13 * 3
    distance = (both["value_x"] - both["value_y"]).abs()
    on_eight = distance[~both["task"].isin(["google", "semeval2012", "mturk287"])]
    assert on_eight.mean() < 0.03
    assert f"{printed(distance.mean())} from the paper's" in README
    assert f"{printed(on_eight.mean())} on the closest eight" in README


def test_the_docs_glue_scores_are_the_runs_and_the_papers(report):
    scores = report.query("notebook == '05_glue' and split == 'test' and variant == ''")
    documented = table_rows(PAGE.read_text())
    assert scores["model"].nunique() == len(MODELS)
    for (model, method), own in scores.groupby(["model", "method"]):
        theirs = paper.values(model, ["stsb", "mrpc"], methods=[method])
        both = own.merge(theirs, on=["task", "layer", "method"])
        both = both.sort_values(["task", "layer"], ascending=[False, True])
        cells = [f"{printed(row.value_x)} ({printed(row.value_y)})" for row in both.itertuples()]
        assert [MODELS[model.rpartition("/")[2]], method, *cells] in documented

"""The published reproduction: whole, safe to share, and what the docs say that it is."""

import re
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup

from ppce.cli.sweeps.grid import read_grid
from ppce.data import paper
from ppce.evaluation.results import KEY, read_results
from ppce.notebook import folders
from tests.kernels import live_kernel

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "outputs/reproduction"
FOLLOW_UPS = PUBLISHED / "follow-ups"
STATIC = PUBLISHED / "static"
PAGE = ROOT / "docs/reproduction.md"
README = " ".join((ROOT / "README.md").read_text().split())
RUNS = folders.finished_runs(PUBLISHED)
MODELS = {"bert-base-cased": "BERT", "roberta-base": "RoBERTa", "gpt2": "GPT-2"}
NEWER = {
    "bert-base-cased": "BERT",
    "ModernBERT-base": "ModernBERT",
    "SmolLM2-135M-Instruct": "SmolLM2",
    "pythia-160m": "Pythia",
}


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


@pytest.mark.parametrize("folder", [PUBLISHED, FOLLOW_UPS, STATIC], ids=lambda folder: folder.name)
def test_the_published_runs_are_the_grids(folder):
    planned = read_grid(folder / "grid.yaml").runs
    made = folders.finished_runs(folder)
    assert sorted(run.name for run in planned) == sorted(one.name for one in made)
    for run in planned:
        record = folders.read_record(folder / run.name)
        wanted = {name: run.settings.as_json()[name] for name in ("model", *run.parameters)}
        # Runs from before these parameters were uniform, and read a file with that many rows.
        earlier = {"sampling": "uniform", "training_rows": wanted.get("training_rows")}
        assert wanted.items() <= (earlier | record["parameters"]).items()
        assert folders.results_sha256(folder / run.name) == record["results_sha256"]
        assert (folder / run.name / f"{run.notebook.name}.ipynb").is_file()


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_run_is_in_the_report(folder, report):
    own = read_results(folder / folders.RESULTS)
    both = own.merge(report[report["run"] == folder.name], on=KEY, how="left")
    assert list(both["value_y"]) == pytest.approx(list(both["value_x"]), nan_ok=True)


def test_the_published_notebooks_links_lead_to_files():
    links = [
        file.parent / target
        for file in PUBLISHED.rglob("*.ipynb")
        for target in re.findall(r"\]\((\.\./[^)#]+)", file.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_it_is_small_and_names_no_folder_or_mailbox():
    texts = [PUBLISHED / "report.csv", *PUBLISHED.rglob("results.csv")]
    texts += [file for kind in ("ipynb", "html", "json") for file in PUBLISHED.rglob(f"*.{kind}")]
    figures = [file for kind in ("png", "pdf") for file in PUBLISHED.rglob(f"*.{kind}")]
    assert sum(file.stat().st_size for file in texts + figures) < 30_000_000
    private = re.compile(r"[\s\"'>=]/(?:home|Users|root|work|tmp)/\S{,40}|@[a-z]+\.(?:com|org|edu)")
    assert {
        file.name: found for file in texts if (found := private.findall(file.read_text()))
    } == {}


def test_the_docs_verdicts_are_the_reports():
    page = BeautifulSoup((PUBLISHED / "report.html").read_text(), "html.parser")
    table = page.find("summary", string=lambda text: text.startswith("The verdicts")).parent
    header, *judged = ([cell.text for cell in row.select("th, td")] for row in table.select("tr"))
    section = PAGE.read_text().partition("## The claims")[2].partition("\n## ")[0]
    measured = [dict(zip(header, row, strict=True)) for row in judged if row[-1] != "open"]
    assert f"The report's {len(judged) - len(measured)} other claims" in section
    assert {row[1] for row in judged if row[-1] == "open"} == {"not settled"}
    for (claim, _, *cells, verdict), row in zip(table_rows(section)[1:], measured, strict=True):
        assert (claim, verdict) == (row["claim"], row["verdict"])
        for cell, model in zip(cells, MODELS, strict=True):
            (said, _, kind), (exact, _, outcome) = cell.partition(", "), row[model].partition(", ")
            number, exact = (float(text.replace(",", "")) for text in (said, exact))
            assert (number, kind) == (round(exact, len(said.partition(".")[2])), outcome), claim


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


def follow_up(name):
    return read_results(FOLLOW_UPS / name / folders.RESULTS).query("variant == ''")


def test_the_distances_from_the_paper_are_the_runs(lexical):
    runs = [lexical.query("model == 'bert-base-cased'")]
    runs += [
        follow_up(f"04_lexical-bert-base-cased-lowercase=True-missing={rule}")
        for rule in ("skip", "mean")
    ]
    distances = []
    for ours in runs:
        theirs = paper.values("bert-base-cased", ours["task"].unique())
        both = ours.merge(theirs, on=["task", "layer", "method"])
        assert len(both) == 11 * 13 * 3
        by_task = (both["value_x"] - both["value_y"]).abs().groupby(both["task"]).mean()
        distances.append(printed(by_task.mean()))
    said = "{} from the paper's, {} with its rule for case, and {} with both".format(*distances)
    assert said in PAGE.read_text()
    assert f"{distances[-1]} from the paper's" in README


@pytest.mark.parametrize(
    ("on", "notebook", "split"),
    [("Words", "04_lexical", "split != 'dev'"), ("Sentences", "08_sentences", "split == 'dev'")],
)
def test_the_docs_scores_of_newer_models_are_the_runs(on, notebook, split):
    documented = table_rows(PAGE.read_text())
    for model, name in NEWER.items():
        rows = follow_up(f"{notebook}-{model}").query(split)
        means = rows.pivot_table("value", "layer", "method")
        last = [printed(means[method].iloc[-1]) for method in ("raw", "zscore", "abtt")]
        best = [f"{printed(means[m].max())} ({means[m].idxmax()})" for m in ("raw", "zscore")]
        assert [on, name, *last, *best] in documented


@pytest.mark.parametrize("model", ["gpt2", "all-MiniLM-L6-v2"])
def test_the_docs_sentence_scores_are_the_runs(model):
    run = f"08_sentences-{model}"
    rows = read_results(PUBLISHED / run / folders.RESULTS).query("task == 'mean of tasks'")
    means = rows.set_index("variant")["value"][["usual", "", "best, fitted on the corpus"]]
    [row] = [row for row in table_rows((ROOT / "docs/sentences.md").read_text()) if run in row[0]]
    assert [row[1], *row[3:]] == [f"{100 * mean:.2f}" for mean in means]


def test_the_follow_ups_notebook_shows_what_running_it_gives():
    def tables(outputs):
        return [one["data"]["text/plain"] for one in outputs if "text/html" in one.get("data", {})]

    node = nbformat.read(FOLLOW_UPS / "answers.ipynb", 4)
    cells = [cell for cell in node.cells if cell.cell_type == "code"]
    with live_kernel(FOLLOW_UPS) as kernel:
        now = [output for cell in cells for output in kernel.run(cell.source, cell.id)]
    assert not [output for output in now if "traceback" in output]
    assert tables(now) == tables(output for cell in cells for output in cell.outputs) != []


@pytest.mark.parametrize(
    "run", sorted(PUBLISHED.glob("05_glue-*-tasks=stsb-*")), ids=lambda folder: folder.name
)
def test_the_docs_scores_on_stsb_are_the_runs(run):
    given = folders.read_record(run)["parameters"]
    rows = read_results(run / folders.RESULTS).query("split == 'test'")
    by_seed = rows.query("variant == ''").pivot_table("value", "train_seed", "method")
    gain = by_seed["zscore"] - by_seed["raw"]
    name = MODELS[given["model"].partition("/")[2]]
    classifier = "attention" if given["attention"] else "no attention"
    classifier += ", jiant's rule" * (given["missing"] == "jiant")
    classifier += ", larger" * (given["hidden_size"] > 128)
    means = map(printed, [*by_seed[["raw", "zscore"]].mean(), gain.mean()])
    spread = f"{printed(gain.min())} to {printed(gain.max())}" if len(gain) > 1 else ""
    clear = gain[rows.query("metric == 'p'").set_index("train_seed")["value"] < 0.05]
    significant = f"{len(clear)} of {len(gain)}" + ", a loss" * bool((clear < 0).any())
    documented = table_rows(PAGE.read_text())
    assert [name, classifier, *means, spread, significant] in documented
    theirs = paper.values(given["model"], ["stsb"]).query("layer == 12").set_index("method")
    raw, zscore = theirs["value"][["raw", "zscore"]]
    assert [name, "the paper's", *map(printed, [raw, zscore, zscore - raw]), "", ""] in documented


def test_the_docs_scores_on_sst2_are_the_runs():
    said, theirs, significant = " ".join(PAGE.read_text().split()), [], []
    for model, name in MODELS.items():
        run = PUBLISHED / f"05_glue-{model}-tasks=sst2"
        rows = read_results(run / folders.RESULTS).query("split == 'test'")
        raw, zscore = rows.query("variant == ''").set_index("method")["value"][["raw", "zscore"]]
        assert f"from {printed(raw)} to {printed(zscore)} in {name}" in said
        assert "train.tsv" in folders.read_record(run)["tasks"]["sst2"]
        last = paper.values(rows["model"].iloc[0], ["sst2"]).query("layer == 12")
        theirs.append(last.set_index("method")["value"][["raw", "zscore"]].diff().iloc[-1])
        significant += [name] * int(rows.query("metric == 'p_holm'")["value"].item() < 0.05)
    assert "The paper has gains of {}, {} and {}.".format(*map(printed, theirs)) in said
    assert f"Only {' and '.join(significant)}'s change is significant" in said


def test_the_docs_table_of_neurons_is_the_runs():
    def cell(model, metric, variant):
        rows = read_results(PUBLISHED / f"06_neurons-{model}" / folders.RESULTS)
        rows = rows[(rows["metric"] == metric) & (rows["variant"] == variant)]
        if metric == "accuracy":
            values = rows.query("split == 'test'").groupby("method")["value"].mean()
            return ", ".join(map(printed, values))
        values = rows.query("layer == 12").groupby("method")["value"].mean()
        return ", ".join(f"{share:.1%}" for share in values)

    lines = [
        line
        for whole, prefix in [("", ""), ("adam-all", "adam-")]
        for line in [
            ("accuracy", whole),
            ("salient_share", whole),
            ("accuracy", f"{prefix}top-zeroed"),
            ("accuracy", f"{prefix}random-zeroed"),
        ]
    ]
    documented = table_rows(PAGE.read_text().partition("## Neurons")[2])[1 : 1 + len(lines)]
    expected = [[cell(model, *line) for model in MODELS] for line in lines]
    assert [row[1:] for row in documented] == expected


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        ("untouched", "Untouched"),
        ("alpha-0", "Fine-tuned without the probe"),
        ("alpha-1", "Fine-tuned with the probe"),
    ],
)
def test_the_docs_scores_after_fine_tuning_are_the_runs(variant, name):
    rows = read_results(PUBLISHED / "18_probe_objective-bert-base-cased" / folders.RESULTS)
    scores = rows.query("variant == @variant and method == 'raw'").set_index("task")["value"]
    accuracies = map(printed, scores[["dependency-label", "sst2-sample"]])
    row = [name, *accuracies, f"{scores['language-model']:.3f}"]
    assert row in table_rows((ROOT / "docs/results.md").read_text())


def test_the_docs_costs_of_erasing_are_the_runs():
    rows = read_results(PUBLISHED / "20_interventions-bert-base-cased" / folders.RESULTS)
    rises = (
        rows.query("metric == 'loss_rise'").set_index(["method", "variant", "layer"]).sort_index()
    )
    documented = table_rows((ROOT / "docs/interventions.md").read_text())
    for layer in (0, 4, 8, 12):
        costs = (printed(rises["value"][method, "", layer], 2) for method in ("leace", "random"))
        gap = rises.loc[("leace", "over-random", layer), ["value", "ci_low", "ci_high"]]
        assert [
            str(layer),
            *costs,
            "{} [{}, {}]".format(*(printed(x, 2) for x in gap)),
        ] in documented


@pytest.mark.parametrize(
    ("run", "variant"),
    [
        *(("all-MiniLM-L6-v2-sentences=100000", one) for one in ("", "Model2Vec", "WordLlama")),
        ("paraphrase-MiniLM-L6-v2-sentences=300000", ""),
    ],
)
def test_the_docs_static_scores_are_the_runs(run, variant):
    rows = read_results(STATIC / f"10_static-{run}" / folders.RESULTS)
    rows = rows.query("split == 'test' and variant == @variant and ci_low.notna()")
    tasks = "the mean of 7 tasks,cranfield,banking77,men,ws353,simlex999,rw,google".split(",")  # noqa: SIM905
    scores = [f"{100 * value:.1f}" for value in rows.set_index("task")["value"][tasks]]
    assert scores in [row[1:] for row in table_rows((ROOT / "docs/static.md").read_text())]

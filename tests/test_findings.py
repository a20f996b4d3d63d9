"""What a page says first: the best layer and method, and the numbers behind a figure."""

import tempfile
from itertools import product
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import ppce
from ppce.cli.pages import notebook_page
from ppce.notebook import collect
from ppce.notebook.figure_numbers import tables_of
from tests.runs import cells, save_run


def scored(value, layer, method="raw", *, task="stsb", within=0.01, **more):
    return cells(
        value, [task], [layer], [method], ci_low=value - within, ci_high=value + within, **more
    )


def said(out):
    return dict(collect(out).lead().paragraphs)


@settings(max_examples=8)
@given(st.permutations(range(24)))
def test_dev_chooses_and_test_scores(order):
    grid = list(product(["dev", "test"], "ab", [0, 1, 2], ["raw", "zscore"]))
    value = {cell: 2.0**rank / 2**24 for cell, rank in zip(grid, order, strict=True)}
    rows = [cells(v, [task], [n], [m], split=split)[0] for (split, task, n, m), v in value.items()]

    def mean(split, *choice):
        return (value[split, "a", *choice] + value[split, "b", *choice]) / 2

    with tempfile.TemporaryDirectory() as out:
        save_run(Path(out), rows)
        (choice,) = collect(out).setups[0].choices
    best = max(mean("dev", *one) for one in product([0, 1, 2], ["raw", "zscore"]))
    assert mean("dev", choice.layer, choice.method) == pytest.approx(best, abs=1e-6)
    gain = mean("test", choice.layer, choice.method) - mean("test", 2, "raw")
    assert choice.gain == pytest.approx(gain, abs=1e-6)


@pytest.mark.parametrize(
    ("within", "verdict"),
    [(0.01, "and beyond noise"), (0.2, "but that may be noise"), (np.nan, "with no interval")],
)
def test_the_lead_names_model_task_layer_method_gain_and_caveat(within, verdict, tmp_path):
    rows = scored(0.5, 2, within=within) + scored(0.8, 1, "abtt+zscore", within=within)
    save_run(tmp_path, rows, model="owner/bert", facts={"partial": ["few pairs"]})
    lead = said(tmp_path)
    assert lead["On STS-B"].startswith(
        "For bert, layer 1 with all-but-the-top + z-score is best (accuracy 0.800): 0.300 better "
        f"than the raw last layer, {verdict}"
    )
    assert "few pairs" in lead["Caveat"]
    assert "chosen on the items that score them" in lead["Caveat"]


def test_a_choice_that_fails_on_test_says_so_and_so_does_partial_data(tmp_path):
    dev = scored(0.9, 0, split="dev") + scored(0.8, 1, split="dev", partial=True)
    save_run(tmp_path, dev + scored(0.6, 0, split="test") + scored(0.7, 1, split="test"))
    assert list(said(tmp_path).values()) == [
        "For m, layer 0 with no post-processing is best on dev, but does not beat the raw last "
        "layer (test accuracy 0.600 against 0.700).",
        "The data is partial: the scores on STS-B rest on a part of the data.",
    ]


def test_the_lowest_error_wins_and_a_shallow_run_claims_no_last_layer(tmp_path):
    rows = scored(3, 0, metric="rmse") + scored(5, 4, metric="rmse")
    save_run(tmp_path, rows, facts={"source": {"model": "m", "depth": 12}})
    assert "(RMSE 3.000): 2.000 better than raw layer 4" in said(tmp_path)["On STS-B"]


def test_a_gain_that_one_seed_lacks_may_be_noise(tmp_path):
    for seed, value in enumerate([0.9, 0.5]):
        save_run(tmp_path, scored(value, 0) + scored(0.5, 1), seed=seed)
    assert "0.200 better than the raw last layer, but that may be" in said(tmp_path)["On STS-B"]


def test_a_sweep_of_the_users_own_leads_with_its_best_setting(tmp_path):
    for seed in range(4):
        save_run(tmp_path, scored(0.9, 0, task="men") + scored(0.1, 1, task="men"), seed=seed)
    for rank, value in {2: 0.6, 8: 0.8, 32: 0.795}.items():
        save_run(tmp_path, scored(value, 0) + scored(0.5, 1), notebook="mine", rank=rank)
    topic, text = collect(tmp_path).lead().paragraphs[0]
    assert topic == "On STS-B"
    assert text.startswith("Of 3 settings of m, rank=8 is best. For m with rank=8, layer 0")
    assert text.endswith("rank=32, has 0.795, which is within noise of that.")


def test_a_notebook_does_not_lead_for_being_cut_into_more_runs(tmp_path):
    for task in ("stsb", "mrpc", "rte"):
        save_run(
            tmp_path, scored(0.9, 0, task=task) + scored(0.1, 1, task=task), notebook="05_glue"
        )
    for model in "ab":
        save_run(tmp_path, scored(0.9, 0, task="men") + scored(0.1, 1, task="men"), model=model)
    assert collect(tmp_path).lead().points[0].notebook == "04_lexical"


def probed(signal, seed=0):
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    noise = rng.normal(size=(2, 400, 5))
    states = ppce.States.of({0: noise[0] + signal * labels[:, None], 1: noise[1]})
    return ppce.probe(states, labels, seed=seed)


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_choice_of_ppce_probe_is_its_own_with_the_mean_over_seeds(seeds, tmp_path):
    tables = [probed(1.5, seed) for seed in range(seeds)]
    for seed, table in enumerate(tables):
        save_run(tmp_path, table, seed=seed)
    (choice,) = collect(tmp_path).setups[0].choices
    gains = pd.concat(tables).query("variant == 'over-raw-last-layer' and metric == 'gain'")
    assert (choice.layer, choice.is_clear) == (0, True)
    assert choice.gain == pytest.approx(gains["value"].mean())
    assert ("means over 3 seeds" in choice.in_words("m")) == (seeds == 3)
    assert "same answer" not in choice.in_words("m")


def test_a_probe_at_chance_is_called_so_and_a_table_without_its_tests_has_no_choice(tmp_path):
    table = probed(0)
    save_run(tmp_path / "whole", table)
    save_run(tmp_path / "edited", table.query("metric != 'p'"))
    assert "not clearly better than always giving" in "".join(said(tmp_path / "whole").values())
    assert said(tmp_path / "edited") == {}


def test_other_labels_are_no_rival_settings(tmp_path):
    for column in ("verdict", "topic"):
        save_run(tmp_path, scored(0.9, 0) + scored(0.5, 1), notebook="mine", label_column=column)
    assert [len(point.choices) for point in collect(tmp_path).lead().points] == [1, 1]


def test_cells_are_compared_on_the_seeds_that_all_have(tmp_path):
    save_run(tmp_path, scored(0.52, 1) + scored(0.5, 2), seed=0)
    save_run(tmp_path, scored(0.7, 2), seed=1)
    (choice,) = collect(tmp_path).setups[0].choices
    assert (choice.layer, choice.gain) == (1, pytest.approx(0.02))


def test_a_runs_page_opens_with_its_findings_and_its_headline_figure(tmp_path):
    def figure(alt, **more):
        metadata = {"image/png": {"alt": alt, **more}}
        picture = nbformat.v4.new_output("display_data", {"image/png": "AA=="}, metadata=metadata)
        return nbformat.v4.new_code_cell("draw()", outputs=[picture])

    opening = nbformat.v4.new_markdown_cell("# Why?\n\nSee [it](../docs/api.md#a).\n\n## How")
    node = nbformat.v4.new_notebook(cells=[opening, figure("toy"), figure("main", headline=True)])
    findings = [{"topic": "<i>", "text": "It is <u>."}]
    folder = save_run(tmp_path, cells(0.5), facts={"findings": findings})
    page = BeautifulSoup(notebook_page(node, "mine", folder), "html.parser")
    assert [tag.text for tag in page.select("h1, p")[:3]] == [
        "Why?",
        "We studied m.",
        "<i>. It is <u>.",
    ]
    assert [image["alt"] for image in page.select("img")] == ["main", "toy", "main"]
    assert [link["href"][:13] for link in page.select("a")] == ["data:text/csv", "#section-1"]
    assert len(page.select("details.code:not([open])")) == 2


def test_a_figures_numbers_are_those_that_it_draws():
    rows = scored(0.2, 0) + scored(0.4, 7) + scored(0.6, 0, "zscore") + scored(0.8, 7, "zscore")
    ((_, lines),) = tables_of(ppce.plot(ppce.results_table(rows, model="m", metric="accuracy")))
    assert lines.to_dict() == {"raw": {"0": 0.2, "7": 0.4}, "zscore": {"0": 0.6, "7": 0.8}}

    figure, grid = Figure(), pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], ["a", "b"], ["x", "y"])
    left, right = figure.subplots(1, 2)
    left.bar([0, 1], [5, 6], label="bars")
    left.set_xticks([0, 1], ["first", "second"])
    sns.heatmap(grid, ax=right)
    (_, bars), (_, heat) = tables_of(figure)
    assert bars.to_dict() == {"bars": {"first": 5, "second": 6}}
    assert heat.to_dict() == grid.to_dict()


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda a: (a.plot([0, 6], [0.5, 0.7]), a.set_yticks([0, 0.5])), {"0": 0.5, "6": 0.7}),
        (lambda a: a.semilogx([3e-4, 2.5e-3], [1, 2]), {"0.0003": 1, "0.0025": 2}),
        (lambda a: a.bar([0.25, 0.75], [3, 4], width=0.2), {"0.25": 3, "0.75": 4}),
        (lambda a: a.errorbar([0, 1], [5, 6], yerr=1, capsize=3), {"0": 5, "1": 6}),
        (lambda a: (a.bar(["p"], [1]), a.tick_params(labelbottom=False)), {"p": 1}),
        (lambda a: (a.barh(["p", "q"], [0.7, 0.9]), a.axvline(0.5)), None),
        (lambda a: a.pcolormesh(np.ones((2, 2, 3))), None),
        (lambda a: a.hist2d([1, 2], [1, 2], bins=2), None),
    ],
)
def test_any_figure_gets_the_right_numbers_or_none(draw, expected):
    draw((figure := Figure()).subplots())
    tables = [table["value"].to_dict() for _, table in tables_of(figure)]
    assert tables == ([expected] if expected else [])

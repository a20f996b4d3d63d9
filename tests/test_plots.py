import io

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from nbclient import NotebookClient
from PIL import Image

import ppce
from ppce.notebook import plots
from tests.test_probe import LABELS, STATES


@pytest.fixture(autouse=True)
def no_figure_stays_open():
    yield
    plt.close("all")


def test_a_png_in_256_colours_keeps_those_of_thin_lines():
    figure, (left, right) = plots.panels(2)
    left.imshow(np.random.default_rng(0).random((40, 40)))
    methods = ["raw", "zscore", "abtt", "minmax"]
    for height, method in enumerate(methods):
        right.plot([height, height], **plots.style(method))
    image = Image.open(io.BytesIO(plots.as_png(figure)))
    plt.close(figure)
    assert image.mode == "P"
    pixels = np.asarray(image.convert("RGB"))[:, image.width // 2 :].reshape(-1, 3) / 255
    for method in methods:
        assert np.abs(pixels - to_rgb(plots.style(method)["color"])).max(axis=1).min() < 0.05


@pytest.mark.parametrize("panels", [1, 3])
@pytest.mark.parametrize(("lines", "letters"), [(1, 3), (6, 14), (10, 12), (5, 40)])
def test_a_legend_names_every_line_and_stays_on_the_page(panels, lines, letters):
    figure, grid = plots.panels(panels)
    labels = [f"{number}".ljust(letters, "n") for number in range(lines)]
    for label in labels:
        grid[-1].plot([0, 1], label=label)
    plots.shared_legend(figure)
    figure.draw_without_rendering()
    (legend,) = figure.legends
    box = legend.get_window_extent()
    plt.close(figure)
    assert [text.get_text() for text in legend.texts] == labels
    assert 0 <= box.x0 < box.x1 <= figure.bbox.width


def lines_of(axes):
    return {line.get_label(): np.asarray(line.get_ydata()).tolist() for line in axes.lines}


def test_a_probes_table_is_one_panel_of_dev_lines_test_points_and_a_level():
    results = ppce.probe(STATES, LABELS, methods=["raw", "zscore"], folds=0)
    (axes,) = ppce.plot(results).axes
    value = results.query("metric == 'accuracy'").sort_values("layer")
    value = value.groupby(["variant", "method"])["value"].agg(list)
    assert lines_of(axes) == {
        "raw, dev": value["linear", "raw"],
        "zscore, dev": value["linear", "zscore"],
        "zscore, test": value["", "zscore"],
        "raw-last-layer, test": value["raw-last-layer", "raw"],
        "majority, test": value["majority", ""] * 2,
    }
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Layer", "Accuracy")


def table(model, method, values, **shared):
    rows = [{"layer": layer, "value": value} for layer, value in enumerate(values)]
    return ppce.results_table(rows, model=model, method=method, **{"metric": "r2"} | shared)


def test_models_and_methods_each_get_a_line_that_looks_like_no_other():
    tables = [table(f"lab/{m}", name, [1, 2]) for m in ("_a", "$b$") for name in ("raw", "own")]
    figure = ppce.plot(tables)
    looks = {(line.get_color(), line.get_linestyle()) for line in figure.axes[0].lines}
    assert len(looks) == len(figure.legends[0].texts) == 4
    assert [axes.get_title() for axes in ppce.plot(tables, panels="model").axes] == [
        " _a",
        r"\$b\$",
    ]


def test_a_long_legend_leaves_the_panel_its_height():
    def height(models):
        figure = ppce.plot([table(f"{n}".ljust(60, "m"), "raw", [1, 2]) for n in range(models)])
        figure.draw_without_rendering()
        return figure.axes[0].bbox.height

    assert height(12) > 0.9 * height(2)


def test_seeds_are_averaged_and_variants_wait_to_be_asked_for():
    tables = [table("m", "raw", [1, 2], seed=0), table("m", "raw", [3, 8], seed=1)]
    tables += [table("m", "raw", [0, 0], variant="control")]
    (axes,) = ppce.plot(tables).axes
    assert lines_of(axes) == {"raw": [2, 5]}
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {1, 2, 3, 8}
    assert set(lines_of(ppce.plot(tables, all_rows=True).axes[0])) == {"raw", "raw, control"}
    with pytest.raises(ValueError, match="Tell them apart"):
        ppce.plot([tables[0], tables[0]])
    with pytest.raises(ValueError, match="takes a results table"):
        ppce.plot(STATES)


def test_a_table_without_layers_is_drawn_as_dots():
    (axes,) = ppce.plot(pd.DataFrame({"task": ["a", "b"], "value": [0.3, 0.6]})).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b"]
    assert list(axes.lines[0].get_xdata()) == [0.3, 0.6]


@pytest.mark.slow
def test_a_figure_shows_once_in_jupyter():
    cells = [
        "import ppce\nr = ppce.results_table([{'layer': 0, 'value': 1}])\nppce.plot(r)",
        "figure = ppce.plot(r)",
        "figure",
        "for _ in range(2):\n    ppce.plot(r)",
    ]
    node = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(node, kernel_name="python3").execute()
    shown = [sum("image/png" in out.get("data", {}) for out in c.outputs) for c in node.cells]
    assert shown == [1, 1, 1, 2]


def test_the_layers_that_several_seeds_chose_make_no_line():
    def of_seed(seed, chosen):
        rows = [{"split": "dev", "variant": "linear", "layer": n, "value": n} for n in range(4)]
        rows.append({"split": "test", "variant": "", "layer": chosen, "value": 9})
        return ppce.results_table(rows, model="m", task="t", method="raw", metric="f1", seed=seed)

    (axes,) = ppce.plot([of_seed(0, 1), of_seed(1, 3)]).axes
    lines = [line for line in axes.lines if line.get_linestyle() != "None"]
    assert [list(line.get_ydata()) for line in lines] == [[0, 1, 2, 3]]


@pytest.mark.parametrize("layers", [[12], [0, 12]])
def test_an_interval_shows_even_at_a_single_layer(layers):
    def pixels(**interval):
        figure, [axes] = plots.panels(1)
        table = pd.DataFrame({"layer": layers, "method": "zscore", "value": 0.5, **interval})
        plots.methods_by_layer(axes, table, ylabel="Score")
        axes.set(xlim=(0, 13), ylim=(0, 1))
        figure.canvas.draw()
        return np.array(figure.canvas.buffer_rgba()), axes.bbox.height

    (plain, height), (banded, _) = pixels(), pixels(ci_low=0.3, ci_high=0.7)
    assert (plain != banded).any(axis=(1, 2)).sum() == pytest.approx(0.4 * height, abs=10)


def test_a_pale_band_keeps_its_colour_in_the_png():
    tables = [
        table("m", method, [n, n], ci_low=n - 0.4, ci_high=n + 0.4)
        for n, method in enumerate(["raw", "zscore", "abtt", "minmax", "center", "whiten"])
    ]
    figure, full = ppce.plot(tables), io.BytesIO()
    small = np.asarray(Image.open(io.BytesIO(plots.as_png(figure))).convert("RGB"))
    figure.savefig(full, format="png", dpi=150)
    exact = np.asarray(Image.open(full).convert("RGB"))
    assert (small == exact).all(axis=2).mean() > 0.98


def test_every_panel_is_drawn_and_far_too_many_are_refused():
    def of_tasks(count):
        return [table("m", "raw", [1, 2], task=f"task {n}") for n in range(count)]

    assert len(ppce.plot(of_tasks(19)).axes) == 19
    with pytest.raises(ValueError, match="121 panels"):
        ppce.plot(of_tasks(121))


def test_a_panel_of_your_own_is_drawn_as_ppce_plot_draws_it():
    rows = pd.concat(
        table("m", method, [seed, 2 + seed * size], seed=seed)
        for size, method in enumerate(["raw", "mine", "yours"])
        for seed in (0, 1)
    )
    figure, (axes,) = plots.panels(1)
    plots.methods_by_layer(axes, rows, ylabel="R²")
    means = {"raw": [0.5, 2], "mine": [0.5, 2.5], "yours": [0.5, 3]}
    assert lines_of(axes) == lines_of(ppce.plot(rows).axes[0]) == means
    numbers = plots.drawn(figure)
    assert numbers.to_dict("list") == means | {"model": ["m", "m"]}
    assert list(numbers.index) == [("R²", "layer 0"), ("R²", "layer 1")]


def test_panels_of_one_title_each_keep_their_numbers():
    figure, grid = plots.panels(3)
    assert plots.drawn(figure).empty
    for axes, model, value in zip(grid, "ab", [1, 5], strict=False):
        plots.methods_by_layer(axes, table(model, "raw", [value]), ylabel="F1")
    assert plots.drawn(figure).to_dict("list") == {"raw": [1, 5]}


def test_the_numbers_of_bars_and_maps_are_those_that_were_drawn():
    scores = pd.DataFrame([[0.1, 0.2], [0.3, 0.4]], ["raw", "zscore"], [0, 7])
    figure = plots.score_maps({"linear": scores}, ("linear", "raw", 7), label="F1", direction=1)
    assert plots.drawn(figure).to_numpy().tolist() == scores.to_numpy().tolist()
    figure, (axes, _) = plots.panels(2)
    plots.bars_by_task(axes, {"$m": pd.DataFrame({"value": [5.0]}, ["b"])}, ["b"], ylabel="F1")
    assert plots.drawn(figure).to_dict() == {"$m": {("F1", "b"): 5}}


@pytest.mark.parametrize("split", ["dev", "test"])
def test_the_only_split_is_named(split):
    (axes,) = ppce.plot(table("m", "raw", [1, 2], split=split)).axes
    assert split in axes.get_ylabel()


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def rings(axes):
    found = (marks for marks in axes.collections if marks.get_label() == "chosen")
    return [point for marks in found for point in marks.get_offsets().tolist()]


@pytest.mark.parametrize("usual", ["raw-last-layer", "raw-deepest-layer"])
def test_a_ring_marks_the_choice_and_nothing_else(usual):
    results = ppce.probe(STATES, LABELS, methods=["raw", "zscore"], folds=0).query(
        "metric == 'accuracy'"
    )
    results["variant"] = results["variant"].replace("raw-last-layer", usual)
    best = results.query("variant == ''").iloc[0]
    figure = ppce.plot(results)
    ((layer, value),) = rings(figure.axes[0])
    assert (round(layer), value) == (best.layer, best.value)
    assert legend_of(figure).count("chosen") == 1
    assert rings(ppce.plot(table("m", "raw", [1], split="test")).axes[0]) == []


def test_a_figure_names_its_methods_and_tasks_as_a_paper_would():
    figure = ppce.plot(table("m", "abtt+zscore", [1, 2]).assign(task="stsb"))
    assert legend_of(figure) == ["all-but-the-top + z-score"]
    assert figure.axes[0].get_title() == "STS-B, m"


def test_the_legend_says_what_the_bands_are():
    seeds = [table("m", "raw", [1, 2 + n], seed=n, ci_low=0, ci_high=4) for n in (0, 1)]
    assert legend_of(ppce.plot(seeds[0])) == ["raw", "95% interval"]
    assert legend_of(ppce.plot(seeds)) == ["raw", "range over seeds"]
    assert legend_of(ppce.plot(table("m", "raw", [1, 2]))) == ["raw"]


def test_a_comparison_of_two_models_is_drawn_as_a_map():
    noise = np.random.default_rng(0).normal(size=(3, 30, 4))
    small = ppce.States.of({0: noise[0], 5: noise[1]}, name="small")
    cka = ppce.compare(small, ppce.States.of(dict(enumerate(noise)), name="large"))
    axes = ppce.plot(cka).axes[0]
    np.testing.assert_allclose(axes.collections[0].get_array(), cka)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["0", "5"]
    assert ("small" in axes.get_ylabel(), "large" in axes.get_xlabel()) == (True, True)
    assert ppce.plot(cka.loc[[5]].T).axes[0].collections[0].get_array().shape == (3, 1)


def test_a_path_in_a_title_is_hidden_however_long_it_is():
    task = "/home/a-user/a-long-folder-name/and-one-more-below-it/and-a-third-one/b.csv"
    figure = ppce.plot([table("m", "raw", [1, 2], task=name) for name in (task, "a", "b")])
    title = figure.axes[0].get_title()
    assert ("b.csv" in title, "third" in title, "user" in title) == (True, False, False)


def test_two_setups_are_not_averaged_as_if_they_were_seeds():
    tables = [table("m", "raw", [n, n], seed=n).assign(setup=f"rank={n}") for n in (1, 3)]
    with pytest.raises(ValueError, match="Tell them apart"):
        ppce.plot(tables)
    figure = ppce.plot(iter(tables), panels="setup")
    assert [lines_of(axes) for axes in figure.axes] == [{"raw": [1, 1]}, {"raw": [3, 3]}]

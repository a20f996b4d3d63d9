"""`ppce.diagrams` of release 0.1."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppce.notebook import plots
from ppce.notebook.plots import attention_map as attention_map

Edges = set[tuple[int, int]]

_MARKS = {"centre": ("v", "centre of gravity"), "expected": ("o", "expected layer")}


def pipeline(axes: Axes, weights: pd.DataFrame, places: pd.DataFrame, *, method: str) -> None:
    """A row of bars for each task of `weights`, (layers, tasks), marked at its `places`."""
    rows = -np.arange(weights.shape[1])
    colour = plots.style(method)["color"]
    for row, task in zip(rows, weights, strict=True):
        heights = 0.75 * weights[task] / weights.max(axis=None)
        axes.bar(weights.index, heights, bottom=row, color=colour, alpha=0.6, linewidth=0)
    for column, (marker, label) in _MARKS.items():
        if column in places:
            at = places.loc[weights.columns, column]
            face = "black" if column == "centre" else "white"
            axes.plot(at, rows + 0.12, marker, color="black", markerfacecolor=face, label=label)
    axes.set_yticks(rows + 0.35, weights.columns)
    axes.grid(visible=False, axis="y")
    plots.layer_axis(axes, ylabel="Mixing weight, by task", title=method)


def trees(sentences: Sequence[tuple[list[str], Edges, Edges | None]], *, method: str) -> Figure:
    """Each is words, predicted edges and, if they are known, true ones."""
    figure, grid = plots.panels(len(sentences), columns=1, height=1.7)
    figure.set_figwidth(10)
    angles = np.linspace(0, np.pi, 40)
    for axes, (words, predicted, true) in zip(grid, sentences, strict=True):
        widths = np.array([len(word) + 2 for word in words])
        centres = np.cumsum(widths) - widths / 2
        for word, centre in zip(words, centres, strict=True):
            size = min(10, 1100 / widths.sum())
            axes.text(centre, 0, plots.literal(word), ha="center", va="center", fontsize=size)
        arcs = [(edge, 1, "#000000") for edge in true or ()] + [
            (edge, -1, plots.style(method)["color"] if true is None or edge in true else "#aaaaaa")
            for edge in predicted
        ]
        for (first, second), side, colour in arcs:
            x = centres[first] + (centres[second] - centres[first]) * (1 - np.cos(angles)) / 2
            axes.plot(x, side * (0.6 + np.sin(angles) * np.sqrt(second - first)), color=colour)
        axes.set_xlim(0, widths.sum())
        axes.update_datalim([(0, -1), (0, 1)])
        axes.set_axis_off()
    return figure

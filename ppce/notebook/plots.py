"""Parts for a figure of your own. They keep each method's colour the same everywhere."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ppce.notebook.figures.by_layer import (
    draw_series,
    layer_axis,
    series_styles,
    tidied,
    values_by_layer,
)
from ppce.notebook.figures.numbers import drawn, models_drawn, note
from ppce.notebook.figures.theme import as_png, literal, model_colour, style, use_theme, wrapped

__all__ = [
    "as_png", "attention_map", "bars_by_layer", "bars_by_task", "baseline_levels", "drawn",
    "layer_axis", "layer_maps", "level", "literal", "methods_by_layer", "model_colour",
    "models_drawn", "panels", "paper_markers", "score_maps", "shared_legend", "style", "use_theme",
]  # fmt: skip

_BOUNDS = ["value", "ci_low", "ci_high"]
_MOST_LEGEND_COLUMNS = 7


def panels(
    count: int, *, columns: int = 3, height: float = 3.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A page-wide figure with `count` axes."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    size = (10 if columns > 1 else 6.5, height * rows + 0.5)
    figure, grid = plt.subplots(rows, columns, figsize=size, squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def methods_by_layer(
    axes: Axes,
    table: pd.DataFrame,
    *,
    ylabel: str,
    title: str = "",
    colours: Mapping[str, str] | None = None,
) -> None:
    """One panel of `ppce.plot`: a line of `value` for each method, with its interval as a band.

    `colours` is for lines that are no methods, and so have no colour of their own.
    """
    rows = tidied(table, panels=[])
    styles = series_styles(rows)
    for (_, method, *_), look in styles.items():
        if colours and method in colours:
            look |= {"color": colours[method], "linestyle": "-"}
    draw_series(axes, rows, styles)
    layer_axis(axes, ylabel=ylabel, title=title)


def bars_by_layer(
    axes: Axes, by_method: Mapping[str, pd.DataFrame], *, ylabel: str, title: str = ""
) -> None:
    """Each method's table is (layers, seeds): a bar is a row's mean, and its whisker the range."""
    spans = {
        method: table.agg(["mean", "min", "max"], axis=1).set_axis(_BOUNDS, axis=1)
        for method, table in by_method.items()
    }
    _bars(axes, spans, [style(method)["color"] for method in spans])
    layer_axis(axes, ylabel=ylabel, title=title)


def bars_by_task(
    axes: Axes,
    tables: Mapping[str, pd.DataFrame],
    tasks: Sequence[str],
    *,
    ylabel: str,
    are_methods: bool = False,
) -> None:
    """A bar for each label's `value` at each task, with its interval where it has one."""
    colours = [
        style(label)["color"] if are_methods else model_colour(number)
        for number, label in enumerate(tables, start=1)
    ]
    rows = {label: table.reindex(tasks, columns=_BOUNDS) for label, table in tables.items()}
    _bars(axes, rows, colours, places=range(len(tasks)))
    axes.set_xticks(range(len(tasks)), [literal(task) for task in tasks])
    axes.set_ylabel(ylabel)
    axes.grid(visible=False, axis="x")


def _bars(
    axes: Axes, tables: Mapping[str, pd.DataFrame], colours: list[str], places: range | None = None
) -> None:
    """The tables' bars side by side: at `places`, or else at the numbers in their index."""
    width = 0.8 / max(len(tables), 1)
    for number, (label, rows) in enumerate(tables.items()):
        x = np.asarray(places or rows.index, float) - 0.4 + (number + 0.5) * width
        axes.bar(x, rows["value"], width, color=colours[number], label=literal(label), linewidth=0)
        axes.vlines(x, rows["ci_low"], rows["ci_high"], color="#000000", linewidth=1)
        note(axes, {label: rows["value"]})


def _map(axes: Axes, table: pd.DataFrame, *, room: int, **options: Any) -> None:
    """A heat map. Its cells show their numbers if it has at most `room` of them a side."""
    sns.heatmap(
        table.rename(index=lambda name: wrapped(str(name), 28)),
        ax=axes,
        annot=max(table.shape) <= room,
        annot_kws={"fontsize": min(9, 4.4 * room / table.shape[1])},
        **options,
    )
    axes.tick_params(rotation=0)
    axes.grid(visible=False)
    note(axes, table)


def score_maps(
    maps: Mapping[str, pd.DataFrame],
    framed: tuple[str, str, int],
    *,
    label: str,
    direction: int,
    kind: str = "Probe",
) -> Figure:
    """A (methods, layers) map under each title, on one scale. `framed` is title, method, layer."""
    values = pd.concat(maps.values()).to_numpy()
    figure, grid = panels(len(maps), columns=1, height=0.7 + 0.4 * len(values) / len(maps))
    figure.set_figwidth(10)
    for axes, (title, table) in zip(grid, maps.items(), strict=True):
        _map(
            axes,
            table,
            room=25,
            fmt=".3f" if np.nanmax(abs(values)) < 10 else ".3g",
            cmap="Blues" if direction > 0 else "Blues_r",
            cbar_kws={"label": label},
            linewidths=0.5,
            yticklabels=True,
            vmin=np.nanmin(values),
            vmax=np.nanmax(values),
        )
        axes.set(xlabel="Layer", ylabel="Method", title=literal(f"{kind}: {title}"))
        if title == framed[0]:
            corner = list(table.columns).index(framed[2]), list(table.index).index(framed[1])
            frame = Rectangle(corner, 1, 1, fill=False, color="#D55E00", lw=2.5, clip_on=False)
            axes.add_patch(frame)
    return figure


def layer_maps(maps: Mapping[str, pd.DataFrame], *, rows: str, columns: str, label: str) -> Figure:
    """A (layers, layers) map of values from 0 to 1 under each title. `rows` names their model."""
    figure, grid = panels(len(maps), columns=2, height=3.8)
    for axes, (title, table) in zip(grid, maps.items(), strict=True):
        _map(axes, table, room=13, fmt=".2f", cmap="viridis", cbar=False, vmin=0, vmax=1)
        x, y = (wrapped(f"Layer of {name}", 45) for name in (columns, rows))
        axes.set(xlabel=x, ylabel=y, title=literal(title))
        axes.invert_yaxis()
    figure.colorbar(grid[0].collections[0], ax=grid, label=label)
    return figure


def attention_map(axes: Axes, words: Sequence[str], attention: np.ndarray, *, title: str) -> None:
    """One head's (words, words + 2), with the special tokens before and after at its sides."""
    labels = [literal(word) for word in words]
    size = min(8, 160 / len(words))
    axes.imshow(attention, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(words) + 2), ["(start)", *labels, "(end)"], rotation=90, size=size)
    axes.set_yticks(range(len(words)), labels, size=size)
    axes.set(xlabel="Attended to", ylabel="Attending", title=literal(title))
    axes.grid(visible=False)


def paper_markers(axes: Axes, table: pd.DataFrame) -> None:
    """A circle for each of the paper's values, in its method's colour."""
    for method, rows in table.groupby("method", sort=False):
        colour, label = style(str(method))["color"], f"{method} (paper)"
        axes.plot(rows["layer"], rows["value"], "o", color=colour, label=label, ms=4.5, mfc="none")
        note(axes, {label: values_by_layer(rows)})


def baseline_levels(axes: Axes, tables: Iterable[pd.DataFrame]) -> None:
    """For each table of static vectors' scores, a level line for raw and for its best method."""
    for table, dashes in zip(tables, cycle([(1, 2), (5, 2, 1, 2), (8, 4)])):
        values = table.set_index("method")["value"].dropna()
        for method in dict.fromkeys(["raw", values.idxmax()]):
            label = literal(f"{table['model'].iloc[0]}, {method}")
            colour = style(str(method))["color"]
            axes.axhline(values[method], color=colour, dashes=dashes, linewidth=1.2, label=label)
            note(axes, {label: pd.Series({"any": values[method]})})


def level(axes: Axes, value: float, label: str) -> None:
    """A baseline that no layer changes."""
    axes.axhline(value, color="#000000", linestyle=":", linewidth=1, label=label)


def shared_legend(figure: Figure) -> None:
    """One legend above all panels, in as many columns as fit. It replaces an earlier one."""
    figure.legends.clear()
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    for columns in range(_MOST_LEGEND_COLUMNS if entries else 0, 0, -1):
        legend = figure.legend(
            list(entries.values()), list(entries), loc="outside upper center", ncols=columns
        )
        if columns == 1 or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()

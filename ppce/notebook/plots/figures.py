"""`ppce.plot`, the parts that draw results on given axes, and the numbers that they drew."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ppce.evaluation.results import over_seeds
from ppce.notebook import terms
from ppce.notebook.plots import by_layer
from ppce.notebook.plots.theme import (
    layer_axis,
    literal,
    model_colour,
    panels,
    shared_legend,
    style,
    use_theme,
    wrapped,
)
from ppce.support.errors import InputError

_BOUNDS = ["value", "ci_low", "ci_high"]
_MOST_PANELS = 120
_SCALES = ("variance", "isoscore", "rmse")  # Metrics that may span decades.
# The rows behind each panel: a `value` for each `label` and `place`, and perhaps its `model`.
_DRAWN: WeakKeyDictionary[Axes, pd.DataFrame] = WeakKeyDictionary()


def plot(
    results: pd.DataFrame | Iterable[pd.DataFrame],
    *,
    panels: str | Sequence[str] = ("task", "metric"),
    columns: int = 3,
    all_rows: bool = False,
    relative_depth: bool = False,
) -> Figure:
    """Draw a results table by layer, with a line for each method and model.

    A band is a result's interval or, with several seeds, their range around the mean. A result at
    one layer is a point, and one with no layer, such as the majority class, is a level line. A
    ring marks the setting that a search chose.

    Args:
        results: What `ppce.probe`, `ppce.geometry` or any notebook gives, or a list of such tables.
            To draw a part, select its rows first. What `ppce.compare` gives is drawn as a map.
        panels: The columns whose values get a panel each. Add "model" to part the models.
        columns: The most panels side by side.
        all_rows: By default a panel shows only the test split, and only the rows with no
            `variant`, wherever those make lines. Gains, p-values and panels with no line are left
            out.
        relative_depth: Draw each layer as a share of its model's deepest in the table, so that
            models of different depths line up.

    Returns:
        A Matplotlib figure, with the panels in `figure.axes`.

    Example:
        >>> figure = ppce.plot([ppce.probe(bert, labels), ppce.probe(gpt2, labels)])
        >>> figure.savefig("layers.pdf")
    """
    plt.close(plt.figure())  # Starts Jupyter's backend, whose settings must outlast the theme's.
    with plt.rc_context():
        use_theme()
        if (
            isinstance(results, pd.DataFrame)
            and "likeness" in results.attrs
            and "value" not in results
        ):
            one, other = (str(axis.name) for axis in results.axes)
            return layer_maps(
                {"": results}, rows=one, columns=other, label=results.attrs["likeness"]
            )
        by = [panels] if isinstance(panels, str) else list(panels)
        table = by_layer.tidied(_one_table(results), [*by, "task", "metric"])
        return _results_figure(table, by, columns, all_rows, relative_depth)


def _one_table(results: object) -> pd.DataFrame:
    tables = (
        list(results) if isinstance(results, list | tuple | Iterator | ValuesView) else [results]
    )
    if not tables or not all(isinstance(one, pd.DataFrame) and "value" in one for one in tables):
        raise InputError(
            "plot takes a results table, as from ppce.probe, or one from ppce.compare."
        )
    table = pd.concat(map(_with_split_names, tables), ignore_index=True).dropna(subset="value")
    if table.empty:
        raise InputError("The results table has no value to draw. Check which rows you selected.")
    return table


def _with_split_names(table: pd.DataFrame) -> pd.DataFrame:
    """Where `ppce.probe` has cross-validated, it says what stands in for dev and test."""
    names = table.attrs.get("split_names", {})
    return table.assign(
        split_name=table["split"].map(names) if names and "split" in table else None
    )


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    """A nested score is drawn at the chosen setting, but is that of the whole search."""
    is_search = rows["is_chosen"] & rows["split_name"].notna()
    split = rows["split"].mask(rows["split_name"].notna(), rows["split_name"])
    return rows.assign(split=split, variant=rows["variant"].mask(is_search, "whole search"))


def _results_figure(
    table: pd.DataFrame, by: list[str], columns: int, all_rows: bool, relative: bool
) -> Figure:
    if relative:
        table["layer"] /= table.groupby("model")["layer"].transform("max").clip(lower=1)
    has_layers = table["layer"].notna().any()
    # Tasks and metrics never share a scale by layer. Without layers, tasks are a panel's rows.
    by = [name for name in dict.fromkeys([*by, "task", "metric"]) if has_layers or name != "task"]
    parts = [rows for _, rows in table.groupby(by, sort=False, dropna=False)]
    parts = list(map(_named, parts if all_rows else by_layer.main_panels(parts)))
    if len(parts) > _MOST_PANELS:
        raise InputError(
            f"These results would fill {len(parts)} panels, and a figure holds {_MOST_PANELS}. "
            "Select the rows of the tasks and metrics that you want."
        )
    shown = pd.concat(parts)
    # A title says what sets its panel apart or, above the only panel, what all its rows share.
    titled = [
        name
        for name in dict.fromkeys([*by, "model"] if len(parts) == 1 else by)
        if name != "metric" and (shown[name].nunique() == 1) == (len(parts) == 1)
    ]
    if not has_layers or (len(parts), columns) == (4, 3):
        columns = min(columns, 2)
    height = 3.4 if len(parts) <= columns else 2.7
    figure, grid = panels(
        len(parts), columns=columns, height=height if has_layers else 1 + 0.2 * max(map(len, parts))
    )
    styles = by_layer.series_styles(shown, [name for name in by_layer.SERIES if name not in by])
    for axes, rows in zip(grid, parts, strict=True):
        if has_layers:
            _lines(axes, rows, styles, relative)
        else:
            _dots(axes, rows)
        title = terms.joined(*(str(rows[name].iloc[0]) for name in titled))
        axes.set_title(wrapped(terms.in_words(title), 90 // min(columns, len(parts))))
    _name_the_bands(grid[-1], pd.concat(_DRAWN[axes] for axes in grid))
    shared_legend(figure)
    for legend in figure.legends:  # A tall one must not squeeze the panels.
        extra = legend.get_window_extent().height / figure.dpi - 0.5
        figure.set_figheight(figure.get_figheight() + max(extra, 0))
    return figure


def _lines(axes: Axes, table: pd.DataFrame, styles: dict[Any, Any], relative: bool) -> None:
    _note(axes, by_layer.draw_series(axes, table, styles, step=1 / 12 if relative else 1))
    label = _axis_label(table)
    if table["metric"].iloc[0] in _SCALES and 0 < 20 * table["value"].min() < table["value"].max():
        axes.set_yscale("log")
        label += " (log scale)"
    layer_axis(axes, ylabel=label)
    if relative:
        axes.set(xlabel="Relative depth", xticks=[0, 0.25, 0.5, 0.75, 1], xlim=(-0.04, 1.06))


def _dots(axes: Axes, table: pd.DataFrame) -> None:
    cells = over_seeds(table, "task", "variant", "split")
    told = [name for name in ["task", *by_layer.SERIES] if cells[name].nunique() > 1] or ["task"]
    labels = [literal(terms.in_words(terms.joined(*parts))) for parts in cells[told].to_numpy()]
    axes.plot(cells["value"], cells.index, "o", color="#000000", markersize=4)
    axes.hlines(cells.index, cells["ci_low"], cells["ci_high"], color="#000000", linewidth=1)
    axes.set_yticks(cells.index, labels)
    axes.figure.set(figwidth=max(10, 4 + 0.07 * max(map(len, labels))))  # Labels may be long.
    axes.set(xlabel=_axis_label(table), ylim=(len(cells) - 0.5, -0.5))
    _note(axes, cells.assign(label=_axis_label(table), place=labels))


def _axis_label(table: pd.DataFrame) -> str:
    """The metric, and the split if there is only one. Several are named in the legend."""
    words = terms.metric_in_words(table["metric"].iloc[0] or "value")
    split, *others = table["split"].unique()
    on_split = f" on {split}" if split and not others else ""
    return literal(words[0].upper() + words[1:] + on_split)


def _name_the_bands(axes: Axes, cells: pd.DataFrame) -> None:
    seeds = cells["seeds"][cells["ci_low"].notna()]
    if kinds := sorted({"range over seeds" if count > 1 else "95% interval" for count in seeds}):
        axes.fill_between([], [], color="#CCCCCC", linewidth=0, label=" or ".join(kinds))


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
    rows = by_layer.tidied(table, panels=[])
    styles = by_layer.series_styles(rows)
    for (_, method, *_), look in styles.items():
        if colours and method in colours:
            look |= {"color": colours[method], "linestyle": "-"}
    _note(axes, by_layer.draw_series(axes, rows, styles))
    layer_axis(axes, ylabel=ylabel, title=title)


def paper_markers(axes: Axes, table: pd.DataFrame) -> None:
    """A circle for each of the paper's values, in its method's colour."""
    for method, rows in table.groupby("method", sort=False):
        colour, label = style(str(method))["color"], f"{method}, in the paper"
        axes.plot(rows["layer"], rows["value"], "o", color=colour, label=label, ms=4.5, mfc="none")
        _note(axes, rows[["layer", "value"]].assign(label=label))


def baseline_levels(axes: Axes, tables: Iterable[pd.DataFrame]) -> None:
    """For each table of static vectors' scores, a level line for raw and for its best method."""
    for table, dashes in zip(tables, cycle([(1, 2), (5, 2, 1, 2), (8, 4)])):
        values = table.set_index("method")["value"].dropna()
        for method in dict.fromkeys(["raw", values.idxmax()]):
            label = literal(f"{table['model'].iloc[0]}, {method}")
            colour = style(str(method))["color"]
            axes.axhline(values[method], color=colour, dashes=dashes, linewidth=1.2, label=label)
            _note(axes, pd.DataFrame([{"label": label, "value": values[method]}]))


def level(axes: Axes, value: float, label: str) -> None:
    """A baseline that no layer changes."""
    axes.axhline(value, color="#000000", linestyle=":", linewidth=1, label=label)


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
    axes.set_xticks(range(len(tasks)), [literal(terms.in_words(task)) for task in tasks])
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
        _note(axes, rows.assign(label=label, place=rows.index))


def _map(axes: Axes, table: pd.DataFrame, *, room: int, **options: Any) -> None:
    """A heat map. Its cells show their numbers if it has at most `room` of them a side."""
    sns.heatmap(
        table.rename(index=lambda name: wrapped(terms.in_words(str(name)), 28)),
        ax=axes,
        annot=max(table.shape) <= room,
        annot_kws={"fontsize": min(9, 4.4 * room / table.shape[1])},
        **options,
    )
    axes.tick_params(rotation=0)
    axes.grid(visible=False)
    _note(axes, table.stack().rename_axis(["place", "label"]).reset_index(name="value"))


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
        axes.set(xlabel=x, ylabel=y, title=literal(terms.in_words(title)))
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


def _note(axes: Axes, rows: pd.DataFrame) -> None:
    """Rows that have no `place` lie at their layer, or at any."""
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "layer", "model"])))
    layers = ["any layer" if pd.isna(one) else f"layer {one:.4g}" for one in rows["layer"]]
    _DRAWN[axes] = pd.concat([_DRAWN.get(axes), rows.assign(place=rows.get("place", layers))])


def drawn(figure: Figure) -> pd.DataFrame:
    """What `plot` and its parts drew, by panel, with a column for each series.

    A column `model` has the one model that the rows name. Several are in the legend or the titles.
    """
    grid = [axes for axes in figure.axes if axes in _DRAWN]
    if not grid:
        return pd.DataFrame()
    table = pd.concat(
        [_DRAWN[axes].pivot_table("value", "place", "label", "last", sort=False) for axes in grid],
        keys=[_plain(terms.joined(axes.get_title(), axes.get_ylabel())) for axes in grid],
    )
    table = table.rename(columns=_plain).rename_axis(index=[None, None], columns=None)
    models = {model for axes in grid for model in _DRAWN[axes]["model"].dropna()} - {""}
    return table.assign(model=models.pop()) if len(models) == 1 else table


def _plain(label: object) -> str:
    return terms.in_words(" ".join(str(label).replace(r"\$", "$").split()))

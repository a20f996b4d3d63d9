"""A figure of any results table."""

import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import PurePath
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppce.evaluation.results import KEY, SEEDS, over_seeds
from ppce.notebook import plots
from ppce.support.errors import InputError, unknown

_SERIES = ["model", "method", "variant", "split"]
_MOST_PANELS = 18
_DASHES = ["-", "--", ":", "-."]
_MARKERS = "os^vDPX*"
_COMPARISONS = ("gain", "p", "p_holm")
_SCALES = ("variance", "isoscore", "rmse")  # Metrics that may span decades.
_AXIS_LABELS = {"rmse": "RMSE", "r2": "R²", "isoscore": "IsoScore", "uuas": "UUAS"}


class _FigureShownOnce(Figure):
    """Jupyter would show a cell's figure twice: as the cell's value, and as an open figure."""

    def _ipython_display_(self) -> None:
        plt.close(self)
        display(Image(plots.as_png(self), width=round(100 * self.get_figwidth())))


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
    one layer is a point, and one with no layer, such as the majority class, is a level line.

    Args:
        results: What `ppce.probe`, `ppce.geometry` or any notebook gives, or a list of such tables.
            To draw a part, select its rows first.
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
    by = [panels] if isinstance(panels, str) else list(panels)
    table = _tidied(results, by)
    if relative_depth:
        table["layer"] /= table.groupby("model")["layer"].transform("max").clip(lower=1)
    has_layers = table["layer"].notna().any()
    # Tasks and metrics never share a scale by layer. Without layers, tasks are a panel's rows.
    by = [name for name in dict.fromkeys([*by, "task", "metric"]) if has_layers or name != "task"]
    drawn = _panels(table, by, all_rows)
    shown = pd.concat(drawn)
    titled = [name for name in by if name != "metric"]
    if len(drawn) > 1:
        titled = [name for name in titled if shown[name].nunique() > 1]
    if shown["model"].nunique() == 1 and len(drawn) == 1:
        titled = list(dict.fromkeys([*titled, "model"]))

    if len(drawn) == 4 == columns + 1 or not has_layers:
        columns = min(columns, 2)
    columns = min(columns, len(drawn))
    lines = -(-len(drawn) // columns)
    height = 3.4 if lines == 1 else 2.7
    if not has_layers:
        height = 1 + 0.2 * max(map(len, drawn))
    size = (10 if columns > 1 else 7, height * lines + 0.5)
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=_FigureShownOnce)
    with plt.rc_context():
        plots.use_theme()
        styles = _styles(shown, [name for name in _SERIES if name not in by])
        for number, rows in enumerate(drawn, start=1):
            axes = figure.add_subplot(lines, columns, number)
            if has_layers:
                _by_layer(axes, rows, styles, relative_depth)
            else:
                _dots(axes, rows)
            title = ", ".join(filter(None, (str(rows[name].iloc[0]) for name in titled)))
            axes.set_title(plots.literal(textwrap.fill(title, 90 // columns)))
        if has_layers:
            plots.shared_legend(figure)
    return figure


def _tidied(results: Any, panels: list[str]) -> pd.DataFrame:
    tables = list(results) if isinstance(results, list | tuple) else [results]
    if not tables or not all(isinstance(one, pd.DataFrame) and "value" in one for one in tables):
        raise InputError("plot takes a results table, as ppce.probe and ppce.geometry return it.")
    table = pd.concat(tables, ignore_index=True).dropna(subset="value")
    if table.empty:
        raise InputError("The results table has no value to draw. Check which rows you selected.")
    table = table.reindex(columns=list(dict.fromkeys([*table, *KEY, "ci_low", "ci_high"])))
    if strangers := [name for name in panels if name not in table]:
        raise unknown("column", strangers[0], list(table))
    if table.duplicated([*KEY, *panels]).any():
        raise InputError(
            "Some results have the same model, task, layer and method. Tell them apart, as in "
            'results.assign(model="bert, last piece").'
        )
    texts = {name: table[name].astype("str").fillna("") for name in [*_SERIES, "task", "metric"]}
    short = texts["model"].map(lambda name: PurePath(name).name)
    if short.nunique() == texts["model"].nunique():
        texts["model"] = short
    return table.assign(**texts).astype(
        dict.fromkeys(["layer", "value", "ci_low", "ci_high"], float)
    )


def _layers_by_series(rows: pd.DataFrame) -> pd.Series:
    """The most that one seed has. The layers that several seeds each chose make no line."""
    by_seed = rows.groupby([*_SERIES, *SEEDS], sort=False, dropna=False)["layer"].nunique()
    return by_seed.groupby(_SERIES, sort=False).max()


def _longest_line(rows: pd.DataFrame) -> int:
    return max(_layers_by_series(rows), default=0)


def _panels(table: pd.DataFrame, by: list[str], all_rows: bool) -> list[pd.DataFrame]:
    panels = [rows for _, rows in table.groupby(by, sort=False, dropna=False)]
    if not all_rows:
        panels = [rows for rows in panels if rows["metric"].iloc[0] not in _COMPARISONS] or panels
        with_lines = [rows for rows in panels if _longest_line(rows) > 1]
        panels = list(map(_headlines, with_lines or panels))
    if len(panels) > _MOST_PANELS:
        warnings.warn(
            f"Only the first {_MOST_PANELS} of {len(panels)} panels are drawn. Select the rows of "
            "the tasks and metrics that you want.",
            stacklevel=3,
        )
    return panels[:_MOST_PANELS]


def _headlines(rows: pd.DataFrame) -> pd.DataFrame:
    if rows["layer"].isna().all() and (rows["variant"] == "").any():
        return rows[rows["variant"] == ""]
    for column, main in [("split", "test"), ("variant", "")]:
        # Test scores of a few chosen layers must not push out the dev scores of all.
        needed = _longest_line(rows) if column == "split" else 0
        if _longest_line(rows[rows[column] == main]) >= max(needed, 2):
            is_baseline = rows["layer"].isna() & (column == "variant")
            rows = rows[(rows[column] == main) | is_baseline]
    return rows


def _styles(table: pd.DataFrame, named: list[str]) -> dict[Any, dict[str, Any]]:
    """For each series its colour, dashes, marker and label, which are the same in every panel."""
    layers = _layers_by_series(table).clip(upper=2)
    series = layers.sort_values(ascending=False, kind="stable").reset_index()
    models, lines = list(series["model"].unique()), series[series["layer"] == series["layer"].max()]
    one_method = "method" not in named or lines["method"].nunique() == 1
    colour_by_model = "model" in named and len(models) > 1 and one_method
    told = [name for name in named if name == "method" or series[name].nunique() > 1]
    if lines["variant"].nunique() == 1:  # Such as the one probe behind all dev scores.
        series["told_variant"] = series["variant"].replace(lines["variant"].iloc[0], "")
    styles: dict[Any, dict[str, Any]] = {}
    by_label: dict[str, dict[str, Any]] = {}
    taken: Counter[tuple[str, int]] = Counter()
    baselines = count()
    for one in series.to_dict("records"):
        parts = [one.get(f"told_{name}", one[name]) for name in told]
        if one["variant"].startswith(f"{one['method']}-") and "variant" in told:
            parts = [part for part in parts if part != one["method"]]  # As in raw-last-layer.
        label = ", ".join(filter(None, parts))
        if label not in by_label:
            style = plots.style(one["method"]) | {"label": plots.literal(label), "marker": "."}
            if colour_by_model:
                style |= {"color": plots.model_colour(models.index(one["model"])), "linestyle": "-"}
            elif one["layer"] == 0 and one["variant"]:  # A baseline.
                style |= {"color": plots.model_colour(next(baselines)), "linestyle": ":"}
            elif not one["method"]:
                style |= {"color": "#000000", "linestyle": "-"}
            earlier = taken[style["color"], one["layer"]]
            taken[style["color"], one["layer"]] += 1
            if earlier:
                place = _DASHES.index(style["linestyle"]) + earlier
                style["linestyle"] = _DASHES[place % len(_DASHES)]
            if earlier or one["layer"] == 1:
                style["marker"] = _MARKERS[earlier % len(_MARKERS)]
            by_label[label] = style
        styles[tuple(one[name] for name in _SERIES)] = by_label[label]
    return styles


def _by_layer(
    axes: Axes, table: pd.DataFrame, styles: dict[Any, dict[str, Any]], relative: bool
) -> None:
    cells = over_seeds(table, "variant", "split").sort_values("layer", kind="stable")
    by_series, layers = dict(list(cells.groupby(_SERIES))), _layers_by_series(table)
    points, shade = 0, min(0.1, 0.4 / len(by_series))
    for key, style in styles.items():
        if (rows := by_series.get(key)) is None:
            continue
        for value in rows["value"][rows["layer"].isna()]:
            axes.axhline(value, **style).set(linewidth=1, marker="")
        layer, value, low, high = rows.dropna(subset="layer")[
            ["layer", "value", "ci_low", "ci_high"]
        ].T.to_numpy()
        if layers[key] > 1:
            axes.plot(layer, value, markersize=4, **style)
            axes.fill_between(layer, low, high, color=style["color"], alpha=shade, linewidth=0)
        elif len(layer):
            # So that intervals at one layer all show.
            beside = layer + min(0.06 * points, 0.4) / (12 if relative else 1)
            axes.plot(beside, value, **style)[0].set_linestyle("")
            axes.vlines(beside, low, high, color=style["color"], linewidth=1)
            points += 1
    if cells["layer"].nunique() == 1:
        axes.set_xlim(cells["layer"].min() - 0.5, cells["layer"].min() + 0.9)
    label, lowest = _axis_label(table), cells["value"].min()
    if table["metric"].iloc[0] in _SCALES and 0 < 20 * lowest < cells["value"].max():
        axes.set_yscale("log")
        label += " (log scale)"
    plots.layer_axis(axes, ylabel=label)
    if relative:
        axes.set(xlabel="Relative depth", xticks=[0, 0.25, 0.5, 0.75, 1], xlim=(-0.04, 1.06))


def _dots(axes: Axes, table: pd.DataFrame) -> None:
    cells = over_seeds(table, "task", "variant", "split")
    told = [name for name in ["task", *_SERIES] if cells[name].nunique() > 1] or ["task"]
    labels = [plots.literal(", ".join(filter(None, parts))) for parts in cells[told].to_numpy()]
    axes.plot(cells["value"], cells.index, "o", color="#000000", markersize=4)
    axes.hlines(cells.index, cells["ci_low"], cells["ci_high"], color="#000000", linewidth=1)
    axes.set_yticks(cells.index, labels)
    axes.set(xlabel=_axis_label(table), ylim=(len(cells) - 0.5, -0.5))


def _axis_label(table: pd.DataFrame) -> str:
    metric = table["metric"].iloc[0] or "value"
    words = metric.replace("_", " ").replace("f1", "F1")
    return plots.literal(_AXIS_LABELS.get(metric, words[0].upper() + words[1:]))

"""The one plot by layer. A series is a line, a point at one layer, or a level with no layer."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import PurePath
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppce.evaluation.results import KEY, SEEDS, over_seeds
from ppce.notebook.figures.numbers import note
from ppce.notebook.figures.theme import literal, model_colour, style, wrapped
from ppce.support.errors import InputError, unknown

SERIES = ["model", "method", "variant", "split"]
_DASHES = ["-", "--", ":", "-."]
_MARKERS = "os^vDPX*"

Styles = dict[Any, dict[str, Any]]


def tidied(table: pd.DataFrame, panels: Sequence[str]) -> pd.DataFrame:
    """With every column of a results table. In each of the `panels`, a point has one row a seed."""
    table = table.reindex(columns=list(dict.fromkeys([*table, *KEY, "ci_low", "ci_high"])))
    if strangers := [name for name in panels if name not in table]:
        raise unknown("column", strangers[0], list(table))
    if table.duplicated([*SERIES, "layer", *SEEDS, *panels]).any():
        raise InputError(
            "Some results in one panel have the same model, layer and method. Tell them apart, as "
            'in results.assign(model="bert, last piece").'
        )
    texts = {name: table[name].astype("str").fillna("") for name in [*SERIES, "task", "metric"]}
    short = texts["model"].map(lambda name: PurePath(name).name)
    if short.nunique() == texts["model"].nunique():
        texts["model"] = short
    numbers = dict.fromkeys(["layer", "value", "ci_low", "ci_high"], float)
    return table.assign(**texts).astype(numbers)


def layers_by_series(rows: pd.DataFrame) -> pd.Series:
    """The most that one seed has. The layers that several seeds each chose make no line."""
    by_seed = rows.groupby([*SERIES, *SEEDS], sort=False, dropna=False)["layer"].nunique()
    return by_seed.groupby(SERIES, sort=False).max()


def series_styles(table: pd.DataFrame, named: Sequence[str] = SERIES) -> Styles:
    """For each series a look of its own, and a label from those `named` columns that vary."""
    layers = layers_by_series(table).clip(upper=2)
    series = layers.sort_values(ascending=False, kind="stable").reset_index()
    models, lines = list(series["model"].unique()), series[series["layer"] == series["layer"].max()]
    one_method = "method" not in named or lines["method"].nunique() == 1
    colour_by_model = "model" in named and len(models) > 1 and one_method
    told = [name for name in named if name == "method" or series[name].nunique() > 1]
    if lines["variant"].nunique() == 1:  # Such as the one probe behind all dev scores.
        series["told_variant"] = series["variant"].replace(lines["variant"].iloc[0], "")
    styles: Styles = {}
    by_label: Styles = {}
    taken: Counter[tuple[str, int]] = Counter()
    baselines = count()
    for one in series.to_dict("records"):
        parts = [one.get(f"told_{name}", one[name]) for name in told]
        if one["variant"].startswith(f"{one['method']}-") and "variant" in told:
            parts = [part for part in parts if part != one["method"]]  # As in raw-last-layer.
        label = ", ".join(filter(None, parts))
        if label not in by_label:
            look = style(one["method"]) | {"label": literal(label), "marker": "."}
            if colour_by_model:
                look |= {"color": model_colour(models.index(one["model"])), "linestyle": "-"}
            elif one["layer"] == 0 and one["variant"]:  # A baseline.
                look |= {"color": model_colour(next(baselines)), "linestyle": ":"}
            elif not one["method"]:
                look |= {"color": "#000000", "linestyle": "-"}
            earlier = taken[look["color"], one["layer"]]
            taken[look["color"], one["layer"]] += 1
            look["linestyle"] = _DASHES[(_DASHES.index(look["linestyle"]) + earlier) % len(_DASHES)]
            if earlier or one["layer"] == 1:
                look["marker"] = _MARKERS[earlier % len(_MARKERS)]
            by_label[label] = look
        styles[tuple(one[name] for name in SERIES)] = by_label[label]
    return styles


def draw_series(axes: Axes, table: pd.DataFrame, styles: Styles, *, step: float = 1) -> None:
    """Each series' mean over seeds, with its interval or range. `step` is the width of a layer."""
    cells = over_seeds(table, "variant", "split").sort_values("layer", kind="stable")
    by_series, layers = dict(list(cells.groupby(SERIES))), layers_by_series(table)
    points = count()
    for key, look in styles.items():
        if (rows := by_series.get(key)) is None:
            continue
        for value in rows["value"][rows["layer"].isna()]:
            axes.axhline(value, **look).set(linewidth=1, marker="")
        columns = rows.dropna(subset="layer")[["layer", "value", "ci_low", "ci_high"]]
        layer, value, low, high = columns.T.to_numpy()
        if layers[key] > 1:
            axes.plot(layer, value, markersize=4, **look)
            shade = min(0.12, 0.5 / len(by_series))
            axes.fill_between(layer, low, high, color=look["color"], alpha=shade, linewidth=0)
        elif len(layer):
            beside = layer + step * min(0.06 * next(points), 0.4)  # So that all intervals show.
            axes.plot(beside, value, **look)[0].set_linestyle("")
            axes.vlines(beside, low, high, color=look["color"], linewidth=1)
        note(axes, {look["label"] or "value": values_by_layer(rows)}, rows["model"].unique())
    if cells["layer"].nunique() == 1:
        axes.set_xlim(cells["layer"].min() - 0.5, cells["layer"].min() + 0.9)


def values_by_layer(rows: pd.DataFrame) -> pd.Series:
    names = ["any" if pd.isna(layer) else f"{layer:.4g}" for layer in rows["layer"]]
    return rows["value"].groupby(pd.Index(names, name="layer"), sort=False).mean()


def layer_axis(axes: Axes, *, ylabel: str, title: str = "") -> None:
    letters = round(10 * axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi)
    axes.set(xlabel="Layer", ylabel=ylabel, title=wrapped(title, max(20, letters)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 4, 10], min_n_ticks=1))

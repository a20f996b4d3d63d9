"""Results by layer. A series is a line, a point at one layer, or a level with no layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ppce.evaluation.choice import is_chosen
from ppce.evaluation.results import COMPARISONS, KEY, SEEDS, over_seeds
from ppce.notebook.plots.theme import literal, model_colour, style
from ppce.notebook.terms import joined, short_names
from ppce.support.errors import InputError, unknown

SERIES = ["model", "method", "variant", "split"]
LEVEL, POINT, LINE = 0, 1, 2  # A series has no layer, one, or several.
_DASHES = ["-", "--", ":", "-."]
_MARKERS = list("os^vDPX*")


def tidied(table: pd.DataFrame, panels: Sequence[str]) -> pd.DataFrame:
    """With every column of a results table. In each of the `panels`, a point has one row a seed."""
    table = table.reindex(columns=list(dict.fromkeys([*table, *KEY, "ci_low", "ci_high"])))
    if strangers := [name for name in panels if name not in table]:
        raise unknown("column", strangers[0], list(table))
    point = [*SERIES, "layer", *panels]
    # The rows of two setups, as `collect` gives them, must not be averaged as if they were seeds.
    setups = table.drop_duplicates([*point, "setup"] if "setup" in table else point)
    if table.duplicated([*point, *SEEDS]).any() or setups.duplicated(point).any():
        raise InputError(
            "Some results in one panel have the same model, layer and method. Tell them apart, as "
            'in results.assign(model="bert, last piece").'
        )
    texts = {name: table[name].astype("str").fillna("") for name in [*SERIES, "task", "metric"]}
    texts["model"] = short_names(texts["model"])
    numbers = dict.fromkeys(["layer", "value", "ci_low", "ci_high"], float)
    return table.assign(**texts, is_chosen=is_chosen).astype(numbers)


def _layer_counts(rows: pd.DataFrame) -> pd.Series:
    """By series, the most that one seed has. The layers that seeds each chose make no line."""
    by_seed = rows.groupby([*SERIES, *SEEDS], sort=False, dropna=False)["layer"].nunique()
    return by_seed.groupby(SERIES, sort=False).max()


def main_panels(panels: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Without gains, p-values and panels with no line, unless there is nothing else."""
    scores = [rows for rows in panels if rows["metric"].iloc[0] not in COMPARISONS] or panels
    with_lines = [rows for rows in scores if _layer_counts(rows).max() > 1]
    return list(map(_headlines, with_lines or scores))


def _headlines(rows: pd.DataFrame) -> pd.DataFrame:
    """The test split and the rows with no variant, wherever those make lines. Baselines stay."""
    on_test = rows[rows["split"] == "test"]
    # Test scores of a few chosen layers must not push out the dev scores of all.
    if _layer_counts(on_test).max() == _layer_counts(rows).max() > 1:
        rows = on_test
    is_main, is_level = rows["variant"] == "", rows["layer"].isna()
    if is_level.all() and is_main.any():
        return rows[is_main]
    return rows[is_main | is_level] if _layer_counts(rows[is_main]).max() > 1 else rows


def series_styles(table: pd.DataFrame, named: Sequence[str] = SERIES) -> dict[Any, dict[str, Any]]:
    """For each series a look of its own, and a label from those `named` columns that vary."""
    kinds = _layer_counts(table).clip(upper=LINE).sort_values(ascending=False, kind="stable")
    series = kinds.reset_index(name="kind")
    series["label"] = _labels(series, named)
    looks = _colours(series.drop_duplicates("label"), named).set_index("label")
    # Series of one kind and colour take turns through the dashes and the markers.
    turn = looks.groupby(["color", "kind"]).cumcount()
    looks["linestyle"] = np.take(_DASHES, looks["linestyle"].map(_DASHES.index) + turn, mode="wrap")
    looks["marker"] = np.take(_MARKERS, turn, mode="wrap")
    looks.loc[(turn == 0) & (looks["kind"] != POINT), "marker"] = "."
    return {
        key: {**looks.loc[label, ["color", "linestyle", "marker"]], "label": literal(label)}
        for key, label in zip(kinds.index, series["label"], strict=True)
    }


def _labels(series: pd.DataFrame, named: Sequence[str]) -> list[str]:
    parts = series[SERIES].copy()
    # A variant that all lines share, such as the one probe behind all dev scores, goes unsaid.
    if len(shared := series.query("kind == kind.max()")["variant"].unique()) == 1:
        parts["variant"] = parts["variant"].replace(shared[0], "")
    # So does the method of a variant that starts with it, such as raw-last-layer.
    is_repeated = [one.variant.startswith(f"{one.method}-") for one in parts.itertuples()]
    if "variant" in named:
        parts.loc[is_repeated, "method"] = ""
    told = [name for name in named if name == "method" or series[name].nunique() > 1]
    return [joined(*row) for row in parts[told].to_numpy()]


def _colours(series: pd.DataFrame, named: Sequence[str]) -> pd.DataFrame:
    """Adds `color` and `linestyle`: the method's or, if only the models differ, the model's."""
    one_method = (
        "method" not in named or series.query("kind == kind.max()")["method"].nunique() == 1
    )
    if one_method and "model" in named and series["model"].nunique() > 1:
        models = series.groupby("model", sort=False).ngroup()
        return series.assign(color=models.map(model_colour), linestyle="-")
    looks = pd.DataFrame(map(style, series["method"]), series.index)
    looks.loc[series["method"] == "", ["color", "linestyle"]] = "#000000", "-"
    is_baseline = (series["kind"] == LEVEL) & (series["variant"] != "")
    return series.assign(
        color=looks["color"].mask(is_baseline, (is_baseline.cumsum() - 1).map(model_colour)),
        linestyle=looks["linestyle"].mask(is_baseline, ":"),
    )


def draw_series(
    axes: Axes, table: pd.DataFrame, styles: dict[Any, dict[str, Any]], *, step: float = 1
) -> pd.DataFrame:
    """Draw and return each series' mean over seeds, with its interval or range.

    `step` is the width of a layer. The rows that are returned have their series' `label`.
    """
    cells = over_seeds(table, "variant", "split", "is_chosen").sort_values("layer", kind="stable")
    by_series, layers = dict(list(cells.groupby(SERIES))), _layer_counts(table)
    aside = 0.0  # Each further point lies a little to the right, so that all intervals show.
    for key in filter(by_series.__contains__, styles):
        rows, look = by_series[key], styles[key]
        cells.loc[rows.index, "label"] = look["label"] or "value"
        for value in rows["value"][rows["layer"].isna()]:
            axes.axhline(value, **look).set(linewidth=1, marker="")
        layer, value, low, high = rows[["layer", "value", "ci_low", "ci_high"]].T.to_numpy()
        if layers[key] >= LINE:
            axes.plot(layer, value, markersize=4, **look)
            shade = min(0.12, 0.5 / len(by_series))
            axes.fill_between(layer, low, high, color=look["color"], alpha=shade, linewidth=0)
        elif layers[key] == POINT:
            layer = layer + aside * step
            axes.plot(layer, value, **look)[0].set_linestyle("")
            axes.vlines(layer, low, high, color=look["color"], linewidth=1)
            aside = min(aside + 0.06, 0.4)
        if (chosen := rows["is_chosen"].to_numpy()).any():
            axes.scatter(layer[chosen], value[chosen], 170, fc="none", ec="k", label="chosen")
    if cells["layer"].nunique() == 1:
        axes.set_xlim(cells["layer"].min() - 0.5, cells["layer"].min() + 0.9)
    return cells

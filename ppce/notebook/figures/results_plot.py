"""`ppce.plot`: a figure of any results table."""

from collections.abc import Iterable, Iterator, Sequence, ValuesView
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppce.evaluation.results import COMPARISONS, over_seeds
from ppce.notebook import plots, terms
from ppce.notebook.figures import by_layer
from ppce.notebook.figures.numbers import note
from ppce.notebook.figures.theme import wrapped
from ppce.support.errors import InputError

_MOST_PANELS = 120
_SCALES = ("variance", "isoscore", "rmse")  # Metrics that may span decades.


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
    table = by_layer.tidied(_one_table(results), [*by, "task", "metric"])
    if relative_depth:
        table["layer"] /= table.groupby("model")["layer"].transform("max").clip(lower=1)
    has_layers = table["layer"].notna().any()
    # Tasks and metrics never share a scale by layer. Without layers, tasks are a panel's rows.
    by = [name for name in dict.fromkeys([*by, "task", "metric"]) if has_layers or name != "task"]
    drawn = _panels(table, by, all_rows)
    shown = pd.concat(drawn)
    # A title says what sets its panel apart or, above the only panel, what all its rows share.
    titled = [
        name
        for name in dict.fromkeys([*by, "model"] if len(drawn) == 1 else by)
        if name != "metric" and (shown[name].nunique() == 1) == (len(drawn) == 1)
    ]
    if not has_layers or (len(drawn), columns) == (4, 3):
        columns = min(columns, 2)
    height = 3.4 if len(drawn) <= columns else 2.7
    plt.close(plt.figure())  # Starts Jupyter's backend, whose settings must outlast the theme's.
    with plt.rc_context():
        plots.use_theme()
        figure, grid = plots.panels(
            len(drawn),
            columns=columns,
            height=height if has_layers else 1 + 0.2 * max(map(len, drawn)),
            FigureClass=_FigureShownOnce,
        )
        styles = by_layer.series_styles(shown, [name for name in by_layer.SERIES if name not in by])
        for axes, rows in zip(grid, drawn, strict=True):
            if has_layers:
                _lines(axes, rows, styles, relative_depth)
            else:
                _dots(axes, rows)
            title = terms.joined(*(str(rows[name].iloc[0]) for name in titled))
            axes.set_title(wrapped(title, 90 // min(columns, len(drawn))))
        plots.shared_legend(figure)
    return figure


def _one_table(results: object) -> pd.DataFrame:
    tables = (
        list(results) if isinstance(results, list | tuple | Iterator | ValuesView) else [results]
    )
    if not tables or not all(isinstance(one, pd.DataFrame) and "value" in one for one in tables):
        raise InputError("plot takes a results table, as ppce.probe and ppce.geometry return it.")
    table = pd.concat(tables, ignore_index=True).dropna(subset="value")
    if table.empty:
        raise InputError("The results table has no value to draw. Check which rows you selected.")
    return table


def _longest_line(rows: pd.DataFrame) -> int:
    return max(by_layer.layer_counts(rows), default=0)


def _panels(table: pd.DataFrame, by: list[str], all_rows: bool) -> list[pd.DataFrame]:
    panels = [rows for _, rows in table.groupby(by, sort=False, dropna=False)]
    if not all_rows:
        panels = [rows for rows in panels if rows["metric"].iloc[0] not in COMPARISONS] or panels
        with_lines = [rows for rows in panels if _longest_line(rows) > 1]
        panels = list(map(_headlines, with_lines or panels))
    if len(panels) > _MOST_PANELS:
        raise InputError(
            f"These results would fill {len(panels)} panels, and a figure holds {_MOST_PANELS}. "
            "Select the rows of the tasks and metrics that you want."
        )
    return panels


def _headlines(rows: pd.DataFrame) -> pd.DataFrame:
    """The test split and the rows with no variant, wherever those make lines. Baselines stay."""
    on_test = rows[rows["split"] == "test"]
    # Test scores of a few chosen layers must not push out the dev scores of all.
    if _longest_line(on_test) == _longest_line(rows) > 1:
        rows = on_test
    is_main, is_level = rows["variant"] == "", rows["layer"].isna()
    if is_level.all() and is_main.any():
        return rows[is_main]
    return rows[is_main | is_level] if _longest_line(rows[is_main]) > 1 else rows


def _lines(axes: Axes, table: pd.DataFrame, styles: dict[Any, Any], relative: bool) -> None:
    by_layer.draw_series(axes, table, styles, step=1 / 12 if relative else 1)
    label = _axis_label(table)
    if table["metric"].iloc[0] in _SCALES and 0 < 20 * table["value"].min() < table["value"].max():
        axes.set_yscale("log")
        label += " (log scale)"
    plots.layer_axis(axes, ylabel=label)
    if relative:
        axes.set(xlabel="Relative depth", xticks=[0, 0.25, 0.5, 0.75, 1], xlim=(-0.04, 1.06))


def _dots(axes: Axes, table: pd.DataFrame) -> None:
    cells = over_seeds(table, "task", "variant", "split")
    told = [name for name in ["task", *by_layer.SERIES] if cells[name].nunique() > 1] or ["task"]
    labels = [plots.literal(terms.joined(*parts)) for parts in cells[told].to_numpy()]
    axes.plot(cells["value"], cells.index, "o", color="#000000", markersize=4)
    axes.hlines(cells.index, cells["ci_low"], cells["ci_high"], color="#000000", linewidth=1)
    axes.set_yticks(cells.index, labels)
    axes.figure.set(figwidth=max(10, 4 + 0.07 * max(map(len, labels))))  # Labels may be long.
    axes.set(xlabel=_axis_label(table), ylim=(len(cells) - 0.5, -0.5))
    note(axes, {_axis_label(table): cells["value"].set_axis(labels)}, cells["model"].unique())


def _axis_label(table: pd.DataFrame) -> str:
    words = terms.metric_in_words(table["metric"].iloc[0] or "value")
    on_dev = " on the dev split" if set(table["split"]) == {"dev"} else ""
    return plots.literal(words[0].upper() + words[1:] + on_dev)

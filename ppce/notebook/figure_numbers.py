"""The numbers that a Matplotlib figure draws, as tables to stand beside it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.category import StrCategoryFormatter
from matplotlib.collections import QuadMesh
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FuncFormatter

# A denser line is a curve to look at, such as a spectrum, and no one reads its points.
_MOST_POINTS = 65


def tables_of(figure: Figure) -> Iterator[tuple[str, pd.DataFrame]]:
    """A title and a table for each panel of lines, bars or a heat map. Other panels have none."""
    for axes in figure.axes:
        if axes.get_label() == "<colorbar>" or not axes.axison or axes.name != "rectilinear":
            continue
        maps = [one for one in axes.collections if isinstance(one, QuadMesh)]
        try:
            table = _map(axes, maps[0]) if maps else _lines_and_bars(axes)
        except Exception:  # Matplotlib draws far more than this reads, and a run must not end here.
            continue
        if 0 < len(table) <= _MOST_POINTS and table.shape[1] <= _MOST_POINTS:
            title = ": ".join(filter(None, [axes.get_title(), "" if maps else axes.get_ylabel()]))
            yield _plain(title), table


def _plain(label: str) -> str:
    return " ".join(label.replace(r"\$", "$").split())


def _names(axis: Any) -> dict[float, str]:
    """Where the ticks stand for categories, their labels by place."""
    formatter, places = axis.get_major_formatter(), axis.get_majorticklocs()
    if not isinstance(formatter, FixedFormatter | FuncFormatter | StrCategoryFormatter):
        return {}
    return dict(zip(places, map(_plain, formatter.format_ticks(places)), strict=True))


def _map(axes: Axes, mesh: QuadMesh) -> pd.DataFrame:
    """Of a map whose cells are named at their centres, as seaborn draws it."""
    table = pd.DataFrame(np.ma.filled(np.ma.asarray(mesh.get_array(), float), np.nan))
    if np.asarray(mesh.get_coordinates())[-1, -1].tolist() != list(table.shape[::-1]):
        return pd.DataFrame()
    for side, axis in (("index", axes.yaxis), ("columns", axes.xaxis)):
        names, count = _names(axis), len(getattr(table, side))
        labels = pd.Index([names.get(place + 0.5, "") for place in range(count)])
        if not any(labels):
            return pd.DataFrame()
        setattr(table, side, labels.rename(_plain(axis.get_label_text()) or None))
    return table


def _lines_and_bars(axes: Axes) -> pd.DataFrame:
    across, down, xlabel = _names(axes.xaxis), _names(axes.yaxis), _plain(axes.get_xlabel())
    series, columns = list(_series(axes)), []
    if down:  # Only a dot for each category is read.
        if len(series) != 1 or not set(series[0][2]) <= set(down):
            return pd.DataFrame()
        return pd.DataFrame({xlabel: series[0][1]}, [down[place] for place in series[0][2]])
    for label, x, y, may_be_nudged in series:
        # Bars of one group, and points at one layer, stand a little to the side of their place.
        x = np.rint(x) if may_be_nudged and (across or xlabel == "Layer") else x
        places = [across.get(one, f"{one:.6g}") for one in x]
        if len(set(places)) == len(places) and (len(series) == 1 or label):
            columns.append(pd.Series(y, places, name=label or "value"))
    if not columns:
        return pd.DataFrame()
    table = pd.concat(columns, axis=1).rename_axis(xlabel or None)
    for line in axes.lines:
        if _label(line) and line.get_transform() is axes.get_yaxis_transform():  # A level line.
            table[_label(line)] = np.ravel(line.get_ydata())[0]
    return table


def _series(axes: Axes) -> Iterator[tuple[str, Any, Any, bool]]:
    """The label, x and y of each line and each set of bars; and whether its x may be nudged."""
    with_errors = [one for one in axes.containers if isinstance(one, ErrorbarContainer)]
    owners = {one.lines[0]: one for one in with_errors}
    caps = {cap for one in with_errors for cap in one.lines[1]}
    for line in axes.lines:
        x, y = np.transpose(line.get_xydata())
        if line.get_transform() is axes.transData and line not in caps and len(x):
            yield _label(owners.get(line, line)), x, y, len(x) == 1
    for bars in axes.containers:
        if isinstance(bars, BarContainer) and bars.orientation == "vertical":
            yield _label(bars), [bar.get_center()[0] for bar in bars], bars.datavalues, True


def _label(artist: Any) -> str:
    return "" if (label := str(artist.get_label() or "")).startswith("_") else _plain(label)

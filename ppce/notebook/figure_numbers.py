"""The numbers that a Matplotlib figure draws, as tables to stand beside it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

# A denser line is a curve to look at, such as a spectrum, and no one reads its points.
_MOST_POINTS = 65


def tables_of(figure: Figure) -> Iterator[tuple[str, pd.DataFrame]]:
    """A title and a table for each panel of lines, bars or a heat map."""
    for axes in figure.axes:
        if axes.get_label() == "<colorbar>" or not axes.axison:
            continue
        maps = [one for one in axes.collections if isinstance(one, QuadMesh)]
        table = _map(axes, maps[0]) if maps else _lines_and_bars(axes)
        if 0 < len(table) <= _MOST_POINTS and table.shape[1] <= _MOST_POINTS:
            title = ": ".join(filter(None, [axes.get_title(), "" if maps else axes.get_ylabel()]))
            yield _plain(title), table


def _plain(label: str) -> str:
    return " ".join(label.replace(r"\$", "$").split())


def _names(axis: Any) -> dict[float, str]:
    """Where the ticks stand for categories, their labels by place."""
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return {}
    labels = (_plain(label.get_text()) for label in axis.get_majorticklabels())
    return dict(zip(axis.get_majorticklocs(), labels, strict=True))


def _map(axes: Axes, mesh: QuadMesh) -> pd.DataFrame:
    table = pd.DataFrame(np.ma.filled(np.ma.asarray(mesh.get_array(), float), np.nan))
    for side, axis in (("index", axes.yaxis), ("columns", axes.xaxis)):
        names, count = _names(axis), len(getattr(table, side))
        labels = pd.Index([names.get(place + 0.5, "") for place in range(count)])
        setattr(table, side, labels.rename(_plain(axis.get_label_text()) or None))
    return table


def _lines_and_bars(axes: Axes) -> pd.DataFrame:
    across, down, columns = _names(axes.xaxis), _names(axes.yaxis), []
    if down and len(axes.lines) == 1:  # A dot for each category.
        x, y = np.transpose(axes.lines[0].get_xydata())
        return pd.DataFrame({_plain(axes.get_xlabel()): x}, [down.get(place) for place in y])
    # A level line spans the axes, and so has no points in the data's coordinates.
    drawn: list[Any] = [(one, *np.transpose(one.get_xydata())) for one in axes.lines]
    levels = [(one, y[0]) for one, _, y in drawn if one.get_transform() is not axes.transData]
    drawn = [series for series in drawn if series[0].get_transform() is axes.transData]
    for bars in axes.containers:
        if isinstance(bars, BarContainer) and bars.orientation == "vertical":
            drawn.append((bars, np.rint([bar.get_center()[0] for bar in bars]), bars.datavalues))
    for artist, x, y in drawn:
        is_beside = len(x) == 1 and axes.get_xlabel() == "Layer"  # Nudged, to clear the others.
        places = [across.get(one, round(one, 0 if is_beside else 3)) for one in x]
        places = [f"{one:g}" if not isinstance(one, str) else one for one in places]
        if len(set(places)) == len(places) and (len(drawn) == 1 or _label(artist)):
            columns.append(pd.Series(y, places, name=_label(artist) or "value"))
    if not columns:
        return pd.DataFrame()
    table = pd.concat(columns, axis=1).rename_axis(_plain(axes.get_xlabel()) or None)
    for artist, value in levels:
        if _label(artist) and np.ptp(artist.get_ydata()) == 0:
            table[_label(artist)] = value
    return table


def _label(artist: Any) -> str:
    return "" if (label := str(artist.get_label() or "")).startswith("_") else _plain(label)

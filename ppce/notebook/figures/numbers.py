"""The numbers that a figure was drawn from, to stand below it as tables."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_DRAWN: WeakKeyDictionary[Axes, dict[str, pd.Series]] = WeakKeyDictionary()
_MODELS: WeakKeyDictionary[Axes, list[str]] = WeakKeyDictionary()


def note(axes: Axes, columns: Any, models: Iterable[str] = ()) -> None:
    """`columns` maps each label to the Series that was drawn under it, as a DataFrame does."""
    _DRAWN.setdefault(axes, {}).update(columns.items())
    _MODELS.setdefault(axes, []).extend(filter(None, models))


def models_drawn(figure: Figure) -> list[str]:
    """The one model that the rows name, for a caption. Several are in the legend or the titles."""
    models = {model for axes in figure.axes for model in _MODELS.get(axes, [])}
    return list(models) if len(models) == 1 else []


def drawn(figure: Figure) -> list[tuple[str, pd.DataFrame]]:
    """A title and a table for each panel that `ppce.plot` or a part of `plots` drew."""
    tables = []
    for axes in filter(_DRAWN.get, figure.axes):
        title = ": ".join(filter(None, [axes.get_title(), axes.get_ylabel()]))
        table = pd.concat(_DRAWN[axes], axis=1, sort=False).rename(columns=_plain)
        tables.append((_plain(title), table))
    return tables


def _plain(label: object) -> str:
    return " ".join(str(label).replace(r"\$", "$").split())

"""What every figure shares: its theme, panels and legend, and one colour for each method."""

import io
import math
import textwrap
import zlib
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from IPython import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image
from scipy.spatial import KDTree

from ppce.notebook.terms import in_words
from ppce.support.private_paths import without_paths

# Okabe and Ito's and Paul Tol's colour-blind-safe palettes; dashes tell close relatives apart.
_METHOD_STYLES = {
    "raw": ("#0072B2", "-"),
    "zscore": ("#D55E00", "-"),
    "minmax": ("#777777", "-"),
    "ulen": ("#56B4E9", ":"),
    "abtt": ("#E69F00", "-"),
    "abtt-literal": ("#882255", "-"),
    "abtt+zscore": ("#009E73", "--"),
    "zscore+abtt": ("#332288", ":"),
    "center": ("#CC79A7", "-"),
    "whiten": ("#999933", "-."),
    "whiten@0.5": ("#117733", "-"),
    "untrained": ("#555555", "--"),
}
_OTHER_COLOURS = ["#000000", "#44AA99", "#AA4499", "#661100", "#6699CC", "#117733"]
_MOST_LEGEND_COLUMNS = 7
_PNG_DPI = 150
_PALETTE, _EXACT_COLOURS = 256, 160


def use_theme() -> None:
    sns.set_theme(
        style="whitegrid",
        rc={
            "figure.constrained_layout.use": True,
            "figure.dpi": 100,
            "grid.color": "#e6e6e6",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "pdf.fonttype": 42,
        },
        font="DejaVu Sans",
        font_scale=0.85,
    )


class _FigureShownOnce(Figure):
    """Jupyter would show a cell's figure twice: as the cell's value, and as an open figure."""

    def _ipython_display_(self) -> None:
        plt.close(self)
        display.display(display.Image(as_png(self), width=round(100 * self.get_figwidth())))


def panels(
    count: int, *, columns: int = 3, height: float = 3.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A page-wide figure with `count` axes."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    size = (10 if columns > 1 else 6.5, height * rows + 0.5)
    figure, grid = plt.subplots(
        rows, columns, figsize=size, squeeze=False, FigureClass=_FigureShownOnce, **options
    )
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def layer_axis(axes: Axes, *, ylabel: str, title: str = "") -> None:
    """Label a panel whose x-axis is the layer. A long title is wrapped to the panel's width."""
    letters = round(10 * axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi)
    axes.set(xlabel="Layer", ylabel=ylabel, title=wrapped(in_words(title), max(20, letters)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 4, 10], min_n_ticks=1))


def shared_legend(figure: Figure) -> None:
    """The figure's only legend, above all panels, in words and in as many columns as fit."""
    figure.legends.clear()
    entries = {
        in_words(label): handle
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


def as_png(figure: Figure) -> bytes:
    """In 256 colours, at a third of the size, because pages are made to be mailed.

    Pillow's own palettes shift either pale bands or thin lines. So the commonest colours are kept
    exactly, and Pillow spreads only the rest of the palette over the rare ones.
    """
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=_PNG_DPI)
    image = Image.open(full).convert("RGB")
    spread = image.quantize(_PALETTE - _EXACT_COLOURS, Image.Quantize.MAXCOVERAGE).getpalette()
    packed = np.asarray(image.convert("RGBX")).view(np.uint32)[..., 0]
    distinct, places, counts = np.unique(packed, return_inverse=True, return_counts=True)
    colours = distinct.view(np.uint8).reshape(-1, 4)[:, :3]
    commonest = colours[np.argsort(-counts)[:_EXACT_COLOURS]]
    palette = np.vstack([commonest, np.reshape(spread or [], (-1, 3))]).astype(np.uint8)
    indexed = Image.fromarray(KDTree(palette).query(colours)[1].astype(np.uint8)[places])
    indexed.putpalette(palette.tobytes())
    indexed.save(small, "png", dpi=(_PNG_DPI, _PNG_DPI))
    return small.getvalue()


def literal(text: object) -> str:
    """Text that Matplotlib shows as it is: it takes $ for mathematics, and hides a label at _."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def wrapped(text: str, letters: int) -> str:
    """As `literal`, in lines. Paths are hidden first: once broken, they would not be found."""
    return literal(textwrap.fill(without_paths(text), letters))


def style(method: str) -> dict[str, Any]:
    """Keyword arguments for a method's line."""
    other = (_OTHER_COLOURS[zlib.crc32(method.encode()) % len(_OTHER_COLOURS)], "--")
    colour, dashes = _METHOD_STYLES.get(method, other)
    return {"color": colour, "linestyle": dashes, "label": literal(method)}


def model_colour(index: int) -> str:
    """For figures whose lines are models: none of these is a method's colour."""
    return _OTHER_COLOURS[index % len(_OTHER_COLOURS)]

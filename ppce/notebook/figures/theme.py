"""One theme, and one colour for each method, in every figure."""

import io
import textwrap
import zlib
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from PIL import Image
from scipy.spatial import KDTree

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

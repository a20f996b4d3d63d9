"""A drawing of one head's attention."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ppce.notebook import plots


def attention_map(axes: Axes, words: Sequence[str], attention: np.ndarray, *, title: str) -> None:
    """One head's (words, words + 2), with the special tokens before and after at its sides."""
    labels = [plots.literal(word) for word in words]
    size = min(8, 160 / len(words))
    axes.imshow(attention, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(words) + 2), ["(start)", *labels, "(end)"], rotation=90, size=size)
    axes.set_yticks(range(len(words)), labels, size=size)
    axes.set(xlabel="Attended to", ylabel="Attending", title=plots.literal(title))
    axes.grid(visible=False)

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from ppce.notebook import plots


def test_a_png_in_256_colours_keeps_those_of_thin_lines():
    figure, (left, right) = plots.panels(2)
    left.imshow(np.random.default_rng(0).random((40, 40)))
    methods = ["raw", "zscore", "abtt", "minmax"]
    for height, method in enumerate(methods):
        right.plot([height, height], **plots.style(method))
    image = Image.open(io.BytesIO(plots.as_png(figure)))
    plt.close(figure)
    assert image.mode == "P"
    pixels = np.asarray(image.convert("RGB"))[:, image.width // 2 :].reshape(-1, 3) / 255
    for method in methods:
        assert np.abs(pixels - to_rgb(plots.style(method)["color"])).max(axis=1).min() < 0.05


@pytest.mark.parametrize("panels", [1, 3])
@pytest.mark.parametrize(("lines", "letters"), [(1, 3), (6, 14), (10, 12), (5, 40)])
def test_a_legend_names_every_line_and_stays_on_the_page(panels, lines, letters):
    figure, grid = plots.panels(panels)
    labels = [f"{number}".ljust(letters, "n") for number in range(lines)]
    for label in labels:
        grid[-1].plot([0, 1], label=label)
    plots.shared_legend(figure)
    figure.draw_without_rendering()
    (legend,) = figure.legends
    box = legend.get_window_extent()
    plt.close(figure)
    assert [text.get_text() for text in legend.texts] == labels
    assert 0 <= box.x0 < box.x1 <= figure.bbox.width

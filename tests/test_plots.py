import io

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from ppce import plots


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

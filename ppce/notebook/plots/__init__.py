"""Parts for a figure of your own. They keep each method's colour the same everywhere."""

from ppce.notebook.plots.figures import (
    attention_map,
    bars_by_layer,
    bars_by_task,
    baseline_levels,
    drawn,
    layer_maps,
    level,
    methods_by_layer,
    paper_markers,
    score_maps,
)
from ppce.notebook.plots.theme import (
    as_png,
    layer_axis,
    literal,
    model_colour,
    panels,
    shared_legend,
    style,
    use_theme,
)

__all__ = [
    "as_png", "attention_map", "bars_by_layer", "bars_by_task", "baseline_levels", "drawn",
    "layer_axis", "layer_maps", "level", "literal", "methods_by_layer", "model_colour", "panels",
    "paper_markers", "score_maps", "shared_legend", "style", "use_theme",
]  # fmt: skip

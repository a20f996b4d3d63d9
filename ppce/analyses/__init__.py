"""Questions put to a whole model: cloze queries, saliency and attention."""

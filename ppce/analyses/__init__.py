"""Questions put to a whole model: cloze queries, saliency and attention."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""From text to vectors: contexts, word embeddings, and the states of words and texts."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

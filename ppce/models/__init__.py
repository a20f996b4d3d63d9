"""A Hugging Face model as a function: its states, its head and its attention."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Probes, one a module, and the training loop that they share with the BiLSTM."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

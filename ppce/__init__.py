"""Post-processing contextualized embeddings. See docs/api.md."""

import lazy_loader

__version__ = "0.2.0"

# Names are imported on first use, so that `import ppce` and `ppce --help` do not wait for torch.
# __init__.pyi lists them, for editors too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Post-processing contextualized embeddings. See docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

__all__ = [
    "Embeddings",
    "Encoder",
    "evaluate_lexical",
    "extract",
    "load",
    "postprocessor",
    "read_similarity",
    "read_vectors",
    "sample_contexts",
]

if TYPE_CHECKING:
    from ppce.data.benchmark_files import read_similarity
    from ppce.evaluation.lexical import evaluate_lexical
    from ppce.loading import load, read_vectors
    from ppce.postprocess.transformer import postprocessor
    from ppce.representations.embeddings import Embeddings
    from ppce.representations.encoder import Encoder
    from ppce.representations.extraction import extract
    from ppce.representations.sampling import sample_contexts

# Imported on first use, so that `import ppce` and `ppce --help` do not wait for torch.
_HOMES = {
    "Embeddings": "representations.embeddings",
    "Encoder": "representations.encoder",
    "evaluate_lexical": "evaluation.lexical",
    "extract": "representations.extraction",
    "load": "loading",
    "postprocessor": "postprocess.transformer",
    "read_similarity": "data.benchmark_files",
    "read_vectors": "loading",
    "sample_contexts": "representations.sampling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ppce' has no attribute {name!r}")
    return getattr(import_module(f"ppce.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""The import paths of release 0.1, which its notebooks and docs showed.

Each leads to the module that took its place or, where a signature changed, to an adapter here.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGES = {"ppce.representations", "ppce.runs", "ppce.runs.summary", "ppce.runs.sweeps"}
MOVED = {
    "ppce.data.labelled": "ppce.data.formats.labelled",
    "ppce.data.neurox": "ppce.data.formats.neurox",
    "ppce.diagrams": "ppce._compat.diagrams",
    "ppce.evaluation.attention_scores": "ppce._compat.attention_scores",
    "ppce.evaluation.cloze": "ppce._compat.cloze",
    "ppce.evaluation.glue": "ppce._compat.glue",
    "ppce.evaluation.language_loss": "ppce._compat.language_loss",
    "ppce.evaluation.peers": "ppce.benchmark.peers",
    "ppce.evaluation.saliency": "ppce.analyses.saliency",
    "ppce.evaluation.span_scores": "ppce._compat.span_scores",
    "ppce.evaluation.timing": "ppce.benchmark.timing",
    "ppce.evaluation.workloads": "ppce.benchmark.workloads",
    "ppce.plots": "ppce.notebook.plots",
    "ppce.representations.attention": "ppce.models.attention",
    "ppce.representations.embeddings": "ppce.embeddings.words",
    "ppce.representations.encoder": "ppce.models.encoder",
    "ppce.representations.features": "ppce.embeddings.features",
    "ppce.representations.segmentation": "ppce.embeddings.segmentation",
    "ppce.representations.tokens": "ppce.embeddings.tokens",
    "ppce.runs.cache": "ppce._compat.cache",
    "ppce.runs.cli": "ppce.cli.main",
    "ppce.runs.latex": "ppce.notebook.latex",
    "ppce.runs.lexicon": "ppce._compat.lexicon",
    "ppce.runs.notebooks": "ppce.cli.notebooks",
    "ppce.runs.probings": "ppce._compat.probings",
    "ppce.runs.run": "ppce._compat.run",
    "ppce.runs.summary.collection": "ppce.notebook.summary.collection",
    "ppce.runs.summary.lineage": "ppce.notebook.summary.lineage",
    "ppce.runs.summary.verdicts": "ppce._compat.verdicts",
    "ppce.runs.sweeps.estimates": "ppce.cli.sweeps.estimates",
    "ppce.runs.sweeps.grid": "ppce.cli.sweeps.grid",
    "ppce.runs.trainings": "ppce._compat.trainings",
}


class _ReleasedPaths(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_released = name in MOVED or name in _PACKAGES
        return ModuleSpec(name, self, is_package=name in _PACKAGES) if is_released else None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in MOVED:
            sys.modules[module.__name__] = import_module(MOVED[module.__name__])


sys.meta_path.append(_ReleasedPaths())

"""What each preset means. A notebook's parameter that is None takes its value from here."""

from typing import Any

from ppce.data.benchmarks import EMBEDDED, IN_THE_PAPER
from ppce.data.corpora import EXCERPT

_LEXICAL_METHODS = [
    "raw",
    "zscore",
    "minmax",
    "ulen",
    "abtt",
    "abtt-literal",
    "abtt+zscore",
    "zscore+abtt",
    "center",
    "whiten",
]

_QUICK: dict[str, Any] = {
    "corpus": EXCERPT,
    "benchmarks": list(EMBEDDED),
    "methods": _LEXICAL_METHODS,
    "min_contexts": 1,
    "max_contexts": 5,
    "case_sensitive": False,
    "lowercase": False,
    "missing": "skip",
    "sentences": 200,
}
_STANDARD = _QUICK | {
    "corpus": "wikipedia",
    "benchmarks": list(IN_THE_PAPER),
    "max_contexts": 10,
    "sentences": 1000,
}
_PAPER = _STANDARD | {
    "min_contexts": 50,
    "max_contexts": 200,
    "case_sensitive": True,
    "lowercase": True,
    "missing": "mean",
    "sentences": 2000,
}
PRESETS = {"quick": _QUICK, "standard": _STANDARD, "paper": _PAPER}

# Where a notebook departs from the above: by notebook, then by preset or "*" for all.
_BY_NOTEBOOK: dict[str, dict[str, dict[str, Any]]] = {
    "01_variance": {"*": {"methods": ["raw", "zscore"]}},
}


def preset_values(notebook: str, preset: str, language: str) -> dict[str, Any]:
    own = _BY_NOTEBOOK.get(notebook, {})
    values = PRESETS[preset] | own.get("*", {}) | own.get(preset, {})
    if language != "en":
        # English text and English benchmarks must never stand in for another language's.
        values |= {"corpus": f"wikipedia:{language}", "benchmarks": None, "lowercase": False}
    return values

"""What each preset means. A notebook's parameter that is None takes its value from here."""

from typing import Any

from ppce.data import glue, lama, numbers, span_tasks
from ppce.data.benchmarks import EMBEDDED, IN_THE_PAPER
from ppce.data.corpora import EXCERPT
from ppce.probes import tasks as probing_tasks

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

_PROBING: dict[str, Any] = {"methods": ["raw", "zscore"], "sentences": None}

# Where a notebook departs from the above: by notebook, then by preset or "*" for all.
_BY_NOTEBOOK: dict[str, dict[str, dict[str, Any]]] = {
    "01_variance": {"*": {"methods": ["raw", "zscore"]}},
    "05_glue": {
        "*": {
            "corpus": "wikipedia",
            "tasks": list(glue.NAMES),
            "methods": ["raw", "zscore", "abtt"],
        },
        "quick": {
            "tasks": ["stsb", "mrpc"],
            "methods": ["raw", "zscore"],
            "layers": "few",
            "max_contexts": 1,
            "train_seed": 0,
            "hidden_size": 128,
            "lstm_layers": 1,
            "attention": False,
            "epochs": 4,
            "learning_rate": 3e-4,
        },
        "standard": {
            "layers": "few",
            "max_contexts": 2,
            "train_seed": [0, 1, 2],
            "hidden_size": 256,
            "lstm_layers": 1,
            "attention": True,
            "epochs": 8,
            "learning_rate": 3e-4,
        },
        "paper": {
            "methods": ["raw", "zscore", "abtt", "abtt-literal", "abtt+zscore"],
            "train_seed": 0,
            "hidden_size": 1024,
            "lstm_layers": 2,
            "attention": True,
            "epochs": 1000,  # Early stopping ends it.
            "learning_rate": 1e-4,
        },
    },
    "06_neurons": {
        "*": {"methods": ["raw", "zscore"], "train_seed": [0, 1, 2], "sentences": None},
        "quick": {"sentences": 2000, "train_seed": [0, 1]},
    },
    "07_your_data": {
        "*": {"methods": ["raw", "zscore", "minmax", "ulen", "abtt", "abtt+zscore", "whiten"]},
        "quick": {"methods": ["raw", "zscore", "abtt"]},
    },
    "11_probing": {
        "*": _PROBING
        | {
            "tasks": list(probing_tasks.NAMES),
            "probes": ["linear", "mlp1", "mlp2"],
            "complexity": True,
            "epochs": 10,
        },
        "quick": {"sentences": 1000, "layers": "few", "complexity": False},
        "paper": {"epochs": 40},
    },
    "12_edge_probing": {
        "*": _PROBING
        | {
            "tasks": list(span_tasks.NAMES),
            "cumulative": True,
            "learning_rate": 1e-3,
            "batch_size": 32,
            "mix_speed": 20,
        },
        "quick": {"sentences": 400, "epochs": 8, "batch_size": 8, "cumulative": False},
        "standard": {"sentences": 3000, "epochs": 8},
        "paper": {"epochs": 100, "learning_rate": 1e-4, "mix_speed": 1},
    },
    "13_structural_probe": {
        "*": _PROBING | {"rank": 128, "ranks": [2, 4, 8, 16, 32, 64, 256], "clip": 1},
        "quick": {"sentences": 1000, "layers": "few", "ranks": [2, 8, 32], "epochs": 10},
        "standard": {"epochs": 6},
        "paper": {"rank": 1024, "epochs": 40, "clip": 0},
    },
    "14_numeracy": {
        "*": _PROBING
        | {
            "tasks": list(numbers.TASKS),
            "ranges": ["0..99", "0..999", "0..9999", "0.0..99.9", "0.0..999.9", "-50..50"],
            "examples": 10_000,
            "epochs": 10,
        },
        "quick": {
            "ranges": ["0..99", "0..999", "0.0..99.9", "-50..50"],
            "layers": "few",
            "examples": 3_000,
            "epochs": 6,
        },
        "paper": {"examples": 100_000, "epochs": 40},
    },
    "15_factual_knowledge": {"*": {"tasks": list(lama.NAMES)}, "quick": {"facts": 100}},
    "16_attention": {"*": {"sentences": None}, "quick": {"sentences": 1000}},
    "17_saliency": {
        "quick": {"sentences": 20},
        "standard": {"sentences": 200},
        "paper": {"sentences": 1000},
    },
    "18_probe_objective": {
        "*": _PROBING | {"epochs": 1},
        "quick": {"sentences": 750},
        "paper": {"epochs": 3},
    },
    "91_benchmark": {"*": {"sentences": 256, "rounds": 3}, "quick": {"sentences": 64, "rounds": 1}},
}


def preset_values(notebook: str, preset: str, language: str) -> dict[str, Any]:
    own = _BY_NOTEBOOK.get(notebook, {})
    values = PRESETS[preset] | own.get("*", {}) | own.get(preset, {})
    if language != "en":
        # English text and English benchmarks must never stand in for another language's.
        values |= {"corpus": f"wikipedia:{language}", "benchmarks": None, "lowercase": False}
    return values

"""What the earliest run folders do not say, such as which parameters left a score alone."""

from typing import Any

from ppce.data.corpora import why_partial

_AXES = {
    *("model", "compare_with", "tokenizer", "revision", "trust_remote_code", "activations"),
    *("tasks", "benchmarks", "layers", "methods", "seed", "train_seed", "resamples", "device"),
    *("focus_layer", "word", "neuron", "text", "export_activations", "baselines"),
    *("untrained", "complexity", "cumulative", "ranks", "ranges", "evidence", "pruning"),
    *("answer", "alpha"),
}
_NOT_AXES_IN = {
    "06_neurons": ["layers"],
    "07_your_data": ["layers", "methods"],
    "12_edge_probing": ["layers"],
    "18_probe_objective": ["focus_layer"],
    "91_benchmark": ["device", "benchmarks"],
}


def comparability(notebook: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """The `axes` and `conditions` that run.json has had since."""
    conditions = {}
    if notebook == "15_factual_knowledge":  # Its models share their candidates and facts.
        rivals = parameters.get("compare_with")
        conditions["compare_with"] = sorted({parameters["model"], *rivals}) if rivals else []
    axes = _AXES.intersection(parameters).difference(_NOT_AXES_IN.get(notebook, []))
    return {"axes": sorted(axes), "conditions": conditions}


def partial_in_words(record: dict[str, Any]) -> dict[str, Any]:
    """Its reason why a corpus is partial, as today's runs word it."""
    source = record.get("source", {})
    old = f"{source.get('corpus')} here is a small part of Wikipedia"
    reasons = record.get("partial", [])
    return {"partial": [why_partial(source) if why == old else why for why in reasons]}

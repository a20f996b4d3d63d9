"""Read a run's folder, whichever release wrote it, with no path of the machine that it ran on."""

from html import escape
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from ppce.data.corpora import why_partial
from ppce.evaluation.results import read_results, results_table
from ppce.notebook import folders
from ppce.notebook.terms import tasks_in_words
from ppce.support.private_paths import without_paths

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
    "15_factual_knowledge": ["compare_with"],
    "18_probe_objective": ["focus_layer"],
    "91_benchmark": ["device", "benchmarks"],
}


def read_run(folder: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    """Its record, with every entry that the report reads, and its results."""
    stored, file = folders.read_record(folder), folder / folders.RESULTS
    folders.check_results(folder, stored)
    rows = read_results(file) if file.exists() else results_table([])
    for column in ("model", "task", "method", "variant"):
        names = list(rows[column].unique())
        hidden = without_paths(names, given=stored["parameters"])
        rows[column] = rows[column].map(dict(zip(names, hidden, strict=True))).astype("str")
    record = without_paths(stored, given=stored["parameters"])
    given, chapter = record["parameters"], record.get("chapter", record["notebook"])
    record = {
        "had_paths": record != stored,  # They may then be in a figure's pixels too.
        # What the earliest records lack.
        "chapter": chapter,
        "findings": [],
        "finished": "",
        "axes": _early_axes(chapter, given),
    } | record
    # Two revisions of a model are two models.
    model, revision = given.get("model"), given.get("revision")
    named = {model: f"{model}@{revision}"} if revision else {}
    sources = filter(lambda one: "model" in one, record.get("models") or [record.get("source", {})])
    record["sources"] = {named.get(one["model"], one["model"]): one for one in sources}
    return record | {"partial": _why_partial(record, rows)}, rows.replace({"model": named})


def _early_axes(notebook: str, parameters: dict[str, Any]) -> set[str]:
    """The parameters that leave a score alone, which later records name themselves."""
    axes = _AXES.difference(_NOT_AXES_IN.get(notebook, []))
    # The models that are compared in 15 share their candidates and facts.
    is_joint = notebook == "15_factual_knowledge" and parameters.get("compare_with")
    return axes - {"model"} if is_joint else axes


def _why_partial(record: dict[str, Any], rows: pd.DataFrame) -> list[str]:
    """The reasons that its notebook gave or, if it gave none, the tasks that its rows mark."""
    source, tasks = record.get("source", {}), list(rows["task"][rows["partial"]].unique())
    earlier_wording = f"{source.get('corpus')} here is a small part of Wikipedia"
    reasons = [
        why_partial(source) if why == earlier_wording else why for why in record.get("partial", [])
    ]
    if tasks and not reasons:
        return [f"the scores on {tasks_in_words(tasks)} rest on a part of the data"]
    return reasons


def shown_notebook(folder: Path, name: str) -> Any:
    """Its executed notebook. One that is gone or damaged counts as empty: the numbers are safe."""
    file = folder / (folders.SHOWN if (folder / folders.SHOWN).exists() else f"{name}.ipynb")
    try:
        return nbformat.read(file, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError):
        return nbformat.v4.new_notebook()


def title_of(node: Any) -> str:
    opening = next((cell.source for cell in node.cells if cell.cell_type == "markdown"), "")
    return opening.partition("\n")[0][2:].strip() if opening.startswith("# ") else ""


def headline_of(node: Any, *, marked: bool = False) -> str:
    """The headline figure, or else the first, with its caption, as HTML. Empty if it has none."""
    figures = [
        {**output.metadata["image/png"], "png": output.data["image/png"]}
        for cell in node.cells
        for output in cell.get("outputs", [])
        if "alt" in output.get("metadata", {}).get("image/png", {})
    ]
    figure = max(figures, key=lambda one: bool(one.get("headline")), default={})
    if not figure or (marked and not figure.get("headline")):
        return ""
    png, caption = escape("".join(figure["png"].split())), escape(without_paths(figure["alt"]))
    return (
        f'<div class="output_png"><img src="data:image/png;base64,{png}" alt="{caption}" '
        f'width="{int(figure.get("width", 1000))}"></div>'
        f'<p class="caption tex2jax_ignore mathjax_ignore"><i>{caption}</i></p>'
    )

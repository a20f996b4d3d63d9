"""Run folders with made-up results."""

from itertools import product

from ppce.evaluation.results import results_table, write_results
from ppce.notebook import folders


def save_run(out, rows, *, notebook="04_lexical", facts=None, **parameters):
    parameters = {"preset": "quick", "model": "m"} | parameters
    shared = {"model": parameters["model"], "metric": "accuracy", "seed": parameters.get("seed", 0)}
    folder = out / f"run-{len(list(out.glob('run-*'))):02}"
    write_results(results_table(rows, **shared), folder / "results.csv")
    record = {"notebook": notebook, "parameters": parameters, **(facts or {})}
    folders.write_record(folder, record | {"results_sha256": folders.results_sha256(folder)})
    return folder


def cells(value, tasks=("a",), layers=(0,), methods=("raw",), **more):
    return [
        {"task": task, "layer": layer, "method": method, "value": value, **more}
        for task, layer, method in product(tasks, layers, methods)
    ]


def chose(*, layer, score, usual, last=6):
    """The rows with which a run records its choice."""
    numbers = [("", "accuracy", layer, score), ("raw-last-layer", "accuracy", last, usual)]
    numbers += [
        ("over-raw-last-layer", *row) for row in [("gain", layer, score - usual), ("p", layer, 0.5)]
    ]
    return [
        cells(value, layers=[place], variant=variant, metric=metric, split="test", n=50)[0]
        for variant, metric, place, value in numbers
    ]

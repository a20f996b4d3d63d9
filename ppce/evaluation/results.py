"""The tidy table that every analysis returns, and its CSV file."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppce.support.errors import InputError, first_line
from ppce.support.files import PathLike, replacing

KEY = ["model", "task", "layer", "method", "variant", "split", "seed", "train_seed", "metric"]
SEEDS = ["seed", "train_seed"]
COMPARISONS = ("gain", "p", "p_holm")  # Metrics that set one score against another.

_TEXT = ["model", "task", "method", "variant", "split", "metric"]
_TYPES = {
    **dict.fromkeys(KEY, "Int64"),
    **dict.fromkeys(_TEXT, "str"),
    "value": "float64",
    "n": "Int64",
    "coverage": "float64",
    "partial": "bool",
    "ci_low": "float64",
    "ci_high": "float64",
}
# A spreadsheet would run a cell that starts so. The apostrophe is its own mark for text.
_FORMULA_START = r"^([=+\-@'\t\r])"


def results_table(rows: Iterable[Mapping[str, Any]] | pd.DataFrame, **shared: Any) -> pd.DataFrame:
    """Make your own results into the table that `ppce.plot` and the report take.

    Args:
        rows: Dicts or a DataFrame, with any of the columns model, task, layer, method, variant,
            split, seed, train_seed, metric, value, n, coverage, partial, ci_low and ci_high. The
            first nine must tell the rows apart. docs/formats.md says what each means.
        **shared: Values for the columns that the rows lack.

    Returns:
        A DataFrame with all those columns, in that order.

    Example:
        >>> rows = [{"layer": n, "value": states.vectors(layer=n).max()} for n in states.layers]
        >>> ppce.plot(ppce.results_table(rows, model="bert-base-cased", metric="largest value"))
    """
    records = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
    blank = {**dict.fromkeys(_TEXT, ""), "partial": False}
    filled = [{**blank, **shared, **record} for record in records]
    if strays := {name for record in filled for name in record} - set(_TYPES):
        raise InputError(f"A results table has no column {', '.join(sorted(strays))}.")
    table = pd.DataFrame(filled, columns=list(_TYPES)).astype(_TYPES)
    if (repeated := table.duplicated(KEY)).any():
        raise InputError(f"Two results have the key {table[repeated].iloc[0][KEY].tolist()}.")
    return table


def write_results(table: pd.DataFrame, path: PathLike) -> None:
    """Any table as a CSV file in which a spreadsheet takes no text for a formula."""
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    inert = {
        name: table[name].astype("str").str.replace(_FORMULA_START, r"'\1", regex=True)
        for name in texts
    }
    with replacing(path) as temporary:
        table.assign(**inert).to_csv(temporary, index=False, lineterminator="\n")


def read_results(path: PathLike) -> pd.DataFrame:
    """A run's results.csv or a report.csv, as a results table with its columns' types."""
    numeric = {name: [""] for name in _TYPES if name not in _TEXT}
    types = defaultdict(lambda: "str", _TYPES)
    try:
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=numeric)
        if lacking := [name for name in _TYPES if name not in table]:
            raise ValueError(f"it has no column {lacking[0]}")
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({first_line(error)}). Run its notebook again."
        ) from error
    texts = [name for name in table if name in _TEXT or name not in _TYPES]
    return table.assign(**{name: table[name].str.removeprefix("'") for name in texts})


def mean_over_tasks(table: pd.DataFrame, *, tasks: int | None = None) -> pd.DataFrame:
    """The headline rows' unweighted mean, by model, layer and method.

    `tasks` is how many a cell must have; by default as many as the fullest.
    Its interval adds the tasks' half-widths in quadrature, as for independent samples.
    """
    cell = ["model", "layer", "method"]
    rows = table[table["variant"] == ""] if "variant" in table else table
    if rows.duplicated([*cell, "task"]).any():
        raise InputError(
            "A task has several rows for one layer and method. Choose one metric and seed."
        )
    rows = rows.reindex(columns=[*cell, "value", "ci_low", "ci_high"])
    parts = rows.assign(
        below=(rows["value"] - rows["ci_low"]) ** 2, above=(rows["ci_high"] - rows["value"]) ** 2
    )
    groups = parts.groupby(cell, sort=False, dropna=False)
    count = tasks or max(groups.size(), default=1)
    # A cell with a task missing or undefined has no mean: the rest would not be comparable.
    sums = groups[["value", "below", "above"]].sum(min_count=count)
    mean = sums["value"] / count
    low, high = mean - np.sqrt(sums["below"]) / count, mean + np.sqrt(sums["above"]) / count
    return pd.DataFrame({"value": mean, "ci_low": low, "ci_high": high}).reset_index()


def over_seeds(table: pd.DataFrame, *more: str) -> pd.DataFrame:
    """By model, layer, method and `more`: the mean `value`, its `sd` and the number of `seeds`.

    `ci_low` and `ci_high` are the seeds' range or, where there is one seed, its own interval.
    """
    groups = table.groupby(["model", *more, "layer", "method"], sort=False, dropna=False)
    cells = groups["value"].agg(value="mean", sd="std", seeds="count", ci_low="min", ci_high="max")
    alone = cells["seeds"] == 1
    cells.loc[alone, ["ci_low", "ci_high"]] = groups[["ci_low", "ci_high"]].mean()[alone]
    return cells.reset_index()

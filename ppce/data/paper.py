"""Values from Tables 2-19 of Sajjad et al. (2021). docs/reproduction.md lists their faults."""

from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

import pandas as pd

from ppce.data.model_names import canonical_model
from ppce.support.private_paths import HIDDEN


@cache
def _table() -> pd.DataFrame:
    return pd.concat(map(pd.read_csv, sorted(Path(__file__).parent.glob("reference/paper_*.csv"))))


def values(
    model: str, tasks: Iterable[str], methods: Collection[str] = ("abtt-literal",)
) -> pd.DataFrame:
    """Columns model, method, layer, task, value, table; empty for a model that it lacks.

    The paper's abtt behaves as Algorithm 1 is printed, so its rows are named abtt-literal. If
    the `methods` that they are to be compared with lack abtt-literal, they are named abtt.
    """
    table = _table()
    # A folder is none of the paper's models, and may be on another machine.
    full_name = model if model.startswith(HIDDEN) else canonical_model(model)
    rows = table[(table["model"] == full_name) & table["task"].isin(list(tasks))]
    name = "abtt-literal" if "abtt-literal" in methods else "abtt"
    return rows.replace({"method": {"abtt": name}}).reset_index(drop=True)


def paper_values(results: pd.DataFrame) -> pd.DataFrame:
    """The paper's values for the model, tasks, layers and methods of one model's results.

    The columns are model, method, layer, task, value and the paper's table. There are no rows if
    the paper has none. Its all-but-the-top is matched with abtt-literal if the results have that
    method, and otherwise with abtt.

    Example:
        >>> results = ppce.evaluate_lexical(embeddings, benchmarks=["ws353"])
        >>> results.merge(paper_values(results), on=["task", "layer", "method"])
    """
    methods = set(results["method"])
    rows = values(results["model"].iloc[0], results["task"].unique(), methods)
    return rows[rows["layer"].isin(results["layer"].dropna()) & rows["method"].isin(methods)]

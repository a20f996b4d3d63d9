"""The report's tables. They lay out what the runs recorded, and choose and test nothing."""

from math import nan
from typing import Any

import pandas as pd

from ppce.evaluation.choice import is_chosen
from ppce.evaluation.results import SEEDS, over_seeds
from ppce.notebook.terms import in_words, listed, metric_in_words

_SEARCH = ["run", "model", "task"]
_LINE = ["setup", "label", "task"]
_SETTING = [*_SEARCH, *SEEDS, "layer", "method"]


def chosen_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The score of each setting that a run chose, in the metric that chose it."""
    on_dev = table.loc[table["split"] == "dev", [*_SEARCH, "metric"]].drop_duplicates()
    scores = (
        table[is_chosen(table)].dropna(subset="layer").merge(on_dev.assign(on_dev=True), how="left")
    )
    return scores.sort_values("on_dev", kind="stable").drop_duplicates(_SETTING).sort_index()


def choice_table(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each model and task on which a run chose a layer and method.

    Each seed chooses for itself, so a row lists all their choices and averages their scores.
    """
    choices = chosen_rows(table).drop_duplicates([*_LINE, *SEEDS])
    lines = [
        _choice_line(chosen, table.merge(chosen[[*_SEARCH, *SEEDS]]))
        for _, chosen in choices.groupby(_LINE, sort=False)
    ]
    return pd.DataFrame(lines).set_index("task") if lines else pd.DataFrame()


def _choice_line(chosen: pd.DataFrame, searches: pd.DataFrame) -> dict[str, Any]:
    def of(variants: Any, metric: str) -> pd.DataFrame:
        return searches[searches["variant"].isin(variants) & (searches["metric"] == metric)]

    first = chosen.iloc[0]
    metric = metric_in_words(first["metric"])
    # Of the rivals over which it has a gain, the usual setting is the one that is no blind guess.
    rivals = searches["variant"].str.extract("^over-(.*)", expand=False).dropna()
    usual = of(rivals, first["metric"]).dropna(subset="layer")
    over_usual = "over-" + usual["variant"]
    p = of(over_usual, "p")["value"].max(skipna=False)
    return {
        "task": f"{metric[0].upper()}{metric[1:]} for {in_words(first['task'])}",
        "model": first["label"],
        "chosen": _choices_in_words(chosen),
        "score": _with_spread(chosen),
        "usual": _choices_in_words(usual),
        "its score": _text(usual["value"].mean()),
        "gain": _with_spread(of(over_usual, "gain"), sign="+"),
        "p": f"{p:.2g}" if pd.notna(p) else "",
        "n": _sizes(chosen["n"]),
        "seeds": len(chosen),
        "tied with it": _layers_by_method(of(["tied"], "gain")),
        "chosen on": "dev" if pd.notna(first["on_dev"]) else "the same items",
        "notebook": first["file"],
    }


def _choices_in_words(chosen: pd.DataFrame) -> str:
    counts = chosen.groupby(["layer", "method"]).size().sort_values(ascending=False).reset_index()
    return "; ".join(
        f"layer {layer}, {in_words(str(method))}"
        + (f" ({count} of {len(chosen)} seeds)" if len(counts) > 1 else "")
        for layer, method, count in counts.to_numpy()
    )


def _layers_by_method(rows: pd.DataFrame) -> str:
    """Such as "z-score at 3 and 8", with a dash for a stretch of layers."""
    parts = []
    for method, own in rows.groupby("method", sort=False):
        layers = own["layer"].drop_duplicates().sort_values().reset_index(drop=True)
        stretches = layers.groupby(layers - layers.index).agg(["min", "max"]).to_numpy()
        spans = (f"{low}–{high}" if high > low else str(low) for low, high in stretches)
        parts.append(f"{in_words(str(method))} at {listed(spans)}")
    return "; ".join(parts)


def _with_spread(rows: pd.DataFrame, *, sign: str = "") -> str:
    low, high = rows[["ci_low", "ci_high"]].mean()
    return _text(rows["value"].mean(), rows["value"].std(), low, high, sign)


def _text(
    value: float, sd: float = nan, low: float = nan, high: float = nan, sign: str = ""
) -> str:
    """Several seeds' mean ± their standard deviation, or one seed's value [its interval]."""
    if pd.notna(sd):
        return f"{value:{sign}z.3f} ± {sd:.3f}"
    interval = f" [{low:z.3f},\N{NO-BREAK SPACE}{high:z.3f}]" if low <= high else ""
    return f"{value:{sign}z.3f}{interval}" if pd.notna(value) else ""


def _sizes(counts: pd.Series) -> str:
    return "–".join(
        f"{count:,}" for count in dict.fromkeys([counts.min(), counts.max()]) if pd.notna(count)
    )


def score_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Results of one metric, with a column for each method, and each row's items and seeds."""
    place = ["model", "task", "variant", "layer"]
    rows = rows.assign(
        model=rows["label"], order=rows.groupby(["label", "task", "variant"], sort=False).ngroup()
    )
    rows = rows.sort_values(["order", "layer"], kind="stable")
    rows["layer"] = rows["layer"].astype("str").fillna("any")
    cells = over_seeds(rows, "task", "variant").set_index([*place, "method"])
    numbers = cells[["value", "sd", "ci_low", "ci_high"]].to_numpy(float)
    texts = pd.Series([_text(*cell) for cell in numbers], cells.index).unstack(fill_value="")
    lines = rows.groupby(place, sort=False, dropna=False)["n"].agg(_sizes).to_frame()
    lines["seeds"] = cells["seeds"].groupby(place, dropna=False).agg(_sizes)
    table = texts[list(rows["method"].unique())].reindex(lines.index).join(lines)
    constant = [name for name in place[1:] if rows[name].nunique() <= 1]
    table = table.rename(index=in_words, level="task").droplevel(constant)
    return table.rename(columns=lambda name: in_words(name) or "value").rename_axis(columns=None)

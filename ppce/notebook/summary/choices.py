"""Which layer and method to use, read from any notebook's results table."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppce.evaluation.results import SEEDS, over_seeds
from ppce.notebook.terms import method_in_words

if TYPE_CHECKING:
    from ppce.notebook.summary.setups import Setup

# The metrics that say how good a layer is. A task is judged by the first that it has.
SCORES = {
    "f1": "F1",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "corr": "correlation",
    "spearman": "Spearman's correlation",
    "uuas": "UUAS",
    "r2": "R²",
    "rmse": "RMSE",
}
_UNBOUNDED = ["r2", "rmse"]  # These are never averaged with other tasks' scores.
_BOUNDS = ["value", "ci_low", "ci_high"]
_RIVAL = "raw-last-layer"
_LIKE_GUESSING = "But that score is not clearly better than always giving the same answer."
_VERDICTS = {
    True: "and beyond noise",
    False: "but that may be noise",
    None: "with no interval to tell that from noise",
}


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The best layer and method of one model, for one task or for the mean over several.

    `score` and `usual`, which is raw at the deepest layer that was run, each have a value and its
    interval. `is_clear` says whether they differ beyond noise, and is None if that is unknown.
    `merit` is what chose it, and higher is better.
    `curves` has one split's scores by layer and method. `remarks` are further sentences about it.
    """

    setup: "Setup"
    model: str
    tasks: list[str]
    metric: str
    layer: int
    method: str
    score: np.ndarray
    usual: np.ndarray
    usual_layer: int
    is_clear: bool | None
    on_dev: bool
    merit: float
    curves: pd.DataFrame
    remarks: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Choice: {self.model}, layer {self.layer}, {self.method}>"

    @property
    def gain(self) -> float:
        return _sign(self.metric) * float(self.score[0] - self.usual[0])

    @property
    def is_usual(self) -> bool:
        return (self.layer, self.method) == (self.usual_layer, "raw")

    @property
    def noise(self) -> str:
        if self.is_usual:
            return ""
        return {True: "beyond noise", False: "within noise", None: "noise unknown"}[self.is_clear]

    def in_words(self, name: str) -> str:
        """About the model that is called `name`."""
        return " ".join([f"For {name}, {self._verdict()}.", *self.remarks])

    def _verdict(self) -> str:
        is_last = self.usual_layer == self.setup.depth(self.model)
        usual = "the raw last layer" if is_last else f"raw layer {self.usual_layer}"
        metric = "mean score" if self.tasks[1:] else SCORES[self.metric]
        score = f"{'test ' * self.on_dev}{metric} {self.score[0]:.3f}"
        on_dev = " on dev" * self.on_dev
        if self.is_usual:
            return f"nothing beats {usual}{on_dev} ({score})"
        found = f"layer {self.layer} with {method_in_words(self.method)} is best{on_dev}"
        if self.gain <= 0:
            return f"{found}, but does not beat {usual} ({score} against {self.usual[0]:.3f})"
        return f"{found} ({score}): {self.gain:.3f} better than {usual}, {_VERDICTS[self.is_clear]}"


def choices_of(setup: "Setup", *, by_task: bool = False) -> Iterator[Choice]:
    """For each model: one over the tasks that can be averaged or, with `by_task`, one for each."""
    rows = setup.results.dropna(subset="value")
    for model, own in rows[rows["metric"].isin([*SCORES, "gain", "p"])].groupby("model"):
        is_searched = own["task"].isin(own.loc[own["variant"] == f"over-{_RIVAL}", "task"])
        for _, of_task in own[is_searched].groupby("task"):
            with suppress(KeyError, IndexError):  # An edited notebook may have left rows out.
                yield _of_searches(setup, str(model), of_task)
        grid = _headline_scores(own[~is_searched].dropna(subset="layer"))
        is_alone = by_task | grid["metric"].isin(_UNBOUNDED)
        for _, some in grid.groupby(grid["task"].where(is_alone, ""), sort=False):
            if choice := _of_a_grid(setup, str(model), _of_shared_seeds(some)):
                yield choice


def _sign(metric: str) -> int:
    return -1 if metric == "rmse" else 1


def _headline_scores(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[(rows["variant"] == "") & rows["metric"].isin(SCORES) & (rows["split"] != "train")]
    rank = rows["metric"].map({metric: place for place, metric in enumerate(SCORES)})
    return rows[rank == rank.groupby(rows["task"]).transform("min")]


def _of_searches(setup: "Setup", model: str, rows: pd.DataFrame) -> Choice:
    """`ppce.probe` chooses anew with each seed. This is its commonest choice and mean score."""
    each = [_of_a_search(setup, model, own) for _, own in rows.groupby(SEEDS, dropna=False)]
    if len(each) == 1:
        return each[0]
    (((layer, method), count),) = Counter((one.layer, one.method) for one in each).most_common(1)

    def pooled(scores: list[np.ndarray]) -> np.ndarray:
        value, low, high = np.transpose(scores)
        return np.array([value.mean(), low.min(), high.max()])

    curves = pd.concat(one.curves for one in each).assign(model=model)
    seeds = f"The scores are means over {len(each)} seeds, and {count} of them made this choice."
    doubts = [_LIKE_GUESSING for one in each if _LIKE_GUESSING in one.remarks]
    return replace(
        each[0],
        layer=layer,
        method=method,
        score=pooled([one.score for one in each]),
        usual=pooled([one.usual for one in each]),
        is_clear=all(one.is_clear and one.gain > 0 for one in each),
        merit=float(np.mean([one.merit for one in each])),
        curves=over_seeds(curves, "split"),
        remarks=(seeds, *doubts[:1]),
    )


def _of_a_search(setup: "Setup", model: str, rows: pd.DataFrame) -> Choice:
    """With one seed. Its dev rows are every cell, and its test rows the choice and its rivals."""
    dev, test = (rows[rows["split"] == split] for split in ("dev", "test"))
    metric = (dev if len(dev) else _headline_scores(test))["metric"].iloc[0]
    test = test.set_index(["variant", "metric"])
    best, usual = test.loc["", metric], test.loc[_RIVAL, metric]
    curves = dev.sort_values("value", ascending=metric == "rmse", kind="stable")

    def is_apart(rival: str) -> bool:
        gain, p = (test.loc[f"over-{rival}", name] for name in ("gain", "p"))
        return bool(p["value"] < 0.05 and gain["ci_low"] * gain["ci_high"] > 0)

    remarks = []
    if len(probes := dev["variant"].unique()) > 1 or set(probes) - {"linear"}:
        tied = curves[curves["value"] == curves["value"].iloc[0]]
        own = tied[(tied["layer"] == best["layer"]) & (tied["method"] == best["method"])]
        remarks.append(f"The probe is {' or '.join(own['variant'])}.")
    for constant in {"majority", "mean"}.intersection(test.index.get_level_values("variant")):
        lead = _sign(metric) * (best["value"] - test.loc[constant, metric]["value"])
        remarks += [_LIKE_GUESSING] * (not (lead > 0 and is_apart(constant)))
    return Choice(
        setup,
        model,
        tasks=[best["task"]],
        metric=metric,
        layer=int(best["layer"]),
        method=best["method"],
        score=best[_BOUNDS].to_numpy(float),
        usual=usual[_BOUNDS].to_numpy(float),
        usual_layer=int(usual["layer"]),
        is_clear=is_apart(_RIVAL),
        on_dev=True,
        merit=_sign(metric) * (curves["value"].iloc[0] if len(dev) else best["value"]),
        curves=curves.drop_duplicates(["layer", "method"])[["split", "layer", "method", *_BOUNDS]],
        remarks=tuple(remarks),
    )


def _of_shared_seeds(rows: pd.DataFrame) -> pd.DataFrame:
    """A cell that had other seeds would win or lose by their luck, so only complete seeds count."""
    cell = rows.groupby(["split", "layer", "method"]).ngroup()
    of_seed = cell.groupby([rows[name] for name in ("task", *SEEDS)], dropna=False)
    is_complete = of_seed.transform("nunique") == cell.groupby(rows["task"]).transform("nunique")
    return rows[is_complete | ~is_complete.groupby(rows["task"]).transform("any")]


def _of_a_grid(setup: "Setup", model: str, rows: pd.DataFrame) -> Choice | None:
    """Every layer and method has a score. Two differ if their intervals do not overlap."""
    tested = rows[rows["split"] != "dev"]
    if tested.empty:
        return None
    tasks, metric = list(tested["task"].unique()), tested["metric"].iloc[0]
    test = _means(tested, tasks)
    raw_layers = [layer for layer, method in test.index if method == "raw"]
    if not raw_layers or len(test) < 2:
        return None
    dev = rows[(rows["split"] == "dev") & rows["task"].isin(tasks)]
    deciding = _means(dev, tasks).reindex(test.index) if len(dev) else test
    on_dev = len(dev) > 0 and bool(deciding["value"].notna().all())
    merits, usual = (
        _sign(metric) * (deciding if on_dev else test)["value"],
        (max(raw_layers), "raw"),
    )
    # A method that changes no cosine must not win by rounding.
    best = usual if merits[usual] >= merits.max() - 1e-6 else merits.idxmax()
    score, of_usual = test.loc[best].to_numpy(float), test.loc[usual].to_numpy(float)
    are_apart = bool(score[1] > of_usual[2] or score[2] < of_usual[1])
    return Choice(
        setup,
        model,
        tasks=tasks,
        metric=metric,
        layer=int(best[0]),
        method=best[1],
        score=score,
        usual=of_usual,
        usual_layer=int(usual[0]),
        is_clear=None if np.isnan([score, of_usual]).any() else are_apart,
        on_dev=on_dev,
        merit=float(merits[best]),
        curves=test.reset_index().assign(split=tested["split"].iloc[0]),
    )


def _means(rows: pd.DataFrame, tasks: list[str]) -> pd.DataFrame:
    """By layer and method, over seeds and then over all the tasks, as `mean_over_tasks` does.

    The interval holds both the items' noise and the seeds' range.
    """
    cell = ["task", "layer", "method"]
    if rows.duplicated(cell).any():
        of_items = rows.groupby(cell)[["ci_low", "ci_high"]].mean()
        rows = over_seeds(rows, "task").set_index(cell)
        of_items = of_items.reindex(rows.index)
        rows["ci_low"] = np.fmin(rows["ci_low"], of_items["ci_low"])
        rows["ci_high"] = np.fmax(rows["ci_high"], of_items["ci_high"])
        rows = rows.reset_index()
    value, low, high = rows[_BOUNDS].to_numpy(float).T
    parts = pd.DataFrame({"value": value, "low": (value - low) ** 2, "high": (high - value) ** 2})
    keys = [rows["layer"].to_numpy(int), rows["method"].to_numpy()]
    sums = parts.groupby(keys).sum(min_count=len(tasks)).dropna(subset="value")
    mean, below, above = sums["value"], sums["low"] ** 0.5, sums["high"] ** 0.5
    means = pd.DataFrame({"value": mean, "ci_low": mean - below, "ci_high": mean + above})
    return (means / len(tasks)).rename_axis(["layer", "method"])

"""Judge a claim on each model of a setup."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ppce.notebook.summary.setups import SEEDS, Setup


@dataclass(frozen=True)
class Profile:
    """One model's results in one setup. What was not run is an empty series, of mean NaN."""

    setup: Setup
    model: str

    def _own(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["model"] == self.model]

    def _by_method(self, task: str | None, metric: str | None) -> pd.DataFrame:
        setup = self.setup
        if metric:
            rows = setup.of_metric(metric)
        else:
            rows = setup.scores[setup.scores["task"] == task] if task else setup.means
        rows = self._own(rows).dropna(subset="layer")
        return rows.set_index(["layer", *SEEDS, "method"])["value"].unstack()

    def curve(self, method: str, *, metric: str | None = None) -> pd.Series:
        """By layer: the mean over tasks and seeds, or that of one metric."""
        return _over_seeds(self._by_method(None, metric).reindex(columns=[method])[method])

    def gain(
        self, method: str, over: str = "raw", *, task: str | None = None, metric: str | None = None
    ) -> pd.Series:
        """By layer. Only seeds that have both methods count."""
        both = self._by_method(task, metric).reindex(columns=[method, over])
        return _over_seeds(both[method] - both[over])

    def wins(self, method: str) -> pd.Series:
        """By layer, the share of tasks and seeds on which it beats raw at Holm's p < 0.05."""
        cell = ["layer", "task", *SEEDS]
        scores, rows = (self._own(table) for table in (self.setup.scores, self.setup.results))
        tests = rows[(rows["metric"] == "p_holm") & (rows["method"] == method)][[*cell, "value"]]
        for name in (method, "raw"):
            own = scores[scores["method"] == name][[*cell, "value"]]
            tests = tests.merge(own.rename(columns={"value": name}), on=cell)
        wins = (tests["value"] < 0.05) & (tests[method] > tests["raw"])
        return wins.groupby(tests["layer"]).mean().astype(float)

    def thirds(self, series: pd.Series, *thirds: str) -> pd.Series:
        """Its "lower", "middle" or "higher" layers: 0 to 4, 5 to 8 and 9 to 12 of a base model."""
        place = 3 * series.index.to_numpy(float) / self.setup.depth(self.model)
        masks = {"lower": place <= 1, "middle": (place > 1) & (place <= 2), "higher": place > 2}
        return series[sum(masks[third] for third in thirds) > 0]

    def last(self, series: pd.Series) -> float:
        return float(series.get(self.setup.depth(self.model), float("nan")))


def _over_seeds(series: pd.Series) -> pd.Series:
    return series.dropna().groupby("layer").mean().astype(float)


class Claim(NamedTuple):
    """It holds for a model if `measure` gives a number between `above` and `below`."""

    chapter: str
    text: str
    test: str
    measure: Callable[[Profile], float]
    above: float = float("-inf")
    below: float = float("inf")


def judge(claims: Iterable[Claim], setups: list[Setup]) -> pd.DataFrame:
    """A row for each claim and each setup that can test it."""
    rows = []
    for claim in claims:
        bound = f"> {claim.above:g}" if claim.above > float("-inf") else f"< {claim.below:g}"
        start = {"claim": claim.text, "test": f"{claim.test} {bound}"}
        tested = [
            start | found
            for setup in setups
            if setup.chapter == claim.chapter and (found := _judge_one(claim, setup))
        ]
        rows += tested or [start | {"verdict": "not tested"}]
    return pd.DataFrame(rows, columns=["claim", "verdict", "test", "measured", "setup"]).fillna("")


def _judge_one(claim: Claim, setup: Setup) -> dict[str, str]:
    measures = {model: claim.measure(Profile(setup, model)) for model in setup.models}
    values = {model: value for model, value in measures.items() if pd.notna(value)}
    if not values:
        return {}
    held = {model: claim.above < value < claim.below for model, value in values.items()}
    verdict = "holds" if all(held.values()) else "mixed" if any(held.values()) else "does not hold"
    names = short_names(setup.models)
    return {
        "verdict": verdict,
        "measured": "; ".join(
            f"{names[model]} {value:z,.3f}{'' if held[model] else ' (no)'}"
            for model, value in values.items()
        ),
        "setup": setup.label + (" (partial)" if setup.partial else ""),
    }


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Without the owner or the folders above, unless that would make two alike."""
    last = {model: model.rpartition("/")[2] or model for model in models}
    return {m: name if list(last.values()).count(name) == 1 else m for m, name in last.items()}

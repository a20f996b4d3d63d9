"""One model's results in one setup, as curves by layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from ppce.evaluation.results import SEEDS, mean_over_tasks, over_seeds

if TYPE_CHECKING:
    from ppce.notebook.summary.setups import Setup


@dataclass(frozen=True, repr=False)
class Profile:
    """One model's results in one setup. What was not run is an empty series, of mean NaN.

    >>> profile = collect("outputs").of("04_lexical")[0].profiles[0]
    >>> profile.gain("zscore").idxmax()  # The layer that z-score helps most.
    """

    setup: "Setup"
    model: str

    def __repr__(self) -> str:
        return f"<Profile: {self.name} in {self.setup.label}>"

    @property
    def name(self) -> str:
        return self.setup.names[self.model]

    @property
    def depth(self) -> int:
        """The number of its last layer, whether or not that was run."""
        return self.setup.depth(self.model)

    @property
    def tasks(self) -> list[str]:
        """Those that its means are taken over."""
        return self.setup.averaged_tasks(self.model)

    @cached_property
    def means(self) -> pd.DataFrame:
        """By layer and method: the mean over `tasks`, summed up as by `Setup.over_seeds`."""
        return over_seeds(self._means)

    @cached_property
    def by_task(self) -> pd.DataFrame:
        """As `means`, with each task apart."""
        return over_seeds(self._scores, "task")

    @property
    def published_means(self) -> pd.DataFrame:
        """The paper's mean over the same tasks, wherever it has them all."""
        published, tasks = self.setup.published(self.model), self.tasks
        means = mean_over_tasks(published[published["task"].isin(tasks)], tasks=len(tasks))
        return means.dropna(subset="value")

    def _own(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["model"] == self.model]

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self._own(self.setup.scores)

    @cached_property
    def _means(self) -> pd.DataFrame:
        return self._own(self.setup.means)

    def _by_method(self, task: str | None, metric: str | None) -> pd.DataFrame:
        scores = self._scores
        if metric:
            rows = scores[scores["metric"] == metric]
        else:
            rows = scores[scores["task"] == task] if task else self._means
        rows = rows.dropna(subset="layer")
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
        scores, rows = self._scores, self._own(self.setup.results)
        tests = rows[(rows["metric"] == "p_holm") & (rows["method"] == method)][[*cell, "value"]]
        for name in (method, "raw"):
            own = scores[scores["method"] == name][[*cell, "value"]]
            tests = tests.merge(own.rename(columns={"value": name}), on=cell)
        wins = (tests["value"] < 0.05) & (tests[method] > tests["raw"])
        return wins.groupby(tests["layer"]).mean().astype(float)

    def last(self, series: pd.Series) -> float:
        """Its value at the model's last layer."""
        return float(series.get(self.depth, float("nan")))


def _over_seeds(series: pd.Series) -> pd.Series:
    return series.dropna().groupby("layer").mean().astype(float)

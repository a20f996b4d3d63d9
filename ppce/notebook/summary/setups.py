"""Runs of one notebook under the same conditions, read as one table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ppce.data import paper
from ppce.evaluation.results import KEY, SEEDS, mean_over_tasks, over_seeds
from ppce.evaluation.significance import holm
from ppce.notebook.summary.choices import Choice, choices_of
from ppce.notebook.summary.profiles import Profile
from ppce.notebook.summary.shown import headline_of, shown_notebook, title_of
from ppce.notebook.terms import tasks_in_words


@dataclass(frozen=True, eq=False)
class FinishedRun:
    """`name` is its folder's path, from the folder of all runs."""

    name: str
    record: dict[str, Any]
    own_results: pd.DataFrame
    folder: Path

    @cached_property
    def shown(self) -> Any:
        """Its executed notebook."""
        return shown_notebook(self.folder, self.record["notebook"])

    @property
    def title(self) -> str:
        return title_of(self.shown) or str(self.record["notebook"])

    @property
    def headline(self) -> list[Any]:
        """Its headline figure and that figure's caption, as outputs of a cell."""
        return headline_of(self.shown)

    @property
    def chapter(self) -> str:
        return str(self.record.get("chapter", self.record["notebook"]))

    @cached_property
    def partial(self) -> list[str]:
        """The reasons that its notebook gave or, if it gave none, the tasks that its rows mark."""
        if reasons := self.record.get("partial"):
            return list(reasons)
        tasks = list(self.own_results["task"][self.own_results["partial"]].unique())
        return [f"the scores on {tasks_in_words(tasks)} rest on a part of the data"] * bool(tasks)

    def _named(self, model: str) -> str:
        """Two revisions of a model are two models."""
        given = self.record["parameters"]
        is_pinned = given.get("revision") and model == given.get("model")
        return f"{model}@{given['revision']}" if is_pinned else model

    @property
    def sources(self) -> dict[str, dict[str, Any]]:
        found = self.record.get("models") or [self.record.get("source", {})]
        return {self._named(source["model"]): source for source in found if "model" in source}

    @property
    def results(self) -> pd.DataFrame:
        if not self.record["parameters"].get("revision"):
            return self.own_results
        return self.own_results.assign(model=self.own_results["model"].map(self._named))


@dataclass(frozen=True, eq=False, repr=False)
class Setup:
    """Runs whose numbers may be averaged. `traits` are its notebook, and what sets it apart."""

    traits: list[str]
    runs: list[FinishedRun]

    def __repr__(self) -> str:
        return f"<Setup: {self.label}; {len(self.runs)} run(s)>"

    @property
    def label(self) -> str:
        return ", ".join(self.traits)

    @property
    def chapter(self) -> str:
        """The name that its notebook gives to `Run`, which a renamed copy keeps."""
        return self.runs[0].chapter

    @property
    def preset(self) -> str:
        return str(self.runs[0].record["parameters"].get("preset", ""))

    @property
    def partial(self) -> list[str]:
        """Why its data is partial."""
        return list(dict.fromkeys(why for run in self.runs for why in run.partial))

    @cached_property
    def choices(self) -> list[Choice]:
        """For each model the best layer and method, if the results have scores to choose by."""
        return list(choices_of(self))

    @cached_property
    def choices_by_task(self) -> list[Choice]:
        return list(choices_of(self, by_task=True))

    def of_first_models(self, count: int) -> "Setup":
        if len(self.models) <= count:
            return self
        wanted = self.models[:count]
        return Setup(self.traits, [r for r in self.runs if r.results["model"].isin(wanted).any()])

    @cached_property
    def with_fullest_tasks(self) -> list["Setup"]:
        """Itself and then, if some tasks have more layers or methods than the rest, those alone.

        A mean over all tasks exists only at the layers and methods that every task has.
        """
        cells = self.scores.drop_duplicates(["task", "layer", "method"]).groupby("task").size()
        fullest = sorted(cells.index[cells == cells.max()])
        runs = [run for run in self.runs if run.own_results["task"].isin(fullest).all()]
        if not runs or len(fullest) == len(cells):
            return [self]
        return [self, Setup([*self.traits, f"only {tasks_in_words(fullest)}"], runs)]

    @property
    def has_mixed_code(self) -> bool:
        """Whether ppce itself changed between its runs."""
        return len({run.record.get("package_sha256") for run in self.runs}) > 1

    @cached_property
    def sources(self) -> dict[str, dict[str, Any]]:
        return {model: source for run in self.runs for model, source in run.sources.items()}

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row that several runs have counts once. Holm's correction spans all the runs."""
        newest_first = sorted(self.runs, key=lambda r: r.record.get("finished", ""), reverse=True)
        rows = pd.concat(run.results.assign(run=run.name) for run in newest_first)
        rows = rows.drop_duplicates(KEY) if self.runs[1:] else rows
        if len(tests := rows[rows["metric"] == "p"].reset_index(drop=True)):
            family = tests.groupby(["model", "task", *SEEDS], dropna=False)["value"]
            adjusted = tests.assign(metric="p_holm", value=family.transform(holm))
            # A run's own correction stays only where it gave no plain p to correct again.
            rows = pd.concat([adjusted, rows]).drop_duplicates(KEY)
        return rows.sort_values(KEY).reset_index(drop=True)

    @cached_property
    def models(self) -> list[str]:
        return list(self.results.loc[self.results["variant"] != "baseline", "model"].unique())

    @property
    def names(self) -> dict[str, str]:
        """Each model's short name."""
        return short_names(self.models)

    @cached_property
    def profiles(self) -> list[Profile]:
        """One for each model."""
        return [Profile(self, model) for model in self.models]

    @cached_property
    def methods(self) -> list[str]:
        """In the order in which they were asked for."""
        return list(pd.concat(run.own_results["method"] for run in self.runs).unique())

    def depth(self, model: str) -> int:
        return int(self.sources.get(model, {}).get("depth", self._deepest[model]))

    @cached_property
    def _deepest(self) -> pd.Series:
        return self.results.groupby("model")["layer"].max()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The headline rows, without those of the dev split."""
        return self.results.query("variant == '' and split != 'dev'")

    def of_metric(self, metric: str) -> pd.DataFrame:
        return self.scores[self.scores["metric"] == metric]

    def over_seeds(self, *columns: str) -> pd.DataFrame:
        """The scores by model, layer, method and `columns`: the mean `value`, `sd` and `seeds`."""
        return over_seeds(self.scores, *columns)

    @cached_property
    def has_means(self) -> bool:
        """Whether each task has one score for a layer and method. An edited notebook's may not."""
        cells = self.scores[["model", "task", "layer", "method", *SEEDS]]
        is_plain = cells["layer"].notna().all() and not cells.duplicated().any()
        return bool(is_plain) and set(cells["model"]) == set(self.models) != set()

    def averaged_tasks(self, model: str) -> list[str]:
        """Those that all models have, if any; and of those the paper's, if any."""
        tasks = set.intersection(*self._tasks_by_model) or self._tasks_by_model[model]
        return sorted(tasks & paper.tasks() or tasks)

    @cached_property
    def _tasks_by_model(self) -> pd.Series:
        return self.scores.groupby("model")["task"].unique().map(set)

    @cached_property
    def means(self) -> pd.DataFrame:
        """Over `averaged_tasks`, for each seed. A cell that lacks one of them has no mean."""
        parts = []
        for (model, *seeds), rows in self.scores.groupby(["model", *SEEDS], dropna=False):
            tasks = self.averaged_tasks(str(model))
            mean = mean_over_tasks(rows[rows["task"].isin(tasks)], tasks=len(tasks))
            parts.append(mean.assign(**dict(zip(SEEDS, seeds, strict=True))))
        means = pd.concat(parts, ignore_index=True).dropna(subset="value")
        return means.astype(dict.fromkeys(SEEDS, "Int64"))

    def published(self, model: str) -> pd.DataFrame:
        """The paper's values for this setup's cells."""
        rows = self.scores[self.scores["model"] == model]
        values = paper.values(model, rows["task"].unique(), self.methods)
        cell = ["task", "layer", "method"]
        return values.merge(rows[cell].drop_duplicates().astype({"layer": int}), on=cell)

    @property
    def holes(self) -> pd.DataFrame:
        """The cells that some model, task, layer, method and seed of this setup imply and lack."""
        cell = ["model", "task", "layer", "method", *SEEDS]
        scores = self.scores[[*cell, "value"]].fillna(dict.fromkeys(SEEDS, -1))
        depths = scores["model"].map({model: self.depth(model) for model in self.models})
        expected = []
        for _, alike in scores.groupby(depths):  # Only models of one depth share their layers.
            axes = [alike["model"].unique(), scores["task"].unique()]
            axes += [sorted(alike["layer"].unique()), self.methods]
            grid = pd.MultiIndex.from_product(axes, names=cell[:4]).to_frame(index=False)
            expected.append(grid.merge(scores[SEEDS].drop_duplicates(), how="cross"))
        found = pd.concat(expected).merge(scores, on=cell, how="left")
        return found.loc[found["value"].isna(), cell].reset_index(drop=True)


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Without the owner or the folders above, unless that would make two alike."""
    last = {model: model.rpartition("/")[2] or model for model in models}
    counts = Counter(last.values())
    return {model: name if counts[name] == 1 else model for model, name in last.items()}

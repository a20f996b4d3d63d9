"""The runs in a folder as two DataFrames: one row a run, and one row a result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ppce.evaluation.results import COMPARISONS, KEY, SEEDS, write_results
from ppce.evaluation.significance import holm
from ppce.notebook import folders
from ppce.notebook.summary import latex, report_tables, stored_runs
from ppce.notebook.summary.setups import as_typed, labels, setups_of, varied
from ppce.notebook.sweep_notes import unfinished
from ppce.notebook.terms import joined, short_names, tasks_in_words
from ppce.support.errors import MissingFileError, unknown
from ppce.support.files import PathLike, write_text
from ppce.support.private_paths import without_paths


@dataclass(frozen=True)
class Collection:
    """What `collect` returns.

    Attributes:
        out: The folder of the runs.
        runs: A row for each run, by its folder's name. Its columns are the entries of run.json,
            and the run's `setup` and `setting`.
        rows: Each run's results, with their `run`, `setup`, `notebook` and `preset`. `label` is
            the model's short name with its setting, and `depth` the model's last layer.
    """

    out: Path
    runs: pd.DataFrame
    rows: pd.DataFrame

    @cached_property
    def table(self) -> pd.DataFrame:
        """`rows`, with only the newest where a setup repeats one. Holm's correction spans runs.

        It is sorted by setup and key. `sort_index` gives the order in which the runs wrote it.
        """
        key, finished = ["setup", *KEY], self.rows["run"].map(self.runs["finished"])
        by_age = self.rows.loc[finished.sort_values(kind="stable").index]
        table = by_age.drop_duplicates(key, keep="last").sort_index()
        # Whether a classifier learnt anything is no comparison of settings.
        tests = table.query("metric == 'p' and variant != 'against-majority'").dropna(
            subset="value"
        )
        family = tests.groupby(["setup", "model", "task", *SEEDS], dropna=False)["value"]
        adjusted = tests.assign(metric="p_holm", value=family.transform(holm))
        # A run's own correction stays only where it gave no plain p to correct again.
        table = pd.concat([table, adjusted]).drop_duplicates(key, keep="last", ignore_index=True)
        return table.sort_values(key)

    def select(self, **values: str) -> "Collection":
        """Some of the runs, as in `select(notebook="mine")`. A renamed copy keeps its `chapter`."""
        runs = self.runs[(self.runs[list(values)] == list(values.values())).all(axis=1)]
        return Collection(self.out, runs, self.rows[self.rows["run"].isin(runs.index)])

    @property
    def partial(self) -> list[str]:
        """Why any of its data is partial."""
        return list(self.runs["partial"].explode().dropna().unique())

    def title_and_figure(self, *, marked: bool = False) -> tuple[str, str]:
        """Of the first run's notebook: its title, and its headline figure as HTML, if any.

        With `marked`, a first figure does not stand in for a headline.
        """
        run = self.runs.iloc[0]
        node = stored_runs.shown_notebook(self.out / str(run.name), run["notebook"])
        figure = "" if run["had_paths"] else stored_runs.headline_of(node, marked=marked)
        return stored_runs.title_of(node) or run["notebook"], figure

    def findings(self) -> pd.DataFrame:
        """Each `topic` and `text` once, by what sets its run apart. A run's first has `place` 0."""
        notebooks, settings = self.runs["notebook"], self.runs["setting"]
        models = self._varied(notebooks, ["model"]).str.replace(r"^model=(.*/)?", "", regex=True)
        tasks = self._varied(notebooks, ["tasks"]).str.removeprefix("tasks=").str.split(",")
        tasks = tasks.map(tasks_in_words)
        axes = self._varied(notebooks + settings + tasks, ["layers", "methods", *SEEDS])
        rows = []
        for name, findings in self.runs["findings"].items():
            for place, one in enumerate(findings):
                unsaid = [part for part in (models[name], tasks[name]) if part not in one["text"]]
                label = joined(*unsaid, settings[name], axes[name])
                rows.append((label, place, one["topic"], one["text"]))
        found = pd.DataFrame(rows, columns=["run", "place", "topic", "text"])
        return found.drop_duplicates(["topic", "text"]).set_index("run")

    def choices(self) -> pd.DataFrame:
        """The layer and method that each run chose, with its ties, score and gain, as text."""
        # Runs that were given other layers or methods to choose from made choices of their own.
        among = self._varied(self.runs["setup"], ["layers", "methods", "benchmarks"])
        named = list(map(joined, self.rows["label"], self.rows["run"].map(among)))
        files = self.rows["run"].map(self.runs["notebook"])
        return report_tables.choice_table(self.rows.assign(label=named, file=files))

    def _varied(self, groups: pd.Series, names: list[str]) -> pd.Series:
        """For each run, those of these parameters in which the runs of its group differ."""
        typed = pd.DataFrame(
            [
                [as_typed(name, given.get(name)) for name in names]
                for given in self.runs["parameters"]
            ],
            self.runs.index,
        )
        return labels(varied(typed, groups))

    def scores(self) -> pd.DataFrame:
        """The rows that answer a notebook's main question, all of one metric.

        After a search by `ppce.probe` those are its dev scores. Otherwise they are the rows with
        no `variant`, in the first metric that has a score at several layers, if any has.
        """
        rows = (
            self.table[~self.table["metric"].isin(COMPARISONS)].dropna(subset="value").sort_index()
        )
        searched = report_tables.chosen_rows(self.table)[["setup", "model", "task", "metric"]]
        main = rows[rows["split"] == "dev"].merge(searched.drop_duplicates())
        if main.empty:
            main = rows[(rows["variant"] == "") & rows["split"].isin(["test", ""])]
        layers = main.groupby(["metric", "label", "task", "method"], sort=False)["layer"].nunique()
        metrics = layers[layers == layers.max()].index.get_level_values("metric")
        return main[main["metric"].isin(metrics[:1])]

    tabulate = staticmethod(report_tables.score_table)

    def minus(self, base: str) -> "Collection":
        """Each result less that of `base` in the same setup, for the other models of its depth."""
        base, models = without_paths(base), list(self.table["model"].unique())
        if base not in models:
            raise unknown("base", base, models)
        same, is_base = ["setup", "depth", *KEY[1:]], self.table["model"] == base
        copies = self.table[~is_base & ~self.table["metric"].isin(COMPARISONS)]
        both = copies.merge(self.table.loc[is_base, [*same, "value"]], on=same)
        change = both.pop("value_x") - both.pop("value_y")
        return replace(
            self, rows=both.assign(value=change, ci_low=float("nan"), ci_high=float("nan"))
        )

    def unfinished(self) -> pd.Series:
        """The state of each run that a sweep planned and that is missing or out of date."""
        return pd.Series(unfinished(self.out), name="state", dtype="str")

    def save(self, folder: Path, captioned: Iterable[tuple[pd.DataFrame, str]]) -> None:
        """Write every row to report.csv, and the tables, each with its caption, to report.tex."""
        write_results(self.table.drop(columns=["label", "depth"]), folder / "report.csv")
        write_text(folder / "report.tex", latex.document([latex.table(*one) for one in captioned]))


def require_runs(out: Path) -> list[Path]:
    if not (found := folders.finished_runs(out)):
        raise MissingFileError(f"{out} has no finished run. Make one with: ppce run --out {out}")
    return found


def collect(out: PathLike) -> Collection:
    """Read the finished runs in a folder, and sort them into setups.

    A setup is the runs of one notebook that differ only in model, task, layer, method or seed.

    Args:
        out: The folder that `ppce run` or `ppce sweep` wrote to. The runs that JupyterLab saved in
            its subfolder `interactive` count too, and make setups of their own.

    Returns:
        A collection. Its `table` has every row of every run, and `runs` has a row for each run.

    Example:
        >>> table = collect("outputs").table
        >>> ppce.plot(table.query("setup == '04_lexical, quick'"))
    """
    out = Path(out).expanduser()
    return collection_of(out, require_runs(out))


def collection_of(out: Path, run_folders: Iterable[Path]) -> Collection:
    """Of some of the runs in `out`."""
    records: dict[Any, dict[str, Any]] = {}
    results: dict[Any, pd.DataFrame] = {}
    for folder in run_folders:
        name = str(folder.relative_to(out))
        records[name], results[name] = stored_runs.read_run(folder)
    setups = setups_of(records)
    runs = pd.DataFrame(records.values(), list(records)).loc[setups.index].assign(**setups)
    rows = pd.concat(
        [
            results[name].assign(
                run=name,
                setup=run["setup"],
                notebook=run["chapter"],
                preset=run["parameters"].get("preset", ""),
                depth=[run["sources"].get(one, {}).get("depth") for one in results[name]["model"]],
            )
            for name, run in runs.to_dict("index").items()
        ],
        ignore_index=True,
    )
    deepest = rows.groupby(["setup", "model"])["layer"].transform("max")
    rows["depth"] = rows["depth"].astype("Int64").fillna(deepest)
    rows["label"] = list(map(joined, short_names(rows["model"]), rows["run"].map(runs["setting"])))
    return Collection(out, runs, rows)

"""The runs in a folder, sorted into setups: groups whose numbers may be averaged."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ppce.evaluation.results import read_results, results_table, write_results
from ppce.notebook import folders, latex
from ppce.notebook.first_records import comparability, partial_in_words
from ppce.notebook.ledger import Ledger
from ppce.notebook.summary.lead import Lead, lead_of
from ppce.notebook.summary.lineage import check_base, fine_tuned_pairs
from ppce.notebook.summary.profiles import Profile
from ppce.notebook.summary.setups import FinishedRun, Setup, short_names
from ppce.notebook.terms import Term, glossary
from ppce.support.errors import MissingFileError
from ppce.support.files import PathLike, write_text


@dataclass(frozen=True, repr=False)
class Collection:
    """What `collect` returns."""

    out: Path
    setups: list[Setup]

    def __repr__(self) -> str:
        runs = sum(len(setup.runs) for setup in self.setups)
        return f"<Collection: {runs} run(s) in {len(self.setups)} setup(s)>"

    def of(self, chapter: str) -> list[Setup]:
        """The setups of one notebook, such as "04_lexical", and of its renamed copies."""
        return [setup for setup in self.setups if setup.chapter == chapter]

    def first(self, *, setups: int, models: int) -> "Collection":
        """At most so many setups of each notebook, with the runs of so many models in each."""
        kept = (one for own in self.by_notebook().values() for one in own.setups[:setups])
        return Collection(self.out, [setup.of_first_models(models) for setup in kept])

    def by_notebook(self, *, without: Iterable[Setup] = ()) -> dict[str, "Collection"]:
        """A collection for each notebook, with its setups in the order of their values."""
        parts: dict[str, Collection] = {}
        for setup in sorted(set(self.setups).difference(without), key=_numbers_in_order):
            parts.setdefault(setup.traits[0], Collection(self.out, [])).setups.append(setup)
        return parts

    @property
    def runs(self) -> list[FinishedRun]:
        return [run for setup in self.setups for run in setup.runs]

    def lead(self, *, most: int | None = None) -> Lead:
        """What was found, as sentences. `most` keeps only so many of its `points`."""
        return lead_of(self, most)

    @cached_property
    def terms(self) -> dict[str, Term]:
        """The usual name and the meaning of each method and task that ppce knows among them."""
        tables = [run.own_results for run in self.runs]
        methods, tasks = (
            {one for t in tables for one in t[c].unique()} for c in ("method", "task")
        )
        return glossary(methods, tasks)

    def setting_of(self, setup: Setup) -> str:
        """What tells a setup from the others here, such as "rank=8"."""
        return ", ".join(trait for trait in setup.traits if trait not in self._shared_traits)

    @cached_property
    def _shared_traits(self) -> set[str]:
        return set.intersection(*(set(setup.traits) for setup in self.setups))

    @cached_property
    def names(self) -> dict[str, str]:
        """Each model's short name."""
        return short_names(
            model for setup in self.setups for model in setup.results["model"].unique()
        )

    @property
    def partial(self) -> list[str]:
        """Why any of its data is partial."""
        return list(dict.fromkeys(why for setup in self.setups for why in setup.partial))

    def side_by_side(self) -> pd.DataFrame:
        """All rows, for `ppce.plot`. Their `model` also says how their setup differs."""
        names, tables = self.names, []
        for setup in self.setups:
            own = self.setting_of(setup)
            labels = {
                model: ", ".join(filter(None, [name * (len(names) > 1 or not own), own]))
                for model, name in ((one, names[one]) for one in setup.results["model"].unique())
            }
            # `plot` would take a slash for the end of a model's owner, and cut the label there.
            shown = {
                model: label.replace("/", "\N{DIVISION SLASH}") for model, label in labels.items()
            }
            tables.append(setup.results.assign(model=setup.results["model"].map(shown)))
        return pd.concat(tables, ignore_index=True)

    def fine_tuned(self, base: str | None = None) -> list[tuple[Profile, Profile]]:
        """Each model that shares a setup with its base, as (base, copy).

        With `base`, every other model of its depth counts as its copy.
        """
        check_base(base, sorted({model for setup in self.setups for model in setup.models}))
        return [
            (Profile(setup, parent), Profile(setup, copy))
            for setup in self.setups
            for parent, copy in fine_tuned_pairs(setup.sources, base)
        ]

    def save(self, folder: Path, tables: Iterable[tuple[pd.DataFrame, str]]) -> None:
        """Write every row to report.csv, and the tables, each with its caption, to report.tex."""
        write_results(self.table, folder / "report.csv")
        write_text(folder / "report.tex", latex.document([latex.table(*one) for one in tables]))

    @property
    def table(self) -> pd.DataFrame:
        """Every row of every setup. With `setup`, the usual key is unique."""
        tables = [
            setup.results.assign(setup=setup.label, notebook=setup.chapter, preset=setup.preset)
            for setup in self.setups
        ]
        return pd.concat(tables, ignore_index=True) if tables else results_table([])

    @property
    def unfinished(self) -> pd.DataFrame:
        """The runs that a sweep planned and that failed, have not ended or are out of date."""
        ledger, rows = Ledger(self.out), []
        for name, (label, outdated) in ledger.planned().items():
            found, error = folders.record_sha256(self.out / name), ledger.failure(name)
            if found == outdated or not found:
                state = f"failed: {error}" if error else "pending"
                older = "an out-of-date run stands in; " * bool(found)
                rows.append((name, label, older + state))
        return pd.DataFrame(rows, columns=["run", "values", "state"])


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
        A collection. Its `table` has every row of every run, and `setups` the groups.

    Example:
        >>> found = collect("outputs")
        >>> (setup,) = found.of("04_lexical")
        >>> ppce.plot(setup.scores)
    """
    out = Path(out).expanduser()
    return collection_of(out, require_runs(out))


def collection_of(out: Path, run_folders: Iterable[Path]) -> Collection:
    """Of some of the runs in `out`."""
    runs = filter(None, (_read(out, folder) for folder in run_folders))
    groups: list[tuple[dict[str, Any], list[FinishedRun]]] = []
    # By name, so that the same runs are grouped the same whenever they finished.
    for run in runs:
        conditions = _conditions(run)
        for shared, members in groups:
            if all(shared.get(name, value) == value for name, value in conditions.items()):
                shared.update(conditions)
                members.append(run)
                break
        else:
            groups.append((conditions, [run]))
    everyones = [conditions for conditions, _ in groups]
    return Collection(out, [Setup(_traits(own, everyones), members) for own, members in groups])


def _read(out: Path, folder: Path) -> FinishedRun | None:
    record = folders.read_record(folder)
    folders.check_results(folder, record)
    if not (folder / folders.RESULTS).exists():
        return None
    results = read_results(folder / folders.RESULTS)
    name = str(folder.relative_to(out))
    return FinishedRun(name, record | partial_in_words(record), results, folder)


def _conditions(run: FinishedRun) -> dict[str, Any]:
    """What two runs must agree on, wherever both have it."""
    record, parameters = run.record, run.record["parameters"]
    conditions = {"notebook": record["notebook"], "preset": parameters.get("preset")}
    # There, any cell may have changed what the notebook's own cells made.
    conditions["made in"] = "in JupyterLab" * run.name.startswith(f"{folders.INTERACTIVE}/")
    if "axes" not in record:
        record = comparability(run.chapter, parameters) | record
    conditions |= {name: value for name, value in parameters.items() if name not in record["axes"]}
    conditions |= record.get("conditions", {})
    # The label of an own method says nothing of its code.
    if "notebook_sha256" in record or record.get("own_code"):
        conditions["notebook code"] = record.get("notebook_sha256", run.name)
    conditions["data content"] = record.get("data")
    conditions["corpus content"] = record.get("source", {}).get("corpus_sha256")
    conditions["treebank content"] = record.get("treebank")
    vocabulary = record.get("vocabulary", {})
    by_task = {"all tasks": vocabulary} if "sha256" in vocabulary else vocabulary
    conditions |= {f"vocabulary of {task}": words["sha256"] for task, words in by_task.items()}
    for kind in ("benchmarks", "tasks"):
        conditions |= {f"items of {task}": digest for task, digest in record.get(kind, {}).items()}
    for model, source in run.sources.items():
        conditions[f"weights of {model}"] = source.get("weights", source.get("identity"))
    return conditions


def _traits(own: dict[str, Any], everyones: list[dict[str, Any]]) -> list[str]:
    """The notebook and preset, and whatever tells this setup from others with the same."""
    start = {name: own[name] for name in ("notebook", "preset", "made in")}
    alike = [other for other in everyones if start.items() <= other.items()]
    differing = [n for n, value in own.items() if any(o.get(n, value) != value for o in alike)]
    parts = [f"{name}={_shown(own[name])}" for name in differing if " " not in name]
    twins = [o for o in alike if all(o.get(n) == own[n] for n in differing if " " not in n)]
    if len(twins) > 1:  # Only their content differs, and a checksum would say little.
        cause = next(n for n in differing if any(o.get(n, own[n]) != own[n] for o in twins))
        parts.append(f"{cause} no. {twins.index(own) + 1}")
    return [str(trait) for trait in [*start.values(), *parts] if trait]


def _numbers_in_order(setup: Setup) -> list[Any]:
    """So that rank=8 comes before rank=16."""
    pieces = re.split(r"(-?\d+\.?\d*(?:e-\d+)?)", setup.label)
    return [float(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _shown(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return ",".join(str(item) for item in items)

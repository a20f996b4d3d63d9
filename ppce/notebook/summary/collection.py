"""The runs in a folder, sorted into setups: groups whose numbers may be averaged."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ppce._compat.records import comparability
from ppce.errors import MissingFileError
from ppce.evaluation.results import read_results, results_table
from ppce.notebook import folders
from ppce.notebook.ledger import Ledger
from ppce.notebook.summary.setups import FinishedRun, Setup


@dataclass(frozen=True)
class Collection:
    out: Path
    setups: list[Setup]

    def of(self, chapter: str) -> list[Setup]:
        return [setup for setup in self.setups if setup.chapter == chapter]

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


def collect(out: Path) -> Collection:
    runs = filter(None, map(_read, require_runs(out)))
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
    return Collection(out, [Setup(_label(own, everyones), members) for own, members in groups])


def _read(folder: Path) -> FinishedRun | None:
    record = folders.read_record(folder)
    folders.check_results(folder, record)
    if not (folder / folders.RESULTS).exists():
        return None
    return FinishedRun(folder.name, record, read_results(folder / folders.RESULTS))


def _conditions(run: FinishedRun) -> dict[str, Any]:
    """What two runs must agree on, wherever both have it."""
    record, parameters = run.record, run.record["parameters"]
    conditions = {"notebook": record["notebook"], "preset": parameters.get("preset")}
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


def _label(own: dict[str, Any], everyones: list[dict[str, Any]]) -> str:
    """The notebook and preset, and whatever tells this setup from others with the same."""
    start = [own["notebook"], own["preset"]]
    alike = [other for other in everyones if [other["notebook"], other["preset"]] == start]
    differing = [n for n, value in own.items() if any(o.get(n, value) != value for o in alike)]
    parts = [f"{name}={_shown(own[name])}" for name in differing if " " not in name]
    twins = [o for o in alike if all(o.get(n) == own[n] for n in differing if " " not in n)]
    if len(twins) > 1:  # Only their content differs, and a checksum would say little.
        cause = next(n for n in differing if any(o.get(n, own[n]) != own[n] for o in twins))
        parts.append(f"{cause} no. {twins.index(own) + 1}")
    return ", ".join(filter(None, [*start, *parts]))


def _shown(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return "+".join(str(item) for item in items)

"""What is left of a grid, as stages of steps: each stage's steps can run side by side."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ppce.cache import fingerprint
from ppce.cli.sweeps.extractions import Extraction
from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.processes import Step
from ppce.cli.sweeps.run_keys import is_done
from ppce.notebook import folders

REPORT = Step("report", {})


class Plan:
    """For shard `index` of `count`, from 0. `own` are that shard's runs, done or not.

    `left` has the runs of all shards that are not done, each with the record that it is to replace.
    """

    def __init__(self, grid: Grid, out: Path, *, index: int = 0, count: int = 1) -> None:
        self.grid, self.out, self._index, self._count = grid, out, index, count
        self.own = grid.runs[index::count]
        self.left: dict[PlannedRun, str] = {}
        self._sharers: dict[str, list[tuple[PlannedRun, Extraction]]] = defaultdict(list)
        for run in grid.runs:
            folders.check_free(out / run.name)
            if not is_done(run, out):
                self.left[run] = folders.record_sha256(out / run.name)
            for one in run.extractions:
                self._sharers[one.name].append((run, one))

    @property
    def outline(self) -> str:
        total, left, needed = len(self.grid.runs), len(self.left), len(_needs_of(self.left))
        return (
            f"{total} run{'s' * (total != 1)}: {total - left} done, {left} to do, after "
            f"{needed} extraction{'s' * (needed != 1)}."
        )

    def unfinished(self, runs: Iterable[PlannedRun]) -> list[PlannedRun]:
        """Those of them that were left, and have no new record since."""
        return [r for r in runs if self.left.get(r) == folders.record_sha256(self.out / r.name)]

    def stages(self) -> list[tuple[list[Step], int]]:
        """Sampling, extractions and runs, each with its number of steps in a first launch.

        Threads are divided by that, not by what is left, as they move the last bits of a result.
        """
        runs = [run for run in self.own if run in self.left]
        needed, awaited = _needs_of(self.left), _needs_of(runs)
        parts = [step for name in self._sharers for step in self._parts_of(name)]
        # A shard does its own parts, and then any others that its runs lack. So it never waits
        # for a shard that has not started.
        own = [s for s in parts[self._index :: self._count] if s.work["extraction"] in needed]
        in_turn = parts[self._index :] + parts[: self._index]
        steps = own + [s for s in in_turn if s.work["extraction"] in awaited and s not in own]
        sampling = self._sampling_for(steps)
        running = [Step(run.name, {"run": run.as_json()}, run.label) for run in runs]
        return [(sampling, len(sampling)), (steps, len(parts)), (running, len(self.grid.runs))]

    def _parts_of(self, name: str) -> list[Step]:
        """The first run that needs an extraction makes it, with the layers of all."""
        run, first = self._sharers[name][0]
        asked = list({str(one.layers): one.layers for _, one in self._sharers[name]}.values())
        parts = 1 if first.states else self.grid.extraction_jobs or self._count
        work = {"run": run.as_json(), "extraction": name, "asked": asked, "parts": parts}
        return [Step(f"{name}-{n + 1}of{parts}", work | {"part": n}) for n in range(parts)]

    def _sampling_for(self, steps: list[Step]) -> list[Step]:
        """Steps that share a text would hold their jobs idle while one of them samples it."""
        by_text = defaultdict(list)
        for step in steps:
            run, extraction = self._sharers[step.work["extraction"]][0]
            if extraction.sample:
                work = {"run": run.as_json(), "extraction": extraction.name}
                by_text[f"sample-{fingerprint(extraction.sample)[:10]}"].append(work)
        return [Step(name, users[0]) for name, users in by_text.items() if len(users) > 1]


def _needs_of(runs: Iterable[PlannedRun]) -> set[str]:
    """None without inputs cells: such runs share extractions by waiting for one another."""
    return {one.name for run in runs for one in run.extractions}

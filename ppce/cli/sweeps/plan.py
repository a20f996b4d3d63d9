"""What is left of a grid, as stages of steps: each stage's steps can run side by side."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.needs import Need, shared_needs
from ppce.cli.sweeps.processes import Step
from ppce.cli.sweeps.stamps import is_done

REPORT = Step("report", "report", {})


class Stage(NamedTuple):
    """`width` is its steps in a first launch. Threads are divided by that, not by what is left,
    because their number moves the last bits of a result.
    """

    steps: list[Step]
    width: int


class Plan:
    def __init__(self, grid: Grid, out: Path, *, default_parts: int = 1) -> None:
        self.grid, self.out = grid, out
        self._parts = grid.extraction_jobs or default_parts
        self.needs_by_run = shared_needs(grid.runs)
        self.runs = [run for run in grid.runs if not is_done(run, out)]
        self.needs = [need for need in self.needs_of(self.runs) if not need.is_met()]

    @property
    def outline(self) -> str:
        total, left = len(self.grid.runs), len(self.runs)
        return (
            f"{total} run{'s' * (total != 1)}: {total - left} done, {left} to do, after "
            f"{len(self.needs)} extraction{'s' * (len(self.needs) != 1)}."
        )

    def needs_of(self, runs: Iterable[PlannedRun]) -> list[Need]:
        needs = (need for run in runs for need in self.needs_by_run[run.name])
        return list({need.name: need for need in needs}.values())

    def parts_of(self, need: Need) -> int:
        return self._parts if need.gives_word_vectors else 1

    def stages(self) -> list[Stage]:
        all_needs = self.needs_of(self.grid.runs)
        # Steps that share a text would hold their jobs idle while one of them samples it.
        users = Counter(need.text_name for need in self.needs for _ in range(self.parts_of(need)))
        texts = {need.text_name: need for need in self.needs if need.sampling}
        sampling = [
            Step(f"sample-{name}", "sample", {"run": need.run.as_json(), "need": need.name})
            for name, need in texts.items()
            if users[name] > 1
        ]
        parts = [self._extraction(n, [p]) for n in self.needs for p in range(self.parts_of(n))]
        return [
            Stage(sampling, len(sampling)),
            Stage(parts, sum(map(self.parts_of, all_needs))),
            Stage([self._run(run, parts) for run in self.runs], len(self.grid.runs)),
        ]

    def share(self, index: int, count: int) -> list[PlannedRun]:
        """The runs of one shard, done or not."""
        return self.grid.runs[index::count]

    def shard_steps(self, index: int, count: int) -> list[Step]:
        """Its own parts of every extraction, any others that its runs lack, and its runs.

        A shard never waits for one that has not started, so they can run in any order.
        """
        all_needs = self.needs_of(self.grid.runs)
        all_parts = [(need.name, p) for need in all_needs for p in range(self.parts_of(need))]
        own_parts = set(all_parts[index::count])
        runs = [run for run in self.share(index, count) if run in self.runs]
        awaited = {need.name for need in self.needs_of(runs)}
        first, then = [], []
        for need in self.needs:
            of = self.parts_of(need)
            # From a different part in each shard, so that they seldom wait for the same lock.
            parts = [(index + step) % of for step in range(of)]
            if own := [part for part in parts if (need.name, part) in own_parts]:
                first.append(self._extraction(need, own))
            if need.name in awaited and own != parts:
                then.append(self._extraction(need, parts))
        return [*first, *then, *(self._run(run, first + then) for run in runs)]

    def _extraction(self, need: Need, parts: list[int]) -> Step:
        of = self.parts_of(need)
        work = {"layers": need.layers, "parts": parts, "of": of}
        which = f"-{parts[0] + 1}of{of}" if of > 1 else ""
        return Step(
            f"extract-{need.name}{which}{'-on' if len(parts) > 1 else ''}",
            "extract",
            {"run": need.run.as_json(), "need": need.name, **work},
            after=(f"sample-{need.text_name}",),
        )

    def _run(self, run: PlannedRun, extractions: list[Step]) -> Step:
        own = [need.name for need in self.needs_by_run[run.name]]
        return Step(
            run.name,
            "run",
            {"run": run.as_json()},
            run.label,
            after=tuple(step.name for step in extractions if step.arguments["need"] in own),
        )

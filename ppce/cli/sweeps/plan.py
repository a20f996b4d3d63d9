"""What is left of a grid, as stages of steps: each stage's steps can run side by side."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppce.cli.slow_steps import Extraction, Sampling
from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.processes import Step
from ppce.cli.sweeps.run_keys import is_done
from ppce.notebook import folders

REPORT = Step("report", "report", {})


@dataclass(eq=False)
class Need:
    """An extraction that runs share: the first of them makes it, with the `layers` of all."""

    run: PlannedRun
    extraction: Extraction
    parts: int
    layers: list[Any] = field(default_factory=list)


class Plan:
    """`runs` are those that are left, and `replaced` has the record that each is to replace."""

    def __init__(self, grid: Grid, out: Path, *, default_parts: int = 1) -> None:
        self.grid, self.out = grid, out
        self._all_needs: dict[str, Need] = {}
        for run in grid.runs:
            folders.check_free(out / run.name)
            for one in _extractions(run):
                parts = 1 if one.states else grid.extraction_jobs or default_parts
                need = self._all_needs.setdefault(one.name, Need(run, one, parts))
                need.layers += [one.layers] if one.layers not in need.layers else []
        self.runs = [run for run in grid.runs if not is_done(run, out)]
        self.replaced = {run: folders.record_sha256(out / run.name) for run in self.runs}
        self.needs = self.needs_of(self.runs)

    @property
    def outline(self) -> str:
        total, left = len(self.grid.runs), len(self.runs)
        return (
            f"{total} run{'s' * (total != 1)}: {total - left} done, {left} to do, after "
            f"{len(self.needs)} extraction{'s' * (len(self.needs) != 1)}."
        )

    def unfinished(self, runs: Iterable[PlannedRun]) -> list[PlannedRun]:
        """Those of them that were left, and have no new record since."""
        return [r for r in runs if self.replaced.get(r) == folders.record_sha256(self.out / r.name)]

    def needs_of(self, runs: Iterable[PlannedRun]) -> list[Need]:
        names = dict.fromkeys(one.name for run in runs for one in _extractions(run))
        return [self._all_needs[name] for name in names]

    def stages(self) -> list[tuple[list[Step], int]]:
        """Each with its number of steps in a first launch.

        Threads are divided by that, not by what is left, as they move the last bits of a result.
        """
        parts = [(need, part) for need in self.needs for part in range(need.parts)]
        sampled = [(_sampling(need), need.run) for need, _ in parts if _sampling(need)]
        # Steps that share a text would hold their jobs idle while one of them samples it.
        users = Counter(name for name, _ in sampled)
        sampling = [
            Step(name, "sample", {"run": run.as_json(), "name": name})
            for name, run in dict(sampled).items()
            if users[name] > 1
        ]
        extractions = [_extraction_step(need, [part]) for need, part in parts]
        return [
            (sampling, len(sampling)),
            (extractions, sum(need.parts for need in self._all_needs.values())),
            ([_run_step(run, extractions) for run in self.runs], len(self.grid.runs)),
        ]

    def shard_steps(self, index: int, count: int) -> list[Step]:
        """Its own parts of every extraction, any others that its runs lack, and its runs.

        A shard never waits for one that has not started, so they can run in any order.
        """
        all_parts = [(need, p) for need in self._all_needs.values() for p in range(need.parts)]
        own_parts = set(all_parts[index::count])
        runs = [run for run in self.grid.runs[index::count] if run in self.replaced]
        awaited, first, then = self.needs_of(runs), [], []
        for need in self.needs:
            # From a different part in each shard, so that they seldom wait for the same lock.
            parts = [(index + step) % need.parts for step in range(need.parts)]
            if own := [part for part in parts if (need, part) in own_parts]:
                first.append(_extraction_step(need, own))
            if need in awaited and own != parts:
                then.append(_extraction_step(need, parts))
        return [*first, *then, *(_run_step(run, first + then) for run in runs)]


def _extractions(run: PlannedRun) -> list[Extraction]:
    """None without inputs cells: such runs share extractions by waiting for one another."""
    return [step for step in run.slow_steps if isinstance(step, Extraction)]


def _sampling(need: Need) -> str:
    return need.extraction.text.name if isinstance(need.extraction.text, Sampling) else ""


def _extraction_step(need: Need, parts: list[int]) -> Step:
    name, which = need.extraction.name, f"-{parts[0] + 1}of{need.parts}" * (need.parts > 1)
    work = {"name": name, "asked": need.layers, "parts": parts, "of": need.parts}
    return Step(
        f"{name}{which}{'-on' * (len(parts) > 1)}",
        "extract",
        {"run": need.run.as_json(), **work},
        after=(_sampling(need),),
    )


def _run_step(run: PlannedRun, extractions: list[Step]) -> Step:
    own = {one.name for one in _extractions(run)}
    after = tuple(step.name for step in extractions if step.arguments["name"] in own)
    return Step(run.name, "run", {"run": run.as_json()}, run.label, after)

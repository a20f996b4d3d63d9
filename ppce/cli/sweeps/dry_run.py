"""Whether a sweep fits in memory and on disk, and the dry run that says so."""

from pathlib import Path

from ppce.cli.sweeps import estimates
from ppce.cli.sweeps.estimates import Cost
from ppce.cli.sweeps.grid import Grid
from ppce.cli.sweeps.plan import Plan
from ppce.support import resources
from ppce.support.errors import InputError
from ppce.support.files import cache_root
from ppce.support.resources import size_text


def _peak(costs: list[Cost], jobs: int) -> list[Cost]:
    return sorted(costs, key=lambda cost: -cost.memory)[:jobs]


def check_room(costs: list[Cost], out: Path, *, jobs: int, memory: float) -> None:
    if not costs:
        return
    largest = _peak(costs, jobs)
    lower = f"Lower {largest[0].advice or 'the preset'}."
    resources.require_memory(largest[0].memory, largest[0].work, lower, limit=memory)
    together = sum(cost.memory for cost in largest)
    resources.require_memory(
        together, f"{len(largest)} jobs at once", "Lower --jobs.", limit=memory
    )
    in_cache, in_out = (sum(getattr(c, part) for c in costs) for part in ("cache_disk", "out_disk"))
    advice = max(costs, key=lambda cost: cost.cache_disk).advice or "the preset"
    mend = f"Lower {advice} or the models, run ppce cache prune, or move PPCE_CACHE."
    resources.require_disk(cache_root(), in_cache, "This sweep", mend)
    resources.require_disk(out, in_out, "This sweep", "Make the grid smaller, or move --out.")


def print_problems(costs: list[Cost]) -> None:
    for problem in dict.fromkeys(cost.problem for cost in costs if cost.problem):
        print(f"Some runs will fail: {problem}", flush=True)


def dry_run(grid: Grid, out: Path, *, jobs: int, memory: float, shards: int, has_gpu: bool) -> None:
    plan = Plan(grid, out, default_parts=shards)
    costs = list(estimates.costs(plan, has_gpu=has_gpu))
    for run in plan.runs:
        print(f"{run.name}  {run.label}".rstrip())
    print(plan.outline)
    if not costs:
        return
    peak, on_gpu = _peak(costs, jobs), max(cost.gpu_memory for cost in costs)
    seconds, device = estimates.seconds(costs, jobs=jobs)
    duration = f"{seconds / 3600:,.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} minutes"
    print(
        f"Disk:   {size_text(sum(cost.cache_disk for cost in costs))} in the cache and "
        f"{size_text(sum(cost.out_disk for cost in costs))} in {out}, downloads aside.\n"
        f"Memory: {size_text(peak[0].memory)} for the largest job"
        + (f", {size_text(sum(c.memory for c in peak))} for {len(peak)}." if peak[1:] else ".")
        + f"\nGPU:    {size_text(on_gpu)} for the largest model's weights." * bool(on_gpu)
        + f"\nTime:   about {duration} on this machine ({device}), reading the corpus aside.\n"
        "These are estimates, for a corpus that has every word."
    )
    if unknown := [cost.work for cost in costs if not cost.is_known]:
        print(f"Any training is left out for {len(unknown)} steps, such as {unknown[0]}.")
    print_problems(costs)
    try:
        check_room(costs, out, jobs=jobs, memory=memory)
    except InputError as error:
        print(f"It would be refused: {error}")

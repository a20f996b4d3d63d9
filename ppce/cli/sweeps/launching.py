"""Carry out what is left of a grid, here, as one shard or on Slurm; or say what is left."""

import re
import uuid
from collections import Counter
from pathlib import Path

from ppce.cli.report import check_report
from ppce.cli.sweeps import slurm
from ppce.cli.sweeps.grid import PlannedRun, read_grid
from ppce.cli.sweeps.plan import REPORT, Plan
from ppce.cli.sweeps.processes import run_steps
from ppce.cli.sweeps.room import room_for
from ppce.notebook import folders, types
from ppce.notebook.ledger import Ledger
from ppce.support import resources
from ppce.support.errors import InputError, RunFailedError
from ppce.support.files import cache_root
from ppce.support.parallel import cores
from ppce.support.resources import size_text


def sweep(
    file: Path,
    out: Path,
    *,
    jobs: str | int | None = None,
    shard: str | None = None,
    on_slurm: bool = False,
    instead: str | None = None,
) -> None:
    """`shard` is I/N. `instead` of running the grid: "dry_run", "fetch" or "status"."""
    at_once = types.parse("--jobs", types.Count, 1 if jobs is None else jobs)
    share = re.fullmatch(r"(\d+)/(\d+)", shard or "1/1")
    if not share or not 1 <= int(share[1]) <= int(share[2]):
        raise InputError(f"--shard counts from 1/N to N/N, and can't be {shard}.")
    grid = read_grid(file)
    of_a_job = slurm.memory_of_a_job(grid.slurm)
    memory = of_a_job if on_slurm else resources.memory_limit()
    if instead == "fetch":
        from ppce.cli.sweeps.fetching import fetch  # It loads torch.

        return fetch(grid)
    plan = Plan(grid, out, default_parts=int(share[2]))
    if instead == "status":
        _print_status(plan)
    elif instead == "dry_run":
        _dry_run(plan, jobs=at_once, memory=memory)
    elif on_slurm:
        _run_on_slurm(plan, memory=memory)
    elif shard:
        _run_shard(plan, index=int(share[1]) - 1, count=int(share[2]), memory=memory)
    else:
        _run_here(plan, jobs=at_once, memory=memory)


def _print_status(plan: Plan) -> None:
    left, ledger, counts = plan.replaced, Ledger(plan.out), Counter[str]()
    for run in plan.grid.runs:
        error = ledger.failure(run.name) if run in left else None
        state = "failed" if error else "pending" if run in left else "done"
        counts[state] += 1
        running = " (running)" * (state == "pending" and ledger.is_running(run.name))
        print(
            f"{state:7}  {run.name}  {run.label}".rstrip() + (f"\n  {error}" if error else running)
        )
    print(", ".join(f"{counts[name]} {name}" for name in ("done", "failed", "pending")))


def _dry_run(plan: Plan, *, jobs: int, memory: float) -> None:
    room = room_for(plan)
    print(*(f"{run.name}  {run.label}".rstrip() for run in plan.runs), plan.outline, sep="\n")
    if room.disk:
        print(
            f"Disk:   up to {size_text(room.disk)} in the cache, less what it already holds; "
            f"{size_text(resources.free_disk(cache_root()))} is free."
        )
    if room.runs:
        print(
            f"Memory: {size_text(max(cost['memory'] for cost in room.runs))} for the largest run.\n"
            f"Work:   {sum(cost['flops'] for cost in room.runs):.1e} operations in the "
            f"{len(room.runs)} runs that state theirs, extractions aside."
        )
    try:
        room.check_memory(jobs=jobs, limit=memory)
    except InputError as error:
        print(f"It would be refused: {error}")


def _run_here(plan: Plan, *, jobs: int, memory: float) -> None:
    launch = _begin(plan, jobs=jobs, memory=memory)
    # A run that names its GPU by number must see them all.
    devices = [str(getattr(run.settings, "device", "")) for run in plan.grid.runs]
    is_named = any(device.partition(":")[2].isdecimal() for device in devices)
    gpus = [] if is_named or jobs == 1 else resources.gpus()
    for steps, width in plan.stages():
        threads = max(1, cores() // min(jobs, width or 1))
        run_steps(steps, plan.out, launch=launch, jobs=jobs, threads=threads, gpus=gpus)
    _end(plan, plan.grid.runs, launch)


def _run_shard(plan: Plan, *, index: int, count: int, memory: float) -> None:
    launch = _begin(plan, jobs=1, memory=memory)
    run_steps(plan.shard_steps(index, count), plan.out, launch=launch, jobs=1, threads=cores())
    # Only the last shard to end writes the report.
    own = plan.grid.runs[index::count]
    is_last = all(
        Ledger(plan.out).failure(run.name) for run in plan.unfinished({*plan.runs} - {*own})
    )
    _end(plan, own, launch if is_last else None)


def _run_on_slurm(plan: Plan, *, memory: float) -> None:
    queue = slurm.Queue(plan.out, plan.grid.slurm)
    if queue.count():
        print(f"Jobs for {plan.out} are still in the queue, so none is submitted.")
    elif plan.runs:
        launch = _begin(plan, jobs=1, memory=memory)
        queue.submit([*(steps for steps, _ in plan.stages()), [REPORT]], launch=launch)
    else:
        return _run_here(plan, jobs=1, memory=memory)  # Only the report is left.
    print(f"Logs are in {queue.logs}.")
    print(
        f"Ctrl-C leaves the jobs running. To stop them: scancel {' '.join(queue.selection)}",
        flush=True,
    )
    queue.wait()
    _end(plan, plan.grid.runs, None, has_report=True)


def _begin(plan: Plan, *, jobs: int, memory: float) -> str:
    """Returns the launch's id."""
    check_report(plan.out)
    room_for(plan).check_memory(jobs=jobs, limit=memory)
    runs = {run.name: (run.label, plan.replaced.get(run, "")) for run in plan.grid.runs}
    Ledger(plan.out).record_plan(plan.grid.name, runs)
    print(plan.outline, flush=True)
    return uuid.uuid4().hex


def _end(plan: Plan, runs: list[PlannedRun], launch: str | None, has_report: bool = False) -> None:
    """With `launch`, write the report first."""
    out, ledger = plan.out, Ledger(plan.out)
    if launch and folders.finished_runs(out):
        run_steps([REPORT], out, launch=launch, jobs=1, threads=cores())
        has_report = True
    report_error = ledger.failure(REPORT.name) if has_report else None
    if has_report and not report_error and (out / "report.html").exists():
        print(f"Report: {out / 'report.html'}")
    if undone := plan.unfinished(runs):
        error = next(filter(None, (ledger.failure(run.name) for run in undone)), None)
        raise RunFailedError(
            f"{len(undone)} of {len(runs)} runs did not finish; --status lists them, and the same "
            f"command tries them again.{f' The first error: {error}' if error else ''}"
        )
    if report_error:
        raise RunFailedError(f"The runs are done, but not the report: {report_error}")
    print(f"All {len(runs)} runs are done." if len(runs) != 1 else "The run is done.")

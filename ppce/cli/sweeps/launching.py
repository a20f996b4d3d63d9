"""Carry out what is left of a grid: here, as one shard, or on Slurm."""

import uuid
from pathlib import Path

from ppce.cli.sweeps import estimates, slurm
from ppce.cli.sweeps.dry_run import check_room, print_problems
from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.plan import REPORT, Plan
from ppce.cli.sweeps.processes import run_steps
from ppce.cli.sweeps.stamps import is_done
from ppce.cli.sweeps.status import state
from ppce.notebook import folders
from ppce.notebook.ledger import Ledger
from ppce.support import resources
from ppce.support.errors import RunFailedError
from ppce.support.parallel import cores


def run_here(grid: Grid, out: Path, *, jobs: int) -> None:
    plan = Plan(grid, out)
    launch = _begin(
        plan, jobs=jobs, memory=resources.memory_limit(), has_gpu=bool(resources.gpus())
    )
    # A run that names its GPU by number must see them all.
    devices = [str(getattr(run.settings, "device", "")) for run in grid.runs]
    is_named = any(device.partition(":")[2].isdecimal() for device in devices)
    gpus = [] if is_named or jobs == 1 else resources.gpus()
    for steps, width in plan.stages():
        threads = max(1, cores() // min(jobs, width or 1))
        run_steps(steps, out, launch=launch, jobs=jobs, threads=threads, gpus=gpus)
    _end(plan, grid.runs, launch)


def run_shard(grid: Grid, out: Path, *, index: int, count: int) -> None:
    plan = Plan(grid, out, default_parts=count)
    launch = _begin(plan, jobs=1, memory=resources.memory_limit(), has_gpu=bool(resources.gpus()))
    run_steps(plan.shard_steps(index, count), out, launch=launch, jobs=1, threads=cores())
    # Only the last shard to end writes the report.
    others = [run for run in plan.runs if run not in plan.share(index, count)]
    is_last = all(state(run, out) in ("done", "failed") for run in others)
    _end(plan, plan.share(index, count), launch if is_last else None)


def run_on_slurm(grid: Grid, out: Path) -> None:
    options, queue = slurm.resources(grid.slurm), slurm.Queue(out)
    plan = Plan(grid, out)
    if queue.count():
        print(f"Jobs for {out} are still in the queue, so none is submitted.")
    elif plan.runs:
        memory, has_gpu = slurm.memory_of_a_job(options), slurm.asks_for_a_gpu(options)
        launch = _begin(plan, jobs=1, memory=memory, has_gpu=has_gpu)
        queue.submit([*(steps for steps, _ in plan.stages()), [REPORT]], options, launch=launch)
    else:
        return _end(plan, grid.runs, uuid.uuid4().hex)
    print(f"Logs are in {queue.logs}.")
    print(f"Ctrl-C leaves the jobs running. To stop them: scancel --name {queue.name}", flush=True)
    queue.wait()
    if error := Ledger(out).failure(REPORT.name):
        print(f"The report failed: {error}")
    elif (out / "report.html").exists():
        print(f"Report: {out / 'report.html'}")
    _end(plan, grid.runs, None, report_failed=bool(error))


def _begin(plan: Plan, *, jobs: int, memory: float, has_gpu: bool) -> str:
    """Returns the launch's id."""
    costs = list(estimates.costs(plan, has_gpu=has_gpu))
    check_room(costs, plan.out, jobs=jobs, memory=memory)
    print_problems(costs)
    outdated = {run.name: folders.record_sha256(plan.out / run.name) for run in plan.runs}
    runs = {run.name: (run.label, outdated.get(run.name, "")) for run in plan.grid.runs}
    Ledger(plan.out).record_plan(plan.grid.name, runs)
    print(plan.outline, flush=True)
    return uuid.uuid4().hex


def _end(
    plan: Plan, runs: list[PlannedRun], launch: str | None, report_failed: bool = False
) -> None:
    """With `launch`, write the report first."""
    out = plan.out
    if launch and folders.finished_runs(out):
        report_failed = not run_steps([REPORT], out, launch=launch, jobs=1, threads=cores())
        if not report_failed:
            print(f"Report: {out / 'report.html'}")
    undone = [run for run in runs if run in plan.runs and not is_done(run, out)]
    if undone:
        error = next(filter(None, (Ledger(out).failure(run.name) for run in undone)), None)
        raise RunFailedError(
            f"{len(undone)} of {len(runs)} runs did not finish; --status lists them, and the same "
            f"command tries them again.{f' The first error: {error}' if error else ''}"
        )
    if report_failed:
        raise RunFailedError(f"The runs are done, but not the report. Try: ppce report {out}")
    print(f"All {len(runs)} runs are done." if len(runs) != 1 else "The run is done.")

"""Carry out what is left of a grid, here or on Slurm; or say what is left."""

from collections import Counter

from ppce.cli.report import check_report
from ppce.cli.sweeps import slurm
from ppce.cli.sweeps.costs import check_memory, costs_of
from ppce.cli.sweeps.processes import run_steps
from ppce.cli.sweeps.work_left import REPORT, Plan
from ppce.notebook import folders, sweep_notes
from ppce.support import resources
from ppce.support.errors import RunFailedError
from ppce.support.parallel import cores


def print_status(plan: Plan) -> None:
    counts = Counter[str]()
    for run in plan.grid.runs:
        error = run in plan.left and sweep_notes.failure(plan.out, run.name)
        state = "failed" if error else "pending" if run in plan.left else "done"
        counts[state] += 1
        print(f"{state:7}  {run.name}  {run.label}".rstrip() + f"\n  {error}" * bool(error))
    print(", ".join(f"{counts[name]} {name}" for name in ("done", "failed", "pending")))


def dry_run(plan: Plan) -> None:
    slurm.resources(plan.grid.slurm)  # A mistake there shows now.
    costs = costs_of(plan.left)
    print(*(f"{run.name}  {run.label}".rstrip() for run in plan.left), plan.outline, sep="\n")
    if costs:
        print(
            f"Memory: {resources.size_text(costs[0]['memory'])} for the largest run; this machine "
            f"has {resources.size_text(resources.memory_limit())}.\n"
            f"Work:   {sum(cost['operations'] for cost in costs):.1e} operations in the "
            f"{len(costs)} runs that state theirs, extractions aside."
        )


def run_here(plan: Plan, *, jobs: int) -> None:
    _begin(plan, jobs=jobs, memory=resources.memory_limit())
    # A run that names its GPU by number must see them all.
    devices = [str(getattr(run.settings, "device", "")) for run in plan.grid.runs]
    is_named = any(device.partition(":")[2].isdecimal() for device in devices)
    gpus = [] if is_named or jobs == 1 else resources.gpus()
    for steps, width in plan.stages():
        threads = max(1, cores() // min(jobs, width or 1))
        run_steps(steps, plan.out, jobs=jobs, threads=threads, gpus=gpus)
    # Only the last shard to end writes the report.
    of_others = plan.unfinished(plan.left.keys() - plan.own)
    is_last = all(sweep_notes.failure(plan.out, run.name) for run in of_others)
    has_report = is_last and bool(folders.finished_runs(plan.out))
    if has_report:
        run_steps([REPORT], plan.out, jobs=1, threads=cores())
    _end(plan, has_report=has_report)


def run_on_slurm(plan: Plan) -> None:
    queue = slurm.Queue(plan.out, plan.grid.slurm)
    if queue.count():
        print(f"Jobs for {plan.out} are still in the queue, so none is submitted.")
    elif plan.left:
        _begin(plan, jobs=1, memory=queue.memory)
        queue.submit([*(steps for steps, _ in plan.stages()), [REPORT]])
    else:
        return run_here(plan, jobs=1)  # Only the report is left.
    queue.wait()
    _end(plan, has_report=True)


def _begin(plan: Plan, *, jobs: int, memory: float) -> None:
    check_report(plan.out)
    check_memory(costs_of(plan.left), jobs=jobs, limit=memory)
    runs = {run.name: (run.label, plan.left.get(run, "")) for run in plan.grid.runs}
    sweep_notes.record_plan(plan.out, plan.grid.name, runs)
    print(plan.outline, flush=True)


def _end(plan: Plan, *, has_report: bool) -> None:
    out, runs = plan.out, plan.own
    report_error = has_report and sweep_notes.failure(out, REPORT.name)
    if has_report and not report_error and (out / "report.html").exists():
        print(f"Report: {out / 'report.html'}")
    if undone := plan.unfinished(runs):
        error = next(filter(None, (sweep_notes.failure(out, run.name) for run in undone)), None)
        raise RunFailedError(
            f"{len(undone)} of {len(runs)} runs did not finish; --status lists them, and the same "
            f"command tries them again.{f' The first error: {error}' if error else ''}"
        )
    if report_error:
        raise RunFailedError(f"The runs are done, but not the report: {report_error}")
    print(f"All {len(runs)} runs are done." if len(runs) != 1 else "The run is done.")

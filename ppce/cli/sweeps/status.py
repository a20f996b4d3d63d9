"""Which runs of a grid are done, failed and pending."""

from collections import Counter
from pathlib import Path

from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.stamps import is_done
from ppce.notebook.ledger import Ledger


def state(run: PlannedRun, out: Path) -> str:
    if is_done(run, out):
        return "done"
    ledger = Ledger(out)
    return "failed" if ledger.failure(run.name) else "pending"


def print_status(grid: Grid, out: Path) -> None:
    ledger, counts = Ledger(out), Counter[str]()
    for run in grid.runs:
        now = state(run, out)
        counts[now] += 1
        running = " (running)" if now == "pending" and ledger.is_running(run.name) else ""
        print(f"{now:7}  {run.name}  {run.label}".rstrip() + running)
        if now == "failed":
            print(f"  {ledger.failure(run.name)}")
    print(", ".join(f"{counts[name]} {name}" for name in ("done", "failed", "pending")))

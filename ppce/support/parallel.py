"""Share out pure-Python work between this process and a few helpers."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import psutil
from loky import ProcessPoolExecutor

Share = TypeVar("Share")
Result = TypeVar("Result")

# Each helper holds a copy of the work's state, so memory would grow with a large node's cores.
_MOST_PROCESSES = 8


def cores() -> int:
    """Those that this process may use, or fewer if OMP_NUM_THREADS says so."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"))
    return min([count, *(int(limit) or count for limit in limits if limit.isdecimal())])


def processes_for(work: int, *, least: int) -> int:
    """How many are worth starting, if each needs `least` of the work to pay for its start."""
    if multiprocessing.current_process().daemon:  # A pool's worker may have no children.
        return 1
    return max(1, min(work // least, cores(), _MOST_PROCESSES))


def share_out(work: Callable[[Share], Result], shares: Sequence[Share]) -> list[Result]:
    """All shares at once. The first is done in this process, where its progress shows."""
    if len(shares) == 1:
        return [work(shares[0])]
    # Unlike multiprocessing, loky neither forks torch nor runs the user's script again.
    pool = ProcessPoolExecutor(len(shares) - 1, initializer=_end_with, initargs=[os.getpid()])
    try:
        others = [pool.submit(work, share) for share in shares[1:]]
        return [work(shares[0]), *(other.result() for other in others)]
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    def watch() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

"""Refuse work that this machine has no room for, before it starts."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from ppce.support.errors import InputError


def size_text(size: float) -> str:
    if size < 1e6:
        return f"{size / 1e3:.0f} kB"
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def memory_limit() -> int:
    """The machine's memory, or the part of it that a container or a Slurm job is given."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    node, each, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := node or each * (cpus or int(os.environ.get("SLURM_CPUS_PER_TASK") or 1)):
        limits.append(megabytes * 2**20)
    return min(limits)


def gpus() -> list[str]:
    """Those that this process may use, by their names in CUDA_VISIBLE_DEVICES."""
    import torch

    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    numbers = range(torch.cuda.device_count())
    return [listed.split(",")[number].strip() if listed else str(number) for number in numbers]


def require_memory(size: float, work: str, advice: str, *, limit: float | None = None) -> None:
    limit = limit or memory_limit()
    if size > limit:
        raise InputError(
            f"{work} needs about {size_text(size)} of memory, and there is {size_text(limit)}. "
            f"{advice}"
        )


def free_disk(path: Path) -> int:
    absolute = path.absolute()
    return shutil.disk_usage(next(p for p in (absolute, *absolute.parents) if p.exists())).free


def require_disk(folder: Path, size: float, work: str, advice: str) -> None:
    if size > (free := free_disk(folder)):
        raise InputError(
            f"{work} needs about {size_text(size)} in {folder}, and {size_text(free)} is free. "
            f"{advice}"
        )

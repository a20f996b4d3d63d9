"""Where torch runs."""

import os
from typing import Any

import torch

from ppce.support.errors import InputError

ALL_GPUS = "cuda:all"
_SLURMS_GPUS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")


def choose_device(device: Any) -> torch.device:
    """Where inputs go. For "cuda:all", that is the first GPU."""
    available = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    present = [kind for kind, count in available.items() if count]
    if device in (None, "auto"):
        if not available["cuda"] and any(map(os.environ.get, _SLURMS_GPUS)):
            raise InputError(
                f"Slurm gave this job a GPU, but torch {torch.__version__} can't use it. Install a "
                "build of torch that suits the driver (nvidia-smi shows it), or set device to cpu."
            )
        return torch.device(present[0])
    name = str(device).lower().replace(ALL_GPUS, "cuda:0")
    kind, _, index = name.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= available.get(kind, 0):
        raise InputError(f"There is no device {device!r} here. Choose auto, {', '.join(present)}.")
    return torch.device(name)


def device_map(device: Any) -> str | torch.device | None:
    """For transformers, which then sends each weight straight to its GPU. None is the CPU."""
    chosen = choose_device(device)
    if str(device).lower() == ALL_GPUS:
        return "auto"
    return None if chosen.type == "cpu" else chosen


def is_out_of_memory(error: BaseException) -> bool:
    """On MPS it is a plain RuntimeError, known only by its message."""
    is_of_mps = str(error).startswith(("MPS backend out of memory", "Invalid buffer size"))
    return isinstance(error, torch.OutOfMemoryError) or is_of_mps


def out_of_memory(work: str) -> InputError:
    return InputError(
        f"The GPU's memory runs out as {work}. Use dtype bfloat16, device {ALL_GPUS} for several "
        "GPUs, or a GPU that no other job is using."
    )

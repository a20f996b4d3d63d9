"""Where torch runs."""

from typing import Any

import torch

from ppce.errors import InputError


def choose_device(device: Any) -> torch.device:
    available = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    present = [kind for kind, count in available.items() if count]
    if device in (None, "auto"):
        return torch.device(present[0])
    kind, _, index = str(device).lower().partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= available.get(kind, 0):
        raise InputError(f"There is no device {device!r} here. Choose auto, {', '.join(present)}.")
    return torch.device(str(device).lower())

"""When long work saves its progress."""

import os
import time

from ppce.support.errors import InputError

_SETTING = "PPCE_CHECKPOINT_SECONDS"


class CheckpointTimer:
    def __init__(self) -> None:
        seconds = os.environ.get(_SETTING) or "120"
        if not seconds.isdecimal():
            raise InputError(f"{_SETTING} must be a whole number of seconds, not {seconds!r}.")
        self._seconds = int(seconds)
        self.restart()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._started >= self._seconds

    def restart(self) -> None:
        self._started = time.monotonic()

"""What a sweep notes in OUT/sweep/: its plan, and why a step failed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from ppce.notebook import folders
from ppce.support.files import write_text
from ppce.support.ownership import claim


class Ledger:
    def __init__(self, out: Path) -> None:
        self.folder = out / "sweep"

    def lock(self, step: str) -> Path:
        return self.folder / "locks" / f"{step}.lock"

    def is_running(self, step: str) -> bool:
        try:
            if self.lock(step).exists():
                FileLock(self.lock(step)).acquire(timeout=0).lock.release()
        except OSError as error:  # The folder may be another user's.
            return isinstance(error, TimeoutError)
        return False

    def _failure_file(self, step: str) -> Path:
        return self.folder / "failed" / f"{step}.json"

    def record_failure(self, step: str, error: str, *, launch: str) -> None:
        _write(self._failure_file(step), {"error": error, "launch": launch})

    def clear_failure(self, step: str) -> None:
        self._failure_file(step).unlink(missing_ok=True)

    def failure(self, step: str, *, launch: str | None = None) -> str | None:
        """The step's last error; with `launch`, only if it is of that launch."""
        record = _read(self._failure_file(step))
        return record.get("error") if launch in (None, record.get("launch")) else None

    def record_plan(self, grid: str, runs: Mapping[str, tuple[str, str]]) -> None:
        """By run: its label, and the checksum of the record that it is to replace."""
        claim(self.folder, "sweep")
        _write(self.folder / f"{grid}.plan.json", runs)


def unfinished(out: Path) -> dict[str, str]:
    """The runs of each grid's last launch that are "failed", "pending" or "out of date"."""
    ledger, states = Ledger(out), {}
    for plan in map(_read, sorted(ledger.folder.glob("[!.]*.plan.json"))):
        for name, (_, replaced) in plan.items():
            if (found := folders.record_sha256(out / name)) in ("", replaced):
                state = "failed" if ledger.failure(name) else "pending"
                states[name] = "out of date" if found else state
    return states


def _write(file: Path, content: Mapping[str, Any]) -> None:
    write_text(file, json.dumps(content, indent=1, ensure_ascii=False))


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):  # The next launch writes it again.
        return {}

"""What a sweep notes in OUT/sweep/: the runs that it planned, and why a step failed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppce.notebook import folders
from ppce.support.files import write_text
from ppce.support.ownership import claim

FOLDER = "sweep"


def failure_file(out: Path, step: str) -> Path:
    return out / FOLDER / "failed" / f"{step}.json"


def record_failure(out: Path, step: str, error: str) -> None:
    write_text(failure_file(out, step), json.dumps({"error": error}))


def failure(out: Path, step: str) -> str | None:
    """The error of the step's last try."""
    return _read(failure_file(out, step)).get("error")


def record_plan(out: Path, grid: str, runs: Mapping[str, tuple[str, str]]) -> None:
    """By run: its label, and the checksum of the record that it is to replace."""
    claim(out / FOLDER, "sweep")
    write_text(out / FOLDER / f"{grid}.plan.json", json.dumps(runs, indent=1))


def unfinished(out: Path) -> dict[str, str]:
    """The runs of each grid's last launch that are "failed", "pending" or "out of date"."""
    states = {}
    for plan in map(_read, sorted(out.glob(f"{FOLDER}/[!.]*.plan.json"))):
        for name, (_, replaced) in plan.items():
            if (found := folders.record_sha256(out / name)) in ("", replaced):
                state = "failed" if failure(out, name) else "pending"
                states[name] = "out of date" if found else state
    return states


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):  # The next launch writes it again.
        return {}

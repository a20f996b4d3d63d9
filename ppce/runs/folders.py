"""A run's folder: filled under a hidden name, and given its real one only when it is complete."""

import json
import re
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppce.errors import InputError
from ppce.files import json_sha256, write_text

RECORD = "run.json"
RECORD_VERSION = 1
# How `ppce run` tells the notebook where to write.
STAGING_VARIABLE = "PPCE_RUN_DIR"


def new_staging(out: Path) -> Path:
    staging = out / f".unfinished-{uuid.uuid4().hex[:8]}"
    staging.mkdir(parents=True)
    return staging


def run_name(notebook: str, parameters: Mapping[str, Any]) -> str:
    """Readable, and different for any two sets of parameters."""
    model = Path(str(parameters.get("model") or "")).name[-40:]
    parts = [notebook, model, parameters.get("preset"), json_sha256(parameters)[:6]]
    return re.sub(r"[^\w.-]+", "_", "-".join(str(part) for part in parts if part)).lstrip(".")


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": RECORD_VERSION, **record}, indent=2, ensure_ascii=False)
    write_text(folder / RECORD, text + "\n")


def read_record(folder: Path) -> dict[str, Any]:
    file = folder / RECORD
    try:
        record: dict[str, Any] = json.loads(file.read_text(encoding="utf-8"))
        is_newer = record["format_version"] > RECORD_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{file} is damaged. Run its notebook again, or remove the folder."
        ) from error
    if is_newer:
        raise InputError(f"{file} was written by a newer ppce. Upgrade ppce.")
    return record


def publish(staging: Path, folder: Path) -> None:
    """Put `staging` in the place of an earlier run with the same parameters."""
    if folder.exists():
        earlier = staging.with_name(f"{staging.name}-replaced")
        folder.rename(earlier)
        staging.rename(folder)
        shutil.rmtree(earlier)
    else:
        staging.rename(folder)


def finished_runs(out: Path) -> list[Path]:
    return sorted(file.parent for file in out.glob(f"*/{RECORD}") if file.parent.name[0] != ".")

"""A run's folder: filled under a hidden name, and given its real one only when it is complete."""

import json
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ppce.cache.locks import holding, trying
from ppce.data.formats.text import read_text
from ppce.support.errors import InputError
from ppce.support.files import json_sha256, write_text

RECORD = "run.json"
RESULTS = "results.csv"
RECORD_VERSION = 1
# Where runs in JupyterLab are saved, and their outputs in place of an executed notebook.
INTERACTIVE = "interactive"
SHOWN = "shown.ipynb"
# How `ppce run` tells the notebook where to write.
STAGING_VARIABLE = "PPCE_RUN_DIR"


class NewerFormatError(InputError):
    """A folder that a later release wrote."""


@contextmanager
def staging_in(out: Path) -> Iterator[Path]:
    """A new hidden folder. Those that killed processes left behind are cleared away."""
    for lock in out.glob(".unfinished-*.lock"):
        with suppress(OSError), trying(lock) as is_free:
            # A lock with no folder yet may belong to a process that is about to take it.
            if is_free and lock.with_suffix("").exists():
                _clear(lock)
    lock = out / f".unfinished-{uuid.uuid4().hex[:8]}.lock"
    with holding(lock, waiting_for="is clearing up"):
        try:
            staging = lock.with_suffix("") / "run"
            staging.mkdir(parents=True)
            yield staging
        finally:
            _clear(lock)


def _clear(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    lock.unlink(missing_ok=True)


def run_name(notebook: str, parameters: Mapping[str, Any]) -> str:
    """Readable, and different for any two sets of parameters."""
    model = _last_part(parameters.get("model") or "")
    parts = [notebook, model, parameters.get("preset"), json_sha256(parameters)[:6]]
    return _safe("-".join(str(part) for part in parts if part)).lstrip(".")


def plain_name(notebook: str, values: Mapping[str, Any]) -> str:
    """With no hash, so it stays the same when the notebook's other parameters change."""
    parts = [_safe(notebook).lstrip(".")]
    for name, value in values.items():
        shown = _safe(" ".join(map(_last_part, value if isinstance(value, list) else [value])))
        parts.append(shown if name == "model" else f"{name}={shown}")
    return "-".join(parts)


def _last_part(value: Any) -> str:
    return Path(str(value)).name[-40:]


def _safe(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    whole = {"format_version": RECORD_VERSION, **record}
    # A finding's facts are often NumPy's numbers.
    text = json.dumps(whole, indent=2, ensure_ascii=False, default=lambda value: value.tolist())
    write_text(folder / RECORD, text + "\n")


def read_record(folder: Path) -> dict[str, Any]:
    file = folder / RECORD
    try:
        record: dict[str, Any] = json.loads(file.read_text(encoding="utf-8"))
        is_newer = record["format_version"] > RECORD_VERSION
        if not is_newer and not (record["notebook"] and isinstance(record["parameters"], dict)):
            raise ValueError
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{file} is damaged. Run its notebook again, or remove the folder."
        ) from error
    if is_newer:
        raise NewerFormatError(f"{file} was written by a newer ppce. Upgrade ppce.")
    return record


def record_sha256(folder: Path) -> str:
    """Tells a run from the one that replaces it. Empty if there is none."""
    return (
        json_sha256((folder / RECORD).read_text("latin-1")) if (folder / RECORD).is_file() else ""
    )


def publish(staging: Path, folder: Path) -> None:
    """Put `staging` in the place of an earlier run with the same parameters."""
    try:
        read_record(folder)
    except NewerFormatError:
        raise
    except (InputError, OSError):
        pass  # There is none, or none worth keeping.
    with suppress(FileNotFoundError):
        folder.rename(staging.with_name("replaced"))
    staging.rename(folder)


def results_sha256(folder: Path) -> str:
    # Of the text, so that git may change the line ends.
    return json_sha256(read_text(folder / RESULTS))


def check_results(folder: Path, record: Mapping[str, Any]) -> None:
    expected = record.get("results_sha256")
    if expected and not ((folder / RESULTS).is_file() and results_sha256(folder) == expected):
        raise InputError(
            f"{folder / RESULTS} is damaged, edited or gone. Run its notebook again, or remove "
            "the folder."
        )


def finished_runs(out: Path) -> list[Path]:
    """Those made in JupyterLab too."""
    records = [*out.glob(f"[!.]*/{RECORD}"), *out.glob(f"{INTERACTIVE}/[!.]*/{RECORD}")]
    return sorted(file.parent for file in records)

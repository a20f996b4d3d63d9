"""A run's folder: filled under a hidden name, and given its real one only when it is complete."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat

from ppce.support import ownership
from ppce.support.errors import InputError
from ppce.support.files import json_sha256, write_text
from ppce.support.private_paths import without_paths
from ppce.support.progress import tell

RECORD = "run.json"
RESULTS = "results.csv"
RECORD_VERSION = 1
# Where runs in JupyterLab are saved, and their outputs in place of an executed notebook.
INTERACTIVE = "interactive"
SHOWN = "shown.ipynb"
# Where a run is kept when one with other results takes its name.
EARLIER = "earlier"
# How `ppce run` tells the notebook where to write.
STAGING_VARIABLE = "PPCE_RUN_DIR"
_WIDGET = "application/vnd.jupyter.widget-view+json"


class NewerFormatError(InputError):
    """A folder that a later release wrote."""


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
    whole = {"format_version": RECORD_VERSION, **without_paths(dict(record))}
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


def check_free(folder: Path) -> None:
    """Before any work: refuse a folder that a new run may not take."""
    ownership.check_folder(folder, "run")
    try:
        read_record(folder)
    except NewerFormatError:
        raise
    except (InputError, OSError):
        pass  # There is none, or a damaged one.


def publish_run(staging: Path, folder: Path) -> None:
    """Take the place of an earlier run. Unless its results are the same, keep a copy of it."""
    if (folder / RECORD).is_file() and results_sha256(folder) != (results_sha256(staging) or None):
        kept = folder.parent / EARLIER / f"{folder.name}-{record_sha256(folder)[:6]}"
        with ownership.staging_in(kept.parent) as copy:
            if not kept.exists():
                shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True).rename(kept)
        tell(f"The earlier run of this name is kept in {kept}.")
    ownership.publish(staging, folder, "run", last=RECORD)


def for_readers(node: Any, given: Any = ()) -> Any:
    """An executed notebook without paths, and without the bars that downloads leave at 0%."""
    node.metadata.pop("widgets", None)
    for cell in (cell for cell in node.cells if "outputs" in cell):
        cell.outputs = [shown for shown in cell.outputs if _WIDGET not in shown.get("data", {})]
    for name in ("input_path", "output_path"):
        node.metadata.get("papermill", {}).pop(name, None)
    return nbformat.from_dict(without_paths(node, given=given))


def results_sha256(folder: Path) -> str:
    """Of the text, so that git may change the line ends. Empty if there is none."""
    file = folder / RESULTS
    return json_sha256(file.read_text("utf-8-sig", "replace")) if file.is_file() else ""


def check_results(folder: Path, record: Mapping[str, Any]) -> None:
    if record.get("results_sha256") not in (None, results_sha256(folder)):
        raise InputError(
            f"{folder / RESULTS} is damaged, edited or gone. Run its notebook again, or remove "
            "the folder."
        )


def finished_runs(out: Path) -> list[Path]:
    """Those made in JupyterLab too."""
    records = [*out.glob(f"[!.]*/{RECORD}"), *out.glob(f"{INTERACTIVE}/[!.]*/{RECORD}")]
    return sorted(file.parent for file in records)

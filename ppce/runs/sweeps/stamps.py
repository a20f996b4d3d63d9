"""Whether a run's folder is what running it now would give."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ppce.errors import InputError
from ppce.files import json_sha256
from ppce.runs import folders
from ppce.runs.cache import code_checksum
from ppce.runs.lazy_encoder import content_id
from ppce.runs.store import content_sha256
from ppce.runs.sweeps.grid import PlannedRun
from ppce.runs.sweeps.needs import needs_of

_IN_NEEDS = ("model", "corpus", "data")


def stamp(run: PlannedRun) -> str:
    """A checksum of all that goes in: the notebook, the package, the model and the data."""
    needs = [need.checksums() for need in needs_of(run)]
    parameters = run.notebook.defaults | run.parameters
    # What the needs cover is not hashed twice.
    unknown = {name: v for name, v in parameters.items() if not (needs and name in _IN_NEEDS)}
    named = list(_named_content(unknown))
    return json_sha256([run.notebook.checksum, code_checksum(), run.name, needs, named])


def _named_content(parameters: dict[str, Any]) -> Iterator[object]:
    """The model, and the files that the parameters name."""
    for name, value in parameters.items():
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, str) or not item:
                continue
            if name == "model":
                yield content_id(item, parameters.get("revision"))
            elif os.path.isfile(file := os.path.expanduser(item)):  # noqa: PTH111, PTH113
                yield content_sha256(Path(file))


def is_done(run: PlannedRun, out: Path) -> bool:
    folder = out / run.name
    try:
        record = folders.read_record(folder)
        folders.check_results(folder, record)
        return "stamp" in record and bool(record["stamp"] == stamp(run))
    except folders.NewerFormatError:
        raise  # Running it again would replace what a newer release wrote.
    except (InputError, OSError):
        return False

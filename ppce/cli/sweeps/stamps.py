"""Whether a run's folder is what running it now would give."""

from contextlib import suppress
from pathlib import Path

from ppce.cache import code_checksum
from ppce.cache.store import content_sha256
from ppce.cli.sweeps.grid import PlannedRun
from ppce.cli.sweeps.needs import inputs_of, needs_of
from ppce.data.corpora import find_corpus
from ppce.models.lazy_encoder import content_id
from ppce.notebook import folders
from ppce.support.errors import InputError
from ppce.support.files import json_sha256

_MODELS = ("model", "tokenizer", "compare_with")
_FOLDERS_OF_DATA = ("treebank", "tasks", "data")


def stamp(run: PlannedRun) -> str:
    """A checksum of all that goes in: the notebook, the package, the model and the data."""
    parameters = run.settings.as_json()
    named = [
        _content(name, item, parameters.get("revision") if name == "model" else None)
        for name, value in parameters.items()
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, str) and item
    ]
    data = [outcome.checksum for outcome in inputs_of(run)]
    passes = [need.checksums() for need in needs_of(run)]
    return json_sha256([run.notebook.checksum, code_checksum(), parameters, data, passes, named])


def _content(name: str, item: str, revision: str | None) -> object:
    """Of the model or the files that a parameter names, if it does."""
    if name in _MODELS:
        return content_id(item, revision)
    with suppress(OSError, RuntimeError, ValueError):  # Most text is no path.
        path = Path(item).expanduser()
        if name == "corpus":
            files = list(find_corpus(item).files)
        else:
            files = sorted(path.iterdir()) if name in _FOLDERS_OF_DATA and path.is_dir() else [path]
        return [content_sha256(file) for file in files if file.is_file()]
    return None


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

"""A run's key, which is kept in its record and so says whether the run is done."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ppce.cache import code_checksum
from ppce.cache.keys import UnknownContentError, fingerprint_with_files, library_versions
from ppce.cache.package_code import libraries_behind_results
from ppce.cli.sweeps.grid import PlannedRun
from ppce.data.corpora import CorpusLike, find_corpus
from ppce.data.model_names import canonical_model
from ppce.models.files import content_id
from ppce.notebook import folders
from ppce.support import own_modules
from ppce.support.errors import InputError
from ppce.support.files import json_sha256


def key_of(run: PlannedRun) -> str | None:
    """Of the code and its libraries, the parameters, the models and the data; None if unknown."""
    parameters = run.settings.as_json()
    # A preset is a word, though the folder of a paper may have the same name.
    given = [value for name, value in parameters.items() if name != "preset"]
    models = [
        (_content if Path(name).is_dir() else _content_on_the_hub)(name, revision)
        for model, options in models_of(run)
        for name, revision in [(model, options.get("revision")), (options.get("tokenizer"), None)]
        if name
    ]
    corpora = [find_corpus(corpus).files for corpus in corpora_of(run)]
    versions = library_versions(libraries_behind_results() | run.notebook.imported)
    code = [run.notebook.checksum, code_checksum(), json_sha256(versions)]
    made_of = [code, parameters, models, run.inputs.checksums, corpora]
    try:
        return fingerprint_with_files(made_of, given=given)
    except UnknownContentError:
        return None


def _content(model: str, revision: str | None) -> object:
    try:
        return content_id(model, revision)
    except (InputError, OSError):  # A notebook's `model` may be something else, such as "svm".
        return None


_content_on_the_hub = cache(_content)  # Asking for each of a thousand runs would take minutes.


def models_of(run: PlannedRun) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those whose states it asks for, and those that its parameters name, with their options."""
    found = [(one.encoder.name, one.encoder.options) for one in run.extractions]
    given = run.settings.as_json()
    if isinstance(given.get("model"), str) and not given.get("activations"):
        found += [(given["model"], given), *((one, {}) for one in given.get("compare_with") or [])]
    for name, options in found:
        tokenizer = options.get("tokenizer") and canonical_model(options["tokenizer"])
        hub = {one: options.get(one) for one in ("revision", "trust_remote_code")}
        yield canonical_model(name), hub | {"tokenizer": tokenizer}


def corpora_of(run: PlannedRun) -> list[CorpusLike]:
    given = [call.keywords for call in run.inputs.calls]
    named = (one.get("corpus") or getattr(one.get("self"), "corpus", None) for one in given)
    return list(filter(None, named))


def is_done(run: PlannedRun, out: Path) -> bool:
    """The user's modules are known only once the notebook has run, so they are checked apart."""
    folder = out / run.name
    try:
        record = folders.read_record(folder)
        folders.check_results(folder, record)
        key = record.get("key")
        return bool(key) and key == key_of(run) and own_modules.are_unchanged(folder)
    except (InputError, OSError):
        return False

"""A run's key, which is kept in its record and so says whether the run is done."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ppce.cache import code_checksum
from ppce.cache.keys import UnknownContentError, fingerprint_with_files
from ppce.cli.slow_steps import Extraction, Sampling
from ppce.cli.sweeps.grid import PlannedRun
from ppce.data.corpora import CorpusLike, find_corpus
from ppce.data.model_names import canonical_model
from ppce.models.files import commit_of, content_id
from ppce.notebook import folders
from ppce.support import own_modules
from ppce.support.errors import InputError


def key_of(run: PlannedRun) -> str | None:
    """Of the notebook, the package, the parameters, the models and the data; None if unknown."""
    parameters = run.settings.as_json()
    # A preset is a word, though the folder of a paper may have the same name.
    given = [value for name, value in parameters.items() if name != "preset"]
    models = [
        content_id(name, revision)
        if any(Path(name, file).is_file() for file in ("config.json", "adapter_config.json"))
        else _commit(name, revision)
        for model, options in models_of(run)
        for name, revision in [(model, options.get("revision")), (options.get("tokenizer"), None)]
        if name
    ]
    data = [outcome.checksums for outcome in run.inputs]
    corpora = [find_corpus(corpus).files for corpus in corpora_of(run)]
    made_of = [run.notebook.checksum, code_checksum(), parameters, models, data, corpora]
    try:
        return fingerprint_with_files(made_of, given=given)
    except UnknownContentError:
        return None


@cache  # Asking the hub for each of a thousand runs would take minutes.
def _commit(model: str, revision: str | None) -> str | None:
    try:
        return commit_of(model, revision)
    except (InputError, OSError):  # A notebook's `model` may be something else, such as "svm".
        return None


def models_of(run: PlannedRun) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those whose states it asks for, and those that its parameters name, with their options."""
    steps = (step for step in run.slow_steps if isinstance(step, Extraction))
    found = [(step.encoder.name, step.encoder.options) for step in steps]
    given = run.settings.as_json()
    if isinstance(given.get("model"), str) and not given.get("activations"):
        found += [(given["model"], given), *((one, {}) for one in given.get("compare_with") or [])]
    for name, options in found:
        tokenizer = options.get("tokenizer") and canonical_model(options["tokenizer"])
        hub = {one: options.get(one) for one in ("revision", "trust_remote_code")}
        yield canonical_model(name), hub | {"tokenizer": tokenizer}


def corpora_of(run: PlannedRun) -> list[CorpusLike]:
    return [step.corpus for step in run.slow_steps if isinstance(step, Sampling)]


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

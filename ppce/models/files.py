"""A model's files, in a folder or on the hub, and what tells one set of them from another."""

import json
from contextlib import suppress
from pathlib import Path

from ppce.cache.store import content_sha256
from ppce.data.model_names import canonical_model
from ppce.support.errors import InputError, MissingFileError, first_line

_NOT_THE_MODEL = ("optimizer", "scheduler", "rng_state", "events.out")


def model_file(model: str, path: str, revision: str | None = None) -> Path | None:
    """A file of a model, downloaded if need be. None only if the folder or the hub lacks it.

    A hub that can't be reached says nothing about a file, so that is an error.
    """
    if Path(model).is_dir():
        return Path(model, path) if Path(model, path).is_file() else None
    if Path(model).is_file():
        raise InputError(
            f"{model} is a file, and a model is a folder or a hub id. Static word vectors go in "
            "baselines, or ppce.read_vectors."
        )
    if model.startswith((".", "/", "~")) or model.count("/") > 1:
        raise MissingFileError(f"The model folder {model} does not exist. Check the path.")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(model, path, revision=revision))
    except Exception as error:  # The client lets the errors of several libraries through.
        # A mirror's plain 404 comes as the cause of another error.
        answers = [getattr(one, "response", None) for one in (error, error.__cause__)]
        if 404 in (getattr(answer, "status_code", None) for answer in answers):
            return None
        with suppress(ValueError):  # The name is no hub id.
            if try_to_load_from_cache(model, path, revision=revision):
                return None  # The cache remembers that the hub lacks it.
        raise InputError(
            f"Could not fetch {path} of {model} ({first_line(error)}). Give a folder, or a hub id "
            "such as google-bert/bert-base-cased and a network."
        ) from error


def commit_of(model: str, revision: str | None = None) -> str | None:
    """The hub's commit for a branch or a tag; None for a folder."""
    if is_adapter(model):
        return None
    if not (config := model_file(model, "config.json", revision)):
        raise MissingFileError(
            f"Found no config.json for {model}{f' at {revision}' if revision else ''}. Give a hub "
            "id, or the folder that save_pretrained wrote. An adapter must be in a folder here."
        )
    return None if Path(model).is_dir() else config.parent.name


def base_of(model: str, revision: str | None) -> tuple[str, str | None]:
    """The name and commit of the model that an adapter's folder is for; else the model's own."""
    if not is_adapter(model):
        return model, commit_of(model, revision)
    try:
        settings = json.loads(Path(model, "adapter_config.json").read_bytes())
        base = canonical_model(settings.get("base_model_name_or_path") or "")
        if not base or is_adapter(base):
            raise InputError("it names no model")
        return base, commit_of(base, settings.get("revision"))
    except (ValueError, OSError) as error:
        raise InputError(
            f"Could not find the base of the adapter {model} ({first_line(error)}). Correct "
            "base_model_name_or_path in its adapter_config.json."
        ) from error


def is_adapter(model: str) -> bool:
    return Path(model, "adapter_config.json").is_file() and not Path(model, "config.json").exists()


def content_id(model: str, revision: str | None = None) -> object:
    """The hub's commit, or the checksums of a folder's files and of modules such as 2_Dense/.

    An adapter's includes its base model's.
    """
    if commit := commit_of(model, revision):
        return commit
    files = sorted([*Path(model).iterdir(), *Path(model).glob("[0-9]*_*/*")])
    checksums = {
        file.relative_to(model).as_posix(): content_sha256(file)
        for file in files
        if file.is_file() and not file.name.startswith(_NOT_THE_MODEL)
    }
    return [checksums, content_id(*base_of(model, None))] if is_adapter(model) else checksums

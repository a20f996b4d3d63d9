"""A model's files, in a folder or on the hub, and what tells one set of them from another."""

from contextlib import suppress
from pathlib import Path

from ppce.cache.store import content_sha256
from ppce.support.errors import InputError, MissingFileError, first_line

MERGE_ADVICE = "To read an adapter, save the model that peft's merge_and_unload() returns."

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
    if not (config := model_file(model, "config.json", revision)):
        raise MissingFileError(
            f"Found no config.json for {model}{f' at {revision}' if revision else ''}. Give a hub "
            f"id, or the folder that save_pretrained wrote. {MERGE_ADVICE}"
        )
    return None if Path(model).is_dir() else config.parent.name


def content_id(model: str, revision: str | None = None) -> object:
    """The hub's commit, or the checksums of a folder's files and of modules such as 2_Dense/."""
    if commit := commit_of(model, revision):
        return commit
    files = sorted([*Path(model).iterdir(), *Path(model).glob("[0-9]*_*/*")])
    return {
        file.relative_to(model).as_posix(): content_sha256(file)
        for file in files
        if file.is_file() and not file.name.startswith(_NOT_THE_MODEL)
    }

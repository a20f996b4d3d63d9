"""Download all that a grid needs, for compute nodes that have no network."""

from contextlib import suppress
from functools import partial
from typing import Any

from ppce.cli.sweeps.grid import Grid
from ppce.cli.sweeps.run_keys import corpora_of, models_of
from ppce.data.corpora import find_corpus
from ppce.models import checkpoints
from ppce.models.files import commit_of
from ppce.models.recipe import read_recipe
from ppce.support.errors import InputError, RunFailedError


def fetch(grid: Grid) -> None:
    """Planning a run downloads its data. No model's weights are loaded into memory."""
    failures = [str(run.inputs.error) for run in grid.runs if run.inputs.error]
    calls: list[partial[Any]] = [
        partial(_fetch_model, name, hub) for run in grid.runs for name, hub in models_of(run)
    ]
    calls += [partial(find_corpus, corpus) for run in grid.runs for corpus in corpora_of(run)]
    for download in {repr(call): call for call in calls}.values():
        try:
            download()
            print(f"fetched  {download.args[0]}", flush=True)
        except (InputError, OSError) as error:
            failures.append(str(error))
    if failures:
        raise RunFailedError("\n".join(dict.fromkeys(failures)))
    print("The sweep can now run with HF_HUB_OFFLINE=1.")


def _fetch_model(name: str, options: dict[str, Any]) -> None:
    checkpoints.fetch(name, **options)
    with suppress(InputError):  # Only a run that needs the recipe fails for it.
        read_recipe(name, commit_of(name, options["revision"]))

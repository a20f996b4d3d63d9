"""Download all that a grid needs, for compute nodes that have no network."""

from collections.abc import Callable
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
    failures = [str(one.error) for run in grid.runs for one in run.inputs if one.error]
    downloads: dict[tuple[str, str], Callable[[], object]] = {}
    for run in grid.runs:
        downloads |= {(m, str(hub)): partial(_fetch_model, m, hub) for m, hub in models_of(run)}
        downloads |= {(f"the corpus {c}", ""): partial(find_corpus, c) for c in corpora_of(run)}
    for (name, _), download in downloads.items():
        try:
            download()
            print(f"fetched  {name}", flush=True)
        except (InputError, OSError) as error:
            failures.append(str(error))
    for failure in dict.fromkeys(failures[1:]):
        print(f"failed   {failure}")
    if failures:
        raise RunFailedError(failures[0])
    print("The sweep can now run with HF_HUB_OFFLINE=1.")


def _fetch_model(name: str, options: dict[str, Any]) -> None:
    checkpoints.fetch(name, **options)
    with suppress(InputError):  # Only a run that needs the recipe fails for it.
        read_recipe(name, commit_of(name, options["revision"]))

"""Download all that a grid needs, for compute nodes that have no network."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.needs import inputs_of, needs_of
from ppce.data.corpora import find_corpus
from ppce.data.model_names import canonical_model
from ppce.models.recipe import read_recipe
from ppce.support.errors import InputError, RunFailedError


def fetch(grid: Grid) -> None:
    """Planning a run downloads its data. No model's weights are loaded into memory."""
    from ppce.models import checkpoints

    failures = [str(one.error) for run in grid.runs for one in inputs_of(run) if one.error]
    downloads = ("tokenizer", "revision", "trust_remote_code")
    models = {
        (model, tuple((name, options[name]) for name in downloads if options.get(name)))
        for run in grid.runs
        for model, options in _models_of(run)
    }
    for model, options in sorted(models):
        try:
            name, hub = canonical_model(model), dict(options)
            tokenizer = hub.pop("tokenizer", None)
            checkpoints.download(name, **hub)
            checkpoints.tokenizer_for(name, tokenizer, **hub)
            with suppress(InputError):  # Only a run that needs the recipe fails for it.
                read_recipe(name, checkpoints.commit_of(name, hub.get("revision")))
            print(f"fetched  {model}", flush=True)
        except (InputError, OSError) as error:
            failures.append(str(error))
    calls = (call for run in grid.runs for one in inputs_of(run) for call in one.calls)
    corpora = [call.arguments["corpus"] for call in calls if "corpus" in call.arguments]
    for corpus in {str(corpus): corpus for corpus in corpora}.values():
        try:
            print(f"fetched  the corpus {find_corpus(corpus).name}", flush=True)
        except (InputError, OSError) as error:
            failures.append(str(error))
    for failure in dict.fromkeys(failures[1:]):
        print(f"failed   {failure}")
    if failures:
        raise RunFailedError(failures[0])
    print("The sweep can now run with HF_HUB_OFFLINE=1.")


def _models_of(run: PlannedRun) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those whose states it asks for, and those that its parameters name."""
    yield from ((need.encoder.name, need.encoder.options) for need in needs_of(run))
    given = run.settings.as_json()
    if isinstance(given.get("model"), str) and not given.get("activations"):
        yield given["model"], given
        yield from ((other, {}) for other in given.get("compare_with") or [])

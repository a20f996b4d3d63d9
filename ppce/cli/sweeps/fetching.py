"""Download all that a grid needs, for compute nodes that have no network."""

import gc
from typing import Any

from ppce.cli.sweeps.grid import Grid
from ppce.cli.sweeps.needs import further_data, needs_of
from ppce.errors import InputError, RunFailedError


def fetch(grid: Grid) -> None:
    """Each model is loaded once, which downloads exactly the files that loading needs."""
    from ppce.models.encoder import Encoder

    needs = {need.name: need for run in grid.runs for need in needs_of(run)}
    sources = [(need.model, need.encoding) for need in needs.values()]
    for run in grid.runs:
        given = run.notebook.defaults | run.parameters
        if isinstance(given.get("model"), str) and not (needs_of(run) or given.get("activations")):
            sources.append((given["model"], given))
            sources += [(other, {}) for other in given.get("compare_with") or []]
    downloads = ("tokenizer", "revision", "trust_remote_code")
    models: set[tuple[Any, ...]] = {
        (model, *map(options.get, downloads)) for model, options in sources
    }
    failures = []
    for model, tokenizer, revision, trust in sorted(models, key=str):
        try:
            hub: dict[str, Any] = {
                "tokenizer": tokenizer,
                "revision": revision,
                "trust_remote_code": bool(trust),
            }
            Encoder(model, device="cpu", **hub)
            print(f"fetched  {model}", flush=True)
        except (InputError, OSError) as error:
            failures.append(str(error))
        gc.collect()
    for name, need in {need.text_name: need for need in needs.values()}.items():
        try:
            need.text.checksums()
            print(f"fetched  the data of {name}", flush=True)
        except (InputError, OSError) as error:
            failures.append(str(error))
    for run in grid.runs:
        try:
            further_data(run)
        except (InputError, OSError) as error:
            failures.append(str(error))
    for failure in dict.fromkeys(failures[1:]):
        print(f"failed   {failure}")
    if failures:
        raise RunFailedError(failures[0])
    print("The sweep can now run with HF_HUB_OFFLINE=1.")

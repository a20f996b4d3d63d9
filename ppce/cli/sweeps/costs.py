"""What a sweep's runs say that they cost, with `run.expect`, for their models and layers."""

from collections.abc import Collection
from functools import cache
from typing import Any

from ppce.cli.sweeps.extractions import united_layers
from ppce.cli.sweeps.grid import PlannedRun
from ppce.notebook.run import Run
from ppce.support.errors import InputError
from ppce.support.resources import require_memory


def costs_of(runs: Collection[PlannedRun]) -> list[dict[str, Any]]:
    """The largest first. Raises a mistake in the inputs, and announces what can't be had."""
    costs, problems = [], [run.inputs.error for run in runs if run.inputs.error]
    if mistakes := [error for error in problems if isinstance(error, InputError)]:
        raise mistakes[0]
    for run in runs:
        shapes = [
            _shape(
                one.encoder.name, *map(one.encoder.options.get, ("revision", "trust_remote_code"))
            )
            for one in run.extractions
        ]
        problems += [shape for shape in shapes if isinstance(shape, Exception)]
        dim, depth = next((shape for shape in shapes if isinstance(shape, tuple)), (0, 0))
        layers = len(united_layers([one.layers for one in run.extractions], depth))
        for call in [call for call in run.inputs.calls if call.func is Run.expect][-1:]:
            cost = {"name": run.name, "operations": 0, "memory": 0, "advice": ""} | call.keywords
            costs.append({n: one(dim, layers) if callable(one) else one for n, one in cost.items()})
    for problem in dict.fromkeys(map(str, problems)):
        print(f"Some runs will fail: {problem}", flush=True)
    return sorted(costs, key=lambda cost: -cost["memory"])


@cache
def _shape(model: str, revision: str | None, trust: bool | None) -> tuple[int, int] | Exception:
    """Its width and depth, or 0 where its config has other names for them."""
    from ppce.models.checkpoints import load_config

    try:
        config = load_config(model, revision=revision, trust_remote_code=trust).get_text_config()
    except (InputError, OSError) as error:
        return error
    return getattr(config, "hidden_size", 0), getattr(config, "num_hidden_layers", 0)


def check_memory(costs: list[dict[str, Any]], *, jobs: int, limit: float) -> None:
    for cost in costs[:1]:
        advice = f"Lower {cost['advice'] or 'the preset'}."
        require_memory(cost["memory"], cost["name"], advice, limit=limit)
    together = sum(cost["memory"] for cost in costs[:jobs])
    require_memory(together, f"{len(costs[:jobs])} jobs at once", "Lower --jobs.", limit=limit)

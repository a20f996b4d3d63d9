"""The disk and memory that a sweep needs, from the models' configs and the notebooks' word."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ppce.cli.slow_steps import Sampling, united_layers
from ppce.cli.sweeps.plan import Need, Plan
from ppce.embeddings.states.states import units_of
from ppce.embeddings.words.tally import tally_bytes
from ppce.support.errors import InputError
from ppce.support.resources import require_memory

_WORDS_PER_WIKIPEDIA_SENTENCE = 25


@dataclass
class Room:
    """`disk` is in bytes, if the cache holds nothing yet. `runs` has what each `run.expect`s."""

    disk: float = 0
    runs: list[dict[str, Any]] = field(default_factory=list)

    def check_memory(self, *, jobs: int, limit: float) -> None:
        largest = sorted(self.runs, key=lambda cost: -cost["memory"])[:jobs]
        for cost in largest[:1]:
            advice = f"Lower {cost['advice'] or 'the preset'}."
            require_memory(cost["memory"], cost["name"], advice, limit=limit)
        together = sum(cost["memory"] for cost in largest)
        require_memory(together, f"{len(largest)} jobs at once", "Lower --jobs.", limit=limit)


def room_for(plan: Plan) -> Room:
    """Raises a mistake in a run's inputs, and announces a model or data that can't be had."""
    room, problems = Room(), list[Exception]()
    for run in plan.runs:
        problems += [outcome.error for outcome in run.inputs if outcome.error]
    if mistakes := [error for error in problems if isinstance(error, InputError)]:
        raise mistakes[0]
    shapes = {}
    for need in plan.needs:
        try:
            shapes[need] = _shape(need.extraction.encoder.name, *_hub_options(need))
            room.disk += _bytes(need, *shapes[need])
        except (InputError, OSError) as error:
            problems.append(error)
    for run in plan.runs:
        dim, depth = next((shapes[need] for need in plan.needs_of([run]) if need in shapes), (0, 0))
        layers = len(united_layers([getattr(step, "layers", []) for step in run.slow_steps], depth))
        for cost in [outcome.cost for outcome in run.inputs if outcome.cost][-1:]:
            sized = {name: one(dim, layers) if callable(one) else one for name, one in cost.items()}
            room.runs.append(sized | {"name": run.name})
    for problem in dict.fromkeys(map(str, problems)):
        print(f"Some runs will fail: {problem}", flush=True)
    return room


def _hub_options(need: Need) -> list[Any]:
    return [need.extraction.encoder.options.get(name) for name in ("revision", "trust_remote_code")]


@cache
def _shape(model: str, revision: str | None, trust_remote_code: bool | None) -> tuple[int, int]:
    """Its width and depth, or 0 where its config has other names for them."""
    from ppce.models.checkpoints import load_config

    config = load_config(model, revision=revision, trust_remote_code=trust_remote_code)
    config = config.get_text_config()
    return getattr(config, "hidden_size", 0), getattr(config, "num_hidden_layers", 0)


def _bytes(need: Need, dim: int, depth: int) -> float:
    """At most, and without reading the corpus."""
    layers, text = len(united_layers(need.layers, depth)), need.extraction.text
    if not isinstance(text, Sampling):
        return 4 * sum(map(len, units_of(text)[1])) * layers * dim
    wanted = text.draw.keywords.get("count") or text.draw.args[1]
    if need.extraction.states:
        return 4 * wanted * _WORDS_PER_WIKIPEDIA_SENTENCE * layers * dim
    return tally_bytes(len(wanted), layers, dim)

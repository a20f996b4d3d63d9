"""Rough costs of a sweep. The constants were fitted to BERT on two cores."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ppce.benchmark.timing import matrix_product_rate
from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.needs import Need, shared_needs
from ppce.cli.sweeps.plan import Plan
from ppce.data.corpora import find_local_corpus
from ppce.embeddings.features import MAX_BYTES_HELD
from ppce.embeddings.sums import tally_bytes
from ppce.errors import InputError
from ppce.layers import choose_layers
from ppce.notebook.settings import Settings
from ppce.probes.schedule import BYTES_PER_WEIGHT

_PIECES_PER_OCCURRENCE = 29
_PIECES_PER_TOKEN = 1.3
_SHARE_OF_PEAK = 0.75
_BYTES_OF_A_PROCESS = 0.8e9
_BYTES_OF_A_FOLDER = 5e6
_SECONDS_TO_START = 15
_EPOCHS_UNTIL_STALLED = 15
# A probe waits for memory: reading one number costs as much as this many operations.
_FLOPS_PER_NUMBER_READ = 500
_PASSES_OF_A_TRIAL = 40


@dataclass(frozen=True)
class Cost:
    """Of one step, in bytes and operations. `advice` names the settings to lower."""

    work: str
    memory: float = _BYTES_OF_A_PROCESS
    cache_disk: float = 0
    out_disk: float = 0
    flops: float = 0
    advice: str = ""
    is_known: bool = True
    problem: str = ""


class _Shape(NamedTuple):
    dim: int
    depth: int
    weight_bytes: int


@cache
def _shape(model: str, revision: str | None, trust_remote_code: bool) -> _Shape | str:
    """Or what keeps it from being known."""
    from ppce.models.checkpoints import load_config

    try:
        config = load_config(model, revision=revision, trust_remote_code=trust_remote_code)
        dim, depth = config.hidden_size, config.num_hidden_layers
        return _Shape(dim, depth, 4 * dim * (12 * dim * depth + config.vocab_size))
    except (InputError, OSError) as error:
        return str(error)
    except AttributeError:  # The model may load all the same.
        return ""


def _shape_of(need: Need) -> _Shape:
    options = need.encoding
    shape = _shape(need.model, options.get("revision"), options.get("trust_remote_code", False))
    if isinstance(shape, str):
        raise InputError(shape)
    return shape


def costs(plan: Plan) -> Iterator[Cost]:
    """Of what is left. A step whose model or data can't be had is left to fail by itself."""
    for need in plan.needs:
        try:
            yield _extraction(need, plan.parts_of(need))
        except (InputError, OSError) as error:
            yield Cost(need.name, is_known=False, problem=str(error))
    for run in plan.runs:
        try:
            yield _run(run, plan.needs_by_run[run.name])
        except (InputError, OSError, AttributeError):
            yield Cost(run.name, is_known=False)


def _extraction(need: Need, parts: int) -> Cost:
    shape, size = _shape_of(need), need.size
    find_local_corpus(need.options.get("corpus", []))
    layers = need.layers_of(shape.depth)
    flops_per_piece = 24 * shape.dim**2 * max(layers, default=0)
    memory = _BYTES_OF_A_PROCESS + shape.weight_bytes
    if need.text.gives_word_vectors:
        sums = tally_bytes(size.words, len(layers), shape.dim)
        pieces = size.words * need.options["max_contexts"] * _PIECES_PER_OCCURRENCE
        return Cost(
            f"Extracting {size.words:,} words at {len(layers)} layers of {need.model}",
            memory + sums * min(parts, 2),
            cache_disk=sums * (1 if parts == 1 else 1 + parts),
            flops=pieces * flops_per_piece,
            advice="layers, vocabulary_size" if need.kind == "task-words" else "layers",
        )
    return Cost(
        f"Keeping {size.tokens:,} states at {len(layers)} layers of {need.model}",
        memory,
        cache_disk=4 * size.tokens * len(layers) * shape.dim,
        flops=(size.read or size.tokens) * _PIECES_PER_TOKEN * flops_per_piece,
        advice="layers, sentences",
    )


def _run(run: PlannedRun, needs: list[Need]) -> Cost:
    if not needs:
        return Cost(run.name, out_disk=_BYTES_OF_A_FOLDER, is_known=False)
    settings, chapter, shape = run.settings, run.notebook.chapter, _shape_of(needs[0])
    layers = len(choose_layers(settings.layers, range(shape.depth + 1)))
    cells = layers * len(vars(settings).get("methods") or ["raw"])
    words, tokens = (sum(getattr(n.size, part) for n in needs) for part in ("words", "tokens"))
    sums = tally_bytes(max(need.size.words for need in needs), layers, shape.dim)
    # The memory is for the sums, and for the working copies of one layer.
    memory, advice = sums + 32 * words / len(needs) * shape.dim, "layers"
    flops: float = cells * shape.dim**2 * (32 * words if words else 8 * tokens)
    if chapter == "05_glue":
        weights = _classifier_weights(settings, shape.dim)
        passes = cells * len(settings.train_seed) * min(settings.epochs, _EPOCHS_UNTIL_STALLED)
        memory, advice = memory + BYTES_PER_WEIGHT * weights, "layers, vocabulary_size, hidden_size"
        flops = 9 * weights * tokens * passes
    elif chapter == "06_neurons":
        passes = (len(settings.train_seed) + 3) * settings.epochs
        memory += min(MAX_BYTES_HELD, 2 * tokens * layers * shape.dim) + 12 * tokens * shape.dim
        flops = _FLOPS_PER_NUMBER_READ * tokens * shape.dim * cells * passes * 0.7
    elif chapter == "07_your_data":
        memory, advice = memory + 12 * tokens * shape.dim, "the size of data"
        flops += _FLOPS_PER_NUMBER_READ * tokens * shape.dim * cells * _PASSES_OF_A_TRIAL
    saved = sums if chapter == "02_extraction" else 0
    return Cost(
        run.name,
        _BYTES_OF_A_PROCESS + memory,
        out_disk=_BYTES_OF_A_FOLDER + saved,
        flops=flops,
        advice=advice,
        is_known=not chapter.startswith("1"),  # The lecture's probes stop when dev says so.
    )


def _classifier_weights(settings: Settings, dim: int) -> int:
    hidden: int = settings.hidden_size
    encoder = 8 * hidden * (dim + hidden + 3 * hidden * (settings.lstm_layers - 1))
    encoded = 2 * hidden + dim
    head = 4 * hidden * (2 * encoded + hidden // 2) if settings.attention else 512 * encoded
    return int(encoder + head)


def seconds(all_costs: list[Cost], *, jobs: int) -> tuple[float, str]:
    """With the whole of this machine's fastest device, and that device's description."""
    from ppce.devices import choose_device

    device = choose_device("auto")
    rate = matrix_product_rate(device)
    work = sum(cost.flops for cost in all_costs) / (_SHARE_OF_PEAK * rate)
    starts = _SECONDS_TO_START * len(all_costs) / jobs
    return work + starts, f"{device} at {rate / 1e9:,.0f} GFLOP/s"


def operations_by_kind(grid: Grid) -> dict[str, float]:
    """For a grid whose models are all of its first one's size. Nothing counts as done."""
    models = list(dict.fromkeys(run.settings.model for run in grid.runs))
    runs = [run for run in grid.runs if run.settings.model == models[0]]
    needs_by_run = shared_needs(runs)
    needs = {need.name: need for own in needs_by_run.values() for need in own}
    work: dict[str, float] = defaultdict(float)
    for need in needs.values():
        work[f"Extracting: {need.kind}"] += len(models) * _extraction(need, 1).flops
    for run in runs:
        work[run.notebook.name] += len(models) * _run(run, needs_by_run[run.name]).flops
    return dict(work)

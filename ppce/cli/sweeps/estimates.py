"""Rough costs of a sweep. The constants were fitted to BERT on two cores."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ppce.benchmark.timing import matrix_product_rate
from ppce.cli.sweeps.grid import Grid, PlannedRun
from ppce.cli.sweeps.needs import Need, inputs_of, needs_of, shared_needs
from ppce.cli.sweeps.plan import Plan
from ppce.data.corpora import find_local_corpus
from ppce.embeddings.states.states import units_of
from ppce.embeddings.words.extraction import extraction_bytes
from ppce.embeddings.words.tally import tally_bytes
from ppce.support.errors import InputError

_PIECES_PER_OCCURRENCE = {"uniform": 29, "dense": 10}
_PIECES_PER_WORD = 1.3
_WORDS_PER_WIKIPEDIA_SENTENCE = 25
_SHARE_OF_PEAK = 0.75
_BYTES_OF_A_PROCESS = 0.8e9
_BYTES_OF_A_FOLDER = 5e6
_SECONDS_TO_START = 15


@dataclass(frozen=True)
class Cost:
    """Of one step, in bytes and operations. `advice` names the settings to lower."""

    work: str
    memory: float = _BYTES_OF_A_PROCESS
    gpu_memory: float = 0
    cache_disk: float = 0
    out_disk: float = 0
    flops: float = 0
    advice: str = ""
    is_known: bool = True
    problem: str = ""


class _Shape(NamedTuple):
    dim: int
    depth: int
    weights: int


@cache
def _shape(model: str, revision: str | None, trust_remote_code: bool) -> _Shape | str:
    """Or what keeps it from being known."""
    from ppce.models.checkpoints import load_config

    try:
        config = load_config(model, revision=revision, trust_remote_code=trust_remote_code)
        config = config.get_text_config()
        dim, depth = config.hidden_size, config.num_hidden_layers
        return _Shape(dim, depth, dim * (12 * dim * depth + config.vocab_size))
    except (InputError, OSError) as error:
        return str(error)
    except AttributeError:  # The model may load all the same.
        return ""


def _shape_of(need: Need) -> _Shape:
    options = need.encoder.options
    trust = options.get("trust_remote_code", False)
    if isinstance(shape := _shape(need.encoder.name, options.get("revision"), trust), str):
        raise InputError(shape)
    return shape


class _Size(NamedTuple):
    """At most: `words` get a vector each, or `rows` have their states kept, from `pieces` read."""

    words: int
    rows: int
    pieces: float


@cache
def _size(need: Need) -> _Size:
    """Without reading the corpus."""
    if need.gives_word_vectors:
        words = len(need.sampling["words"] if need.sampling else need.text.words)
        options = need.sampling.get("options", {})
        pieces = _PIECES_PER_OCCURRENCE[options.get("sampling", "uniform")]
        return _Size(words, 0, words * options.get("max_contexts", 200) * pieces)
    if need.sampling:
        rows = need.sampling["count"] * _WORDS_PER_WIKIPEDIA_SENTENCE
        return _Size(0, rows, rows * _PIECES_PER_WORD)
    units = [unit for sentence in units_of(need.text)[1] for unit in sentence]
    return _Size(0, len(units), sum(unit.count(" ") + 1 for unit in units) * _PIECES_PER_WORD)


def costs(plan: Plan, *, has_gpu: bool) -> Iterator[Cost]:
    """Of what is left. A step whose model or data can't be had is left to fail by itself.

    A mistake in a run's inputs, such as a misspelt task, is raised before any run starts.
    `has_gpu` says whether the jobs will find one, which the device "auto" then takes.
    """
    for outcome in (outcome for run in plan.runs for outcome in inputs_of(run)):
        if isinstance(outcome.error, InputError):
            raise outcome.error
    for need in plan.needs:
        try:
            yield _extraction(need, plan.parts_of(need), has_gpu)
        except (InputError, OSError) as error:
            yield Cost(need.name, is_known=False, problem=str(error))
    for run in plan.runs:
        try:
            yield _run(run, plan.needs_by_run[run.name])
        except (InputError, OSError) as error:
            yield Cost(run.name, is_known=False, problem=str(error))


def _extraction(need: Need, parts: int, has_gpu: bool = False) -> Cost:
    shape, size = _shape_of(need), _size(need)
    if isinstance(corpus := need.sampling.get("corpus"), list):
        find_local_corpus(corpus)
    layers = need.layers_of(shape.depth)
    flops = size.pieces * 24 * shape.dim**2 * max(layers, default=0)
    options = need.encoder.options
    device = str(options.get("device") or "auto").lower()
    on_gpu = device.startswith("cuda") or (device == "auto" and has_gpu)
    weight_bytes = shape.weights * (2 if "16" in str(options.get("dtype")) else 4)
    # On a GPU the weights go straight there. The sums come to the host for each checkpoint.
    memory, gpu_memory = _BYTES_OF_A_PROCESS + weight_bytes * (not on_gpu), weight_bytes * on_gpu
    where = f"at {len(layers)} layers of {need.encoder.name}"
    if need.gives_word_vectors:
        sums = tally_bytes(size.words, len(layers), shape.dim)
        return Cost(
            f"Extracting {size.words:,} words {where}",
            memory + extraction_bytes(size.words, len(layers), shape.dim) + sums * (parts > 1),
            gpu_memory,
            cache_disk=sums * (1 if parts == 1 else 1 + parts),
            flops=flops,
            advice="layers, the number of words",
        )
    return Cost(
        f"Keeping {size.rows:,} states {where}",
        memory,
        gpu_memory,
        cache_disk=4 * size.rows * len(layers) * shape.dim,
        flops=flops,
        advice="layers, sentences",
    )


def _run(run: PlannedRun, needs: list[Need]) -> Cost:
    """Post-processing each layer by each method, and whatever the notebook says that it does."""
    expected: dict[str, Any] = {}
    for outcome in inputs_of(run):
        if outcome.error:
            raise outcome.error
        expected |= outcome.cost
    dim = layers = words = rows = 0
    if needs:
        shape, sizes = _shape_of(needs[0]), list(map(_size, needs))
        dim, layers = shape.dim, len(needs_of(run)[0].layers_of(shape.depth))
        words, rows = max(size.words for size in sizes), max(size.rows for size in sizes)
    cells = len(needs) * layers * len(getattr(run.settings, "methods", None) or ["raw"])
    flops, memory = (
        own(dim, layers) if callable(own := expected.get(name, 0)) else own
        for name in ("flops", "memory")
    )
    sums = tally_bytes(words, layers, dim) if words else 0
    return Cost(
        run.name,
        # For the sums, and for the working copies of one layer.
        _BYTES_OF_A_PROCESS + memory + sums + (32 * words + 12 * rows) * dim,
        out_disk=_BYTES_OF_A_FOLDER,
        flops=flops + cells * dim**2 * (32 * words + 8 * rows),
        advice=expected.get("advice") or "layers",
        is_known=bool(expected or words),
    )


def seconds(all_costs: list[Cost], *, jobs: int) -> tuple[float, str]:
    """With the whole of this machine's fastest device, and that device's description."""
    from ppce.support.devices import choose_device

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
        work[f"Extracting for {need.run.notebook.name}"] += len(models) * _extraction(need, 1).flops
    for run in runs:
        work[run.notebook.name] += len(models) * _run(run, needs_by_run[run.name]).flops
    return dict(work)

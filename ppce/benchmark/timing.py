"""Stopwatches, and the rate that this machine's arithmetic sets as the limit."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import psutil

from ppce.support.parallel import cores as cores
from ppce.support.progress import each

_SECONDS_BETWEEN_LOOKS = 0.05


class Timed(NamedTuple):
    """`rounds` has each round's seconds, and `result` is the last one's."""

    rounds: list[float]
    result: Any

    @property
    def seconds(self) -> float:
        return median(self.rounds)


def timed(work: Callable[[], Any]) -> Timed:
    started = time.perf_counter()
    result = work()
    return Timed([time.perf_counter() - started], result)


def side_by_side(ways: Mapping[str, Callable[[], Any]], *, rounds: int) -> dict[str, Timed]:
    """The ways take turns, so that a slow spell of the machine falls on them all."""
    found = dict.fromkeys(ways, Timed([], None))
    for name in each(list(ways) * rounds, "Timing", unit="turns"):
        turn = timed(ways[name])
        found[name] = Timed(found[name].rounds + turn.rounds, turn.result)
    return found


def on_one_core(work: Callable[[], Any]) -> tuple[float, int]:
    """Seconds, and peak memory in bytes, in a new process that holds nothing else."""
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": "1"}) as alone:
        process = psutil.Process(alone.submit(lambda: psutil.Process().pid).result())
        running, peak = alone.submit(lambda: timed(work).seconds), 0
        # Watched from here: a process's own record of its peak starts at its parent's size.
        while wait([running], _SECONDS_BETWEEN_LOOKS).not_done:
            peak = max(peak, process.memory_info().rss)
        return running.result(), max(peak, process.memory_info().rss)


def matrix_product_rate(device: Any, *, tries: int = 10) -> float:
    """Operations a second of the fastest bare float32 product: torch's own, or oneDNN's with
    plain or packed weights. Each counts by the median of some tries.
    """
    import torch  # Here, as it would add to the memory that on_one_core measures.

    from ppce.support import matrix_products

    # The shape of a feed-forward layer. A square's rows would share the same lines of the cache.
    scale = 1 if device.type == "cpu" else 4
    rows, weights = (
        torch.rand(count * scale, 768 * scale, device=device) for count in (2048, 3072)
    )
    products = [partial(torch.nn.functional.linear, rows, weights)]
    if matrix_products.suits(weights) and matrix_products.has_onednn():
        onednn = torch.ops.mkldnn
        for laid_out in (weights, onednn._reorder_linear_weight(weights, len(rows))):
            products.append(partial(onednn._linear_pointwise, rows, laid_out, None, "none", [], ""))

    def seconds(product: Callable[[], Any]) -> float:
        return timed(lambda: product()[0, 0].item()).seconds  # Reading waits for the device.

    turns = [list(map(seconds, products)) for _ in range(tries)]
    return 2 * len(rows) * weights.numel() / min(map(median, zip(*turns, strict=True)))

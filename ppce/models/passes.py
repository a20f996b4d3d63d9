"""The one pass of a model: ids and weighted positions go in, and pooled states come out.

To read another site, give it `Network.at(site)`. To change a layer's states on the way, run it
inside `Network.editing`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ppce.models.batching import PIECES_PER_BATCH, Request, Window, windows
from ppce.models.network import Network
from ppce.support.devices import is_out_of_memory, out_of_memory
from ppce.support.errors import InputError
from ppce.support.progress import progress

# Enough sentences to sort into even batches. On a CPU, that is 160 MB of a base model's states.
_BATCHES_PER_CHUNK = 4


def stream(
    network: Network, requests: Iterable[Request], layers: Sequence[int], *, total: int | None
) -> Iterator[tuple[list[Request], np.ndarray]]:
    """One chunk of the `total` requests after another, each with what `pool` gives for it."""
    size = _BATCHES_PER_CHUNK * PIECES_PER_BATCH[network.model.device.type]
    size = size * network.site_dims["residual"] // network.dim  # An MLP's states are wider.
    with progress("Encoding", unit="texts", total=total) as advance:
        for chunk in _chunks(requests, size):
            yield chunk, pool(network, chunk, layers, advance, steps=len(chunk)).cpu().numpy()


@torch.inference_mode()
def pool(
    network: Network,
    requests: Sequence[Request],
    layers: Sequence[int],
    advance: Callable[[int], Any] = int,
    *,
    steps: int = 0,
) -> torch.Tensor:
    """(layers, vectors, dim) in float32, for all the requests' vectors in order.

    On the way, `advance` is told of `steps` in all. If the GPU's memory runs out, the work starts
    again in batches of half the size.
    """
    inputs = windows(requests, width=network.width, causal=network.causal)
    is_maximum = np.array([n in one.maxima for one in requests for n in range(len(one.places))])
    while True:
        try:
            return _pool(network, inputs, is_maximum, layers, advance, steps)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            longest = max(len(window.ids) for window in inputs)
            if network.budget <= longest:
                raise out_of_memory(f"{network.name} reads a text of {longest:,} pieces") from error
            network.budget //= 2


def _pool(
    network: Network,
    inputs: list[Window],
    is_maximum: np.ndarray,
    layers: Sequence[int],
    advance: Callable[[int], Any],
    steps: int,
) -> torch.Tensor:
    # MPS has no `embedding_bag` before torch 2.10, so its states are pooled on the host.
    device = network.model.device if network.model.device.type == "cuda" else "cpu"
    pooled = torch.zeros(
        (len(layers), len(is_maximum), network.dim), dtype=torch.float32, device=device
    )
    pooled[:, np.flatnonzero(is_maximum)] = -torch.inf
    done = 0
    for batch in network.batches([one.ids for one in inputs], in_one_row=network.needs_no_padding):
        ids, positions, rows, weights = zip(*(inputs[number] for number in batch), strict=True)
        states, starts = network.piece_states(ids, layers)
        places = [start + own for start, own in zip(starts, positions, strict=True)]
        place, row, weight = map(np.concatenate, (places, rows, weights))
        for mode, own in (("sum", ~is_maximum[row]), ("max", is_maximum[row])):
            if own.any():
                _add_pieces(pooled, states, place[own], row[own], weight[own], mode)
        del states  # Before the next pass makes its own.
        advance((done + len(batch)) * steps // len(inputs) - done * steps // len(inputs))
        done += len(batch)
    if not pooled.mean(dim=-1).isfinite().all():
        raise InputError(
            f"{network.name} gave states that are NaN or infinite. Use dtype float32, and check "
            "that the checkpoint's training did not diverge."
        )
    return pooled


def _add_pieces(
    pooled: torch.Tensor,
    states: list[torch.Tensor],
    places: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    mode: str,
) -> None:
    """At each layer, pool state `places[i]` into row `rows[i]`, in the same order on any device."""
    order = np.argsort(rows, kind="stable")
    distinct, starts = np.unique(rows[order], return_index=True)
    place, weight, row, offsets = (
        torch.from_numpy(one).to(pooled.device)
        for one in (places[order], weights[order], distinct, starts)
    )
    for total, layer in zip(pooled, states, strict=True):
        bags = (place, layer.to(pooled), offsets)
        if mode == "max":
            total[row] = total[row].maximum(embedding_bag(*bags, mode="max"))
        else:
            total[row] += embedding_bag(*bags, mode="sum", per_sample_weights=weight)


def _chunks(requests: Iterable[Request], size: int) -> Iterator[list[Request]]:
    chunk: list[Request] = []
    filled = 0
    for request in requests:
        chunk.append(request)
        # Unwanted pieces cost no memory, so raw texts come in larger chunks, which sort better.
        filled += max(len(request.places), len(request.ids) // 8, 1)
        if filled >= size:
            yield chunk
            chunk, filled = [], 0
    if chunk:
        yield chunk

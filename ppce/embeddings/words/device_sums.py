"""Add occurrences to a tally on the model's device, so that no state travels to the host."""

import numpy as np
import torch
from torch.nn import functional

from ppce.embeddings.words.tally import LayerSums, Tally, tally_bytes
from ppce.postprocess.moments import Moments

_SHARE_OF_FREE_MEMORY = 0.5


class Summing:
    """Goes on from `tally`, whose sums are up to date only after a call of `tally()`.

    On the CPU the tensors are the tally's own arrays, and nothing is copied.
    """

    def __init__(self, tally: Tally, layers: list[int], dim: int, device: torch.device) -> None:
        self._tally, words = tally, len(tally.counts)
        self.device = _with_room(device, tally_bytes(words, len(layers), dim))
        # For each layer: the sums, the unit sums, and the moments' mean, scatter and two ends.
        self._layers = {}
        for number in layers:
            arrays = tally.layers.setdefault(number, _nothing(words, dim)).tensors("").values()
            self._layers[number] = [torch.from_numpy(one).to(self.device) for one in arrays]

    def add(self, words: np.ndarray, states: torch.Tensor) -> None:
        """`states` is (layers, occurrences, dim), and `words` has each occurrence's word."""
        tally, before = self._tally, int(self._tally.counts.sum())
        order = np.argsort(words, kind="stable")
        distinct, starts = np.unique(words[order], return_index=True)
        places, rows, offsets = (
            torch.from_numpy(one).to(self.device) for one in (order, distinct, starts)
        )
        for (sums, unit_sums, *moments), block in zip(self._layers.values(), states, strict=True):
            # Summed in float64 first, so that float32 rounds once a block, not once an occurrence.
            block = block.to(self.device).to(torch.float64, copy=True)
            unit = functional.normalize(block, dim=1, eps=1e-300)
            for total, addends in ((sums, block), (unit_sums, unit)):
                # Unlike index_add_, this adds in a fixed order on a GPU too.
                by_word = functional.embedding_bag(places, addends, offsets, mode="sum")
                total[rows] = (by_word + total[rows]).float()
            _add_to_moments(moments, block, before)
        tally.counts += np.bincount(words, minlength=len(tally.counts))
        tally.blocks += 1

    def tally(self) -> Tally:
        tally, count = self._tally, int(self._tally.counts.sum())
        for number, layer in self._layers.items():
            sums, unit_sums, *moments = (tensor.cpu().numpy() for tensor in layer)
            tally.layers[number] = LayerSums(sums, unit_sums, Moments(count, *moments))
        if not count:  # More shards than blocks.
            tally.layers.clear()
        return tally


def _add_to_moments(moments: list[torch.Tensor], block: torch.Tensor, before: int) -> None:
    """As `Moments.__add__`, but in place: at width 4096, each copy of a scatter is 134 MB."""
    mean, scatter, minimum, maximum = moments
    torch.minimum(minimum, block.amin(dim=0), out=minimum)
    torch.maximum(maximum, block.amax(dim=0), out=maximum)
    own_mean, share = block.mean(dim=0), len(block) / (before + len(block))
    block -= own_mean
    gap = own_mean - mean
    scatter.addmm_(block.T, block).addr_(gap, gap, alpha=before * share)
    mean.add_(gap, alpha=share)


def _with_room(device: torch.device, size: int) -> torch.device:
    """The host, if the sums would crowd the model out, or the device has no float64, as MPS."""
    is_gpu = device.type == "cuda"
    fits = is_gpu and size < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]
    return device if fits else torch.device("cpu")


def _nothing(words: int, dim: int) -> LayerSums:
    ends = np.full(dim, np.inf), np.full(dim, -np.inf)
    sums, unit_sums = (np.zeros((words, dim), np.float32) for _ in range(2))
    return LayerSums(sums, unit_sums, Moments(0, np.zeros(dim), np.zeros((dim, dim)), *ends))

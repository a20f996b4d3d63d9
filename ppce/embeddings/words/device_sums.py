"""Add occurrences to a tally on the model's device, so that no state travels to the host."""

import numpy as np
import torch
from torch.nn import functional

from ppce.embeddings.words.tally import MOMENT_PARTS

_SHARE_OF_FREE_MEMORY = 0.5


class Summing:
    """Goes on from a tally's tensors. On the CPU it adds to those very arrays, and copies none."""

    def __init__(
        self, tensors: dict[str, np.ndarray], layers: list[int], device: torch.device
    ) -> None:
        self._layers, self._counts = layers, tensors.pop("counts")
        self._device = _with_room(device, sum(one.nbytes for one in tensors.values()))
        self._sums = {name: torch.from_numpy(one).to(self._device) for name, one in tensors.items()}

    def add(self, words: np.ndarray, states: torch.Tensor) -> None:
        """`states` is (layers, occurrences, dim), and `words` has each occurrence's word."""
        order = np.argsort(words, kind="stable")
        distinct, starts = np.unique(words[order], return_index=True)
        places, rows, offsets = (
            torch.from_numpy(one).to(self._device) for one in (order, distinct, starts)
        )

        def add_to(name: str, addends: torch.Tensor) -> None:
            # Unlike index_add_, this adds in a fixed order on a GPU too.
            by_word = functional.embedding_bag(places, addends, offsets, mode="sum")
            self._sums[name][rows] = (by_word + self._sums[name][rows]).float()

        for layer, block in zip(self._layers, states, strict=True):
            # Summed in float64 first, so that float32 rounds once a block, not once an occurrence.
            block = block.to(self._device).to(torch.float64, copy=True)
            add_to(f"{layer}.sums", block)
            if f"{layer}.unit_sums" in self._sums:  # A static model needs only the sums.
                add_to(f"{layer}.unit_sums", functional.normalize(block, dim=1, eps=1e-300))
                moments = [self._sums[f"{layer}.{part}"] for part in MOMENT_PARTS]
                _add_to_moments(moments, block, before=int(self._counts.sum()))
        np.add.at(self._counts, words, 1)

    def tensors(self) -> dict[str, np.ndarray]:
        sums = {name: one.cpu().numpy() for name, one in self._sums.items()}
        return {"counts": self._counts, **sums}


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

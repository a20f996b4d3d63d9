"""A BiLSTM that does no work on padding, and none for the gradient of frozen word vectors."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from ppce.support import kernels


class Packing:
    """The words of some padded batches as rows: all first words, then all second words, and so on.

    Longer sentences come first, so those that go on are always the top rows of a step.
    `masks` are (batch, length). `mirror` has the row of each word's opposite in its sentence.
    """

    def __init__(self, masks: Sequence[torch.Tensor]) -> None:
        self._shapes = [mask.shape for mask in masks]
        lengths = torch.cat([mask.sum(dim=1) for mask in masks])
        widths = torch.cat(
            [torch.full_like(mask[:, 0], mask.shape[1], dtype=int) for mask in masks]
        )
        lengths, order = lengths.sort(descending=True, stable=True)
        is_word = torch.arange(int(lengths[0]), device=lengths.device)[:, None] < lengths
        step, rank = is_word.nonzero(as_tuple=True)
        sizes = is_word.sum(dim=1)
        self.sizes: list[int] = sizes.tolist()
        self.mirror = (sizes.cumsum(0) - sizes)[lengths[rank] - 1 - step] + rank
        self._places = (widths.cumsum(0) - widths)[order][rank] + step

    def pack(self, batches: Sequence[torch.Tensor]) -> torch.Tensor:
        """From (batch, length, features) each, to (words, features)."""
        return torch.cat([batch.flatten(0, 1) for batch in batches]).index_select(0, self._places)

    def unpack(self, rows: torch.Tensor, padding: float = 0) -> list[torch.Tensor]:
        counts = [shape.numel() for shape in self._shapes]
        padded = rows.new_full((sum(counts), rows.shape[1]), padding)
        parts = padded.index_copy_(0, self._places, rows).split(counts)
        return [part.unflatten(0, shape) for part, shape in zip(parts, self._shapes, strict=True)]


def both_ways(
    rightward: nn.LSTM,
    leftward: nn.LSTM,
    rows: torch.Tensor,
    packing: Packing,
    frozen: slice | None,
) -> torch.Tensor:
    """One layer of a BiLSTM, from (words, features) to (words, 2 * hidden).

    The columns `frozen` need no gradient.
    """
    if rows.is_cpu:  # There, torch's own is slow on packed words.
        right, left = (
            kernels.linear(rows, one.weight_ih_l0, one.bias_ih_l0 + one.bias_hh_l0, frozen=frozen)
            for one in (rightward, leftward)
        )
        right = _Recurrence.apply(right, rightward.weight_hh_l0, packing.sizes)
        mirrored = _Mirrored.apply(left, packing.mirror)
        left = _Recurrence.apply(mirrored, leftward.weight_hh_l0, packing.sizes)
    else:
        sizes = torch.tensor(packing.sizes)
        right = rightward(PackedSequence(rows, sizes))[0].data
        left = leftward(PackedSequence(_Mirrored.apply(rows, packing.mirror), sizes))[0].data
    return torch.cat([right, _Mirrored.apply(left, packing.mirror)], dim=1)


class _Mirrored(torch.autograd.Function):
    """Each sentence backwards. That is its own inverse, so the gradient needs no sums."""

    @staticmethod
    def forward(ctx: Any, rows: torch.Tensor, mirror: torch.Tensor) -> torch.Tensor:
        ctx.mirror = mirror
        return rows.index_select(0, mirror)

    @staticmethod
    def backward(ctx: Any, slope: torch.Tensor) -> tuple[torch.Tensor, None]:
        return slope.index_select(0, ctx.mirror), None


class _Recurrence(torch.autograd.Function):
    """An LSTM's outputs h, from what its inputs add to the gates i, f, g and o.

    c = sigmoid(f) * c_before + sigmoid(i) * tanh(g), and h = sigmoid(o) * tanh(c).
    """

    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, sizes: list[int]) -> Any:
        gates, mixing = inputs.clone(), weight.T
        c, h = (inputs.new_empty(len(inputs), weight.shape[1]) for _ in range(2))
        for now, before in _steps(sizes):
            own = gates[now].addmm_(h[before], mixing) if before else gates[now]
            i, f, g, o = own.chunk(4, dim=1)
            candidate = g.tanh()
            own.sigmoid_()
            cell = torch.mul(i, g.copy_(candidate), out=c[now])
            if before:
                cell.addcmul_(f, c[before])
            torch.tanh(cell, out=h[now]).mul_(o)
        ctx.save_for_backward(gates, c, h, weight)
        ctx.sizes = sizes
        return h

    @staticmethod
    def backward(ctx: Any, slope: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (gates, c, h, weight), first = ctx.saved_tensors, ctx.sizes[0]
        i, f, g, o = gates.chunk(4, dim=1)
        steps = _steps(ctx.sizes)
        earlier = torch.tensor([row for _, one in steps[1:] for row in range(one.start, one.stop)])
        earlier = earlier.long()
        # For all steps at once: how c moves with i, f and g, and how h moves with o and with c.
        squashed, of_gates = c.tanh(), torch.addcmul(gates, gates, gates, value=-1)
        of_i, of_f, of_g, of_o = of_gates.chunk(4, dim=1)
        of_i.mul_(g)
        of_f[:first] = 0
        of_f[first:].mul_(c.index_select(0, earlier))
        torch.addcmul(i, i * g, g, value=-1, out=of_g)
        of_o.mul_(squashed)
        through_c = torch.addcmul(o, h, squashed, value=-1)

        of_h, of_c = slope.clone(memory_format=torch.contiguous_format), torch.zeros_like(c)
        by_gate = of_gates.unflatten(1, (4, -1))
        for now, before in reversed(steps):
            by_gate[now, :3].mul_(of_c[now].addcmul_(of_h[now], through_c[now])[:, None])
            of_o[now].mul_(of_h[now])
            if before:
                torch.mul(of_c[now], f[now], out=of_c[before])
                of_h[before].addmm_(of_gates[now], weight)
        return of_gates, of_gates[first:].T @ h.index_select(0, earlier), None


def _steps(sizes: list[int]) -> list[tuple[slice, Any]]:
    """Each step's rows, and the same sentences' rows one step before, which the first lacks."""
    rows = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    before = (
        slice(one.start, one.start + size) for one, size in zip(rows, sizes[1:], strict=False)
    )
    return list(zip(rows, [None, *before], strict=True))

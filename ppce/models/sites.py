"""Find where a block's attention and MLP write to the residual stream, by checking the sum."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from transformers.pytorch_utils import Conv1D


class Site(NamedTuple):
    """The input of `module` for the site "mlp", and else its output."""

    module: Any
    width: int


class _Call(NamedTuple):
    """Of a module inside a block. The tensors are (pieces, neurons)."""

    path: str
    module: Any
    input: torch.Tensor
    output: torch.Tensor


@torch.inference_mode()
def find_sites(blocks: Any, run: Callable[[], Any], rounding: float) -> list[dict[str, Site]]:
    """Each block's sites by name; or none, unless all blocks have them. `run` makes one pass."""
    calls: list[list[_Call]] = [[] for _ in blocks]

    def record(own: list[_Call], path: str, module: Any, args: Any, named: Any, out: Any) -> None:
        ends = args[0] if args else named.get("hidden_states"), out
        tensors = [one[0] if isinstance(one, tuple | list) else one for one in ends]
        if all(torch.is_tensor(one) and one.ndim > 1 for one in tensors):
            # Copies, as some blocks add in place.
            rows = (one.flatten(0, -2).to("cpu", torch.float32, copy=True) for one in tensors)
            own.append(_Call(path, module, *rows))

    with ExitStack() as hooks:
        for own, block in zip(calls, blocks, strict=True):
            for path, module in block.named_modules():
                # Linear layers and norms have a weight. The block's own call ends last.
                if module is block or hasattr(module, "weight"):
                    hook = partial(record, own, path)
                    hooks.enter_context(module.register_forward_hook(hook, with_kwargs=True))
        run()
    found = [_sites_of(own[:-1], own[-1], rounding) if own else {} for own in calls]
    are_alike = all(found) and len({one["mlp"].width for one in found}) == 1
    return found if are_alike else []


def _sites_of(calls: list[_Call], block: _Call, rounding: float) -> dict[str, Site]:
    linear = [n for n, one in enumerate(calls) if isinstance(one.module, torch.nn.Linear | Conv1D)]
    if not linear or "att" in calls[linear[-1]].path.lower():
        return {}
    # Gemma 2, for one, normalises each part's output before it is added.
    pairs = [(a, m) for m in range(linear[-1], len(calls)) for a in range(linear[-1])]
    misfits = [(gap, a, m) for a, m in pairs for gap in _misfits(calls, block, a, m)]
    if not misfits or not min(misfits)[0] < rounding:
        return {}
    _, attention, mlp = min(misfits)
    last, dim = calls[linear[-1]], block.output.shape[-1]
    return {
        "attention_out": Site(calls[attention].module, dim),
        "mlp": Site(last.module, last.input.shape[-1]),
        "mlp_out": Site(calls[mlp].module, dim),
    }


def _misfits(calls: list[_Call], block: _Call, a: int, m: int) -> Iterator[float]:
    """How far the block is from each usual form, if the calls `a` and `m` gave its two terms."""
    x, attention, mlp = block.input, calls[a].output, calls[m].output
    if not x.shape == attention.shape == mlp.shape:
        return
    # GPT-2's form: x + attention + mlp.
    yield _gap(x + attention + mlp, block.output)
    # BERT's form: norm(norm(x + attention) + mlp).
    first, second = calls[a + 1], calls[-1]
    if m == len(calls) - 2 and first.output.shape == x.shape:
        sums = _gap(x + attention, first.input) + _gap(first.output + mlp, second.input)
        yield sums + _gap(second.output, block.output)


def _gap(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """The largest among the pieces, as a share of the piece's length."""
    if ours.shape != theirs.shape:
        return torch.inf
    return float(((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)).nan_to_num(torch.inf).max())

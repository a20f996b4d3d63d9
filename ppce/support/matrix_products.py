"""Linear layers on the CPU, by the matrix kernel that suits the processor.

torch's default for float32 is Intel's math library. It leaves AVX-512 unused on AMD's processors,
and loses a third of their speed, so with AVX-512 oneDNN multiplies. With AVX2 alone the default is
the faster. The choice is never timed, so that every run on a machine rounds alike.
`torch.backends.mkldnn.enabled = False` brings the default back.
"""

import torch
from torch.nn import functional

# Below this, choosing a kernel for each new shape costs more than the kernel saves.
_FEWEST_WEIGHTS = 1 << 16
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# Where bfloat16 is emulated, it is far slower than float32.
_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


def suits(weight: torch.Tensor) -> bool:
    """Whether `linear` has anything to gain on this matrix."""
    is_known = weight.dtype in (torch.float32, torch.bfloat16)
    return weight.is_cpu and is_known and weight.numel() >= _FEWEST_WEIGHTS


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


def linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    gelu: str | None = None,
) -> torch.Tensor:
    """`functional.linear` and then, if `gelu` names its approximation, GELU with no copy.

    The weights are read as they are: a packed copy would be a little faster, but would double the
    memory and miss a user's edits to them. oneDNN's layer has no gradient.
    Weights in bfloat16 make the product so too, unless the processor would emulate that. The result
    is in float32 but for GELU's, which only the next product reads.
    """
    if weight.dtype != torch.bfloat16:
        return _product(x, weight, bias, gelu)
    kind = weight.dtype if _HAS_BFLOAT16 else torch.float32
    result = _product(x.to(kind), weight.to(kind), bias if bias is None else bias.to(kind), gelu)
    return result if gelu else result.float()


def _product(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, gelu: str | None
) -> torch.Tensor:
    if torch.is_grad_enabled() or not (suits(weight) and _HAS_AVX512 and has_onednn()):
        result = functional.linear(x, weight, bias)
        return torch.ops.aten.gelu_(result, approximate=gelu) if gelu else result
    # On weights that lie otherwise in memory, oneDNN can be a thousand times slower.
    dense, then = weight.contiguous(), "gelu" if gelu else "none"
    return torch.ops.mkldnn._linear_pointwise(x, dense, bias, then, [], gelu or "")

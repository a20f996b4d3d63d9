"""Give a loaded model the matrix kernel that suits the CPU. Its weights keep their names."""

from typing import Any

import torch
from transformers.activations import GELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from ppce.support import matrix_products

_BERTS = ("Bert", "Camembert", "Electra", "MPNet", "Roberta", "XLMRoberta")
# Modules in which a linear layer's output goes to an activation, and nowhere else.
_LINEAR_THEN_ACTIVATION = {
    **{f"{family}Intermediate": ("dense", "intermediate_act_fn") for family in _BERTS},
    "FFN": ("lin1", "activation"),  # DistilBERT's.
    "GPT2MLP": ("c_fc", "act"),
    "GPTNeoXMLP": ("dense_h_to_4h", "act"),
}
_APPROXIMATIONS = {GELUActivation: "none", NewGELUActivation: "tanh"}


class _Linear(torch.nn.Linear):
    gelu: str | None = None

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return matrix_products.linear(input, self.weight, self.bias, self.gelu)


class _Conv1D(Conv1D):
    """GPT-2's linear layer, whose weights are stored the other way round."""

    gelu: str | None = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return matrix_products.linear(x, self.weight.T, self.bias, self.gelu)


def with_fast_products(model: Any, *, in_bfloat16: bool) -> Any:
    faster = {torch.nn.Linear: _Linear, Conv1D: _Conv1D, _Linear: _Linear, _Conv1D: _Conv1D}
    # Mamba multiplies by dt_proj's weights itself, and never calls that layer.
    called = (part for name, part in model.named_modules() if not name.endswith("dt_proj"))
    layers = [one for one in called if type(one) in faster and matrix_products.suits(one.weight)]
    if in_bfloat16 and not _mix_precisions(model, layers):
        return model
    for part in layers:
        if type(part) is Conv1D:  # The same matrix, laid out as oneDNN reads it fastest.
            part.weight.data = part.weight.data.T.contiguous().T
        part.__class__ = faster[type(part)]
    return model


def _mix_precisions(model: Any, layers: list[Any]) -> bool:
    """Put those layers' weights in bfloat16, and all else, with the residual stream, in float32.

    If they are not most of the blocks' weights, as in a mixture of experts, that would save little
    memory. Then all weights go into bfloat16, and the answer is False.
    """
    tables = {one.weight for one in model.modules() if isinstance(one, torch.nn.Embedding)}
    narrow = {layer.weight for layer in layers} - tables
    others = set(model.parameters()) - narrow - tables
    is_mixed = sum(map(torch.numel, narrow)) > sum(map(torch.numel, others))
    if is_mixed:
        for tensor in filter(torch.is_floating_point, [*model.parameters(), *model.buffers()]):
            tensor.data = tensor.data.to(torch.bfloat16 if tensor in narrow else torch.float32)
    elif model.dtype == torch.float32:
        # Not `model.bfloat16()`, which would also round the constants of rotary positions.
        for tensor in filter(torch.is_floating_point, model.state_dict(keep_vars=True).values()):
            tensor.data = tensor.data.bfloat16()
    model.config.dtype = model.dtype
    return is_mixed


def with_fused_gelu(model: Any) -> Any:
    """For reading states alone, as a hook on such a layer would see its output after GELU."""
    for part in list(model.modules()):
        is_stock = type(part).__module__.startswith("transformers.")
        if is_stock and (names := _LINEAR_THEN_ACTIVATION.get(type(part).__name__)):
            layer, activation = (getattr(part, name, None) for name in names)
            if isinstance(layer, _Linear | _Conv1D) and type(activation) in _APPROXIMATIONS:
                layer.gelu = _APPROXIMATIONS[type(activation)]
                setattr(part, names[1], torch.nn.Identity().eval())
    return model

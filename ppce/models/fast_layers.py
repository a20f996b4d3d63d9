"""Give a loaded model the matrix kernel that suits the CPU. Its weights and their names stay."""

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


def with_fast_products(model: Any) -> Any:
    faster = {torch.nn.Linear: _Linear, Conv1D: _Conv1D}
    for part in model.modules():
        if type(part) in faster and matrix_products.suits(part.weight):
            if type(part) is Conv1D:  # The same matrix, laid out as oneDNN reads it fastest.
                part.weight.data = part.weight.data.T.contiguous().T
            part.__class__ = faster[type(part)]
    return model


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

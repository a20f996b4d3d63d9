"""Merge a peft adapter into a model's weights. From then on it is a model like any other."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch

from ppce.support.errors import InputError

_PEFTS_PREFIX = "base_model.model."


def require_peft(folder: str) -> None:
    if not find_spec("peft"):
        raise InputError(f"{folder} holds an adapter, which needs peft. Run: pip install peft")


def attached(model: Any, folder: str) -> Any:
    """peft's model around `model`, which it changes. The adapter's own head is left out."""
    import peft

    # The weights' names show whether the adapter was trained on a model with a head.
    inner, bare = model.base_model_prefix, model.base_model
    weights = peft.load_peft_weights(folder, device="cpu")
    if not any(name.startswith(f"{_PEFTS_PREFIX}{inner}.") for name in weights):
        model = bare
    elif model is bare:
        model = torch.nn.ModuleDict({inner: bare})
    own = tuple(f"{_PEFTS_PREFIX}{name}." for name, _ in model.named_children())
    with warnings.catch_warnings(action="ignore"):  # They are of the weights checked below.
        adapted = peft.PeftModel(model, peft.PeftConfig.from_pretrained(folder))
        report = adapted.load_adapter(folder, "default", torch_device="cpu")
    misfits = [*report.missing_keys, *(n for n in report.unexpected_keys if n.startswith(own))]
    if misfits := [name for name in misfits if ".pooler." not in name]:
        raise InputError(f"it does not fit its base model at {misfits[0]}")
    return adapted


@torch.no_grad()
def merge(adapted: Any, read: Callable[[], list[torch.Tensor]]) -> None:
    """In place. `read` gives some outputs of the model inside `adapted`, which must not change."""
    is_on = adapted.eval().get_model_status().enabled
    before = read()
    for part in adapted.modules():
        # Embeddings and a head may share a weight, but not its LoRA.
        if hasattr(part, "lora_A") and hasattr(part.get_base_layer(), "weight"):
            layer = part.get_base_layer()
            layer.weight = torch.nn.Parameter(layer.weight.clone(), requires_grad=False)
    if is_on:
        adapted.merge_and_unload()
    else:
        adapted.unload()
    rounding = max(1e-3, 16 * torch.finfo(before[0].dtype).eps)
    for old, new in zip(before, read(), strict=True):
        if (new - old).float().norm() > rounding * old.float().norm():
            raise InputError("merging it into the weights changes the model's outputs")

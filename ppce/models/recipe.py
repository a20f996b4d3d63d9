"""How a model normally makes a sentence's vector, from the files of sentence-transformers."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppce.support.errors import InputError, unreadable

_POOLINGS = {"mean": "mean", "cls": "cls", "max": "max", "lasttoken": "last"}


class Dense(NamedTuple):
    """`activation` is the name of a class in torch.nn."""

    weight: np.ndarray
    bias: np.ndarray
    activation: str

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        import torch

        outputs = torch.from_numpy(rows @ self.weight.T + self.bias)
        return getattr(torch.nn, self.activation)()(outputs).detach().numpy()


@dataclass(frozen=True, eq=False)
class Recipe:
    """The defaults are for a plain model: the mean of all its last layer's states.

    `pools_prompt` says whether the prompt's own states count in the pooling.
    """

    pooling: str = "mean"
    prompt: str = ""
    pools_prompt: bool = True
    max_length: int | None = None
    lower_case: bool = False
    dense: tuple[Dense, ...] = ()
    normalises: bool = False


def read_recipe(model: str, revision: str | None) -> Recipe:
    """A model with a module that ppce would not compute is refused, so that none is left out."""

    def read(path: str) -> Any:
        file = _file(model, path, revision)
        try:
            return json.loads(file.read_text(encoding="utf-8")) if file else {}
        except ValueError as error:
            raise unreadable(file, error) from error

    def refusal(part: str) -> InputError:
        return InputError(
            f"{model} uses {part}, which ppce.Embedder does not compute. Load it with "
            "sentence-transformers, or use ppce.states for its layers."
        )

    if not (modules := read("modules.json")):
        _warn_if_unknown(model, revision)
        return Recipe()
    kinds = [one["type"].rpartition(".")[2] for one in modules]
    usual = ["Transformer", "Pooling", *["Dense"] * kinds.count("Dense"), "Normalize"]
    is_stock = all(one["type"].startswith("sentence_transformers.") for one in modules)
    if kinds not in (usual, usual[:-1]) or not is_stock:
        raise refusal(f"the modules {', '.join(kinds)}")
    pooling, reading = read(f"{modules[1]['path']}/config.json"), read("sentence_bert_config.json")
    whole = read("config_sentence_transformers.json")
    # Before version 6, each mode had a flag, such as pooling_mode_mean_tokens.
    flags = [name for name, is_on in pooling.items() if name.startswith("pooling_mode_") and is_on]
    modes = [flag[13:].removesuffix("_tokens").removesuffix("_token") for flag in flags]
    mode = "+".join(np.atleast_1d(pooling.get("pooling_mode", modes)))
    if mode not in _POOLINGS:
        raise refusal(f"the pooling {mode or 'of a file that is missing'}")
    if "message" in reading.get("modality_config", {}) or whole.get("truncate_dim"):
        raise refusal("a chat template or truncate_dim")

    def dense(folder: str) -> Dense:
        from transformers.modeling_utils import load_state_dict

        config, names = read(f"{folder}/config.json"), ("model.safetensors", "pytorch_model.bin")
        activation = config.get("activation_function", "torch.nn.Tanh")
        file = next(filter(None, (_file(model, f"{folder}/{n}", revision) for n in names)), None)
        if not file or config.get("use_residual") or not activation.startswith("torch.nn."):
            raise refusal(f"a dense layer of its own kind in {folder}")
        found = {name: one.float().numpy() for name, one in load_state_dict(str(file)).items()}
        bias = found.get("linear.bias", np.zeros(len(found["linear.weight"]), np.float32))
        return Dense(found["linear.weight"], bias, activation.rpartition(".")[2])

    return Recipe(
        _POOLINGS[mode],
        (whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or "",
        pooling.get("include_prompt", True),
        reading.get("max_seq_length"),
        reading.get("do_lower_case", False),
        tuple(dense(one["path"]) for one in modules[2 : 2 + kinds.count("Dense")]),
        kinds[-1] == "Normalize",
    )


def _file(model: str, path: str, revision: str | None) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    if Path(model).is_dir():
        return Path(model, path) if Path(model, path).is_file() else None
    try:
        return Path(hf_hub_download(model, path, revision=revision))
    except EntryNotFoundError:
        return None


def _warn_if_unknown(model: str, revision: str | None) -> None:
    """Offline, a file that was never asked for looks like one that does not exist."""
    from huggingface_hub import is_offline_mode, try_to_load_from_cache

    if is_offline_mode() and not Path(model).is_dir():  # noqa: SIM102
        if try_to_load_from_cache(model, "modules.json", revision=revision) is None:
            warnings.warn(
                f"Offline, ppce can't tell whether {model} is a sentence-transformers model, and "
                "takes it for a plain one. If it is one, use it once with a network.",
                stacklevel=2,
            )

"""How a model normally makes a sentence's vector, from the files of sentence-transformers."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ppce.cache import cached
from ppce.models.files import base_of, is_adapter, model_file
from ppce.support.errors import InputError, unreadable

_POOLINGS = {"mean": "mean", "cls": "cls", "max": "max", "lasttoken": "last"}
_SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
# Early versions named the transformer's file of settings after its family.
_FAMILIES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
# Settings that ppce follows, or that change no vector. Any other must be empty or as in _USUAL.
_KNOWN = (
    *("__version__", "prompts", "default_prompt_name", "similarity_fn_name"),
    *("max_seq_length", "do_lower_case", "unpad_inputs"),
    *("embedding_dimension", "word_embedding_dimension", "include_prompt"),
    *("in_features", "out_features", "bias", "activation_function"),
)
_USUAL = {
    "model_type": "SentenceTransformer",
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_input_name": "sentence_embedding",
    "use_residual": False,
}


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

    `prompt` is the default one among `prompts`. `pools_prompt` says whether a prompt's own
    states count in the pooling.
    """

    is_sentence_model: bool = False
    pooling: str = "mean"
    prompt: str = ""
    pools_prompt: bool = True
    max_length: int | None = None
    lower_case: bool = False
    dense: tuple[Dense, ...] = ()
    normalises: bool = False
    prompts: dict[str, str] = field(default_factory=dict)
    similarity: str = "cosine"


def read_recipe(model: str, commit: str | None) -> Recipe:
    """A module or a setting that ppce would not follow is refused, so that none is left out.

    `commit` is the hub's, and None for a folder. An adapter with no recipe has its base model's.
    """

    def refusal(part: str) -> InputError:
        return InputError(
            f"{model} uses {part}, which ppce.Embedder does not compute. Load it with "
            "sentence-transformers, or use ppce.states for its layers."
        )

    def settings(path: str, output: str = "sentence_embedding") -> dict[str, Any]:
        found, usual = _read(model, path, commit), _USUAL | {"module_output_name": output}
        for name, value in found.items():
            is_known = name in _KNOWN or name.startswith("pooling_mode")
            if not is_known and value not in (None, {}, usual.get(name)):
                raise refusal(f"the setting {name} in {path}")
        return found

    def dense(folder: str) -> Dense:
        from transformers.modeling_utils import load_state_dict

        activation = settings(f"{folder}/config.json").get("activation_function", "torch.nn.Tanh")
        names = (f"{folder}/model.safetensors", f"{folder}/pytorch_model.bin")
        file = next(filter(None, (model_file(model, name, commit) for name in names)), None)
        if not file or not activation.startswith("torch.nn."):
            raise refusal(f"a dense layer of its own kind in {folder}")
        found = {name: one.float().numpy() for name, one in load_state_dict(str(file)).items()}
        bias = found.get("linear.bias", np.zeros(len(found["linear.weight"]), np.float32))
        return Dense(found["linear.weight"], bias, activation.rpartition(".")[2])

    if not (modules := _read(model, "modules.json", commit)):
        return read_recipe(*base_of(model, None)) if is_adapter(model) else Recipe()
    kinds = [one["type"].rpartition(".")[2] for one in modules]
    usual = ["Transformer", "Pooling", *["Dense"] * kinds.count("Dense"), "Normalize"]
    is_stock = all(one["type"].startswith("sentence_transformers.") for one in modules)
    if kinds not in (usual, usual[:-1]) or not is_stock or modules[0]["path"]:
        raise refusal(f"the modules {', '.join(one['path'] or one['type'] for one in modules)}")
    if normalises := kinds[-1] == "Normalize":
        settings(f"{modules[-1]['path']}/config.json")
    pooling = settings(f"{modules[1]['path']}/config.json")
    # Before version 6, each mode had a flag, such as pooling_mode_mean_tokens.
    flags = [name for name, is_on in pooling.items() if name.startswith("pooling_mode_") and is_on]
    modes = [flag[13:].removesuffix("_tokens").removesuffix("_token") for flag in flags]
    mode = "+".join(np.atleast_1d(pooling.get("pooling_mode", modes)))
    if mode not in _POOLINGS:
        raise refusal(f"the pooling {mode or 'of a file that is missing'}")
    files = (settings(f"sentence_{name}_config.json", "token_embeddings") for name in _FAMILIES)
    reading, whole = next(filter(None, files), {}), settings("config_sentence_transformers.json")
    if (similarity := whole.get("similarity_fn_name") or "cosine") not in _SIMILARITIES:
        raise refusal(f"the similarity {similarity}")
    prompts = {name: prompt or "" for name, prompt in (whole.get("prompts") or {}).items()}
    return Recipe(
        is_sentence_model=True,
        pooling=_POOLINGS[mode],
        prompt=prompts.get(whole.get("default_prompt_name"), ""),
        pools_prompt=pooling.get("include_prompt", True),
        max_length=reading.get("max_seq_length"),
        lower_case=reading.get("do_lower_case", False),
        dense=tuple(dense(one["path"]) for one in modules[2 : 2 + kinds.count("Dense")]),
        normalises=normalises,
        prompts=prompts,
        similarity=similarity,
    )


def _read(model: str, path: str, commit: str | None) -> Any:
    # The hub's client may forget that a file is absent, and an offline node can't ask again.
    return (cached(_json_in) if commit else _json_in)(model, path, commit)


def _json_in(model: str, path: str, commit: str | None) -> Any:
    file = model_file(model, path, commit)
    try:
        return json.loads(file.read_text(encoding="utf-8")) if file else {}
    except ValueError as error:
        raise unreadable(file, error) from error

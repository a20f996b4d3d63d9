"""Load a model and its tokenizer, and refuse those that would give wrong numbers silently."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoTokenizer,
)
from transformers.utils import logging

from ppce.data.model_names import canonical_model
from ppce.models import adapters
from ppce.models.fast_layers import with_fast_products, with_fused_gelu
from ppce.models.files import base_of, model_file
from ppce.models.identity import meddling_in
from ppce.models.network import Network
from ppce.models.pieces import PieceTokenizer
from ppce.support.devices import choose_device, device_map, is_out_of_memory, out_of_memory
from ppce.support.errors import InputError, first_line, unknown

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# Older checkpoints hold these constants, which a model now computes.
_CONSTANTS = re.compile(
    r"\.((attn|attention)\.bias|masked_bias|causal_mask|inv_freq|position_ids)$"
)
_ADAPTER_ADVICE = "ppce reads an adapter that peft can merge into its base model, such as LoRA."


class NoHeadError(InputError):
    """The model can give states, but can't guess a word."""


def load(
    name: str,
    *,
    with_head: bool,
    tokenizer: str | None,
    revision: str | None,
    device: Any,
    dtype: str,
    bos: bool,
    untrained: bool,
    trust_remote_code: bool | None,
) -> Network:
    """The model with its language-model head or without; of an encoder-decoder, the encoder."""
    placed = {"device_map": device_map(device)}
    base, commit = base_of(name, revision)
    if base != name:
        adapters.require_peft(name)
        tokenizer = tokenizer or (name if model_file(name, "tokenizer_config.json") else None)
    hub: dict[str, Any] = {"revision": commit, "trust_remote_code": bool(trust_remote_code)}
    config, its_tokenizer = load_config(base, **hub), _tokenizer(base, tokenizer, **hub)
    has_own_code = _has_own_code(base, config, its_tokenizer, trust_remote_code)
    placed["dtype"] = _to_load(dtype, config.dtype, on_cpu=placed["device_map"] is None)
    auto = _class_with_head(base, config, has_own_code) if with_head else AutoModel
    if untrained:
        model = _untrained(auto, base, config, hub["trust_remote_code"], **placed)
    else:
        model = _trained(auto, base, config=config, **placed, **hub)
    if base != name and not untrained:
        with _loading("the adapter", name, _ADAPTER_ADVICE):
            adapters.merge(adapters.attached(model, name), lambda: _some_outputs(model, with_head))
    if has_own_code and type(model).__module__.startswith("transformers."):
        raise InputError(
            f"The code that comes with {name} has no {auto.__name__}. If transformers' "
            f"{type(model).__name__} is the same model, set trust_remote_code to False."
        )
    return _network(name, model, its_tokenizer, dtype=dtype, bos=bos, with_head=with_head)


def borrow(
    name: str,
    given: Any,
    *,
    with_head: bool,
    tokenizer: Any,
    device: Any,
    dtype: str,
    bos: bool,
    **for_files: Any,
) -> Network:
    """Of a model in memory. It works on a copy, as reading changes classes, hooks and the config.

    The copy shares the weights' memory, unless they must be moved, converted or merged.
    """
    if getattr(given, "is_quantized", False) or any(one.is_meta for one in given.parameters()):
        raise InputError(f"{name} is quantised or offloaded. Give its folder or hub id instead.")
    is_adapted = hasattr(given, "get_base_model")
    place = None if device is None else choose_device(device)
    wanted = _to_load(dtype, given.dtype, on_cpu=(place or given.device).type == "cpu")
    kind = None if given.dtype == wanted != torch.float32 else wanted
    weights = {
        id(one): torch.nn.Parameter(one.detach().to(place, kind, copy=is_adapted), False)
        for one in given.parameters()
    }
    own = copy.deepcopy(given, weights).to(place)
    model = own.get_base_model() if is_adapted else own
    if with_head and (model.get_output_embeddings() is None or _has_decoder(model.base_model)):
        raise _no_head(name, f"it is a {type(model).__name__}")
    if is_adapted:
        with _loading("the adapter of", name, _ADAPTER_ADVICE):
            adapters.merge(own, lambda: _some_outputs(model, with_head))
    if isinstance(tokenizer, str):
        tokenizer = _tokenizer(
            name, tokenizer, trust_remote_code=bool(for_files["trust_remote_code"])
        )
    model = model if with_head else model.base_model
    return _network(
        name, model, copy.deepcopy(tokenizer), dtype=dtype, bos=bos, with_head=with_head
    )


def _to_load(asked: str, stored: Any, *, on_cpu: bool) -> torch.dtype:
    """On a CPU, bfloat16 leaves some weights in float32, so those must not be rounded first."""
    if asked not in _DTYPES:
        raise unknown("dtype", asked, _DTYPES)
    is_mixed = on_cpu and asked == "bfloat16" and stored in (None, torch.float32)
    return torch.float32 if is_mixed else _DTYPES[asked]


def _network(
    name: str, model: Any, tokenizer: Any, *, dtype: str, bos: bool, with_head: bool
) -> Network:
    model = with_fast_products(model, in_bfloat16=dtype == "bfloat16").eval().requires_grad_(False)
    model = model if with_head else _for_reading(model)
    rows = getattr(model.config.get_text_config(), "vocab_size", None)
    pieces = PieceTokenizer(tokenizer, bos=bos, rows=rows)
    network = Network(name, model, pieces, with_head=with_head)
    if with_head and network.causal == _is_masked(model.config):
        raise _no_head(name, "it reads neither as a masked nor a causal model")
    if with_head and not network.causal and tokenizer.mask_token_id is None:
        raise InputError(f"The tokenizer of {name} has no mask token. Name its own.")
    return network


def _is_masked(config: Any) -> bool:
    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)


def _some_outputs(model: Any, with_head: bool) -> list[torch.Tensor]:
    """The last states of a few pieces and, with a head, their logits."""
    ids = torch.arange(5, 13, device=model.device)[None]
    parts = [_text_reader(model.base_model), *([model] if with_head else [])]
    return [part(input_ids=ids, attention_mask=torch.ones_like(ids))[0] for part in parts]


def fetch(model: str, **options: Any) -> None:
    """Download just the files that `load` would read. The weights take no memory."""
    name, commit = base_of(canonical_model(model), options.get("revision"))
    trust = options.get("trust_remote_code")
    hub: dict[str, Any] = {"revision": commit, "trust_remote_code": bool(trust)}
    _trained(AutoModel, name, config=load_config(name, **hub), device_map="meta", **hub)
    _tokenizer(name, options.get("tokenizer"), **hub)


def save(model: Any, tokenizer: Any, folder: Path) -> None:
    with quietly():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    for weights in folder.glob("*.safetensors"):  # safetensors makes its files private.
        weights.chmod((folder / "config.json").stat().st_mode)


@contextmanager
def quietly() -> Iterator[None]:
    """Without bars, and the load report that our checks replace."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    previous_hook = logging.set_tqdm_hook(
        lambda bar, args, kwargs: bar(*args, **{**kwargs, "disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(previous_hook)


@contextmanager
def _loading(what: str, name: str, advice: str) -> Iterator[None]:
    """Turn any failure into one line."""
    try:
        with quietly():
            yield
    except MemoryError:
        raise
    except Exception as error:  # transformers lets the errors of a dozen libraries through.
        if is_out_of_memory(error):
            raise out_of_memory(f"{name} is loaded") from error
        if "trust_remote_code" in str(error):
            advice = "If you trust its code, pass trust_remote_code=True."
        raise InputError(f"Could not load {what} {name} ({first_line(error)}). {advice}") from error


def load_config(name: str, *, revision: str | None, trust_remote_code: bool | None) -> Any:
    (name, commit), adapter = base_of(name, revision), None
    with suppress(InputError):  # Without the hub, transformers too goes by the files that it has.
        adapter = model_file(name, "adapter_config.json", commit)
    if adapter:
        raise InputError(
            f"{name} holds both a model and an adapter, which may or may not be merged into it. "
            "Give a folder with the adapter alone, or save what peft's merge_and_unload() returns."
        )
    with _loading("the model", name, "Check its config.json, and the version of transformers."):
        # Given None, transformers would ask on the terminal.
        return AutoConfig.from_pretrained(
            name, revision=commit, trust_remote_code=bool(trust_remote_code)
        )


def _tokenizer(name: str, other: str | None, **hub: Any) -> Any:
    """The model's own, or that of `other`, to which the model's revision does not apply."""
    if other is not None:
        name, hub = canonical_model(other), hub | {"revision": None}
    advice = "Name the model whose tokenizer it uses in the tokenizer option."
    with _loading("the tokenizer of", name, advice):
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
    # Without its files a tokenizer loads all the same, and knows only its special tokens.
    if len(set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens)) <= 2:
        raise InputError(f"{name} has no tokenizer files. {advice}")
    return tokenizer


def _has_own_code(name: str, config: Any, tokenizer: Any, is_trusted: bool | None) -> bool:
    """Whether the model is to run its own classes. A stock class may load all their weights."""
    names_model = "AutoModel" in str(getattr(config, "auto_map", ""))
    if is_trusted is None and (names_model or tokenizer.init_kwargs.get("auto_map")):
        raise InputError(
            f"{name} comes with code of its own, which may compute other states than transformers' "
            f"{config.model_type}. Set trust_remote_code to True to run that code, or to False to "
            "use the classes of transformers."
        )
    return names_model and bool(is_trusted)


def _no_head(name: str, reason: str) -> NoHeadError:
    return NoHeadError(
        f"{name} has no language-model head to use: {reason}. Choose a masked or causal model, "
        "such as the decoder openai-community/gpt2."
    )


def _class_with_head(name: str, config: Any, has_own_code: bool) -> Any:
    if getattr(config, "is_encoder_decoder", False):
        raise _no_head(name, "it is an encoder-decoder")
    # A head that is tied to the embeddings would load without a weight missing.
    if (saved_as := (config.architectures or [""])[0]).endswith(("Classification", "Answering")):
        raise _no_head(name, f"it was saved as {saved_as}")
    if _is_masked(config):
        return AutoModelForMaskedLM
    if not (type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or has_own_code):
        raise _no_head(name, f"transformers has none for {config.model_type}")
    return AutoModelForCausalLM


def _trained(auto: Any, name: str, **options: Any) -> Any:
    """The model, if it has every weight that it reads and reads every weight of its blocks."""
    with _loading("the weights of", name, "Download or save the checkpoint again."):
        # transformers would fetch compiled kernels from the hub, which an offline node can't.
        model, report = auto.from_pretrained(
            name, output_loading_info=True, use_kernels=False, **options
        )
    # What the GPUs have no room for, transformers would leave on the host or the disk.
    if options["device_map"] == "auto" and not all(one.is_cuda for one in model.parameters()):
        raise out_of_memory(f"{name} is spread over all GPUs")
    configs = (model.config, model.config.get_text_config())
    is_quantised = any(getattr(one, "quantization_config", None) for one in configs)
    if is_quantised and not getattr(model, "hf_quantizer", None):
        raise InputError(
            f"{name} is quantised by a method that transformers does not apply, so its weights "
            "would be misread. Use the checkpoint from which it was made."
        )
    unread = ("pooler.", "decoder.") if _has_decoder(model) else ("pooler.",)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(unread))
    if missing and auto is not AutoModel:
        raise _no_head(name, f"it lacks weights such as {missing[0]}")
    if missing:
        raise InputError(
            f"{name} lacks {len(missing)} weights, such as {missing[0]}, which would be random. "
            "If their names carry a prefix, remove it; or save the model with save_pretrained."
        )
    if unused := [
        key for key in _in_blocks(model, report["unexpected_keys"]) if not key.startswith(unread)
    ]:
        raise InputError(
            f"{name} has {len(unused)} weights that {type(model).__name__} would not use, such as "
            f"{unused[0]}. It may be quantised, hold an adapter, or have the wrong config.json."
        )
    return model


def _in_blocks(model: Any, keys: list[str]) -> list[str]:
    """The weights inside a block that the model has. Those outside belong to heads."""
    parts = model.base_model.named_modules()
    blocks = tuple(f"{path}." for path, _ in parts if path.rpartition(".")[2].isdecimal())
    bare = sorted(key.removeprefix(f"{model.base_model_prefix}.") for key in keys)
    return [key for key in bare if key.startswith(blocks) and not _CONSTANTS.search(key)]


def _untrained(
    auto: Any, name: str, config: Any, trust: Any, *, dtype: Any, device_map: Any
) -> Any:
    """From the config: `init_weights` would leave a loaded model as it is.

    It is built on the CPU, so that its random weights are the same on any device.
    """
    if device_map == "auto":
        raise InputError("An untrained model can't be spread over several GPUs. Use device cuda.")
    with _loading("the model", name, "Check its config.json."), torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = auto.from_config(config, dtype=dtype, trust_remote_code=trust)
        return model.to(device_map or "cpu")


def _has_decoder(model: Any) -> bool:
    return hasattr(model, "decoder") and hasattr(model, "encoder")


def _text_reader(model: Any) -> Any:
    return model.get_encoder() if _has_decoder(model) else model


def _for_reading(model: Any) -> Any:
    if getattr(model, "pooler", None) is not None:
        # Unused, and random in many checkpoints, which would change the model's checksum.
        for parameter in model.pooler.parameters():
            parameter.data = torch.zeros_like(parameter)
    # Under a user's hook, each module must give what it gives in transformers.
    return _text_reader(model if meddling_in(model) else with_fused_gelu(model))

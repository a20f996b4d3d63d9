"""Load a model and its tokenizer, and refuse those that would give wrong numbers silently."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoTokenizer,
)
from transformers.activations import NewGELUActivation
from transformers.utils import logging

from ppce.data.model_names import canonical_model
from ppce.models.fast_layers import with_fast_products, with_fused_gelu
from ppce.support.devices import out_of_memory
from ppce.support.errors import InputError, MissingFileError, first_line, unknown
from ppce.support.files import PathLike

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


class NoHeadError(InputError):
    """The model can give states, but can't guess a word."""


def choose_dtype(dtype: Any) -> torch.dtype:
    name = str(dtype or "float32").removeprefix("torch.")
    if name not in _DTYPES:
        raise unknown("dtype", dtype, _DTYPES)
    return _DTYPES[name]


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
    except torch.OutOfMemoryError as error:
        raise out_of_memory(f"{name} is loaded") from error
    except Exception as error:  # transformers lets the errors of a dozen libraries through.
        if "trust_remote_code" in str(error):
            advice = "If you trust its code, pass trust_remote_code=True."
        raise InputError(f"Could not load {what} {name} ({first_line(error)}). {advice}") from error


def load_config(name: str, **hub: Any) -> Any:
    if Path(name).is_dir():
        if not (Path(name) / "config.json").is_file():
            raise MissingFileError(
                f"{name} has no config.json. Give the folder that save_pretrained wrote."
            )
    elif Path(name).is_file():
        raise InputError(
            f"{name} is a file, and a model is a folder or a hub id. Static word vectors go in "
            "baselines, or ppce.read_vectors."
        )
    elif name.startswith((".", "/")) or name.count("/") > 1:
        raise MissingFileError(f"The model folder {name} does not exist. Check the path.")
    advice = "Give a folder, or a hub id such as google-bert/bert-base-cased and a network."
    with _loading("the model", name, advice):
        return AutoConfig.from_pretrained(name, **hub)


def _pretrained(auto: Any, name: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    with _loading("the weights of", name, "Download or save the checkpoint again."):
        # transformers would fetch compiled kernels from the hub, which an offline node can't.
        model, report = auto.from_pretrained(
            name, output_loading_info=True, use_kernels=False, **options
        )
    # What the GPUs have no room for, transformers would leave on the host or the disk.
    if options["device_map"] == "auto" and not all(one.is_cuda for one in model.parameters()):
        raise out_of_memory(f"{name} is spread over all GPUs")
    return model, report


def download(name: str, **hub: Any) -> None:
    """Just the files that loading would read. The weights take no memory."""
    _pretrained(AutoModel, name, config=load_config(name, **hub), device_map="meta", **hub)


def load_model(name: str, config: Any, dtype: torch.dtype, device_map: Any, **hub: Any) -> Any:
    """The model without its head; of an encoder-decoder, the encoder."""
    model, report = _pretrained(
        AutoModel, name, config=config, dtype=dtype, device_map=device_map, **hub
    )
    unused = ("pooler.", "decoder.") if _has_decoder(model) else ("pooler.",)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(unused))
    if missing:
        raise InputError(
            f"{name} lacks {len(missing)} weights, such as {missing[0]}, which would be random. "
            "If their names carry a prefix, remove it; or save the model with save_pretrained."
        )
    return _for_reading(model)


def fills_masks(config: Any) -> bool:
    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)


def no_head(name: str, reason: str) -> NoHeadError:
    return NoHeadError(
        f"{name} has no language-model head to use: {reason}. Choose a masked or causal model, "
        "such as the decoder openai-community/gpt2."
    )


def load_with_head(name: str, config: Any, dtype: torch.dtype, device_map: Any, **hub: Any) -> Any:
    if getattr(config, "is_encoder_decoder", False):
        raise no_head(name, "it is an encoder-decoder")
    # A head that is tied to the embeddings would load without a weight missing.
    if (saved_as := (config.architectures or [""])[0]).endswith(("Classification", "Answering")):
        raise no_head(name, f"it was saved as {saved_as}")
    is_known = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or hub.get("trust_remote_code")
    if not (fills_masks(config) or is_known):
        raise no_head(name, f"transformers has none for {config.model_type}")
    auto = AutoModelForMaskedLM if fills_masks(config) else AutoModelForCausalLM
    model, report = _pretrained(
        auto, name, config=config, dtype=dtype, device_map=device_map, **hub
    )
    if report["missing_keys"]:
        raise no_head(name, f"it lacks weights such as {min(report['missing_keys'])}")
    return with_fast_products(model).eval().requires_grad_(False)


def save(model: Any, tokenizer: Any, folder: Path) -> None:
    with quietly():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    for weights in folder.glob("*.safetensors"):  # safetensors makes its files private.
        weights.chmod((folder / "config.json").stat().st_mode)


def build_untrained(name: str, config: Any, dtype: torch.dtype, device_map: Any, **hub: Any) -> Any:
    """From the config: `init_weights` would leave a loaded model as it is.

    It is built on the CPU, so that its random weights are the same on any device.
    """
    if device_map == "auto":
        raise InputError("An untrained model can't be spread over several GPUs. Use device cuda.")
    with _loading("the model", name, "Check its config.json."), torch.random.fork_rng([]):
        torch.manual_seed(0)
        trust = hub.get("trust_remote_code", False)
        model = AutoModel.from_config(config, dtype=dtype, trust_remote_code=trust)
        return _for_reading(model.to(device_map or "cpu"))


def _has_decoder(model: Any) -> bool:
    return hasattr(model, "decoder") and hasattr(model, "encoder")


def _for_reading(model: Any) -> Any:
    if getattr(model, "pooler", None) is not None:
        # Unused, and random in many checkpoints, which would change the model's fingerprint.
        for parameter in model.pooler.parameters():
            parameter.data = torch.zeros_like(parameter)
    for name, part in list(with_fused_gelu(with_fast_products(model)).named_modules()):
        # GPT-2's: the same formula in eight passes, which half precision would round otherwise.
        if isinstance(part, NewGELUActivation) and model.dtype == torch.float32:
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))
    return (model.get_encoder() if _has_decoder(model) else model).eval().requires_grad_(False)


def load_tokenizer(name: str, **hub: Any) -> Any:
    advice = "Name the model whose tokenizer it uses in the tokenizer option."
    with _loading("the tokenizer of", name, advice):
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
    # Without its files a tokenizer loads all the same, and knows only its special tokens.
    if len(set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens)) <= 2:
        raise InputError(f"{name} has no tokenizer files. {advice}")
    return tokenizer


def tokenizer_for(name: str, other: PathLike | None, **hub: Any) -> Any:
    """The model's own, or that of `other`, to which the model's revision does not apply."""
    if other is None:
        return load_tokenizer(name, **hub)
    return load_tokenizer(canonical_model(other), **hub | {"revision": None})


def check_tokenizer_fits(name: str, model: Any, tokenizer: Any) -> None:
    rows = getattr(model.config.get_text_config(), "vocab_size", None)
    if rows is not None and tokenizer.vocab_size > rows:
        raise InputError(
            f"The tokenizer has {tokenizer.vocab_size:,} pieces and {name} only {rows:,}. "
            "Name the model's own in the tokenizer option."
        )


def commit_of(name: str, revision: str | None) -> str | None:
    """The hub commit that has just been loaded; None for a folder."""
    if Path(name).is_dir():
        return None
    config = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else revision

"""Checksums that tell one loaded model from another, whatever they are called."""

import hashlib
import inspect
import re
from collections.abc import Iterable
from pathlib import Path
from pprint import pformat
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ppce.models.batching import WORD_POOLINGS
from ppce.support.files import json_sha256

if TYPE_CHECKING:
    from ppce.models.network import Network

# For chat templates that read the clock. It is the day that Llama 3's falls back on.
CHAT_DATE = "2024-07-26"

_NOT_SETTINGS = ("_name_or_path", "transformers_version")
# Settings of training, of a head or of storage, which change no state.
_NOT_OF_THE_STATES = re.compile(
    r"^_|version|dtype|architectures|label|problem_type|task|drop|cache|checkpointing|output_"
    r"|return_dict|_token_id|initializer|tie_word"
)
_TO_TOKENISE = "A Naïve café's e-mail,  from 北京 (Москва):\n12,345 ﬁsh!"
_ADAPTER_SWITCHES = ("disable_adapters", "active_adapters", "scaling")
_LATEST: "WeakKeyDictionary[Network, tuple[object, dict[str, Any]]]" = WeakKeyDictionary()


def identity_of(network: "Network") -> dict[str, Any]:
    """Of the model as it is now in memory.

    `weights` has, for each pooling, a checksum of all that decides the states. Stored files hold
    it, so its formula must stay. An upgrade of transformers may change it, as it covers the config.
    `parameters` covers the weights' values, the settings that are not the defaults, and how the
    tokenizer reads. It outlasts upgrades. `unrounded` covers what a model in bfloat16 keeps in
    float32, which `weights` rounds.
    """
    model, tokenizer = network.whole, network.pieces.tokenizer
    glance = glance_at(model, tokenizer)
    if network not in _LATEST or _LATEST[network][0] != glance:
        backend = getattr(tokenizer, "backend_tokenizer", None)
        vocabulary = backend.to_str() if backend else tokenizer.get_vocab()
        content = [_exact_checksum(model), _settings(model), vocabulary]
        reading = [network.pieces.frames, network.width]
        identity = {
            "weights": {p: json_sha256([*content, [p, *reading]])[:16] for p in WORD_POOLINGS},
            "unrounded": _has_bfloat16(model)
            and _sha256(_bytes(one) for one in model.parameters() if one.itemsize > 2),
            "parameters": _lasting_checksum(network),
            "prefix": network.pieces.space,
            "chat_template": tokenizer.chat_template,
            "chat_date": CHAT_DATE if "strftime_now" in str(tokenizer.chat_template) else None,
        }
        _LATEST[network] = (glance, identity)
    return _LATEST[network][1]


def glance_at(model: Any, tokenizer: Any) -> list[object]:
    """The sums of the weights' rows show an edit, in a small part of a checksum's time."""
    sums = (w.float().sum(dim=-1) if w.ndim > 1 else w for w in model.state_dict().values())
    template = getattr(tokenizer, "chat_template", None)
    return [_sha256(map(_bytes, sums)), _settings(model), len(tokenizer), template]


def _settings(model: Any) -> str:
    config = model.config.to_dict() | ({"dtype": "bfloat16"} if _has_bfloat16(model) else {})
    return repr(sorted(one for one in config.items() if one[0] not in _NOT_SETTINGS))


def _has_bfloat16(model: Any) -> bool:
    return any(str(one.dtype) == "torch.bfloat16" for one in model.parameters())


def meddling_in(model: Any) -> list[object]:
    """What else changes the states of a model in memory: hooks, training mode, peft's switches."""
    return [
        (name, one)
        for name, part in model.named_modules()
        for one in [*part._forward_pre_hooks.values(), *part._forward_hooks.values(), *_modes(part)]
        if one and not getattr(one, "__module__", "").startswith("transformers.")
    ]


def _modes(part: Any) -> list[object]:
    switches = _ADAPTER_SWITCHES if hasattr(part, "base_layer") else ()
    return [part.training, *(f"{name}={getattr(part, name, None)}" for name in switches)]


def _exact_checksum(model: Any) -> str:
    tensors = model.state_dict().items()
    if _has_bfloat16(model):
        # A CPU keeps a part of such a model in float32, which makes it no other model.
        tensors = ((n, one.bfloat16() if one.is_floating_point() else one) for n, one in tensors)
    parts = (part for name, tensor in tensors for part in (name.encode(), _bytes(tensor)))
    has_own_code = type(model).__module__.startswith("transformers_modules")
    code = sorted(Path(inspect.getfile(type(model))).parent.glob("*.py")) if has_own_code else []
    return _sha256(parts, map(Path.read_bytes, code))


def _lasting_checksum(network: "Network") -> str:
    """Libraries rename and reorder weights, so of a name only the block's number counts.

    Values count to bfloat16's precision, so that running in it makes no other model. A setting
    that an upgrade adds has its default value, and so does not count.
    """
    model, tokenizer = network.whole, network.pieces.tokenizer
    config = model.config.get_text_config()
    settings = [
        f"{name}={pformat(value)}"
        for name, value in sorted(config.to_dict().items())
        if value != getattr(type(config), name, value) and not _NOT_OF_THE_STATES.search(name)
    ]
    sample = network.pieces.framed(network.pieces.ids([_TO_TOKENISE])[0])
    reading = [sample, network.width, tokenizer.chat_template]
    weights = [
        (re.findall(r"\.(\d+)\.", name), _sha256([_bytes(values.detach().bfloat16())]))
        for name, values in model.named_parameters()
        if not name.startswith("pooler.")
    ]
    pieces = tokenizer.convert_ids_to_tokens(list(range(tokenizer.vocab_size)))
    return json_sha256([sorted(weights), settings, pieces, reading])[:16]


def _bytes(tensor: Any) -> Any:
    import torch

    return tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy()


def _sha256(*streams: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in (part for stream in streams for part in stream):
        digest.update(part)
    return digest.hexdigest()

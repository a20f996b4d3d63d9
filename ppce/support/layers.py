"""Which of a model's layers are meant by 8, [0, 8], "0,8", "4-8", or a word such as "last"."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from ppce.support.errors import InputError

_LONGEST_RANGE = 1000


def parse_layers(layers: Any) -> Any:
    """With no model at hand: None for all layers, "few", "last", or a list of these and numbers.

    A list of numbers keeps its order. The layers of a text come in ascending order.
    """
    if not isinstance(layers, str):
        return None if layers is None else _flat(layers)
    word, items = layers.strip().lower(), re.sub(r"""[][()'"]""", "", layers).split(",")
    if word in ("all", "few", "last"):
        return None if word == "all" else word
    if len(items) > 1 or items != [layers]:
        found = _flat([item for item in items if item.strip()] or [""])
        return sorted(set(found), key=lambda one: (isinstance(one, str), one))
    span = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", word)
    if not span or not 0 <= int(span[2] or span[1]) - int(span[1]) <= _LONGEST_RANGE:
        raise InputError(f"Unknown layer {layers!r}. Give 8, 0,6,12, 4-8, few, last or all.")
    return list(range(int(span[1]), int(span[2] or span[1]) + 1))


def _flat(layers: Any) -> list[Any]:
    if layers is None or isinstance(layers, str):
        parsed = parse_layers(layers) or "all"
        return [parsed] if isinstance(parsed, str) else parsed
    return [n for one in layers for n in _flat(one)] if isinstance(layers, Iterable) else [layers]


def choose_layers(layers: Any, available: Sequence[int], depth: int | None = None) -> list[int]:
    """The numbers of `layers`, in any form that `parse_layers` takes, without repeats.

    "last" is the model's output. "few" is the first, the last and one past the middle: 0, 7 and 12
    of a base model. With a word in a list, as in ["few", 3], the layers come in ascending order.
    Give the model's `depth` where only some of its layers are `available`.
    """
    if layers is None:
        return list(available)
    asked, whole = _flat(layers), sorted(available) if depth is None else range(depth + 1)
    few = [whole[0], whole[round((len(whole) - 1) * 7 / 12)], whole[-1]]
    words = {"all": available, "few": few, "last": whole[-1:]}
    named = [layer for word in words if word in asked for layer in words[word]]
    chosen = check_layers([*named, *(n for n in asked if not isinstance(n, str))], available)
    return sorted(chosen) if named else chosen


def choose_one_layer(layer: Any, available: Sequence[int], depth: int | None = None) -> int:
    """As `choose_layers`. None will do where only one is available."""
    chosen = choose_layers(layer, available, depth)
    if len(chosen) > 1:
        raise InputError(f"Say which layer, as in layer={chosen[-1]}.")
    return chosen[0]


def check_layers(numbers: list[Any], available: Sequence[int]) -> list[int]:
    choices = f"Choose from {', '.join(map(str, available))} (0 is the embedding layer)."
    if not numbers:
        raise InputError(f"No layer was given. {choices}")
    for layer in numbers:
        if isinstance(layer, bool) or not isinstance(layer, Integral) or layer not in available:
            raise InputError(f"Unknown layer {layer!r}. {choices}")
    return list(dict.fromkeys(map(int, numbers)))

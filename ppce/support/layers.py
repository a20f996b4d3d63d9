"""Which of a model's layers are meant by 8, [0, 8], "0,8", "4-8", or a word such as "last"."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ppce.support.errors import InputError, check_layers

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


def choose_layers(layers: Any, available: Sequence[int]) -> list[int]:
    """The numbers of `layers`, in any form that `parse_layers` takes.

    "last" is the model's output. "few" is the first, the last and one past the middle: 0, 7 and 12
    of a base model. With a word in a list, as in ["few", 3], the layers come in ascending order.
    """
    asked, last = _flat(layers), len(available) - 1
    places = {"all": range(last + 1), "few": (0, round(last * 7 / 12), last), "last": (last,)}
    named = [available[place] for word in places if word in asked for place in places[word]]
    chosen = check_layers([*named, *(n for n in asked if not isinstance(n, str))], available)
    return sorted(chosen) if named else chosen

"""Which of a model's layers are meant by a number, a list, or a word such as "last"."""

from collections.abc import Iterable, Sequence
from typing import Any

from ppce.support.errors import check_layers


def choose_layers(layers: Any, available: Sequence[int]) -> list[int]:
    """None and "all" mean every layer, and "last" the model's output.

    "few" is the first, the last and one past the middle: 0, 7 and 12 of a base model. A list may
    mix all of these, as in ["few", 3], and its layers then come in ascending order.
    """
    last = len(available) - 1
    places = {"all": range(last + 1), "few": (0, round(last * 7 / 12), last), "last": (last,)}
    if isinstance(layers, str):
        named = [available[place] for place in places[layers]] if layers in places else [layers]
        return check_layers(named, available)  # type: ignore[arg-type]
    asked = list(layers) if isinstance(layers, Iterable) else [layers]
    if any(one is None or isinstance(one, str | list) for one in asked) and layers is not None:
        return sorted({layer for one in asked for layer in choose_layers(one, available)})
    return check_layers(None if layers is None else asked, available)

"""The methods' names, and which chains of them make sense."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ppce.postprocess.estimators import by_label
from ppce.postprocess.stages import ROUNDINGS
from ppce.support.errors import InputError, unknown

# A method's name, or a scikit-learn transformer.
Method = Any

NAMES = (
    "raw",
    "zscore",
    "minmax",
    "ulen",
    "abtt",
    "abtt-literal",
    "center",
    "whiten",
    "pca",
    "leace",
    *ROUNDINGS,
)
_ABTT = ("abtt", "abtt-literal")
_OF_COMPONENTS = (*_ABTT, "whiten", "pca")


class Step(NamedTuple):
    """`components` are those that abtt removes, or that pca and whiten keep.

    `strength` is how far whiten goes: from 1 for all the way, down towards 0 for not at all.
    """

    name: str
    components: int | None = None
    strength: float = 1

    def __str__(self) -> str:
        strength = "" if self.strength == 1 else f"@{self.strength:g}"
        return self.name + strength + (f":{self.components}" if self.components else "")

    def removes(self, dim: int) -> int:
        """How many principal components it takes out."""
        return (self.components or max(1, dim // 100)) if self.name in _ABTT else 0


def parse_method(method: str) -> list[Step]:
    """The steps of a chain, left to right: "abtt:3+zscore" has two, and "raw" none."""
    if not isinstance(method, str):
        raise InputError(f"A method is a name such as 'zscore' or 'abtt+zscore', not {method!r}.")
    steps = [_parse_step(part.strip().lower()) for part in method.split("+")]
    if early := [step for step in steps[:-1] if step.name in ROUNDINGS]:
        raise InputError(f"In {method!r}, {early[0]} must be the last step, as in center+sign.")
    white = False
    for step in steps:
        if white and (step.name in _ABTT or step.components):
            raise InputError(
                f"{method!r} is not defined: after whiten all directions have the same variance, "
                f"so {step} has no top ones. Put {step} first."
            )
        whitens_fully = step.name == "whiten" and step.strength == 1
        white = whitens_fully or (white and step.name in ("raw", "center", "zscore"))
    return [step for step in steps if step.name != "raw"]


def _parse_step(text: str) -> Step:
    start, colon, components = text.partition(":")
    name, at, strength = start.partition("@")
    if name not in NAMES:
        raise unknown("method", text, NAMES)
    is_count = components.isdecimal() and int(components) >= 1
    if (colon or name == "pca") and not (name in _OF_COMPONENTS and is_count):
        raise InputError(
            f"Bad method {text!r}: abtt and whiten may take a number of components from 1 up, and "
            "pca needs one, as in abtt:3 or pca:128."
        )
    is_share = re.fullmatch(r"[01]?\.?\d+", strength) and 0 < float(strength) <= 1
    if at and not (name == "whiten" and is_share):
        raise InputError(
            f"Bad method {text!r}: only whiten takes a strength, above 0 and up to 1, as in "
            "whiten@0.5 or whiten@0.5:256."
        )
    return Step(name, int(components) if colon else None, float(strength) if at else 1)


def method_name(method: str) -> str:
    """One spelling for each chain, so that its rows join: " ZScore" is "zscore"."""
    return "+".join(map(str, parse_method(method))) or "raw"


def without_rounding(method: Method) -> tuple[Method, str | None]:
    """("center", "sign") for "center+sign". It takes a method as `named_methods` gives it."""
    rest, _, last = method.rpartition("+") if isinstance(method, str) else ("", "", "")
    return (rest or "raw", last) if last in ROUNDINGS else (method, None)


def named_methods(methods: Method | Iterable[Method] | Mapping[str, Method]) -> dict[str, Method]:
    """Each method under the label that it gets in tables and figures."""
    return by_label(methods, "method", method_name, needs="transform")


def needs_covariance(steps: list[Step]) -> bool:
    return needs_labels(steps) or any(step.name in _OF_COMPONENTS for step in steps)


def needs_labels(steps: list[Step]) -> bool:
    return any(step.name == "leace" for step in steps)


def no_labels() -> InputError:
    return InputError(
        "leace erases a label, and these vectors have none. Use it in ppce.probe, or give labels, "
        "as in fit(X, labels) or states.vectors(method='leace', labels=labels)."
    )


def check_follows_from_sums(method: str) -> None:
    """Refuse a chain whose result does not follow from a layer's moments and its words' sums."""
    if needs_labels(steps := parse_method(method)):
        raise no_labels()
    needs_range_of_mixed_columns = any(
        step.name == "minmax" and needs_covariance(steps[:index])
        for index, step in enumerate(steps)
    )
    is_rounded = any(step.name in ROUNDINGS for step in steps)
    if needs_range_of_mixed_columns or is_rounded or (Step("ulen") in steps and len(steps) > 1):
        raise InputError(
            f"{method!r} can't be computed exactly without the occurrences, which are not stored. "
            'Set fit_on="words" to fit and apply it on the pooled word vectors.'
        )

"""The methods' names, and which chains of them make sense."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ppce.errors import InputError, unknown
from ppce.postprocess.estimators import by_label

# A method's name, or a scikit-learn transformer.
Method = Any

NAMES = ("raw", "zscore", "minmax", "ulen", "abtt", "abtt-literal", "center", "whiten")
_ABTT = ("abtt", "abtt-literal")
_MIXING = (*_ABTT, "whiten")


class Step(NamedTuple):
    name: str
    components: int | None = None

    def removes(self, dim: int) -> int:
        """How many principal components it takes out."""
        return self.components or max(1, dim // 100) if self.name in _ABTT else 0


def parse_method(method: str) -> list[Step]:
    """The steps of a chain, left to right: "abtt:3+zscore" has two, and "raw" none."""
    if not isinstance(method, str):
        raise InputError(f"A method is a name such as 'zscore' or 'abtt+zscore', not {method!r}.")
    steps = [_parse_step(part.strip().lower()) for part in method.split("+")]
    white = False
    for step in steps:
        if white and step.name in _ABTT:
            raise InputError(
                f"{method!r} is not defined: after whiten all directions have the same variance, "
                "so abtt has no top ones. Put abtt first."
            )
        white = step.name == "whiten" or (white and step.name in ("raw", "center", "zscore"))
    return [step for step in steps if step.name != "raw"]


def _parse_step(text: str) -> Step:
    name, colon, argument = text.partition(":")
    if name not in NAMES:
        raise unknown("method", text, NAMES)
    if not colon:
        return Step(name)
    if name not in _ABTT or not argument.isdecimal() or int(argument) < 1:
        raise InputError(
            f"Bad method {text!r}: only abtt takes a number, of components from 1 up, as in abtt:3."
        )
    return Step(name, int(argument))


def method_name(method: str) -> str:
    """One spelling for each chain, so that its rows join: " ZScore" is "zscore"."""
    steps = parse_method(method)
    return "+".join(name if k is None else f"{name}:{k}" for name, k in steps) or "raw"


def named_methods(methods: Method | Iterable[Method] | Mapping[str, Method]) -> dict[str, Method]:
    """Each method under the label that it gets in tables and figures."""
    return by_label(methods, "method", method_name, needs="transform")


def needs_covariance(steps: list[Step]) -> bool:
    return any(step.name in _MIXING for step in steps)


def needs_rows(steps: list[Step]) -> bool:
    """Whether the chain's result does not follow from moments and per-word sums."""
    names = [step.name for step in steps]
    range_of_mixed_columns = any(
        name == "minmax" and needs_covariance(steps[:index]) for index, name in enumerate(names)
    )
    return range_of_mixed_columns or ("ulen" in names and len(names) > 1)


def erases_geometry(steps: list[Step], *, rows: int, dim: int) -> bool:
    """Whether the chain leaves its own `rows` vectors no cosines but rounding error.

    Whitening makes dim + 1 points or fewer equidistant, and abtt can remove all directions.
    """
    whitens = any(step.name == "whiten" for step in steps)
    removed = sum(step.removes(dim) for step in steps)
    return (whitens and rows - 1 <= dim) or 0 < min(rows - 1, dim) <= removed


def check_follows_from_sums(method: str) -> None:
    if needs_rows(parse_method(method)):
        raise InputError(
            f"{method!r} can't be computed exactly without the occurrences, which are not stored. "
            'Set fit_on="words" to fit and apply it on the pooled word vectors.'
        )

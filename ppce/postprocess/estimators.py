"""Methods and probes of the user's own: scikit-learn objects that stand where a name does."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ppce.postprocess.stages import ROUNDINGS
from ppce.support.errors import InputError


def by_label(given: Any, kind: str, spelt: Callable[[str], str], *, needs: str) -> dict[str, Any]:
    """From one, a list or a dict. `spelt` checks a built-in name; an object `needs` that method."""
    if isinstance(given, Mapping):
        pairs = [(str(label), one) for label, one in given.items()]
    else:
        is_one = isinstance(given, str) or hasattr(given, "fit") or not isinstance(given, Iterable)
        listed = [given] if is_one else list(given)
        pairs = [(spelt(one) if isinstance(one, str) else _label(one), one) for one in listed]
    named: dict[str, Any] = {}
    for label, one in pairs:
        if isinstance(one, str):
            one = spelt(one)
        elif isinstance(one, type) or not (hasattr(one, "fit") and hasattr(one, needs)):
            raise InputError(
                f"A {kind} is a name, or an object with fit and {needs} like Mine(), not {one!r}."
            )
        # Or its results would be taken for the built-in one's, and compared with the paper's.
        # The paper has no rounding, and "sign" is the natural label for one's own.
        is_own_rounding = label in ROUNDINGS and not isinstance(one, str)
        if _built_in(label, spelt) not in (None, one) and not is_own_rounding:
            raise InputError(f"{label} is the name of a built-in {kind}. Choose another label.")
        if named.setdefault(label, one) != one:
            raise InputError(f"Two {kind}s are called {label}. Pass a dict that names each.")
    if not named:
        raise InputError(f"No {kind} was given. Give at least one, or leave {kind}s out.")
    return named


def _built_in(label: str, spelt: Callable[[str], str]) -> str | None:
    try:
        return spelt(label)
    except InputError:
        return None


def _label(estimator: Any) -> str:
    """Its repr, less the addresses that would differ from one run to the next."""
    text = " ".join(repr(estimator).split())
    return re.sub(r"<(?:function )?(?:\S*\.)?(\S+)(?: object)? at 0x\w+>", r"\1", text)


def fresh_copy(estimator: Any) -> Any:
    """Unfitted, and seeded wherever the user has left `random_state` open."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    settings = copy.get_params() if hasattr(copy, "set_params") else {}
    if open_seeds := [n for n, v in settings.items() if n.endswith("random_state") and v is None]:
        copy.set_params(**dict.fromkeys(open_seeds, 0))
    return copy


def applied(transform: Any, states: np.ndarray) -> np.ndarray:
    """A fitted transformer's output, which may be sparse or a DataFrame, as a float32 array."""
    # A copy, as a transformer of the user's own may write into its input.
    output = transform.transform(np.array(states))
    features = np.asarray(output.toarray() if hasattr(output, "toarray") else output, np.float32)
    if features.ndim != 2 or len(features) != len(states) or not np.isfinite(features).all():
        raise InputError(f"{transform!r} must give one finite vector for each row.")
    return features

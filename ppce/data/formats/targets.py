"""A column of labels as classes or as numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from ppce.data.formats.tables import parse_number
from ppce.errors import InputError

_MOST_NUMBERED_CLASSES = 20
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")

# The file and line of a label, by its place in the column.
Where = Callable[[int], str]


def guess_target(labels: Sequence[str]) -> str:
    """Whole numbers are classes if there are at most 20 of them. A few words change nothing, so
    that an "n/a" among numbers is an error and not one of a thousand classes.
    """
    numbers = [number for number in map(parse_number, labels) if number is not None]
    is_scale = len(set(numbers)) > _MOST_NUMBERED_CLASSES or any(n % 1 for n in numbers)
    has_units = sum(bool(re.fullmatch(r"\W?[\d., ]*\d[.,]\d[\d., ]*\W?|\d+ ?%", x)) for x in labels)
    return "numbers" if 2 * max(len(numbers) * is_scale, has_units) > len(labels) else "classes"


def as_numbers(labels: Sequence[str], where: Where) -> np.ndarray:
    numbers = [parse_number(label) for label in labels]
    if None in numbers:
        place = numbers.index(None)
        raise InputError(
            f"{where(place)}: the label {labels[place][:40]!r} is not a plain number. Correct it, "
            "or set target to classes."
        )
    commas, dots = ([p for p, label in enumerate(labels) if mark in label] for mark in ",.")
    marked = commas or dots
    like_thousands = all(_THOUSANDS.fullmatch(labels[place]) for place in marked)
    has_tens = any(label.isdecimal() and len(label) > 1 for label in labels)
    if (commas and dots) or (marked and like_thousands and (commas or has_tens)):
        raise InputError(
            f"{where(marked[0])}: the mark in {labels[marked[0]]} may mean decimals or thousands. "
            "Write every label with a decimal point, and none with a mark for thousands."
        )
    return np.array(numbers, dtype=np.float64)


def as_classes(labels: Sequence[str]) -> np.ndarray:
    """One spelling for each class: "Spam." is "spam", and "1.0" is "1"."""

    def key(label: str) -> object:
        number = parse_number(label)
        if number is not None and number.is_integer():
            return int(number)
        return re.sub(r"(?<=\w)\.$", "", unicodedata.normalize("NFKC", label).lower())

    spellings: dict[object, str] = {}
    counts = Counter(labels)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(key(label), label)
    return np.array([spellings[key(label)] for label in labels], dtype=object)

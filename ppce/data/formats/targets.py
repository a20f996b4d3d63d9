"""A column of labels as classes or as numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ppce.data.formats.span_tags import SPAN_TAG, marks_spans
from ppce.data.formats.tables import refuse
from ppce.data.formats.text import clean, parse_number
from ppce.support.errors import InputError

TARGETS = ("auto", "classes", "numbers")
MOST_CLASSES = 1_000

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average|gesamt|summe):?", re.IGNORECASE)
_MOST_NUMBERED_CLASSES = 20
_WITH_A_UNIT = re.compile(r"\W?[\d., ]*\d[.,]\d[\d., ]*\W?|\d+ ?%")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")

# The file and line of a label, by its place in the column.
Where = Callable[[int], str]


def read_targets(
    cells: Sequence[str | None], target: str, where: Where, *, are_tags: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Floats or classes' names, with NaN or None for None; and notes on what was decided.

    Among the numeric tags of words, "_" is a word that has none.
    """
    places = [n for n, cell in enumerate(cells) if cell and not (are_tags and cell == "_")]
    written, is_auto = [str(cells[place]) for place in places], target == "auto"
    if is_auto:
        target = guess_target(written)
    if target == "numbers":
        numbers = np.full(len(cells), np.nan)
        numbers[places] = as_numbers(written, lambda n: where(places[n]))
        return numbers, []
    labels, notes = np.array(cells, dtype=object), []
    are_spans = are_tags and marks_spans(set(written))
    if are_spans and (
        odd := [n for n, tag in enumerate(cells) if not SPAN_TAG.fullmatch(tag or "O")]
    ):
        raise InputError(
            f"{where(odd[0])}: most tags mark spans, as O and B-PER do, and {cells[odd[0]]!r} "
            "does not. Correct it."
        )
    if are_spans or not are_tags:  # In other tag sets, case and a full stop may tell tags apart.
        labels[places] = as_classes(written)
    counts = Counter(labels[places])
    if respelt := int((labels != np.array(cells, dtype=object)).sum()):
        notes.append(f"{respelt:,} labels spelt their class another way, and were joined to it.")
    if lone := [repr(name) for name, count in counts.items() if count == 1]:
        notes.append(f"Classes with one example, which may be slips: {', '.join(lone[:10])}.")
    if is_auto and len(counts) > 2 and all(map(str.isdecimal, written)):
        notes.append("If these classes are points on a scale, set target to numbers.")
    return labels, notes


def guess_target(labels: Sequence[str]) -> str:
    """ "numbers" if they have fractions or are too many to be classes; "classes" for words and for
    up to 20 whole numbers. More whole numbers may be ids or counts, so the user must choose.

    A few words change nothing, so that an "n/a" among numbers is an error and not a class.
    """
    numbers = [number for number in map(parse_number, labels) if number is not None]
    distinct = len(set(numbers))
    with_units = sum(bool(_WITH_A_UNIT.fullmatch(label)) for label in labels)
    if 2 * len(numbers) <= len(labels):
        return "numbers" if 2 * with_units > len(labels) else "classes"
    if distinct > MOST_CLASSES or any(number % 1 for number in numbers):
        return "numbers"
    if distinct > _MOST_NUMBERED_CLASSES:
        raise InputError(
            f"The labels are {distinct:,} different whole numbers, from {min(numbers):.0f} to "
            f"{max(numbers):.0f}. Set target to classes if they are ids, or to numbers if they "
            "are quantities to predict."
        )
    return "classes"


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
    """One spelling for each class: "Spam." is "spam" and "1.0" is "1", but "01" is not."""

    def key(label: str) -> str:
        plain = unicodedata.normalize("NFKC", label).lower().replace("\u2212", "-")
        whole_number = re.fullmatch(r"\+?(-?\d+)([.,]0{0,2})?", plain)
        return whole_number[1] if whole_number else re.sub(r"(?<=\w)\.$", "", plain)

    counts, spellings = Counter(labels), dict[str, str]()
    commonest_first = sorted(counts, key=lambda label: (-counts[label], label))
    spelt = {label: spellings.setdefault(key(label), label) for label in commonest_first}
    return np.array([spelt[label] for label in labels], dtype=object)


def refuse_a_total(table: pd.DataFrame, text: str, label: str) -> None:
    """A spreadsheet's last row, known by its name or, in any language, by its value."""
    if (last := parse_number(clean(table[label].iloc[-1]))) is not None:
        above = np.array([parse_number(clean(cell)) or 0 for cell in table[label].iloc[:-1]])
        is_sum = last > 2 * above.max(initial=0) > 0 and np.isclose(last, above.sum(), rtol=1e-3)
        is_total = is_sum or _TOTAL.fullmatch(clean(table[text].iloc[-1]))
        problem = "a summary of the rows, it seems; an example may go higher up"
        refuse(table.tail(1), [is_total], problem)

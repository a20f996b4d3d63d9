"""Labels and splits as they are passed in Python, checked against the states that they are for."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.formats.labelled import TARGETS, LabelledData, checked
from ppce.data.formats.targets import guess_target
from ppce.data.splits import SPLITS, completed, split_named, strata
from ppce.embeddings.states import States, is_list
from ppce.errors import InputError, unknown

_INFINITIES = (np.inf, -np.inf)


def labelled(
    states: States, labels: Any, *, splits: Any, target: str, seed: int | None
) -> LabelledData:
    """With all three splits. The arguments are those of `ppce.probe`."""
    if not isinstance(states, States):
        raise InputError(
            f"states must come from ppce.states, or from ppce.States.of for arrays of your own; "
            f"this is a {type(states).__name__}."
        )
    if isinstance(labels, LabelledData):
        if target != "auto":
            raise InputError(f"{labels.name} is already read. Give target to read_labelled.")
        data = _of_the_same_texts(states, labels)
    else:
        values = _classes_or_numbers(label_of_each_row(states, labels), target)
        given = np.full(len(states.sentences), "") if states.split is None else states.split
        name = labels.name if isinstance(labels, pd.Series) and labels.name else "labels"
        data = LabelledData(str(name), states.unit, states.sentences, values, given)
    given = data.split if splits is None else _given_splits(splits, data)
    split, _ = completed(given, data.keys, strata(data.labels, data.sentence), seed or 0)
    if seed is not None and (split == given).all():
        warnings.warn(
            "seed changes nothing here, as all three splits are given. For data from a file, pass "
            "it to read_labelled.",
            stacklevel=3,
        )
    if (split != given).any():
        data = replace(data, seed=seed or 0)
    elif splits is not None:
        data = replace(data, seed=None)
    return checked(replace(data, split=split, partial=data.partial or states.partial))


def _of_the_same_texts(states: States, data: LabelledData) -> LabelledData:
    if not states.source.get("has_texts", True) and len(states) == len(data.labels):
        return data
    if states.sentences != data.sentences:
        raise InputError(
            f"These states are not of the {len(data.labels):,} {data.unit}s of {data.name}, in "
            "their order. Make them with ppce.states(model, data)."
        )
    return data


def label_of_each_row(states: States, labels: Any) -> list[Any]:
    """Plain strings and numbers, and None for a word that has no label."""
    if isinstance(labels, LabelledData):
        return labels.labels.tolist()
    if not is_list(labels) or isinstance(labels, pd.DataFrame):
        hint = ' For a treebank, give bank.tags("upos").' * hasattr(labels, "tags")
        raise InputError(
            f"labels must be a list or one column, with a label for each {states.unit}.{hint}"
        )
    flat = list(labels)
    if states.unit == "word" and flat and all(map(is_list, flat)):
        flat = _joined(flat, states.lengths)
    if len(flat) != len(states):
        by_sentence = len(flat) == len(states.sentences)
        advice = "To label whole sentences, give ppce.states strings, not lists of words."
        raise InputError(
            f"There are {len(flat):,} labels for {len(states):,} {states.unit}s. "
            + (advice if by_sentence else "Give one for each.")
        )
    plain = [label.item() if isinstance(label, np.generic) else label for label in flat]
    for row, label in enumerate(plain):
        if pd.isna(label) is True and states.unit == "word":
            plain[row] = None
        elif not isinstance(label, str | int | float) or pd.isna(label) or label in _INFINITIES:
            raise InputError(
                f"Label {row} is {repr(label)[:60]}. Give each {states.unit} one string or number."
            )
    return plain


def _joined(by_sentence: list[Any], lengths: np.ndarray) -> list[Any]:
    if len(by_sentence) != len(lengths):
        raise InputError(
            f"There are {len(by_sentence):,} lists of labels for {len(lengths):,} sentences."
        )
    for number, (tags, length) in enumerate(zip(by_sentence, lengths, strict=True)):
        if len(tags) != length:
            raise InputError(f"Sentence {number} has {length} words and {len(tags)} labels.")
    return [tag for tags in by_sentence for tag in tags]


def _classes_or_numbers(labels: list[Any], target: str) -> np.ndarray:
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    present = [label for label in labels if label is not None]
    word = next((label for label in present if isinstance(label, str)), None)
    if target == "auto" and word is None and guess_target(list(map(str, present))) == "numbers":
        target = "numbers"
        if not any(number % 1 for number in present):
            warnings.warn(
                f"The labels are {len(set(present)):,} different whole numbers, so the probe is a "
                'regression. Pass target="classes" if they are ids, or target="numbers" if not.',
                stacklevel=4,
            )
    if target != "numbers":
        return np.array([None if label is None else _class_name(label) for label in labels], object)
    if word is not None:
        raise InputError(f"The label {word[:40]!r} is text. Convert the labels to numbers first.")
    return np.array(labels, np.float64)


def _class_name(label: str | float) -> str:
    """pandas turns the class 1 into 1.0 where a label is missing."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _given_splits(splits: Any, data: LabelledData) -> np.ndarray:
    """By sentence, from a name for each sentence or for each word."""
    listed = list(splits) if is_list(splits) else []
    if len(listed) not in (len(data.sentences), len(data.labels)):
        raise InputError(
            'splits must be a list with "train", "dev" or "test" for each of the '
            f"{len(data.sentences):,} texts or sentences."
        )
    spelt = {name: split_named(name) for name in set(map(str, listed))}
    if strangers := sorted(name for name in spelt if spelt[name] is None):
        raise unknown("split", strangers[0], SPLITS)
    named = np.array([spelt[str(name)] for name in listed], dtype=object)
    if len(named) == len(data.sentences):
        return named
    of_first_words = named[np.unique(data.sentence, return_index=True)[1]]
    if len(parted := data.sentence[named != of_first_words[data.sentence]]):
        raise InputError(f"Sentence {parted[0]} has words in several splits. Keep it in one.")
    return of_first_words

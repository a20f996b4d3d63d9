"""Labels and splits as they are passed in Python, checked against the states that they are for."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.formats.targets import TARGETS, as_classes, guess_target, read_targets
from ppce.data.formats.text import clean
from ppce.data.labelled import LabelledData, checked
from ppce.data.splits import SPLITS, split_named
from ppce.embeddings.states.states import States, first_copies, is_list
from ppce.models.sources import first_difference
from ppce.probes.layerwise.folds import with_folds
from ppce.support.errors import InputError, unknown


def labelled(
    states: States,
    labels: Any,
    *,
    splits: Any = None,
    groups: Any = None,
    target: str = "auto",
    seed: int | None = None,
    folds: int | None = None,
) -> LabelledData:
    """With all three splits. The arguments are those of `ppce.probe`."""
    data = _as_given(states, labels, target)
    if groups is not None:
        if isinstance(labels, LabelledData) and splits is None and data.seed is not None:
            raise InputError(
                f"The splits of {data.name} are drawn already. Give group_column to read_labelled."
            )
        data = replace(data, groups=_by_sentence(groups, "group", _group_name, data))
    if splits is not None:
        split = _by_sentence(splits, "split", _split_name, data)
        data = replace(data, split=split, seed=None, given_splits=SPLITS)
    whole = data.with_all_splits(seed or 0)
    if with_folds(whole, folds).fold is not None:  # Then the seed draws the folds.
        whole = replace(whole, seed=(whole.seed or 0) if seed is None else seed)
    elif seed is not None and (whole.split == data.split).all():
        warnings.warn(
            "seed changes nothing here, as the splits are given or already drawn. For data from a "
            "file, pass it to read_labelled.",
            stacklevel=3,
        )
    return checked(replace(whole, notes=data.notes, partial=data.partial or states.partial))


def _as_given(states: States, labels: Any, target: str) -> LabelledData:
    if not isinstance(states, States):
        raise InputError(
            f"states must come from ppce.states, or from ppce.States.of for arrays of your own; "
            f"this is a {type(states).__name__}."
        )
    if isinstance(labels, LabelledData):
        if target != "auto":
            raise InputError(f"{labels.name} is already read. Give target to read_labelled.")
        lacks_texts = not states.source.get("has_texts", True) and len(states) == len(labels.labels)
        if not lacks_texts and states.sentences != labels.sentences:
            raise InputError(
                f"These states are not of the {len(labels.labels):,} {labels.unit}s of "
                f"{labels.name}, in their order. Make them with ppce.states(model, data)."
            )
        if not lacks_texts and (len(states) != len(labels.labels) or labels.spans is not None):
            raise InputError(
                f"{labels.name} has a label for each {labels.unit}, and these states have a row "
                f"for each {states.unit}. Give one row for each label."
            )
        return labels
    values = _classes_or_numbers(label_of_each_row(states, labels), target, states.unit)
    given = np.full(len(states.sentences), "") if states.split is None else states.split
    name = labels.name if isinstance(labels, pd.Series) and labels.name else "labels"
    data = LabelledData(str(name), states.unit, states.sentences, values, given)
    return replace(data, given_splits=tuple(states.given_splits))


def of_kind(states: States, labels: Any, *, numeric: bool) -> LabelledData:
    """Further labels for a task whose kind is known."""
    target = "numbers" if numeric else "classes"
    return _as_given(states, labels, "auto" if isinstance(labels, LabelledData) else target)


def as_known(data: LabelledData, classes: list[Any]) -> list[Any]:
    """Each label as the one of `classes` that it spells, such as Spam for spam or 1 for True."""
    written = [*map(class_name, classes), *(label or "" for label in data.labels)]
    names = [{"True": "1", "False": "0"}.get(name, name) for name in written]
    if data.unit != "word":  # Letter case may tell tags apart.
        names = list(as_classes(names))
    known, own = dict(zip(names, classes, strict=False)), names[len(classes) :]
    strangers = [name for name in own if name and name not in known]
    if 2 * len(strangers) > sum(map(bool, own)):
        raise InputError(
            f"Most of these labels, such as {strangers[0]}, are not among the probe's classes, "
            f"such as {classes[0]}. Write them alike."
        )
    return [known.get(name, label) for name, label in zip(own, data.labels, strict=True)]


def with_other_test(data: LabelledData, states: States, name: str, test_set: Any) -> LabelledData:
    """`data`, with another data set's rows added as its only test split."""
    if not (isinstance(test_set, tuple | list) and len(test_set) == 2):
        raise InputError('Give test_sets as {"name": (its_states, its_labels)}.')
    theirs, labels = test_set
    other = of_kind(theirs, labels, numeric=data.is_numeric)
    ours, found = (one.source | {"unit": one.unit, "width": one.dim} for one in (states, theirs))
    if fact := first_difference(ours, found, "unit", "width", "weights"):
        raise InputError(
            f"The states of {name} and of {data.name} differ in their {fact}. Make them with "
            "the same model and options."
        )
    if lacking := sorted(set(states.layers) - set(theirs.layers)):
        raise InputError(f"The states of {name} lack layer {lacking[0]}. Ask for the same layers.")
    given = pd.Index(other.labels).dropna()
    if data.is_numeric != other.is_numeric or (
        data.classes and given.isin(data.classes).mean() <= 0.5
    ):
        raise InputError(
            f"The labels of {name}, such as {given.difference(data.classes)[0]}, are not those of "
            f"{data.name}, such as {data.labels[data.rows('train')[0]]}. Write them alike."
        )
    sentences = other.sentences
    if not (isinstance(labels, LabelledData) or theirs.source.get("has_texts", True)):
        # Rows without texts are only numbered. A copy of one of ours takes that one's name.
        numbers = first_copies(states.by_layer, theirs.by_layer)[len(states) :]
        names = dict(enumerate(data.sentences)) if data.unit == "text" else {}
        sentences = [names.get(int(number), [name + number]) for number in numbers]
    # Another set's groups are its own.
    groups = [] if other.groups is None else [f"{name}: {group}" for group in other.groups]
    joined = replace(
        data,
        sentences=data.sentences + sentences,
        labels=np.concatenate([data.labels, other.labels]),
        split=np.array(
            [*np.where(data.split == "test", "", data.split), *["test"] * len(sentences)]
        ),
        groups=np.array([*data.keys, *groups], object) if groups else None,
        partial=data.partial or other.partial or theirs.partial,
    )
    if not len(joined.rows("test")):
        raise InputError(f"All texts of {name} are in the train or dev split of {data.name} too.")
    return joined


def label_of_each_row(states: States, labels: Any) -> list[Any]:
    """Plain strings and numbers, and None for a word that has no label."""
    if isinstance(labels, LabelledData):
        return labels.labels.tolist()
    if not is_list(labels) or isinstance(labels, pd.DataFrame):
        raise InputError(
            f"labels must be a list or one column, with a label for each {states.unit}. For a "
            'treebank, give bank.tags("upos").'
        )
    flat = list(labels)
    if states.unit == "word" and flat and all(map(is_list, flat)):
        flat = _joined(flat, states.lengths)
    if len(flat) != len(states):
        raise InputError(
            f"There are {len(flat):,} labels for {len(states):,} {states.unit}s. "
            "Give one for each. To label whole sentences, give ppce.states a string for each."
        )
    plain = [label.item() if isinstance(label, np.generic) else label for label in flat]
    for row, label in enumerate(plain):
        if pd.isna(label) is True and states.unit == "word":
            plain[row] = None
        elif (
            not isinstance(label, str | int | float) or pd.isna(label) or label in (np.inf, -np.inf)
        ):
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


def _classes_or_numbers(labels: list[Any], target: str, unit: str) -> np.ndarray:
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    present = [label for label in labels if label is not None]
    word = next((label for label in present if isinstance(label, str)), None)
    if target == "auto" and word is None:
        target = guess_target(list(map(str, present)))
    if target != "numbers":
        cells = [None if label is None else class_name(label) for label in labels]
        classes, notes = read_targets(cells, "classes", "Label {}".format, are_tags=unit == "word")
        if list(classes) != cells:
            warnings.warn(notes[0], stacklevel=5)
        return classes
    if word is not None:
        raise InputError(f"The label {word[:40]!r} is text. Convert the labels to numbers first.")
    return np.array(labels, np.float64)


def class_name(label: str | float) -> str:
    """pandas turns the class 1 into 1.0 where a label is missing."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _group_name(name: Any) -> str:
    """As in a file, names that differ only in letter case or spacing are one group."""
    return clean(class_name(name)).casefold()


def _split_name(name: Any) -> str:
    if (split := split_named(str(name))) is None:
        raise unknown("split", str(name), SPLITS)
    return split


def _by_sentence(given: Any, kind: str, name: Callable[[Any], str], data: LabelledData) -> Any:
    """Each sentence's split or group, from one for each sentence or for each word."""
    listed = pd.Series(list(given) if is_list(given) else [], dtype=object)
    if len(listed) not in (len(data.sentences), len(data.labels)) or listed.isna().any():
        raise InputError(
            f"{kind}s must be a list that names the {kind} for each of the "
            f"{len(data.sentences):,} texts or sentences, none missing."
        )
    names = listed.map(name).to_numpy(object)
    if len(names) == len(data.sentences):
        return names
    of_first_words = names[np.unique(data.sentence, return_index=True)[1]]
    if len(parted := data.sentence[names != of_first_words[data.sentence]]):
        raise InputError(f"Sentence {parted[0]} has words in several {kind}s. Keep it in one.")
    return of_first_words

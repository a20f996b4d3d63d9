"""Cross-validation: when it takes the place of drawn splits, and which examples share a fold."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ppce.data import splits
from ppce.data.labelled import LabelledData
from ppce.support.errors import InputError

FOLDS = 5


def with_folds(data: LabelledData, folds: int | None = None) -> LabelledData:
    """The data as `ppce.probe` uses it, given that `folds`.

    If it is to be cross-validated, all but a held-out split of your own becomes "train", and each
    sentence gets a `fold`. Otherwise it stays as it is.
    """
    if folds is not None and (not isinstance(folds, int | np.integer) or 0 != folds < 3):
        raise InputError(f"folds must be 3 or more, or 0 for no cross-validation, not {folds!r}.")
    # A dev split that is given alone serves as test.
    held_out = {"dev", "test"} & set(data.given_splits)
    pooled = all_for_training(data, keep_test=bool(held_out))
    if folds is None:
        is_small = len(pooled.rows("train")) < splits.ENOUGH_FOR_DRAWN_SPLITS
        folds = FOLDS if is_small and len(held_out) < 2 else 0
    return in_folds(pooled, folds) if folds else data


def all_for_training(data: LabelledData, *, keep_test: bool) -> LabelledData:
    split = np.where((data.split == "test") & keep_test, "test", "train").astype(object)
    notes = tuple(note for note in data.notes if splits.HOW_DRAWN not in note)
    return replace(data, split=split, notes=notes)


def in_folds(data: LabelledData, folds: int) -> LabelledData:
    """Stratified, with copies and groups kept whole. The order of the rows makes no difference.

    Class by class, each text or group goes to the fold that is smallest so far.
    """
    keys = data.families
    train = np.unique(data.sentence[data.rows("train")])
    strata = splits.strata(data.labels[data.rows("train")], data.sentence[data.rows("train")])
    members = pd.Series(strata).groupby(keys[train]).agg(["min", "size"])
    shuffled = members.iloc[np.random.default_rng(data.seed or 0).permutation(len(members))]
    in_turn = shuffled.sort_values(["min", "size"], ascending=[True, False])
    sizes, fold_of, fold = np.zeros(folds), {}, np.full(len(keys), -1)
    for key, size in in_turn["size"].items():
        fold_of[key] = sizes.argmin()
        sizes[fold_of[key]] += size
    fold[train] = [fold_of[key] for key in keys[train]]
    return replace(data, fold=fold)


def is_nested(data: LabelledData) -> bool:
    """With no test split, the choice is scored by an outer loop over the same folds."""
    return data.fold is not None and "test" not in data.split


def in_words(data: LabelledData, criterion: str) -> str:
    """Where the dev and test scores come from."""
    sizes = {split: f"{len(data.rows(split)):,}" for split in splits.SPLITS}
    dev = f"on {sizes['dev']} {data.unit}s, after training on {sizes['train']}"
    if data.fold is not None:
        dev = f"from {data.fold.max() + 1}-fold cross-validation on {sizes['train']} {data.unit}s"
    test = f"on {sizes['test']} others"
    if is_nested(data):
        test = "from making the whole choice again without each fold, and scoring it on that fold"
    by = criterion.replace("log_loss", "log loss")
    return f"Dev scores are {dev}, and the choice is by {by}. Test scores are {test}."

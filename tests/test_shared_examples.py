"""A probe is not scored on a text or a row that it was trained on, whatever form that takes."""

import numpy as np
import pandas as pd
import pytest

import ppce
from ppce.evaluation import TaskScorer
from ppce.probes import with_folds


def pairs(first, second, **columns):
    labels = np.random.default_rng(0).choice(["yes", "no"], max(first) + 1)[first]
    texts = {"text": [f"Premise {n}." for n in first], "other": [f"Claim {n}." for n in second]}
    table = pd.DataFrame(texts | {"label": labels} | columns)
    return ppce.read_labelled(table, pair_column="other")


def in_several(texts, parts):
    return (pd.Series(parts).groupby(np.asarray(texts)).nunique() > 1).sum()


@pytest.mark.parametrize(
    "second",
    [np.arange(600), np.arange(600) % 3, np.arange(600) % 10, (np.arange(600) + 5) // 6],
    ids=["own claims", "three claims", "ten claims", "chained"],
)
def test_pairs_that_share_a_text_are_drawn_into_one_split_and_fold(second):
    data = pairs(np.arange(600) // 10, second)
    premises, claims = np.transpose(data.sentences)
    # Where both can't be kept apart, the more repeated column is, if it has enough texts.
    texts = claims if len(set(claims)) == 10 else premises
    assert in_several(texts, data.split) == in_several(texts, with_folds(data).fold) == 0
    assert all(len(data.rows(split)) >= 60 for split in ("train", "dev", "test"))


def test_a_text_in_too_many_pairs_to_keep_apart_does_not_free_the_others():
    first = np.r_[np.arange(600) // 10, np.full(200, 60)]
    data = pairs(first, np.arange(800))
    assert in_several(first[:600], data.split[:600]) == 0
    assert all(len(data.rows(split)) >= 80 for split in ("train", "dev", "test"))


def test_a_text_is_shared_whichever_column_it_is_in():
    texts = [(f"a {n}", f"b {n}") for n in range(100)] + [(f"B {n}", f"c {n}") for n in range(100)]
    table = pd.DataFrame(texts, columns=["text", "other"]).assign(label=["x", "y"] * 100)
    data = ppce.read_labelled(table, pair_column="other")
    np.testing.assert_array_equal(data.split[:100], data.split[100:])


def test_given_splits_may_share_texts_and_such_pairs_are_resampled_together():
    first, split = np.arange(900) // 30, ["train", "dev", "test"] * 300
    data = pairs(first, np.arange(900), split=split)
    assert data.split.tolist() == split
    assert len(data.rows("test")) == 300
    # Right on all pairs of half the premises: 30 coins, and not 300.
    rows = data.rows("test")
    row = TaskScorer(data, "test").row("accuracy", (data.targets[rows] + first[rows]) % 2)
    assert row["ci_high"] - row["ci_low"] == pytest.approx(2 * 2.05 * 0.5 / 29**0.5, rel=0.2)


def test_copied_rows_with_random_labels_are_not_learnt():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(60, 1, 64)), rng.choice(["a", "b"], 60)
    states = ppce.States.of(np.tile(rows, (5, 1, 1)))
    results = ppce.probe(states, np.tile(labels, 5), methods="raw")
    assert results.query("metric == 'accuracy' and split == 'test'")["value"].max() < 0.75


def test_another_test_sets_copies_of_training_rows_are_not_scored():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(140, 1, 8)), ["a", "b"] * 70
    other = {"other": (ppce.States.of(rows[70:]), labels[70:])}
    splits = ["train"] * 80 + ["dev"] * 20 + ["test"] * 20
    ours = ppce.States.of(rows[:120])
    with pytest.warns(UserWarning, match="30"):
        results = ppce.probe(ours, labels[:120], methods="raw", splits=splits, test_sets=other)
    assert set(results.loc[results["task"].str.contains("other"), "n"].dropna()) == {40}

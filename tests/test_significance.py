from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ppce.data.labelled import LabelledData
from ppce.evaluation import Estimate, TaskScorer, mcnemar, paired_p_value

SENTENCES = np.repeat(np.arange(100), 15)


def clustered_hits(rng, lowest=0.2):
    """Each sentence has a difficulty of its own, which all its words share."""
    return rng.random(len(SENTENCES)) < rng.uniform(lowest, 1, 100)[SENTENCES]


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 7)), min_size=1))
def test_the_p_value_is_that_of_trying_every_swap(items):
    own, other, sentence = map(np.array, zip(*items, strict=True))
    gains = np.bincount(sentence, own.astype(int) - other)
    swapped = np.array(list(product([1, -1], repeat=len(gains)))) @ gains
    exact = np.mean(abs(swapped) >= abs(gains.sum()))
    assert paired_p_value(own, other, sentence, resamples=20_000) == pytest.approx(exact, abs=0.015)


def test_a_ratio_has_the_draws_of_resampling_whole_groups():
    hits = clustered_hits(np.random.default_rng(0))
    rng, by_sentence = np.random.default_rng(3), hits.reshape(100, 15)
    slow = [by_sentence[rng.integers(100, size=100)].mean() for _ in range(50)]
    estimate = Estimate.of_ratio(hits, groups=SENTENCES, resamples=50, seed=3)
    np.testing.assert_allclose(estimate.draws, slow)
    assert list(estimate.row().values()) == pytest.approx(
        [hits.mean(), *np.percentile(slow, [2.5, 97.5])]
    )


def test_weights_need_not_be_counts():
    assert Estimate.of_ratio([0.1, 0], [0.1, 0.3]).value == pytest.approx(0.25)


def test_a_better_system_is_found_and_the_same_one_is_not():
    rng = np.random.default_rng(0)
    better, worse = clustered_hits(rng, lowest=0.6), clustered_hits(rng)
    assert paired_p_value(better, worse, SENTENCES) < 0.01
    assert paired_p_value(better, better, SENTENCES) == 1


def test_it_is_the_test_that_a_users_task_gets():
    rng = np.random.default_rng(1)
    first, second = clustered_hits(rng), clustered_hits(rng)
    assert paired_p_value(first, second, np.arange(1500)) == mcnemar(first, second)

    texts = [["a", "b"], *([f"{number:03}"] * 15 for number in range(100))]
    labels = np.array(["no", *["yes"] * 1501], dtype=object)
    data = LabelledData("toy", "word", texts, labels, np.array(["train", *["test"] * 100]))
    gain = TaskScorer(data, "test").gain("accuracy", first.astype(int), second.astype(int))
    assert paired_p_value(first, second, SENTENCES) == gain["p"] < 1


def test_an_interval_and_a_p_value_are_scipys():
    rng = np.random.default_rng(2)
    own, other = rng.normal(size=(2, 200)) + np.array([[0.2], [0]])
    gain = Estimate.of_ratio(own, resamples=5000).gain_over(
        Estimate.of_ratio(other, resamples=5000)
    )
    interval = stats.bootstrap(
        [own - other], np.mean, method="percentile", random_state=0
    ).confidence_interval
    swaps = stats.permutation_test(
        [own - other], np.mean, permutation_type="samples", random_state=0
    )
    assert [gain["ci_low"], gain["ci_high"]] == pytest.approx(interval, abs=0.015)
    assert gain["p"] == pytest.approx(swaps.pvalue, abs=0.025)


def test_the_interval_over_ten_groups_covers_the_truth():
    """A plain bootstrap's does so 90% of the time."""
    rng, group = np.random.default_rng(0), np.repeat(np.arange(11), 20)
    texts, split = [[str(n)] for n in range(220)], np.where(group == 0, "train", "test")
    data = LabelledData("toy", "text", texts, np.full(220, "yes", object), split, groups=group)
    scorer = TaskScorer(data, "test")
    chances = rng.uniform(0.5, 0.9, (500, 10)).repeat(20, axis=1)
    rows = [scorer.row("accuracy", missed * 1) for missed in rng.random(chances.shape) > chances]
    assert 0.93 < np.mean([row["ci_low"] <= 0.7 <= row["ci_high"] for row in rows]) < 0.97


def test_few_groups_give_no_interval_unless_they_are_a_part_of_a_mean():
    few, many = (Estimate.of_ratio(np.arange(count) % 2) for count in (9, 10))
    assert np.isnan([one.row()["ci_low"] for one in (few, few - few)]).all()
    assert np.isfinite([one.row()["ci_low"] for one in (many, Estimate.mean([few, many]))]).all()


def test_a_difference_of_errors_is_an_error():
    assert (Estimate(2, direction=-1) - Estimate(1, direction=-1)).direction == -1

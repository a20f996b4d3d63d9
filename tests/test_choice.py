"""The choice of a setting, with its ties and its gain."""

import numpy as np
import pytest

import ppce
from ppce.evaluation import Estimate, choose, mcnemar


def accuracy(chance, seed):
    return Estimate.of_ratio(np.random.default_rng(seed).random(1000) < chance)


SCORES = {(0, "raw"): accuracy(0.6, 0), (1, "raw"): accuracy(0.9, 1), (2, "raw"): accuracy(0.7, 2)}
SCORES[1, "zscore"] = accuracy(0.87, 3)


def test_dev_chooses_and_test_scores_only_the_best_and_the_usual():
    right = np.random.default_rng(0).random((2, 200)) < 0.7
    test = {(1, "raw"): Estimate.of_ratio(right[0]), (2, "raw"): Estimate.of_ratio(right[1])}
    choice = choose(SCORES, usual=(2, "raw"), test=test.__getitem__)
    assert choice.tied == [(1, "raw"), (1, "zscore")]
    assert choice.gain["value"] == pytest.approx(right[0].mean() - right[1].mean())
    assert choice.gain["p"] == mcnemar(*right)
    assert not choice.is_better


def test_without_dev_the_gain_allows_for_having_been_chosen():
    choice = choose(SCORES, usual=(2, "raw"))
    alone = SCORES[1, "raw"].gain_over(SCORES[2, "raw"])
    assert choice.is_better
    assert choice.gain["value"] == pytest.approx(alone["value"])
    assert 0 < choice.gain["ci_low"] < alone["ci_low"] < alone["ci_high"] < choice.gain["ci_high"]
    # Of two settings there is one difference, and nothing to allow for.
    two = choose({key: SCORES[key] for key in [(1, "raw"), (2, "raw")]}, usual=(2, "raw"))
    assert two.gain["ci_low"] == pytest.approx(alone["ci_low"], abs=0.004)

    rows = ppce.results_table(choice.rows("accuracy", usual="usual")).set_index(
        ["variant", "metric"]
    )
    assert rows["layer"].to_dict() == {
        ("chosen", "accuracy"): 1,
        ("usual", "accuracy"): 2,
        ("over-usual", "p"): 1,
        ("over-usual", "gain"): 1,
        ("tied", "gain"): 1,
    }
    behind = SCORES[1, "zscore"].value - SCORES[1, "raw"].value
    assert rows["value"]["tied", "gain"] == pytest.approx(behind)


def test_an_error_is_best_when_lowest_and_rounding_decides_nothing():
    values = {"none": np.nan, "raw": 2.0, "center": 2.0 - 1e-9, "ulen": 3.0}
    choice = choose({k: Estimate(v, direction=-1) for k, v in values.items()}, usual="ulen")
    assert (choice.best, choice.tried, choice.gain["value"]) == ("raw", 3, 1)
    assert not choice.is_better  # Without draws, nothing can be told.
    with pytest.raises(ppce.InputError):
        choose({"none": Estimate(np.nan)}, usual="none")


def test_probe_says_which_layers_tie_and_when_groups_are_too_few():
    rng = np.random.default_rng(0)
    y, X = np.arange(1000) % 2, rng.normal(size=(1000, 4, 5))
    X[:, 1:3, 0] += 4 * y[:, None]
    choice = ppce.probe(ppce.States.of(X), y, methods="raw").attrs["choice"]
    assert {setting.layer for setting in choice.tied} == {1, 2}
    assert choice.is_better

    results = ppce.probe(ppce.States.of(X), y, methods="raw", groups=np.arange(1000) // 50)
    assert results["ci_low"].isna().all()
    assert "too few" in results.attrs["choice"].verdict()

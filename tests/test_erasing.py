"""Notebook 20's eraser, and its test against the controls."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.notebook_code import definitions

notebook = definitions("20_interventions")


def words_of(rng, *, by_text):
    sentence = np.arange(200).repeat(5)
    labels = rng.choice(["a", "b"], 200)[sentence] if by_text else rng.choice(["a", "b"], 1000)
    return pd.DataFrame({"sentence": sentence, "label": labels, "masked": False})


def is_found(rng, effect, *, by_text):
    """A made-up model whose loss rises with any change to a few of its neurons."""
    words, weights = words_of(rng, by_text=by_text), np.exp(-np.arange(16) / 2)
    X = rng.normal(size=(1000, 16)) + rng.normal(size=(200, 16))[words["sentence"]]
    X[:, 0] += effect * (words["label"] == "a")
    eraser = notebook.Eraser(X[:700], words["masked"][:700].to_numpy())
    leace = eraser.leace(words["label"][:700])
    controls = [eraser.control(notebook.shuffled(words[:700], rng), leace) for _ in range(10)]
    rise, *others = (
        (change(X[700:]) ** 2 @ weights).reshape(-1, 5).sum(axis=1) for change in [leace, *controls]
    )
    found = {"rise": rise, "controls": np.array(others), "pieces": np.full(60, 5)}
    return notebook.beyond_control(found)["p"] < 0.05


@pytest.mark.parametrize("by_text", [False, True])
def test_erasing_random_labels_is_seldom_a_finding_and_erasing_used_ones_is(by_text):
    def count(effect, trials):
        rngs = (np.random.default_rng([20, n]) for n in range(trials))
        return sum(is_found(rng, effect, by_text=by_text) for rng in rngs)

    assert count(0, 100) <= stats.binom.ppf(0.975, 100, 0.05)
    assert count(3, 10) >= 9


def test_whole_texts_swap_their_labels():
    words = words_of(np.random.default_rng(0), by_text=True)
    labels = notebook.shuffled(words, np.random.default_rng(1))
    assert labels.groupby(words["sentence"]).nunique().max() == 1
    assert sorted(labels) == sorted(words["label"])
    assert 0.3 < (labels == words["label"]).mean() < 0.7

"""Probes and scores for a user's task, against scikit-learn and planted data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler

from ppce.cache import fingerprint
from ppce.data.formats.span_tags import spans_of
from ppce.data.labelled import LabelledData
from ppce.embeddings.states.probe_input import Features
from ppce.embeddings.states.states import States
from ppce.evaluation.task_scores import TaskScorer, metrics_of
from ppce.postprocess.methods import named_methods
from ppce.postprocess.transformer import make_transformer
from ppce.probes.layerwise.fits import Fits
from ppce.probes.layerwise.solvers import logistic_path, ridge_path

RNG = np.random.default_rng(0)
CLASSES = RNG.integers(3, size=900)
STATES = RNG.normal(size=(900, 12)).astype(np.float32)
STATES[np.arange(900), CLASSES] += 3
ROGUE = STATES * np.float32([1] * 11 + [3000]) + 50


def task(labels):
    labels = np.asarray(labels)
    labels = labels if labels.dtype.kind == "f" else labels.astype(str).astype(object)
    split = np.repeat(["train", "dev", "test"], len(labels) // 3)
    return LabelledData("toy", "text", [[str(n)] for n in range(len(labels))], labels, split)


@pytest.mark.parametrize("X", [STATES, ROGUE])
def test_the_paths_equal_scikit_learns_solutions(X):
    exact = X.astype(float)
    for model in logistic_path(X, CLASSES, [1, 0.01]):
        peer = LogisticRegression(
            C=1 / (model.penalty * len(X)), solver="newton-cholesky", tol=1e-9
        )
        np.testing.assert_allclose(model.weights.T, peer.fit(exact, CLASSES).coef_, atol=0.01)
    y = exact[:, 0] + RNG.normal(size=900)
    for model in ridge_path(X, y):
        peer = Ridge(model.penalty * len(X)).fit(exact, y)
        np.testing.assert_allclose(model.predict(X), peer.predict(exact), atol=1e-3)


def fit_on_train(states, data, method, probe, metric):
    fits = Fits(states, data, method, probe)
    return fits.on_train(fits.tuned(metric)[0])


def guesses(fit, rows):
    return fit.guess(fit.features(rows))


def accuracy(states, data, **options):
    options = {"method": "raw", "probe": "linear", "metric": "accuracy"} | options
    test = TaskScorer(data, "test")
    return test.score(
        options["metric"], guesses(fit_on_train(states, data, **options), states[test.rows])
    )


@pytest.mark.parametrize("probe", ["linear", "knn", LogisticRegression()])
def test_a_probe_finds_planted_labels_and_not_shuffled_ones(probe):
    assert accuracy(STATES, task(CLASSES), probe=probe) > 0.9
    assert accuracy(STATES, task(RNG.permutation(CLASSES)), probe=probe) < 0.42


def test_scale_alone_favours_no_method():
    scores = {accuracy(STATES * scale, task(CLASSES)) for scale in np.float32([1e-3, 1, 1e3])}
    assert len(scores) == 1
    assert accuracy(ROGUE, task(CLASSES)) == pytest.approx(scores.pop(), abs=0.02)
    assert accuracy(ROGUE, task(2.0 * STATES[:, 0]), metric="r2") > 0.999


def test_nothing_is_learnt_from_test_and_the_states_stay_as_they_are():
    states, labels = STATES.copy(), CLASSES.copy()
    states[600:], labels[600:] = np.nan, 0
    options = {"method": StandardScaler(copy=False), "probe": "linear", "metric": "accuracy"}
    blind, seeing = (
        fit_on_train(x, task(y), **options) for x, y in [(states, labels), (STATES, CLASSES)]
    )
    np.testing.assert_array_equal(guesses(blind, states[:600]), guesses(seeing, states[:600]))
    np.testing.assert_allclose(blind.transform.mean_, STATES[:300].mean(axis=0), atol=1e-6)
    np.testing.assert_array_equal(states[:600], STATES[:600])


def test_an_own_probe_sees_the_labels_as_written():
    for labels, favoured in [(CLASSES + 1, 1), (np.array(["z", "y", "x"])[CLASSES], "z")]:
        data, probe = task(labels), LogisticRegression(C=1e-4, class_weight={favoured: 100})
        trial = fit_on_train(STATES, data, method="raw", probe=probe, metric="accuracy")
        assert {data.classes[guess] for guess in guesses(trial, STATES)} == {str(favoured)}
    assert accuracy(STATES, task(CLASSES), method=KBinsDiscretizer(3)) > 0.8


def test_an_own_method_is_known_by_the_values_that_it_closes_over():
    def key(limit):
        clipped = FunctionTransformer(lambda X: X.clip(max=limit))
        return fingerprint(Features(States.of(STATES[:, None]), clipped, train=np.arange(9)))

    assert key(99) == key(99) != key(STATES.max() - 1e-3)


def test_own_estimators_are_checked_seeded_and_named_alike_in_every_run():
    with pytest.raises(ValueError, match="Use a classifier"):
        accuracy(STATES, task(CLASSES), probe=LinearRegression())
    with pytest.raises(ValueError, match="name of a built-in method"):
        named_methods({"ZScore": PCA()})
    with pytest.raises(ValueError, match="an object with fit and transform"):
        named_methods([PCA])
    assert make_transformer(PCA()).random_state == 0
    assert list(named_methods(FunctionTransformer(task))) == ["FunctionTransformer(func=task)"]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=4, max_size=30))
def test_scores_equal_scikit_learns(pairs):
    gold, guessed = np.array(pairs).T
    labels = np.r_[np.arange(2 * len(gold)) % 4, gold]  # Class 4 is not in training.
    classes, numbers = TaskScorer(task(labels), "test"), TaskScorer(task(labels * 1.0), "test")
    assert classes.score("accuracy", guessed) == pytest.approx(
        metrics.accuracy_score(gold, guessed)
    )
    macro = metrics.f1_score(gold, guessed, average="macro")
    assert classes.score("macro_f1", guessed) == pytest.approx(macro)
    assert numbers.score("rmse", guessed) == pytest.approx(
        metrics.root_mean_squared_error(gold, guessed)
    )
    if np.ptp(gold):
        assert numbers.score("r2", guessed) == pytest.approx(metrics.r2_score(gold, guessed))


def test_spans_and_their_f1():
    tags = ["B-A", "I-A", "B-A", "I-B", "O", "I-A", "I-A", "S-A", "B-A", "E-A", "I-A"]
    sentence = np.array([0] * 6 + [1] * 5)
    ends = [(0, 2), (2, 3), (3, 4), (5, 6), (6, 7), (7, 8), (8, 10), (10, 11)]
    assert [span[:2] for span in spans_of(tags, sentence)] == ends
    assert list(spans_of(["B", "M", "E", "S", "b_x", "I_X"], np.zeros(6))) == [
        (0, 3, ""),
        (3, 4, ""),
        (4, 6, "x"),
    ]

    gold = np.array(["B-A", "I-A", "O", "B-A"] * 2, dtype=object)
    data = LabelledData(
        "toy", "word", [list("abcd"), list("efgh")], gold, np.array(["train", "test"])
    )
    assert (data.classes, metrics_of(data)[0]) == (["B-A", "I-A", "O"], "f1")
    # One of three guesses is right, and finds one of two spans.
    assert TaskScorer(data, "test").score("f1", np.array([0, 0, 2, 0])) == pytest.approx(0.4)


def test_a_gain_has_the_textbook_interval_and_p():
    scorer, gold = TaskScorer(task(np.arange(1200) % 2), "test"), np.arange(400) % 2
    own, other = gold.copy(), gold.copy()
    own[:2], other[2:12] = 1 - own[:2], 1 - other[2:12]
    gain = scorer.gain("accuracy", own, other)
    assert gain["value"] == pytest.approx(8 / 400)
    assert gain["p"] == pytest.approx(2 * (1 + 12 + 66) / 2**12)
    assert gain["ci_high"] - gain["ci_low"] == pytest.approx(2 * 1.96 * 12**0.5 / 400, rel=0.12)
    numbers = TaskScorer(task(np.arange(1200.0) % 2), "test")
    assert numbers.gain("rmse", gold + 1.0, gold + 3.0)["value"] == pytest.approx(2)

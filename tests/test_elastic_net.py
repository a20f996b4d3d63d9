import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import linear_model

from ppce.probes.neurons import elastic_net
from ppce.probes.neurons.elastic_net import ElasticNet


def problem(classes, *, rows=300, width=20, seed=0):
    """Correlated neurons that are not centred. With one class, the targets are numbers."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    signal = X[:, :classes] - X[:, -1:] + rng.normal(size=(rows, classes))
    X = (X * rng.uniform(0.5, 2, width) + rng.normal(size=width)).astype(np.float32)
    return X, signal[:, 0] + 3 if classes == 1 else signal.argmax(axis=1)


def solved(X, y, *, l1=0.01, l2=0.02, tolerance=1e-3):
    net = ElasticNet(lambda rows: X[rows], y, np.arange(len(y)))
    assert net.solve(l1=l1, l2=l2, tolerance=tolerance) <= tolerance
    return net.weights_and_bias


def test_numbers_agree_with_scikit_learn():
    X, y = problem(1)
    weights, bias = solved(X, y, l1=0.05, l2=0.1, tolerance=1e-4)
    theirs = linear_model.ElasticNet(alpha=0.15, l1_ratio=1 / 3, tol=1e-10).fit(X.astype(float), y)
    np.testing.assert_allclose(weights[0], theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(bias, theirs.intercept_, atol=1e-4)
    np.testing.assert_array_equal(weights[0] == 0, theirs.coef_ == 0)
    assert 0 < np.count_nonzero(weights) < weights.size


def test_classes_agree_with_scikit_learn():
    X, y = problem(3)
    weights, bias = solved(X, y, tolerance=1e-4)
    theirs = linear_model.LogisticRegression(
        solver="saga", C=1 / (0.03 * len(y)), l1_ratio=1 / 3, tol=1e-8, max_iter=10_000
    )
    if theirs.get_params().get("penalty") == "l2":  # Before version 1.8, l1_ratio needs this too.
        theirs.set_params(penalty="elasticnet")
    theirs.fit(X.astype(float), y)
    np.testing.assert_allclose(weights, theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(softmax(X @ weights.T + bias, 1), theirs.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(weights == 0, theirs.coef_ == 0)
    assert 0 < np.count_nonzero(weights) < weights.size


@settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    classes=st.sampled_from([1, 2, 4]),
    rows=st.sampled_from([40, 400]),
    width=st.sampled_from([6, 90]),
    l1=st.sampled_from([10, 0.03, 1e-3]),
    rogue=st.sampled_from([1, 1000]),
    seed=st.integers(0, 100),
)
def test_the_answer_meets_the_conditions_for_a_minimum(classes, rows, width, l1, rogue, seed):
    X, y = problem(classes, rows=rows, width=width, seed=seed)
    X[:, 0] *= rogue
    X[:, 4], X[:, 3] = 7, X[:, 1]  # A constant neuron and a copy.
    weights, bias = solved(X, y, l1=l1, l2=l1, tolerance=0.01)
    outputs = X.astype(float) @ weights.T + bias
    errors = outputs - y[:, None] if classes == 1 else softmax(outputs, 1) - np.eye(classes)[y]
    slopes = (errors.T @ (X - X.mean(axis=0, dtype=float)) / rows + l1 * weights) / l1
    nearest = np.where(weights == 0, slopes.clip(-1, 1), -np.sign(weights))
    assert (np.abs(slopes - nearest) <= 0.011 * X.std(axis=0) / np.median(X.std(axis=0)) * 2).all()
    assert np.abs(errors.mean(axis=0)).max() <= 0.011 * l1
    assert not weights[:, 4].any()


@pytest.mark.parametrize("classes", [1, 3])
def test_streaming_with_a_small_sample_reaches_the_same_minimum(classes, monkeypatch):
    X, y = problem(classes, rows=1500)
    expected = solved(X, y)[0]
    read = []

    class Streamed:
        def __getitem__(self, rows):
            read.append(len(rows))
            return X[rows]

    monkeypatch.setattr("ppce.embeddings.states.probe_input._MAX_BYTES_HELD", 0)
    monkeypatch.setattr(elastic_net, "_FIRST_SAMPLE", 30)
    monkeypatch.setattr(elastic_net, "_FIRST_WEIGHTS", 2)
    np.testing.assert_allclose(solved(Streamed(), y)[0], expected, atol=1e-3)
    assert max(read) <= 1024


def test_it_converges_where_some_neurons_are_huge_in_the_same_rows(monkeypatch):
    """As GPT-2's are at each sentence's first word."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    y = (X[:, :4] @ [1, -1, 1, -1] + rng.normal(size=300) > 0).astype(int)
    X[::10, :4] += 3000
    monkeypatch.setattr(elastic_net, "_MAX_STEPS", 40)
    weights, _ = solved(X.astype(np.float32), y, l1=1e-3, l2=1e-3, tolerance=0.01)
    assert np.sign(weights[1, :4] - weights[0, :4]).tolist() == [1, -1, 1, -1]

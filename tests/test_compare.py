"""CKA and the scores that need no labels, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy, ortho_group, zscore

import ppce
from tests import tiny

SHAPES = st.tuples(st.integers(5, 30), st.integers(2, 40), st.integers(0, 99))


def slow_cka(X, Y):
    """By the unbiased Hilbert-Schmidt criterion of Song et al., on the uncentred kernels."""

    def hsic(K, L):
        n = len(K)
        totals = K.sum() * L.sum() / ((n - 1) * (n - 2))
        return np.trace(K @ L) + totals - 2 / (n - 2) * (K @ L).sum()

    K, L = (Z @ Z.T - np.diag(np.diag(Z @ Z.T)) for Z in (X.astype(float), Y.astype(float)))
    return hsic(K, L) / np.sqrt(hsic(K, K) * hsic(L, L))


@given(SHAPES)
def test_cka_is_1_for_a_rotated_copy_and_follows_its_definition(shape):
    rows, dim, seed = shape
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(rows, dim)), rng.normal(size=(rows, dim))
    rotated = 1000 * X @ ortho_group.rvs(dim, random_state=seed) + 7
    table = ppce.compare(ppce.States.of({3: X}), ppce.States.of({2: rotated, 5: Y}))
    assert table.loc[3, 2] == pytest.approx(1, abs=1e-4)
    assert table.loc[3, 5] == pytest.approx(slow_cka(X, Y), abs=1e-4)


def test_two_models_are_compared_after_a_method_and_by_layer_number(tiny_model):
    texts = tiny.sentences(30)
    a, b = (
        ppce.states(tiny_model("bert"), texts, layers=[1, 3]),
        ppce.states(tiny_model("gpt2"), texts),
    )
    table = ppce.compare(a, b, method="zscore")
    assert (list(table.index), list(table.columns)) == ([1, 3], [0, 1, 2, 3])
    expected = slow_cka(zscore(a.vectors(layer=3)), zscore(b.vectors(layer=1)))
    assert table.loc[3, 1] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ppce.InputError, match="same texts"):
        ppce.compare(a, ppce.states(tiny_model("gpt2"), texts[::-1]))


def test_a_layer_without_a_shape_has_no_cka():
    states = ppce.States.of({0: np.full((9, 9), 0.1), 1: np.eye(9), 2: np.tri(9)})
    table = ppce.compare(states, states)
    assert table.notna().to_numpy().sum() == 1
    assert table.loc[2, 2] == pytest.approx(1)


@given(SHAPES)
def test_the_label_free_scores_follow_from_singular_values(shape):
    X = np.random.default_rng(shape[2]).normal(size=shape[:2]).astype(np.float32)
    centred = X - X.mean(axis=0, dtype=float)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    found = ppce.geometry(ppce.States.of(X), methods="raw").set_index("metric")["value"]
    assert found["matrix_entropy"] == pytest.approx(entropy(np.linalg.svd(unit)[1] ** 2), abs=1e-4)
    assert found["effective_rank"] == pytest.approx(
        np.exp(entropy(np.linalg.svd(centred)[1])), rel=1e-4
    )


def test_models_of_different_depths_line_up_and_differ_in_colour():
    rows = [
        {"model": f"m{depth}", "layer": layer, "method": method, "value": layer}
        for depth in (2, 4)
        for layer in range(depth + 1)
        for method in ("raw", "zscore")
    ]
    figure = ppce.plot(ppce.results_table(rows), panels="method", relative_depth=True)
    shallow, deep = figure.axes[1].lines
    assert list(shallow.get_xdata()) == [0, 0.5, 1]
    assert list(deep.get_xdata()) == [0, 0.25, 0.5, 0.75, 1]
    assert shallow.get_color() != deep.get_color()


@pytest.mark.parametrize("method", ["raw", "zscore"])
@pytest.mark.parametrize(("rows", "dim"), [(800, 768), (100, 4096)])
def test_independent_noise_has_a_cka_of_0(rows, dim, method):
    first, second = map(ppce.States.of, np.random.default_rng(0).normal(size=(2, rows, dim)))
    assert abs(ppce.compare(first, second, method=method).loc[0, 0]) < 4 / rows

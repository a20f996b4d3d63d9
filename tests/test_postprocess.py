import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize
from sklearn.utils.estimator_checks import check_estimator

import ppce
from ppce.postprocess.methods import method_name
from ppce.postprocess.moments import Moments


def cloud(seed=0, rows=200, dim=12):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, dim)) @ rng.normal(size=(dim, dim)) + rng.normal(0, 5, dim)


def the_obvious_way(method, X):
    for step in method.split("+"):
        name, _, k = step.partition(":")
        centred = X - X.mean(axis=0)
        if name.startswith("abtt"):
            top = PCA(int(k or max(1, X.shape[1] // 100)), svd_solver="full").fit(X).components_
            X = centred - (X if name == "abtt-literal" else centred) @ top.T @ top
        elif name == "whiten":
            _, spread, directions = np.linalg.svd(centred / np.sqrt(len(X)), full_matrices=False)
            real = spread > 1e-5 * spread[0]
            X = centred @ (directions[real].T / spread[real]) @ directions[real]
        else:
            X = {
                "raw": X,
                "center": centred,
                "zscore": StandardScaler().fit_transform(X),
                "minmax": MinMaxScaler().fit_transform(X),
                "ulen": normalize(X),
            }[name]
    return X


STEPS = ["raw", "zscore", "minmax", "ulen", "abtt", "abtt:3", "abtt-literal", "center"]


@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3), st.booleans(), st.integers(0, 99))
def test_any_chain_equals_scikit_learn(steps, whiten, seed):
    method, X = "+".join(steps + ["whiten"] * whiten), cloud(seed)
    result = ppce.postprocessor(method).fit_transform(X)
    np.testing.assert_allclose(result, the_obvious_way(method, X), atol=1e-6)


def test_whitening_is_zca():
    X = cloud()
    expected = (X - X.mean(axis=0)) @ np.linalg.inv(sqrtm(np.cov(X.T, bias=True)))
    np.testing.assert_allclose(ppce.postprocessor("whiten").fit_transform(X), expected, atol=1e-7)


def test_abtt_removes_one_component_per_hundred_dimensions():
    result = ppce.postprocessor("abtt").fit_transform(cloud(rows=500, dim=210))
    assert np.linalg.matrix_rank(result, tol=1e-6) == 208


@given(st.lists(st.integers(1, 199), max_size=5, unique=True))
def test_merged_moments_equal_those_of_the_whole(cuts):
    X = cloud() + 1e8
    first, *rest = map(Moments.of, np.split(X, sorted(cuts)))
    merged = sum(rest, first)
    np.testing.assert_allclose(merged.scatter / len(X), np.cov(X.T, bias=True), atol=1e-6)
    np.testing.assert_array_equal([merged.minimum, merged.maximum], [X.min(axis=0), X.max(axis=0)])


def test_partial_fit_equals_fit_or_is_refused():
    X = cloud()
    streamed = ppce.postprocessor("abtt+zscore").partial_fit(X[:70]).partial_fit(X[70:])
    np.testing.assert_allclose(streamed.transform(X), the_obvious_way("abtt+zscore", X), atol=1e-9)
    with pytest.raises(ValueError, match="Call fit"):
        ppce.postprocessor("ulen+zscore").partial_fit(X).partial_fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e6 + 0.1])
@pytest.mark.parametrize(
    "method",
    ["zscore", "minmax", "center+zscore", "abtt+zscore", "abtt+minmax", "whiten+zscore"],
)
def test_a_constant_column_becomes_zeros(method, constant, dtype):
    X = cloud(rows=1000).astype(dtype)
    X[:, 3] = constant
    result = ppce.postprocessor(method).fit_transform(X)
    assert not result[:, 3].any()
    assert np.delete(result, 3, axis=1).std(axis=0).min() > 0.05


@pytest.mark.parametrize("method", ["zscore", "abtt+zscore"])
def test_a_column_on_a_small_scale_is_not_taken_for_constant(method):
    X = np.random.default_rng(0).normal(size=(500, 6)) * [100, 1, 1, 1, 1, 1e-7]
    assert ppce.postprocessor(method).fit_transform(X)[:, 5].std() == pytest.approx(1)


def test_whitening_too_few_points_is_finite():
    with pytest.warns(UserWarning, match="only 10 vectors"):
        result = ppce.postprocessor("whiten").fit_transform(cloud(rows=10, dim=32))
    spectrum = np.linalg.eigvalsh(np.cov(result.T, bias=True))
    np.testing.assert_allclose(spectrum, [0] * 23 + [1] * 9, atol=1e-8)


@pytest.mark.parametrize(
    ("method", "enough"), [("whiten", 96), ("abtt+ulen+whiten", 96), ("zscore", 10), ("minmax", 10)]
)
def test_too_few_rows_for_the_width_are_warned_of_with_the_remedy(method, enough, recwarn):
    X = cloud(rows=enough, dim=32)
    ppce.postprocessor(method).fit_transform(X)
    assert not recwarn
    ppce.postprocessor(method).fit_transform(X[1:])
    (warning,) = recwarn
    assert f"only {enough - 1} vectors of 32 dimensions" in str(warning.message)
    assert f"Fit it on at least {enough} vectors" in str(warning.message)


def test_a_streamed_fit_is_judged_by_all_its_rows_when_it_is_used(recwarn):
    X, streamed = cloud(rows=100, dim=32), ppce.postprocessor("whiten")
    streamed.partial_fit(X[:30]).partial_fit(X[30:60])
    assert not recwarn
    with pytest.warns(UserWarning, match="only 60 vectors"):
        streamed.transform(X)
    streamed.partial_fit(X[60:]).transform(X)
    assert not recwarn


def test_whitening_too_few_occurrences_of_words_is_warned_of(encoder, corpus):
    few = ppce.extract(encoder, ppce.sample_contexts(corpus, ["cat", "dog"], max_contexts=10))
    with pytest.warns(UserWarning, match="whiten is fitted on only 20 vectors of 16 dimensions"):
        few.vectors(layer=1, method="whiten")


def test_huge_half_precision_values_do_not_overflow():
    X = (cloud() * 300).astype(np.float16)
    np.testing.assert_allclose(ppce.postprocessor("zscore").fit_transform(X).std(axis=0), 1)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("z-score", "Did you mean 'zscore'"),
        ("abtt:0", "abtt:3"),
        ("zscore:2", "abtt:3"),
        ("zscore+", "Unknown method"),
        ("whiten+abtt", "Put abtt first"),
        ("whiten+center+abtt-literal", "Put abtt-literal first"),
        ("abtt:10", "rank 9"),
    ],
)
def test_bad_methods_name_the_fix(method, message):
    with pytest.raises(ValueError, match=message):
        ppce.postprocessor(method).fit(cloud(rows=10))


def test_names_have_one_spelling():
    assert method_name(" ABTT:3 + raw+ZScore") == "abtt:3+zscore"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_transformer():
    check_estimator(ppce.postprocessor("zscore"))
    assert clone(ppce.postprocessor("abtt:2")).method == "abtt:2"


@pytest.mark.parametrize("method", ["raw", "abtt+ulen+minmax", "whiten"])
def test_a_saved_transform_gives_the_same_numbers(method, tmp_path):
    step = ppce.postprocessor(method).fit(cloud())
    step.save(tmp_path / "step.safetensors")
    loaded = ppce.load(tmp_path / "step.safetensors")
    np.testing.assert_allclose(loaded.transform(cloud(1)), step.transform(cloud(1)), atol=1e-11)

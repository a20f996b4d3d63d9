import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.spatial.distance import pdist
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
            share = max(0, X.shape[1] - len(X) / 10) / (X.shape[1] + len(X))
            typical = np.median(X.var(axis=0)) * np.eye(X.shape[1])
            values, vectors = np.linalg.eigh((1 - share) * np.cov(X.T, bias=True) + share * typical)
            real = values > 1e-10 * values.max()
            X = centred @ (vectors[:, real] / np.sqrt(values[real])) @ vectors[:, real].T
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


@pytest.mark.parametrize("rows", [1000, 30])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e6 + 0.1])
@pytest.mark.parametrize(
    "method",
    ["zscore", "minmax", "center+zscore", "abtt+zscore", "abtt+minmax", "whiten+zscore"],
)
def test_a_constant_column_becomes_zeros(method, constant, dtype, rows):
    X = cloud(rows=rows).astype(dtype)
    X[:, 3] = constant
    result = ppce.postprocessor(method).fit_transform(X)
    assert not result[:, 3].any()
    assert np.delete(result, 3, axis=1).std(axis=0).min() > 0.05


@pytest.mark.parametrize("method", ["zscore", "abtt+zscore"])
def test_a_column_on_a_small_scale_is_not_taken_for_constant(method):
    X = np.random.default_rng(0).normal(size=(500, 6)) * [100, 1, 1, 1, 1, 1e-7]
    assert ppce.postprocessor(method).fit_transform(X)[:, 5].std() == pytest.approx(1)


@given(st.integers(2, 130), st.integers(0, 99))
def test_whitening_few_rows_shrinks_their_covariance(rows, seed):
    X = cloud(seed, rows)
    streamed = ppce.postprocessor("whiten").partial_fit(X[:1]).partial_fit(X[1:])
    for step in (ppce.postprocessor("whiten").fit(X), streamed):
        np.testing.assert_allclose(step.transform(X), the_obvious_way("whiten", X), atol=1e-6)


@pytest.mark.parametrize("loudness", [1, 100])
@pytest.mark.parametrize(("method", "rows"), [("whiten", 30), ("whiten", 62), ("whiten:56", 60)])
def test_whitening_few_rows_keeps_the_cosines_of_new_ones(method, rows, loudness):
    rng = np.random.default_rng(0)
    white = rng.normal(size=(rows + 300, 64))
    X = white * np.r_[loudness, rng.uniform(1, 2, 63)]
    found = ppce.postprocessor(method).fit(X[:rows]).transform(X[rows:])
    ours, true = (pdist(one, "cosine") for one in (found, white[rows:]))
    assert np.corrcoef(ours, true)[0, 1] > 0.75


@pytest.mark.parametrize("method", ["zscore", "minmax"])
def test_a_spread_from_a_handful_of_rows_is_applied_to_them_alone(method):
    X = cloud(rows=20, dim=32)
    streamed = ppce.postprocessor(method).partial_fit(X[:9])
    np.testing.assert_allclose(streamed.transform(X[:9]), the_obvious_way(method, X[:9]), atol=1e-9)
    with pytest.raises(ppce.InputError, match="only 9 vectors"):
        streamed.transform(X)
    assert streamed.partial_fit(X[9:10]).transform(X).shape == X.shape


def test_directions_that_repeated_rows_lack_become_zeros():
    X = np.tile(cloud(rows=3), (20, 1))
    found = ppce.postprocessor("pca:5").fit_transform(X)
    np.testing.assert_allclose(found[:, :2], PCA(2).fit_transform(X), atol=1e-9)
    assert not found[:, 2:].any()
    assert not ppce.postprocessor("abtt:3").fit_transform(X).any()
    assert not ppce.postprocessor("abtt:12").fit_transform(cloud()).any()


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


def test_a_saved_file_names_no_folder_of_this_machine(embeddings, tiny_model, tmp_path):
    step = embeddings.postprocessor(layer=1, method="zscore")
    step.save(tmp_path / "step.safetensors", source={"data": tmp_path / "mine.csv"})
    embeddings.save(tmp_path / "words.safetensors")
    for name in ("step", "words"):
        assert str(tmp_path.parent).encode() not in (tmp_path / f"{name}.safetensors").read_bytes()
    assert (
        ppce.load(tmp_path / "step.safetensors").source_["model"].endswith(tiny_model("bert").name)
    )
    assert ppce.load(tmp_path / "words.safetensors").extended(embeddings).words == embeddings.words

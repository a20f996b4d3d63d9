"""pca:k, whiten:k and partial whitening."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import ppce
from ppce.postprocess.methods import method_name
from ppce.support import storage


def correlated(seed=0, rows=200, dim=10):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, dim)) @ rng.normal(size=(dim, dim)) + rng.normal(size=dim)


@given(seed=st.integers(0, 100), k=st.integers(1, 10), whiten=st.booleans())
def test_the_components_are_scikit_learns(seed, k, whiten):
    X, new = correlated(seed), correlated(seed + 1)
    theirs = PCA(k, whiten=whiten, svd_solver="full").fit(X).transform(new)
    ours = ppce.postprocessor(f"{'whiten' if whiten else 'pca'}:{k}").fit(X)
    population = np.sqrt(200 / 199) if whiten else 1
    np.testing.assert_allclose(ours.transform(new), theirs * population, rtol=1e-6, atol=1e-6)
    assert len(ours.get_feature_names_out()) == k


@pytest.mark.parametrize("strength", [0.25, 0.5, 1])
def test_partial_whitening_is_a_power_of_the_covariance(strength):
    X = correlated()
    power = fractional_matrix_power(np.cov(X.T, bias=True), -strength / 2)
    found = ppce.postprocessor(f"whiten@{strength}").fit_transform(X)
    np.testing.assert_allclose(found, (X - X.mean(axis=0)) @ power, atol=1e-6)


def test_a_chain_goes_on_in_the_smaller_space_and_is_saved(tmp_path):
    X = correlated()
    step = ppce.postprocessor("zscore+pca:4+zscore").fit(X)
    expected = StandardScaler().fit_transform(
        PCA(4).fit_transform(StandardScaler().fit_transform(X))
    )
    step.save(tmp_path / "a.safetensors")
    np.testing.assert_allclose(
        ppce.load(tmp_path / "a.safetensors").transform(X), expected, atol=1e-6
    )
    ppce.postprocessor("whiten@0.5").fit(X).save(tmp_path / "b.safetensors")
    versions = [storage.read(tmp_path / f"{n}.safetensors")[0]["format_version"] for n in "ab"]
    assert versions == [2, 1]


def test_word_vectors_can_be_reduced(embeddings):
    step = embeddings.postprocessor(layer=2, method="pca:3")
    found = embeddings.vectors(layer=2, method="pca:3")
    assert found.shape == (len(embeddings.words), 3)
    np.testing.assert_allclose(found, step.transform(embeddings.vectors(layer=2)), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "message"),
    [("pca", "needs one"), ("pca:11", "rank 10"), ("whiten@2", "up to 1"),
     ("pca@0.5:3", "only whiten"), ("whiten+pca:3", "no top ones")],
)  # fmt: skip
def test_a_bad_method_is_named(method, message):
    with pytest.raises(ppce.InputError, match=message):
        ppce.postprocessor(method).fit(correlated())


def test_each_method_has_one_spelling():
    assert [method_name(m) for m in (" Whiten@.50:08", "whiten@1")] == ["whiten@0.5:8", "whiten"]

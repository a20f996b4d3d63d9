import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize, scale

import ppce
from ppce.evaluation import geometry
from tests.test_postprocess import cloud


@given(st.lists(st.integers(0, 6), min_size=2, max_size=30).filter(lambda g: len(set(g)) > 1))
def test_anisotropy_is_the_mean_cosine_across_sentences(sentences):
    X, groups = cloud(rows=len(sentences)), np.array(sentences)
    cosines = cosine_similarity(X)
    assert geometry.anisotropy(X, groups) == pytest.approx(
        cosines[groups[:, None] != groups].mean()
    )
    assert geometry.anisotropy(X) == pytest.approx(cosines[np.triu_indices(len(X), 1)].mean())


def test_a_rogue_dimension_holds_the_anisotropy():
    X = np.random.default_rng(0).normal(size=(5000, 100)) + 10 * np.eye(100)[7]
    np.testing.assert_allclose(geometry.cosine_by_dimension(X), np.eye(100)[7] / 2, atol=0.01)


@pytest.mark.parametrize("used", [1, 4, 10])
def test_isoscore_counts_the_directions_in_use(used):
    axes = np.linalg.qr(cloud(dim=10)[:10])[0][:used]
    assert geometry.isoscore(np.vstack([axes, -axes]) + 3) == pytest.approx((used - 1) / 9)


def test_variance_and_its_shares():
    X = cloud()
    assert geometry.variance(X) == pytest.approx(X.var(axis=0).mean())
    np.testing.assert_allclose(geometry.variance_shares(X), PCA().fit(X).explained_variance_ratio_)


def test_self_similarity_follows_from_the_mean_unit_vector():
    X = cloud(rows=9)
    means = np.stack([normalize(X).mean(axis=0), normalize(X)[0]])
    expected = [cosine_similarity(X)[np.triu_indices(9, 1)].mean(), np.nan]
    np.testing.assert_allclose(geometry.self_similarity(means, np.array([9, 1])), expected)


def test_effective_rank_is_the_entropy_of_the_singular_values():
    X = cloud(rows=5).astype(np.float32)
    shares = PCA().fit(X.astype(float)).singular_values_[:4]
    shares /= shares.sum()
    assert geometry.effective_rank(X) == pytest.approx(np.exp(-shares @ np.log(shares)), rel=1e-5)


def test_the_table_measures_each_layer_after_each_method():
    X, sentence = cloud(rows=12), np.arange(12) // 3
    states = ppce.States.of({3: X, 7: 2 * X}, [list("abc")] * 4)
    table = ppce.geometry(states, methods=["raw", "zscore"])
    value = table.set_index(["layer", "method", "metric"])["value"]
    assert len(value) == 2 * 2 * 6
    assert value[7, "raw", "variance"] == pytest.approx(4 * X.var(axis=0).mean(), rel=1e-4)
    assert value[7, "zscore", "variance"] == pytest.approx(1)
    across = cosine_similarity(scale(X))[sentence[:, None] != sentence].mean()
    assert value[3, "zscore", "anisotropy"] == pytest.approx(across, abs=1e-4)
    with pytest.raises(ValueError, match="Did you mean 'isoscore'"):
        ppce.geometry(states, metrics="IsoScore")


def test_the_table_of_word_embeddings(embeddings):
    table = ppce.geometry(embeddings, methods="zscore", metrics="anisotropy", fit_on="words")
    cosines = cosine_similarity(scale(embeddings.vectors(layer=2).astype(float)))
    row = table.query("layer == 2").squeeze()
    assert row.value == pytest.approx(cosines[np.triu_indices(row.n, 1)].mean(), abs=1e-5)
    assert (row.task, row.seed) == ("word-geometry", 0)

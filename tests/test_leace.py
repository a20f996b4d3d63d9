"""LEACE, against concept-erasure and against what it promises."""

import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import ppce
from tests import tiny


def cloud(rows, dim, classes, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    X = (
        rng.normal(size=(rows, dim)) @ rng.normal(size=(dim, dim))
        + 3 * rng.normal(size=(classes, dim))[y]
    )
    return X + 5, y


@pytest.mark.parametrize("kind", ["classes", "numbers", "columns"])
def test_it_agrees_with_concept_erasure(kind):
    X, y = cloud(1200, 12, 3)
    columns = np.column_stack([y * 1.5, X[:, 0] ** 2])
    labels, Z = {
        "classes": (np.array(["a", "b", "c"])[y], np.eye(3)[y]),
        "numbers": (columns[:, 0], columns[:, 0]),
        "columns": (columns, columns),
    }[kind]
    # Its defaults shrink the covariance and bound the result's, which the paper's formula does not.
    exact = {"shrinkage": False, "constrain_cov_trace": False, "svd_tol": 1e-6}
    eraser = LeaceEraser.fit(torch.tensor(X), torch.tensor(Z), **exact)
    new = cloud(5, 12, 3, seed=1)[0]
    found = ppce.postprocessor("leace").fit(X, labels).transform(new)
    np.testing.assert_allclose(found, eraser(torch.tensor(new)), atol=1e-6)


@given(
    st.integers(1000, 1100),
    st.integers(2, 8),
    st.integers(2, 4),
    st.integers(0, 99),
    st.sampled_from(["leace", "zscore+leace", "leace+center"]),
)
def test_afterwards_every_class_has_the_same_mean(rows, dim, classes, seed, method):
    X, y = cloud(rows, dim, classes, seed)
    erased = ppce.postprocessor(method).fit_transform(X, y)
    means = [erased[y == one].mean(axis=0) for one in range(classes)]
    np.testing.assert_allclose(means, np.tile(erased.mean(axis=0), (classes, 1)), atol=1e-6)


def test_it_leaves_linear_probes_at_chance_and_is_saved_like_any_transform(tmp_path):
    X, y = cloud(2000, 10, 2)
    results = ppce.probe(ppce.States.of(X), y, methods=["raw", "leace"])
    scores = results.query("split == 'dev'").set_index("method")["value"]
    assert scores["raw"] > 0.95
    assert scores["leace"] == pytest.approx(0.5, abs=0.06)

    erased = ppce.States.of(X).vectors(method="leace", labels=y, fit_on=range(1000))
    assert LogisticRegression().fit(erased[:1000], y[:1000]).score(erased[1000:], y[1000:]) < 0.56
    ppce.postprocessor("leace").fit(X[:1000], y[:1000]).save(tmp_path / "leace.safetensors")
    np.testing.assert_allclose(
        ppce.load(tmp_path / "leace.safetensors").transform(X), erased, atol=1e-3
    )


def test_an_embedder_erases_the_labels_that_it_is_fitted_with(tiny_model):
    texts, y = tiny.sentences(240), np.arange(240) % 2
    vectors = ppce.Embedder(tiny_model("bert"), method="pca:4+leace").fit(texts, y).encode(texts)
    np.testing.assert_allclose(
        vectors[y == 0].mean(axis=0), vectors[y == 1].mean(axis=0), atol=1e-5
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "these vectors have none"),
        ([0, 1], "a label for each of the 40"),
        ([np.nan, *range(39)], "none missing"),
        (["a"] * 40, "nothing to erase"),
        (list(range(40)), "give them as floats"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ppce.InputError, match=message):
        ppce.postprocessor("leace").fit(cloud(40, 4, 2)[0], labels)


@pytest.mark.parametrize("method", ["leace", "zscore+leace"])
@pytest.mark.parametrize(
    "labels",
    [np.arange(300) % 2, np.arange(1000) % 2, np.arange(4000) % 20 == 0, np.linspace(0, 1, 1000)],
)
def test_rows_too_few_to_erase_the_label_from_new_ones_are_refused(labels, method):
    X = np.random.default_rng(0).normal(size=(len(labels), 384))
    with pytest.raises(ppce.InputError, match="pca:"):
        ppce.postprocessor(method).fit(X, labels)
    with pytest.raises(ppce.InputError, match="pca:"):
        ppce.States.of(X).vectors(method=method, labels=labels)


@pytest.mark.parametrize(("method", "rows"), [("leace", 3840), ("pca:10+leace", 600)])
def test_the_fewest_rows_that_are_taken_leave_little_in_new_ones(method, rows):
    X, y = cloud(rows + 40_000, 64, 2)
    with pytest.raises(ppce.InputError, match="readable"):
        ppce.postprocessor(method).fit(X[: rows - 2], y[: rows - 2])
    new = ppce.postprocessor(method).fit(X[:rows], y[:rows]).transform(X[rows:])
    probe = LinearDiscriminantAnalysis().fit(new[:20_000], y[rows:][:20_000])
    assert probe.score(new[20_000:], y[rows:][20_000:]) < 0.57


@pytest.mark.parametrize("scale", [1e-8, 1e-33])  # MiniLM has such neurons.
def test_a_very_quiet_neuron_is_erased_too(scale):
    y = np.arange(4000) % 2
    X = np.random.default_rng(0).normal(size=(4000, 8))
    X[:, 0] = scale * (X[:, 0] + 3 * y)
    rows = X.astype(np.float32)
    new = ppce.postprocessor("leace").fit(rows[:2000], y[:2000]).transform(rows[2000:])
    assert abs(np.corrcoef(new[:, 0] / scale, y[2000:])[0, 1]) < 0.1


def test_word_embeddings_have_no_labels(embeddings):
    with pytest.raises(ppce.InputError, match="these vectors have none"):
        embeddings.vectors(layer=1, method="leace")


@pytest.mark.parametrize("seed", range(3))
def test_a_difference_of_means_finds_nothing_in_the_rounding_that_is_left(seed):
    labels = np.arange(120) % 2
    vectors = np.random.default_rng(seed).normal(size=(120, 576)) + 5 + labels[:, None]
    options = {"methods": ["raw", "leace"], "probes": "mean-difference"}
    table = ppce.probe(ppce.States.of(vectors), labels, **options)
    assert table.query("split == 'dev'")["value"].tolist() == [1, 0.5]

"""Cross-validation and the probe that is taken away, against scikit-learn and the slow way."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import ppce
from ppce.data.labelled import LabelledData
from ppce.probes import with_folds
from ppce.probes.layerwise.folds import in_folds
from ppce.probes.layerwise.labels import labelled
from ppce.probes.layerwise.solvers import LOGISTIC_PENALTIES

RNG = np.random.default_rng(0)
Y = RNG.choice(["a", "b", "c"], 120)
# Two layers that are about equally good, so that the folds disagree on which is best.
X = RNG.normal(size=(120, 2, 8)).astype(np.float32) + 1.2 * (Y[:, None] == [*"abcdefgh"])[:, None]
X = (X * np.arange(1, 9) + 5).astype(np.float32)
TEXTS = [f"text {number}" for number in range(120)]
STATES = ppce.States.of(X, TEXTS)
FOLD = with_folds(labelled(STATES, Y)).fold


def value(results, query):
    return results.query(f"metric == 'accuracy' and {query}")["value"].item()


def test_the_scores_are_scikit_learns_nested_cross_validation():
    own = LogisticRegression(solver="newton-cholesky")
    layers = [FunctionTransformer(lambda rows, n=n: rows[:, n]) for n in (1, 0)]
    steps = [("layer", None), ("scale", StandardScaler()), ("probe", own)]
    right = 0
    for fold in range(5):
        inner = PredefinedSplit(FOLD[fold != FOLD])
        hits = lambda model, X, y: np.sum(model.predict(X) == y)  # noqa: E731
        search = GridSearchCV(Pipeline(steps), {"layer": layers}, cv=inner, scoring=hits)
        search.fit(X[fold != FOLD], Y[fold != FOLD])
        right += hits(search, X[fold == FOLD], Y[fold == FOLD])
    results = ppce.probe(STATES, Y, methods="zscore", probes={"own": own})
    assert value(results, "variant == ''") == pytest.approx(right / 120)
    folds = PredefinedSplit(FOLD)
    for layer in (0, 1):
        guesses = cross_val_predict(Pipeline(steps[1:]), X[:, layer], Y, cv=folds)
        assert value(results, f"split == 'dev' and layer == {layer}") == np.mean(guesses == Y)
    usual = cross_val_predict(own, X[:, 1], Y, cv=folds)
    assert value(results, "variant == 'raw-last-layer'") == np.mean(usual == Y)
    assert set(results["n"]) == {120}


def peer(rows, labels, multiple):
    penalty = multiple * np.median(rows.var(axis=0))
    model = LogisticRegression(C=1 / (penalty * len(rows)), solver="newton-cholesky", tol=1e-8)
    return model.fit(rows.astype(float), labels)


def test_the_least_log_loss_chooses_and_all_labels_are_then_fitted():
    held_out = {}
    for layer in (0, 1):
        for multiple in LOGISTIC_PENALTIES:
            chances = held_out[layer, multiple] = np.zeros((120, 3))
            for fold in range(5):
                model = peer(X[fold != FOLD, layer], Y[fold != FOLD], multiple)
                chances[fold == FOLD] = model.predict_proba(X[fold == FOLD, layer])
    layer, multiple = min(held_out, key=lambda key: log_loss(Y, held_out[key]))
    fitted, expected = ppce.fit_probe(STATES, Y, method="raw"), peer(X[:, layer], Y, multiple)
    assert ppce.probe(STATES, Y, methods="raw").attrs["choice"].best.layer == layer
    assert fitted.source["layer"] == layer
    np.testing.assert_allclose(fitted.coef_, expected.coef_, atol=0.003)
    chances = expected.predict_proba(X[:, layer])
    np.testing.assert_allclose(fitted.predict_proba(STATES), chances, atol=0.005)

    # Its own training texts are guessed without their fold, in whatever order they come.
    errors = fitted.errors(ppce.States.of(X[::-1], TEXTS[::-1]), Y[::-1])
    chances = pd.DataFrame(held_out[layer, multiple], TEXTS, list("abc"))
    wrong = chances[chances.idxmax(axis=1) != Y]
    assert list(errors) == ["text", "label", "guess", "probability"]
    assert errors.set_index("text")["guess"].to_dict() == wrong.idxmax(axis=1).to_dict()
    np.testing.assert_allclose(errors["probability"], sorted(wrong.max(axis=1))[::-1], atol=0.005)


@pytest.mark.parametrize(
    ("splits", "folds", "on_dev", "on_test", "fitted_on"),
    [
        (None, None, 120, 120, 120),
        (None, 0, 18, 18, 120),
        (["train"] * 120, None, 120, 120, 120),
        (["train"] * 90 + ["test"] * 30, None, 90, 30, 90),
        (["train"] * 90 + ["dev"] * 30, None, 90, 30, 120),
        (["train"] * 70 + ["dev"] * 20 + ["test"] * 30, None, 20, 30, 90),
        (["train"] * 70 + ["dev"] * 20 + ["test"] * 30, 3, 90, 30, 90),
    ],
)
def test_which_labels_serve_for_what(splits, folds, on_dev, on_test, fitted_on):
    states, options = STATES.only(1), {"splits": splits, "folds": folds}
    sizes = ppce.probe(states, Y, methods="raw", **options).groupby("split")["n"].first()
    assert sizes[["dev", "test"]].tolist() == pytest.approx([on_dev, on_test], abs=2 * (folds == 0))
    fitted = ppce.fit_probe(states, Y, method="center", **options)
    np.testing.assert_allclose(fitted.transform.transform(X[:fitted_on, 1]).mean(0), 0, atol=1e-4)


def test_splits_that_a_reader_drew_are_not_taken_for_the_users():
    data = ppce.read_labelled(pd.DataFrame({"text": TEXTS, "label": Y}))
    states = ppce.States.of(X[:, 0], data)
    for labels in (data, Y):
        assert set(ppce.probe(states, labels, methods="raw")["n"]) == {120}
        assert ppce.fit_probe(states, labels, layer=0).transform.source_["rows"] == 120
    apart = ppce.fit_probe(states, data, layer=0, splits=data.split)
    assert apart.transform.source_["rows"] == 120 - len(data.rows("test"))
    assert not with_folds(data).notes


def test_a_given_test_splits_labels_change_nothing_else():
    splits, other = ["train"] * 90 + ["test"] * 30, np.r_[Y[:90], Y[:89:-1]]
    dev = [ppce.probe(STATES, y, methods="raw", splits=splits).iloc[:2] for y in (Y, other)]
    pd.testing.assert_frame_equal(*dev)
    np.testing.assert_array_equal(
        *(ppce.fit_probe(STATES, y, method="raw", splits=splits).coef_ for y in (Y, other))
    )


def folds_of(texts, labels, groups=None):
    split = np.full(len(texts), "train")
    data = LabelledData("toy", "text", [[text] for text in texts], labels, split, groups=groups)
    return in_folds(data, 5).fold


@given(
    st.lists(st.tuples(st.integers(0, 80), st.sampled_from("abc"), st.integers(0, 40)), min_size=5)
)
def test_folds_are_stratified_and_keep_copies_and_groups_whole_in_any_order(examples):
    texts, labels, groups = (
        np.array(list(map(str, one)), object) for one in zip(*examples, strict=True)
    )
    fold = folds_of(texts, labels, groups)
    for together in (texts, groups):
        assert pd.Series(fold).groupby(together).nunique().max() == 1
    assert list(folds_of(texts[::-1], labels[::-1], groups[::-1])) == list(fold[::-1])
    counts = pd.crosstab(folds_of(list(map(str, range(len(labels)))), labels), labels)
    assert (counts.max() - counts.min()).max() <= 1


@pytest.mark.parametrize("probe", ["linear", "mean-difference", "knn"])
def test_a_class_of_one_example_is_missed_and_spoils_nothing(probe):
    labels = np.array(["aa", *np.where(Y == "a", "a", "b")[1:]])
    states = ppce.States.of(X[:, 0, :3] + 100 * (labels[:, None] == ["a", "b", "aa"]))
    results = ppce.probe(states, labels, methods="raw", probes=probe)
    assert value(results, "variant == ''") == 119 / 120
    errors = ppce.fit_probe(states, labels, layer=0, probe=probe).errors(states, labels)
    assert errors.loc[0, "label"] == "aa"


@pytest.mark.parametrize("method", ["raw", "abtt+zscore", "whiten", "pca:3"])
def test_coef_acts_on_the_models_own_states_and_is_in_the_file(method, tmp_path):
    fitted = ppce.fit_probe(STATES, Y, layer=1, method=method)
    fitted.save(tmp_path / "probe.safetensors")
    saved = ppce.load(tmp_path / "probe.safetensors")
    chances = softmax(X[:, 1] @ saved.coef_.T + saved.intercept_, axis=1)
    np.testing.assert_allclose(chances, fitted.predict_proba(STATES), atol=1e-4)
    np.testing.assert_array_equal(saved.predictions(STATES, Y)["guess"], fitted.predict(STATES))


def test_what_a_probe_lacks_is_refused():
    assert not hasattr(ppce.fit_probe(STATES, Y, layer=1, method="ulen"), "coef_")
    with pytest.raises(ppce.InputError, match="no probabilities"):
        ppce.fit_probe(STATES, Y, layer=1, probe="mean-difference").predict_proba(STATES)
    for folds in (1, 2, -5, True, "five"):
        with pytest.raises(ppce.InputError, match="folds must be"):
            ppce.probe(STATES, Y, folds=folds)


def test_numbers_have_their_worst_errors_first_and_words_their_own_rows():
    numbers = 3.0 * X[:, 0, 2].astype(float)
    numbers[7] += 50
    numbers[8] = np.nan
    words = ppce.States.of(X, np.reshape(TEXTS, (40, 3)).tolist())
    fitted = ppce.fit_probe(words, numbers)
    assert (fitted.source["layer"], np.abs(fitted.coef_).argmax()) == (0, 2)
    errors = fitted.errors(words, numbers)
    assert (errors["text"].iloc[0], len(errors)) == ("text 7", 119)
    assert errors["sentence"].iloc[0] == "text 6 text 7 text 8"


def test_labels_and_groups_in_a_list_are_read_as_in_a_table():
    spelt = [label.upper() if row % 3 == 0 else label for row, label in enumerate(Y)]
    authors = [f"{['Ann', ' ann'][row % 2]} {row // 4}" for row in range(120)]
    table = pd.DataFrame({"text": TEXTS, "label": spelt, "author": authors})
    from_table = ppce.probe(STATES, ppce.read_labelled(table, group_column="author"), methods="raw")
    with pytest.warns(UserWarning, match="40 labels"):
        from_lists = ppce.probe(STATES, spelt, groups=authors, methods="raw")
    pd.testing.assert_series_equal(from_lists["value"], from_table["value"])
    with pytest.warns(UserWarning, match="40 labels"):
        assert ppce.fit_probe(STATES, spelt, layer=0).classes == list("abc")


def test_too_few_groups_are_not_a_tie():
    states = ppce.States.of({0: X[:, 0], 1: X[:, 1] + 50 * (Y[:, None] == [*"abcdefgh"])})
    results = ppce.probe(states, Y, methods="raw", groups=np.arange(120) % 8)
    assert "too few groups" in results.attrs["choice"].verdict()
    assert "don't differ" not in results.attrs["choice"].verdict()
    assert "tied" not in set(results["variant"])


def test_a_nested_score_is_called_the_searchs():
    results = ppce.probe(STATES, Y, methods="raw")
    choice = results.attrs["choice"]
    assert f"{choice.gain['value']:+z.3f}" in choice._replace(usual=choice.best).verdict()
    labels = {text.get_text() for text in ppce.plot(results).legends[0].texts}
    assert {"raw, 5-fold CV", "raw, whole search, nested CV"} <= labels


def test_errors_know_the_training_rows_and_the_classes_in_another_spelling():
    fitted = ppce.fit_probe(STATES, Y == "a", layer=1)
    expected = fitted.errors(STATES, Y == "a").index
    assert len(expected) != np.sum(fitted.predict(STATES) != (Y == "a"))
    for states in (ppce.States.of(X), ppce.States.of(X, np.char.upper(TEXTS).tolist())):
        for labels in (1 * (Y == "a"), np.where(Y == "a", "1.0", "0.0")):
            assert fitted.errors(states, labels).index.equals(expected)
    with pytest.raises(ppce.InputError, match="Write them alike"):
        fitted.errors(STATES, Y)
    fitted = ppce.fit_probe(STATES, Y, layer=1)
    assert fitted.errors(STATES, np.char.upper(Y)).equals(fitted.errors(STATES, Y))


def test_each_tied_layer_and_method_has_one_row_for_the_report():
    results = ppce.probe(STATES, Y, methods="zscore", probes=["linear", "mean-difference"])
    choice = results.attrs["choice"]
    assert len(choice.tied) > 2
    assert results.query("variant == 'tied'")["layer"].tolist() == [1 - choice.best.layer]


def test_the_verdict_and_the_rivals_name_say_what_is_so():
    alike = ppce.probe(STATES, Y, methods="raw").attrs["choice"]
    assert not alike.layers_differ
    assert "layers don't differ" in alike.verdict()
    states = ppce.States.of(
        {0: X[:, 0], 1: X[:, 1] + 9 * (Y[:, None] == [*"abcdefgh"]), 2: X[:, 1]}
    )
    results = ppce.probe(states.only([0, 1]), Y, methods="raw")
    assert results.attrs["choice"].layers_differ
    assert "layers don't differ" not in results.attrs["choice"].verdict()
    assert not results["variant"].str.contains("last").any()
    assert set(results.query("variant == 'raw-deepest-layer'")["layer"]) == {1}


def test_the_docs_have_the_published_comparisons_means():
    root = Path(__file__).parents[1]
    scores = pd.read_csv(root / "outputs/reproduction/few-labels/scores.csv")
    lines = (root / "docs/your-data.md").read_text(encoding="utf-8").lower().splitlines()
    for (model, task), rows in scores.groupby(["model", "task"]):
        start = f"| `{Path(model).name}` | {task[:3]}".lower()
        (cells,) = (line.split("|") for line in lines if line.startswith(start))
        means = rows[["scikit_learn", "ppce", "reported"]].mean().tolist()
        assert [float(cells[place]) for place in (3, 4, 6)] == pytest.approx(means, abs=6e-4)

"""Other test sets, the difference of means, and splits that keep groups together."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ppce
from ppce.data import splits
from tests import tiny
from tests.commands import results_of
from tests.notebook_cases.others import labelled_file

SPLITS = np.repeat(["train", "dev", "test"], [200, 50, 50])


def cloud(seed, classes="abc", shift=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(len(classes), size=300)
    X = rng.normal(size=(300, 2, 6)) + np.eye(6)[y][:, None] + shift
    return (X * [1, 5, 1, 1, 9, 1]).astype(np.float32), np.array(list(classes))[y]


@pytest.mark.parametrize("recentre", [False, True])
def test_each_layer_is_scored_on_other_sets_as_by_scikit_learn(recentre):
    (X, y), (far, far_y) = cloud(0), cloud(1, shift=2)
    options = {"methods": ["zscore"], "probes": "mean-difference", "splits": SPLITS}
    others = {"far": (ppce.States.of(far), far_y)}
    results = ppce.probe(ppce.States.of(X), y, test_sets=others, recentre=recentre, **options)
    found = results.query("task == 'far' and variant == 'mean-difference'").set_index("layer")
    for layer in (0, 1):
        train, test = X[:200, layer], far[:, layer]
        theirs = make_pipeline(StandardScaler(), NearestCentroid()).fit(train, y[:200])
        moved = test - test.mean(axis=0) + train.mean(axis=0) if recentre else test
        assert found["value"][layer] == pytest.approx(theirs.score(moved, far_y))
    assert set(found["n"]) == {300}
    alone = ppce.probe(ppce.States.of(X), y, **options)
    pd.testing.assert_frame_equal(results.query("task != 'far'"), alone)


def test_a_test_set_that_lacks_a_class_keeps_the_others_names():
    (X, y), (other, other_y) = cloud(0), cloud(1)
    kept = other_y != "a"
    others = {"bc": (ppce.States.of(other[kept, 1]), other_y[kept])}
    states = ppce.States.of(X[:, 1])
    results = ppce.probe(states, y, methods="raw", test_sets=others)
    guesses = ppce.fit_probe(states, y, method="raw").predict(others["bc"][0])
    found = results.query("task == 'bc' and variant == 'linear'")["value"].item()
    assert found == pytest.approx(np.mean(guesses == other_y[kept]))


def test_test_sets_that_dont_fit_are_refused(tiny_model):
    texts, labels = tiny.sentences(60), ["no", "yes"] * 30
    states = ppce.states(tiny_model("bert"), texts)
    cases = {
        "differ in their pooling": (ppce.states(tiny_model("bert"), texts, pooling="last"), labels),
        "differ in their weights": (ppce.states(tiny_model("gpt2"), texts), labels),
        "lack layer 0": (states.only([1]), labels),
        "Write them alike": (states, [0, 1] * 30),
        "Give test_sets as": states,
    }
    for message, other in cases.items():
        with pytest.raises(ppce.InputError, match=message):
            ppce.probe(states, labels, test_sets={"other": other})


NAMED = [f"text {number}" for number in range(300)]


def test_texts_of_train_and_dev_are_not_scored_again():
    """Nearest neighbours would remember these random labels."""
    X, y = cloud(0)[0], np.random.default_rng(5).integers(2, size=300)
    source = np.r_[:200, :10, 210:250, :15, 210:215, 270:300]
    states = ppce.States.of(
        X[source],
        [NAMED[row].upper() for row in source[:250]] + [NAMED[row] for row in source[250:]],
    )
    options = {"methods": "raw", "probes": KNeighborsClassifier(1)}
    with pytest.warns(UserWarning, match="10 dev and 20 test"):
        found = ppce.probe(states, y[source], splits=SPLITS, **options)
    new = np.r_[:200, 210:250, 270:300]
    clean = ppce.probe(
        ppce.States.of(X[new], np.array(NAMED)[new]), y[new], splits=SPLITS[new], **options
    )
    pd.testing.assert_frame_equal(found, clean)
    assert "20 test" in found.attrs["notes"][0]


def test_a_test_set_is_scored_without_the_texts_of_train_and_dev():
    X, y = cloud(0)
    states, options = ppce.States.of(X[:, 1], NAMED), {"methods": "raw", "splits": SPLITS}
    with pytest.warns(UserWarning, match="250 texts of same"):
        results = ppce.probe(states, y, test_sets={"same": (states, y)}, **options)
    own = results.query("task == 'labels' and variant == ''").iloc[0]
    same = results.query("task == 'same' and variant == 'linear'").iloc[0]
    assert (same.n, same.value) == (50, own.value)
    trained_on = {"old": (ppce.States.of(X[:99, 1], NAMED[:99]), y[:99])}
    with pytest.raises(ppce.InputError, match="All texts of old"):
        ppce.probe(states, y, test_sets=trained_on, **options)


def test_a_set_of_one_class_is_not_recentred():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X, true = rng.normal(size=(300, 4)) + 4 * y[:, None], rng.normal(size=(100, 4)) + 4
    others = {"true": (ppce.States.of(true), [1] * 100), "far": (ppce.States.of(X + 9), y)}
    with pytest.warns(UserWarning, match="true is not recentred"):
        results = ppce.probe(ppce.States.of(X), y, methods="raw", test_sets=others, recentre=True)
    assert results.query("task != 'labels' and variant == 'linear'")["value"].min() > 0.98


@given(st.lists(st.integers(1, 40), min_size=6, max_size=60), st.integers(0, 9))
def test_groups_of_any_size_stay_whole_whatever_the_order(sizes, seed):
    groups = np.repeat([f"g{n}" for n in range(len(sizes))], sizes).astype(object)
    strata, order = np.arange(len(groups)) % 2, np.random.default_rng(0).permutation(len(groups))
    blank = np.full(len(groups), "")
    split, _ = splits.completed(blank, groups, strata, seed, by_group=True)
    assert set(split) == set(splits.SPLITS)
    assert pd.Series(split).groupby(groups).nunique().max() == 1
    shuffled, _ = splits.completed(blank, groups[order], strata[order], seed, by_group=True)
    assert list(shuffled) == list(split[order])


def test_a_probe_cant_score_by_knowing_the_author():
    rng = np.random.default_rng(0)
    author = np.repeat(np.arange(200), 5)
    X = rng.normal(size=(200, 30))[author] + 0.01 * rng.normal(size=(1000, 30))
    y = rng.integers(2, size=200)[author]

    def tested(**options):
        results = ppce.probe(ppce.States.of(X), y, methods="raw", probes="mlp1", **options)
        return results.query("split == 'test' and variant == ''").iloc[0]

    assert tested().value > 0.95
    grouped = tested(groups=author)
    assert grouped.value < 0.7
    assert grouped.n == 150
    # The interval is that of 30 authors, not of 150 texts.
    assert grouped.ci_high - grouped.ci_low > 0.28


def test_a_group_column_is_read_as_typed_and_joins_groups_that_share_a_text(tmp_path):
    rows = [
        (f"text {n}", n % 2, f"Ann {n // 4}" if n % 2 else f" ann  {n // 4}") for n in range(200)
    ]
    rows += [(f"text {8 * n}", 0, f"Ann {2 * n + 1}") for n in range(25)]
    file = tmp_path / "a.csv"
    pd.DataFrame(rows, columns=["text", "label", "Author"]).to_csv(file, index=False)
    data = ppce.read_labelled(file, group_column="author")
    assert len(set(data.groups)) == 50
    for together in (data.groups, data.texts):
        assert pd.Series(data.split).groupby(np.array(together)).nunique().max() == 1
    assert len(data.sample(20, seed=0).groups) == len(data.sample(20, seed=0).texts)

    file.write_text(file.read_text() + "more,1,\n")
    with pytest.raises(ppce.InputError, match="line 227: the group is empty"):
        ppce.read_labelled(file, group_column="author")


def test_too_few_groups_are_refused_and_parted_ones_are_not_scored():
    X, y = cloud(0)
    with pytest.raises(ppce.InputError, match="too few groups"):
        ppce.probe(ppce.States.of(X), y, groups=np.arange(300) % 2)
    with pytest.raises(ppce.InputError, match="Leave the splits out"):
        ppce.probe(ppce.States.of(X), y, groups=np.arange(300) % 7, splits=SPLITS, methods="raw")
    with pytest.warns(UserWarning, match="10 dev and 20 test"):
        found = ppce.probe(ppce.States.of(X), y, groups=np.arange(300) // 30, splits=SPLITS)
    assert [set(found[found["split"] == one]["n"]) for one in ("dev", "test")] == [{40}, {30}]


@pytest.mark.parametrize(
    ("name", "rows", "groups"),
    [("cities", 1496, 748), ("neg_sp_en_trans", 354, None), ("larger_than", 1980, 990)],
)
def test_statements_about_one_subject_stay_together(name, rows, groups, real_data):
    data = ppce.read_labelled(f"truth:{name}")
    assert (len(data.texts), data.classes) == (rows, ["0", "1"])
    assert "nan" not in data.groups
    assert len(set(data.groups)) == groups or groups is None
    assert pd.Series(data.split).groupby(data.groups).nunique().max() == 1


@pytest.mark.slow
def test_notebook_07_takes_a_chat_groups_and_other_sets(tiny_model, tmp_path):
    data, other = labelled_file(tmp_path / "a.csv"), labelled_file(tmp_path / "b.csv", 1)
    reading = {"chat": True, "pooling": "last", "template": "a {text}"}
    options = {"data": data, "test_sets": other, "group_column": "author", "methods": "leace"}
    found = results_of("your_data", tmp_path, model=tiny_model("llama"), **options, **reading)
    task, second = ppce.read_labelled(data, group_column="author"), ppce.read_labelled(other)
    states, theirs = (ppce.states(tiny_model("llama"), one, **reading) for one in (task, second))
    expected = ppce.probe(states, task, methods=["raw", "leace"], test_sets={"b": (theirs, second)})
    np.testing.assert_allclose(found["value"], expected["value"])

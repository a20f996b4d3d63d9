"""The converged probe on all layers' neurons: its penalty, its ranking and its ablations."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, r2_score

import ppce
from ppce.probes import NeuronAnalysis, Tags, rank_by_weights
from ppce.probes.neurons import elastic_net
from tests import tiny

PLANTED = [5, 27, 44]
ROWS = dict(zip(["train", "dev", "test"], np.split(np.arange(1600), [1000, 1300]), strict=True))


@pytest.fixture(scope="module", params=["classes", "numbers"])
def planted(request):
    """Three neurons of 60 carry the tags, and none has a mean of zero."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 60))
    if request.param == "classes":
        values = rng.integers(3, size=1600)
        X[np.arange(1600), np.take(PLANTED, values)] += 3
    else:
        values = 500 + 100 * (X[:, PLANTED] @ [1, -1, 1] + rng.normal(size=1600) / 2)
    return (X + rng.uniform(2, 9, 60)).astype(np.float32), Tags(values, ROWS)


def analysis_of(X, tags, method="raw"):
    return NeuronAnalysis(ppce.States.of(X.reshape(len(X), 3, -1)), tags, method=method)


@pytest.mark.parametrize("method", ["raw", "zscore"])
def test_the_planted_neurons_come_first_and_are_enough(planted, method):
    analysis = analysis_of(*planted, method)
    probe = analysis.fit()
    ranking = rank_by_weights(probe.weights, ties=probe.pull)
    assert sorted(ranking[:3]) == sorted(analysis.probeless_ranking()[:3]) == PLANTED
    assert sorted(ranking) == list(range(60))
    assert analysis.score(probe, keep=ranking[:3]) > 0.9
    assert analysis.score(analysis.fit(neurons=ranking[3:])) < planted[1].baseline + 0.1


@pytest.mark.parametrize("rest", ["zero", "mean"])
def test_an_ablation_equals_overwriting_the_other_neurons(planted, rest):
    X, tags = planted
    analysis, kept = analysis_of(X, tags), [5, 27, 30]
    probe, test = analysis.fit(), X[ROWS["test"]]
    constant = X[ROWS["train"]].mean(axis=0) if rest == "mean" else 0
    outputs = np.where(np.isin(range(60), kept), test, constant) @ probe.weights.T + probe.bias
    truth = tags.values[ROWS["test"]]
    if tags.are_numbers:
        expected = r2_score(truth, outputs[:, 0])
    else:
        expected = accuracy_score(truth, outputs.argmax(axis=1))
    assert analysis.score(probe, keep=kept, rest=rest) == pytest.approx(expected, abs=1e-4)


def test_neither_the_rows_order_nor_the_test_split_nor_the_unit_moves_the_probe(planted):
    X, tags = planted
    expected = analysis_of(X, tags).fit(tolerance=1e-3)
    rng, other, values = np.random.default_rng(1), 1000 * X, tags.values.copy()
    other[ROWS["test"]], values[ROWS["test"]] = 0, rng.permutation(values[ROWS["test"]])
    rows = ROWS | {"train": rng.permutation(ROWS["train"])}
    found = analysis_of(other, replace(tags, values=values, rows=rows)).fit(tolerance=1e-3)
    assert found.penalty == expected.penalty
    largest = np.abs(expected.weights).max()
    np.testing.assert_allclose(1000 * found.weights, expected.weights, atol=largest / 1000)


def test_the_penalty_is_the_strongest_within_a_standard_error_of_devs_best(planted):
    probe = analysis_of(*planted).fit()
    best = probe.path.loc[probe.path["dev loss"].idxmin()]
    as_good = probe.path[probe.path["dev loss"] <= best["dev loss"] + best["its standard error"]]
    assert probe.penalty == as_good.index.max() < probe.path.index.max()


@pytest.mark.parametrize(
    ("noun", "other", "target", "classes"),
    [("2.5", "0.25", "auto", ()), ("2", "1", "auto", ("1", "2")), ("2", "1", "numbers", ())],
)
def test_real_numbers_as_tags_are_numbers(noun, other, target, classes, tmp_path):
    folder = tiny.save_treebank(tmp_path / "bank")
    for file in folder.iterdir():
        file.write_text(file.read_text().replace("NOUN", noun).replace("DET", other))
    tags = Tags.read(ppce.read_treebank(folder), target=target)
    assert (tags.classes, tags.metric) == (classes, "accuracy" if classes else "r2")
    assert set(tags.values) == ({0, 1} if classes else {float(noun), float(other)})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"neurons": [60]}, "from 0 to 59"), ({"neurons": []}, "one or more"),
     ({"penalties": [0]}, "above 0"), ({"penalties": []}, "at least one")],
)  # fmt: skip
def test_bad_options_are_named(planted, options, message):
    with pytest.raises(ppce.InputError, match=message):
        analysis_of(*planted).fit(**options)


def test_a_probe_that_has_not_converged_is_never_returned(planted, monkeypatch):
    analysis = analysis_of(*planted)
    monkeypatch.setattr(elastic_net, "_MAX_STEPS", 0)
    with pytest.raises(ppce.InputError, match="did not converge"):
        analysis.fit(penalties=[1e-3])
    probe = analysis.fit(penalties=[1e-3, 100])
    assert (probe.penalty, probe.residual <= 0.01) == (100, True)

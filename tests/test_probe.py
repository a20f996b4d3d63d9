"""ppce.probe and ppce.fit_probe, against scikit-learn and planted data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ppce
from ppce.probes.layerwise.labels import labelled
from ppce.support.errors import InputError
from tests import tiny

RNG = np.random.default_rng(0)
LABELS = RNG.choice(["no", "yes"], 300)
ARRAYS = {layer: RNG.normal(size=(300, 6)).astype(np.float32) for layer in (0, 4, 8)}
# Only layer 4 holds the label, in a neuron too quiet for a penalised probe to use raw.
ARRAYS[4][:, 0] = (ARRAYS[4][:, 0] + 3 * (LABELS == "yes")) / 1000
STATES = ppce.States.of(ARRAYS)
SPLITS = np.repeat(["train", "dev", "test"], 100)
TEXTS = [f"{line} {['hard', 'happy'][n % 2] * 3}" for n, line in enumerate(tiny.sentences(80))]


def test_every_score_equals_a_scikit_learn_pipelines():
    own = {"own": LogisticRegression()}
    results = ppce.probe(STATES, LABELS, splits=SPLITS, methods=["raw", "zscore"], probes=own)
    scores = results.query("metric == 'accuracy'").set_index(
        ["split", "variant", "method", "layer"]
    )

    def expected(layer, method, split):
        steps = [StandardScaler()] * (method == "zscore") + [LogisticRegression()]
        peer = make_pipeline(*steps).fit(ARRAYS[layer][:100], LABELS[:100])
        return peer.score(ARRAYS[layer][split == SPLITS], LABELS[split == SPLITS])

    value = scores["value"].to_dict()
    for layer in ARRAYS:
        for method in ("raw", "zscore"):
            assert value["dev", "own", method, layer] == expected(layer, method, "dev")
    chosen, usual = value["test", "", "zscore", 4], value["test", "raw-last-layer", "raw", 8]
    assert (chosen, usual) == (expected(4, "zscore", "test"), expected(8, "raw", "test"))
    gain = results.query("variant == 'over-raw-last-layer' and metric == 'gain'")["value"].item()
    assert gain == pytest.approx(chosen - usual)
    majority = pd.Series(LABELS[:100]).mode()[0]
    constant = results.query("variant == 'majority' and metric == 'accuracy'")["value"].item()
    assert constant == np.mean(LABELS[200:] == majority)


def test_the_test_labels_play_no_part_in_the_choice():
    flipped = np.r_[LABELS[:200], np.where(LABELS[200:] == "no", "yes", "no")]
    one, other = (ppce.probe(STATES, y, splits=SPLITS, methods="zscore") for y in (LABELS, flipped))
    pd.testing.assert_frame_equal(one.query("split == 'dev'"), other.query("split == 'dev'"))
    scores = [table.query("variant == ''")["value"].iloc[0] for table in (one, other)]
    assert scores[0] == pytest.approx(1 - scores[1])
    assert scores[0] > 0.85


def test_a_shuffled_control_gets_scores_of_its_own_and_a_repeat_fits_nothing(monkeypatch):
    def best(arrays):
        return ppce.probe(ppce.States.of(arrays[4]), LABELS, methods="zscore")["value"][0]

    real = best(ARRAYS)
    assert real > 0.85 > 0.7 > best({4: ARRAYS[4][::-1]})
    monkeypatch.delattr(np.linalg, "eigh")
    assert best(ARRAYS) == real


def test_a_list_is_split_as_the_same_file_is(tmp_path):
    texts = [f"text {n % 250}" for n in range(300)]
    pd.DataFrame({"text": texts, "label": LABELS}).to_csv(tmp_path / "labels.csv", index=False)
    states, data = (
        ppce.States.of(ARRAYS, texts),
        ppce.read_labelled(tmp_path / "labels.csv", seed=3),
    )
    from_list = ppce.probe(states, LABELS.tolist(), methods="raw", seed=3)
    from_file = ppce.probe(states, data, methods="raw")
    pd.testing.assert_frame_equal(from_list.drop(columns="seed"), from_file.drop(columns="seed"))
    assert (from_list["seed"] == 3).all()
    with pytest.warns(UserWarning, match="seed changes nothing"):
        ppce.probe(states, data, methods="raw", seed=1, folds=0)


def test_words_are_split_by_sentence_whatever_the_form_of_their_labels():
    sentences = [[f"{n}", "b", "c"] for n in range(100)]
    states = ppce.States.of(ARRAYS[4], sentences)
    tags = [None, *LABELS[1:]]
    flat = ppce.probe(states, tags, methods="zscore")
    nested = ppce.probe(states, [tags[n : n + 3] for n in range(0, 300, 3)], methods="zscore")
    pd.testing.assert_frame_equal(flat, nested)
    splits = np.repeat(["training", "Valid", "test"], [50, 30, 20])
    for given in (splits, np.repeat(splits, 3)):
        data = labelled(states, tags, splits=given, groups=None, target="auto", seed=None)
        assert [len(data.rows(split)) for split in ("train", "dev", "test")] == [149, 90, 60]
    numbers = ppce.probe(states, [np.nan, *ARRAYS[4][1:, 1]], methods="raw", metric="r2")
    assert numbers.query("variant == '' and metric == 'r2'")["value"].item() > 0.99
    with pytest.raises(InputError, match="To label whole sentences"):
        ppce.probe(states, LABELS[:100])
    with pytest.raises(InputError, match="Sentence 0 has 3 words and 2 labels"):
        ppce.probe(states, [["a", "b"]] * 100)
    with pytest.raises(InputError, match="Sentence 33 has words in several splits"):
        ppce.probe(states, tags, splits=SPLITS)


def test_many_whole_numbers_are_not_silently_a_scale():
    states, ids = ppce.States.of(ARRAYS[0]), np.arange(300) % 25
    with pytest.raises(InputError, match="target"):
        ppce.probe(states, ids, methods="raw")
    assert ppce.probe(states, ids, methods="raw", target="numbers")["metric"][0] == "rmse"
    assert ppce.probe(states, ids, methods="raw", target="classes")["metric"][0] == "accuracy"


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (LABELS[1:], {}, "299 labels for 300 texts"),
        ("label", {}, "labels must be a list"),
        ([None, *LABELS[1:]], {}, "Label 0 is None"),
        (np.eye(300)[:, :2], {}, "Label 0 is"),
        (["yes"] * 300, {}, "Every training label"),
        (LABELS, {"methods": ["zscroe"]}, "Did you mean 'zscore'"),
        (LABELS, {"probes": "svm"}, "Unknown probe"),
        (LABELS, {"metric": "rmse"}, "Choose accuracy or macro_f1"),
        (LABELS, {"target": "numbers"}, "is text"),
        (LABELS, {"splits": ["train", "test"]}, "for each of the 300"),
        (LABELS, {"splits": [0] * 300}, "Unknown split"),
    ],
)
def test_a_mistake_is_one_line(labels, options, message):
    with pytest.raises(InputError, match=message) as caught:
        ppce.probe(STATES, labels, **options)
    assert "\n" not in str(caught.value)


def test_states_of_other_texts_are_refused(encoder, tmp_path):
    pd.DataFrame({"text": TEXTS, "label": LABELS[:80]}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="not of the 80 texts of a"):
        ppce.probe(ppce.states(encoder, TEXTS[::-1]), ppce.read_labelled(tmp_path / "a.csv"))
    with pytest.raises(InputError, match=r"ppce\.States\.of"):
        ppce.probe(ARRAYS[0], LABELS)


@pytest.mark.parametrize("labels", [LABELS, LABELS == "yes", ARRAYS[4][:, 1].astype(float)])
def test_a_saved_probe_predicts_as_the_fitted_one_and_as_well_as_was_scored(labels, tmp_path):
    scored = ppce.probe(STATES.only(4), labels, splits=SPLITS, methods="center+zscore")
    fitted = ppce.fit_probe(STATES, labels, splits=SPLITS, layer=4, method="center+zscore")
    fitted.save(tmp_path / "probe.safetensors")
    guesses = ppce.load(tmp_path / "probe.safetensors").predict(STATES)
    np.testing.assert_array_equal(guesses, fitted.predict(STATES))
    if labels.dtype == float:
        score = np.sqrt(np.mean((guesses - labels)[200:] ** 2))
    else:
        score = np.mean((guesses == labels)[200:])
    assert scored.query("variant == ''")["value"].iloc[0] == pytest.approx(score, abs=0.05)


def test_a_saved_probe_reads_new_texts_as_it_read_the_old(tiny_model, tmp_path):
    states = ppce.states(tiny_model("gpt2"), TEXTS, pooling="last", bos=True, layers=[1, 3])
    ppce.fit_probe(states, [0, 1] * 40, layer=1, method="zscore").save(tmp_path / "p.safetensors")
    saved = ppce.load(tmp_path / "p.safetensors")
    assert saved.predict(["The cat was happy", "A book is hard"]).tolist() == [1, 0]
    with pytest.raises(InputError, match="the pooling last, and these states have mean"):
        saved.predict(ppce.states(tiny_model("gpt2"), TEXTS[:2], bos=True))
    with pytest.raises(InputError, match="bos"):
        saved.predict(TEXTS[:2], bos=False)


def test_own_code_is_refused_by_name(tmp_path):
    for options, name in [({"method": PCA()}, "PCA"), ({"probe": LogisticRegression()}, "Logis")]:
        fitted = ppce.fit_probe(STATES, LABELS, layer=4, **options)
        assert set(fitted.predict(STATES)) <= {"no", "yes"}
        with pytest.raises(InputError, match=name):
            fitted.save(tmp_path / "probe.safetensors")
    assert not list(tmp_path.glob("*probe*"))


def test_a_probe_file_of_format_1_opens_and_is_as_documented():
    file = Path(__file__).with_name("formats") / "probe-1.safetensors"
    X = np.float32([[9, 0, 0], [0, 9, 0], [0, 0, 9]]) + 5
    assert ppce.load(file).predict(ppce.States.of({2: X})).tolist() == ["x", "y", "z"]
    with safe_open(file, "numpy") as stored:
        header, part = json.loads(stored.metadata()["ppce"]), stored.get_tensor
        features = X * part("0.scale") + part("0.offset")
        outputs = (features - part("probe.mean")) @ part("probe.weights") + part("probe.bias")
    assert [header["classes"][n] for n in outputs.argmax(axis=1)] == ["x", "y", "z"]


def test_probe_files_of_release_0_1_predict_what_that_release_did():
    rows = [[9, 5, 5, 5], [5, 9, 5, 5], [5, 5, 9, 5], [0, 9, -4, 2], [9, -3, 0, 4]]
    classes, numbers = (
        ppce.load(Path(__file__).with_name("formats") / f"probe-of-{kind}-1.safetensors")
        for kind in ("classes", "numbers")
    )
    assert classes.predict(ppce.States.of(rows)).tolist() == list("ababa")
    released = [7.835518, 9.100464, 8.279855, 7.381403, 4.481592]
    np.testing.assert_allclose(numbers.predict(ppce.States.of(rows)), released, rtol=1e-5)


def test_a_probe_on_pairs_reads_both_texts_after_one_transform(tiny_model, tmp_path):
    first, other = tiny.sentences(200, seed=1), tiny.sentences(200, seed=2)
    second = [pair[number % 2] for number, pair in enumerate(zip(first, other, strict=True))]
    table = pd.DataFrame({"a": first, "b": second, "label": ["same", "other"] * 100})
    table.to_csv(tmp_path / "pairs.csv", index=False)
    data = ppce.read_labelled(tmp_path / "pairs.csv", text_column="a", pair_column="B")
    states = ppce.states(tiny_model("bert"), data, layers=2)
    halves = [ppce.states(tiny_model("bert"), t, layers=2).vectors() for t in (first, second)]
    np.testing.assert_allclose(states.vectors(), np.hstack(halves), atol=1e-5)

    # No linear probe on the two vectors side by side could tell whether they are equal.
    results = ppce.probe(states, data, methods=["zscore"])
    assert results.query("split == 'test' and variant == ''")["value"].min() > 0.9
    fitted = ppce.fit_probe(states, data, method="zscore")
    np.testing.assert_allclose(
        fitted.transform.transform(np.vstack(halves)).std(axis=0), 1, atol=1e-3
    )
    fitted.save(tmp_path / "probe.safetensors")
    new = [("A big city.", "A big city."), ("A big city.", "The happy dog was old.")]
    assert ppce.load(tmp_path / "probe.safetensors").predict(new).tolist() == ["same", "other"]


def labelled_file(folder):
    pd.DataFrame({"text": TEXTS, "label": ["a", "b"] * 40}).to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


def test_own_arrays_of_texts_in_another_order_are_refused(tmp_path):
    data = ppce.read_labelled(labelled_file(tmp_path))
    with pytest.raises(InputError, match="in their order"):
        ppce.probe(ppce.States.of(ARRAYS[0][:80], data.texts[::-1]), data)


def test_the_seed_of_the_results_is_the_one_that_drew_the_splits(tmp_path):
    data, states = (
        ppce.read_labelled(labelled_file(tmp_path), seed=3),
        ppce.States.of(ARRAYS[0][:80]),
    )
    with pytest.warns(UserWarning, match="seed changes nothing"):
        assert set(ppce.probe(states, data, methods="raw", seed=1, folds=0)["seed"]) == {3}
    one, other = (ppce.probe(states, data, methods="raw", seed=seed) for seed in (None, 1))
    assert (set(one["seed"]), set(other["seed"])) == ({3}, {1})
    assert not one["value"].equals(other["value"])
    assert set(ppce.probe(states, list(data.labels), methods="raw", seed=1)["seed"]) == {1}


def test_results_from_a_sample_of_a_treebank_are_partial(encoder, tmp_path):
    bank = ppce.read_treebank(tiny.save_treebank(tmp_path / "bank"), sentences=20)
    states = ppce.states(encoder, bank, layers=1)
    assert ppce.probe(states, bank.tags(), methods="raw")["partial"].all()
    assert ppce.geometry(states)["partial"].all()
    with pytest.raises(InputError, match="Did you mean 'layers'"):
        ppce.states(encoder, bank, layer=1)

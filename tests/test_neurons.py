import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer, RobustScaler

from ppce.data import neurox
from ppce.data.labelled import LabelledData
from ppce.data.treebanks import read_conllu, read_treebank
from ppce.embeddings import imported_token_states
from ppce.embeddings.states.probe_input import Features, Held
from ppce.embeddings.states.states import States
from ppce.probes import NeuronAnalysis, Tags
from ppce.probes.neurons import ranking as neurons
from tests import tiny
from tests.test_postprocess import the_obvious_way

PLANTED = [5, 47, 90, 118]
ROWS = dict(zip(["train", "dev", "test"], np.split(np.arange(4000), [3000, 3500]), strict=True))


@pytest.fixture
def peer(monkeypatch):
    """NeuroX, installed without its dependencies."""
    pytest.importorskip("neurox", reason="needs the peer: pip install --no-deps neurox")
    for name in ("imblearn", "imblearn.under_sampling"):
        monkeypatch.setitem(sys.modules, name, Mock())
    return lambda name: pytest.importorskip(f"neurox.{name}")


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    labels, states = rng.integers(4, size=4000), rng.normal(size=(4000, 120)).astype(np.float32)
    states[np.arange(4000), np.take(PLANTED, labels)] += 4
    return States.of(states.reshape(4000, 3, 40)), labels


def probe(analysis, **options):
    trained = analysis.fit_adam(epochs=40, learning_rate=0.02, **options)
    return trained, analysis.score(trained)


def test_both_rankings_find_the_planted_neurons(planted):
    analysis = NeuronAnalysis(planted[0], Tags(planted[1], ROWS), method="zscore")
    trained, accuracy = probe(analysis)
    ranking = neurons.rank_by_weights(trained.weights)
    assert sorted(ranking[:4]) == sorted(analysis.probeless_ranking()[:4]) == PLANTED
    assert analysis.features.layer_of(PLANTED).tolist() == [0, 1, 2, 2]
    assert min(accuracy, probe(analysis, neurons=ranking[:4])[1]) > 0.95
    assert probe(analysis, neurons=ranking[4:])[1] < 0.35


def test_shuffled_labels_are_not_learnt(planted):
    shuffled = np.random.default_rng(1).permutation(planted[1])
    assert probe(NeuronAnalysis(planted[0], Tags(shuffled, ROWS)))[1] < 0.32


def test_adams_probe_predicts_numbers_in_their_own_unit(planted):
    numbers = 500 + 100 * planted[0].by_layer[0][:, 0].astype(float)
    assert probe(NeuronAnalysis(planted[0], Tags(numbers, ROWS)))[1] > 0.98


@pytest.mark.parametrize("method", ["raw", "zscore", "minmax", "ulen", "abtt+zscore"])
def test_statistics_come_from_the_training_tokens_alone(method, planted):
    states = tiny.stacked(planted[0])
    states[3000:] += 100
    features = Features(States.of(states), method, train=ROWS["train"])
    expected = np.hstack(
        [the_obvious_way(method, states[:3000, layer].astype(float)) for layer in range(3)]
    )
    np.testing.assert_allclose(features[ROWS["train"]], expected, atol=1e-4)
    some = Held(lambda rows: features.read(rows, np.array([7, 99])), 4000)
    np.testing.assert_allclose(some[ROWS["train"]], expected[:, [7, 99]], atol=1e-4)


def test_a_transformer_of_the_users_own_must_keep_the_neurons(planted):
    tokens, train = planted[0], ROWS["train"]
    expected = RobustScaler().fit_transform(tiny.stacked(tokens)[train].reshape(3000, -1))
    np.testing.assert_allclose(
        Features(tokens, RobustScaler(), train=train)[train], expected, atol=1e-5
    )
    with pytest.raises(ValueError, match="must keep a layer's 40 neurons"):
        Features(tokens, PCA(2), train=train)[train]
    with pytest.raises(ValueError, match="one finite vector"):
        Features(tokens, FunctionTransformer(lambda x: x * np.nan), train=train)[train]


def test_the_ranking_agrees_with_neuroxs(peer):
    lca = peer("interpretation.linear_probe")
    theirs = lca.LinearProbe(300, 5).double()
    theirs.linear.weight.data = (
        torch.randn(5, 300, generator=torch.Generator().manual_seed(0)).double() ** 3
    )
    weights, classes = theirs.linear.weight.detach().numpy(), {str(n): n for n in range(5)}
    ours = neurons.rank_by_weights(weights)
    for mass in (0.01, 0.2, 0.75):
        top = lca.get_top_neurons(theirs, mass, classes)[0]
        assert set(ours[: len(top)]) == set(top)
    # NeuroX leaves the order between two of its cutoffs open.
    ordering, cutoffs = lca.get_neuron_ordering(theirs, classes, search_stride=200)
    assert all(set(ours[:cutoff]) == set(ordering[:cutoff]) for cutoff in cutoffs)


def test_the_probeless_ranking_agrees_with_neuroxs(peer, planted):
    tokens, labels = planted
    flat = tiny.stacked(tokens).reshape(4000, -1)
    expected = peer("interpretation.probeless").get_neuron_ordering(flat.astype(float), labels)
    analysis = NeuronAnalysis(tokens, Tags(labels, {"train": np.arange(4000)}))
    assert analysis.probeless_ranking().tolist() == expected


SENTENCES = [["The", "cat"], ["a", "café", "dog"], ["The", "cat"]]


def test_neurox_reads_our_activations(peer, encoder, tmp_path):
    states = encoder.encode(SENTENCES)
    neurox.write_activations(tmp_path / "a.hdf5", SENTENCES, states)
    loaded, layers = peer("data.loader").load_activations(str(tmp_path / "a.hdf5"))
    assert layers == 4
    for theirs, ours in zip(loaded, states, strict=True):
        np.testing.assert_array_equal(theirs, np.hstack(ours))


def test_we_read_neuroxs_activations(peer, encoder, tmp_path):
    states = encoder.encode(SENTENCES)
    writer = peer("data.writer").ActivationsWriter.get_writer(str(tmp_path / "a.hdf5"))
    for number, words in enumerate(SENTENCES):
        writer.write_activations(number, words, states[number])
    writer.close()
    tokens = imported_token_states([tmp_path / "a.hdf5"], SENTENCES[1:], layers=[1, 3])
    for found, expected in zip(tokens.by_sentence(), states[1:], strict=True):
        np.testing.assert_allclose(found, expected[[1, 3]], atol=1e-6)
    with pytest.raises(ValueError, match="lack the sentence 'A dog'"):
        imported_token_states([tmp_path / "a.hdf5"], [["A", "dog"]])
    (tmp_path / "a.hdf5").write_text("not HDF5")
    with pytest.raises(ValueError, match="NeuroX file"):
        neurox.ActivationFiles(tmp_path / "a.hdf5")


def test_a_control_task_gives_each_type_one_label_from_the_training_distribution():
    words = np.array([f"w{n % 2000}" for n in range(6000)], dtype=object)
    labels = np.array([0, 0, 0, 1] * 1000 + [2] * 2000)
    tags = Tags(labels, {"train": np.arange(4000)}, ("a", "b", "c"))
    control = tags.control(words, seed=0).values.reshape(3, 2000)
    assert (control == control[0]).all()
    np.testing.assert_allclose(np.bincount(control[0]) / 2000, [0.75, 0.25], atol=0.03)


def test_labels_are_numbered_by_the_sorted_training_tags():
    labels, split = np.array(["n", "V", "n", "X"], object), np.array(["train", "test"])
    tags = Tags.of(LabelledData("", "word", [["a", "b", "c"], ["d"]], labels, split))
    assert (tags.classes, tags.values.tolist()) == (("V", "n"), [1, 0, 1, -1])


def test_conllu_words_are_the_integer_ids(tmp_path):
    rows = [
        ("1-2", "du"),
        ("1", "de"),
        ("2", "le"),
        ("2.1", "gap"),
        ("3", "#"),
        ("4", "_"),
        ("1", "10 000"),
    ]
    text = "\ufeff# text = x\r\n" + "".join(f"{n}\t{form}" + "\t_" * 8 + "\r\n" for n, form in rows)
    (tmp_path / "a.conllu").write_bytes(text.encode())
    found = [[token.form for token in tokens] for tokens in read_conllu(tmp_path / "a.conllu")]
    assert found == [["de", "le", "#", "_"], ["10 000"]]
    (tmp_path / "a.conllu").write_bytes(text.replace("3\t#", "5\t#").encode())
    with pytest.raises(ValueError, match="line 6"):
        read_conllu(tmp_path / "a.conllu")


def test_ewt_has_its_published_size(real_data):
    bank = read_treebank("ewt")
    assert [sum(map(len, split)) for split in bank.splits.values()] == [204577, 25147, 25094]
    sample = bank.sample(100, seed=0)
    assert (bank.partial, sample.partial, len(sample.sentences)) == (False, True, 150)


def test_exported_layers_keep_their_numbers_and_models_are_not_mixed(tmp_path):
    files, states = [tmp_path / "a.hdf5", tmp_path / "b.hdf5"], np.ones((2, 1, 3))
    for scale, file in enumerate(files, start=1):
        neurox.write_activations(file, [["cat"]], [scale * states], layers=[7, 12])
    assert imported_token_states(files[:1], [["cat"]]).layers == [7, 12]
    with pytest.raises(ValueError, match="disagree on 'cat'"):
        imported_token_states(files, [["cat"]])


def test_untagged_tokens_are_left_out(tmp_path):
    folder = tiny.save_treebank(tmp_path / "bank")
    for file in folder.iterdir():
        file.write_text(file.read_text().replace("DET", "_").replace("NOUN", "X", 1))
    bank = read_treebank(str(folder))
    assert set(bank.column("upos")[np.concatenate([*Tags.read(bank).rows.values()])]) == {
        "NOUN",
        "X",
    }
    with pytest.raises(ValueError, match="no xpos tags"):
        Tags.read(bank, "xpos")

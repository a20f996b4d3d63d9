"""The tasks and probes of 11_probing."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import ppce
from ppce._compat import probings
from ppce.data.treebanks import Token, Treebank, load_treebank
from ppce.embeddings.tokens import TokenStates
from ppce.probes.description_length import online_code
from ppce.probes.labels import control_labels
from ppce.probes.schedule import Capacity, Schedule
from ppce.probes.tasks import NAMES, load_probe_task
from tests import tiny

RNG = np.random.default_rng(0)
ROWS = dict(zip(["train", "dev", "test"], np.split(np.arange(3000), [2000, 2500]), strict=True))
OPTIONS = {"schedule": Schedule(epochs=8, batch_size=64, learning_rate=0.01), "seed": 0}


def accuracy(states, labels, probe):
    inputs = probings.Inputs(np.float32(states), "zscore", train=ROWS["train"])
    trained = probings.classifier(inputs, labels, ROWS, probe=probe, **OPTIONS)
    return np.mean(trained.predictions == labels[ROWS["test"]])


@pytest.mark.parametrize(
    "probe", ["linear", "knn", Capacity(hidden_layers=2, width=30, dropout=0.1)]
)
def test_a_probe_finds_planted_labels_and_no_shuffled_ones(probe):
    labels = RNG.integers(2, size=3000)
    states = RNG.normal(size=(3000, 6)) + 3 * labels[:, None]
    assert accuracy(states, labels, probe) > 0.95
    assert accuracy(states, RNG.permutation(labels), probe) < 0.57


def test_only_hidden_layers_memorise_a_control_task():
    rng = np.random.default_rng(1)
    words = rng.integers(60, size=3000)
    states = rng.normal(size=(60, 6))[words]
    control = control_labels(words, words % 2, ROWS["train"], seed=0)
    assert accuracy(states, control, "linear") < 0.85 < 0.95 < accuracy(states, control, "mlp1")
    assert accuracy(states, control, Capacity(hidden_layers=1, weight_decay=10)) < 0.7


def test_the_online_code():
    blocks = []

    def one_bit_each(seen, block):
        assert not set(seen) & set(block)
        blocks.append(len(block))
        return len(block)

    assert online_code(np.arange(2000), 16, one_bit_each, seed=0) == (2 * 4 + 1998, 8000 / 2006)
    assert blocks == [2, 4, 8, 16, 32, 61, 125, 250, 500, 1000]

    labels = RNG.integers(4, size=3000)
    inputs = probings.Inputs(np.eye(4, dtype=np.float32)[labels], "zscore", train=ROWS["train"])
    assert probings.description_length(inputs, labels, ROWS, **OPTIONS)[1] > 5
    shuffled = probings.description_length(inputs, RNG.permutation(labels), ROWS, **OPTIONS)
    assert shuffled[1] == pytest.approx(1, abs=0.02)


def parsed(*rows):
    return [
        Token(form, "_", tag, "_", feats, str(head), rel) for form, tag, feats, head, rel in rows
    ]


def test_labels_of_sentences_with_known_answers():
    past = parsed(
        ("Cats", "NOUN", "Number=Plur", 3, "nsubj"),
        ("were", "AUX", "Tense=Past|VerbForm=Fin", 3, "aux"),
        ("eating", "VERB", "Tense=Pres|VerbForm=Part", 0, "root"),
        ("bread", "NOUN", "Number=Sing", 3, "obj"),
    )
    present = parsed(
        ("Dogs", "NOUN", "Number=Plur", 2, "nsubj"),
        ("bark", "VERB", "Tense=Past|VerbForm=Fin", 4, "advcl"),
        ("man", "NOUN", "Number=Sing", 4, "nsubj:pass"),
        ("buys", "VERB", "Tense=Pres|VerbForm=Fin", 0, "root"),
        ("cars", "NOUN", "Number=Plur", 4, "obj"),
    )
    bank = Treebank("toy", dict.fromkeys(ROWS, [past, present]), False, {})  # noqa: RUF024
    expected = {
        "tense": ["Past", "Pres"],
        "subject-number": ["Plur", "Sing"],
        "object-number": ["Sing", "Plur"],
        "length": ["0", "1"],
        "tree-depth": ["0", "1"],
    }
    for name, labels in expected.items():
        task = load_probe_task(name, bank, sentences=None, seed=0)
        assert [task.classes[n] for n in task.labels[task.rows["test"]]] == labels, name


def test_word_order_pairs_each_label_with_its_own_states(tmp_path):
    bank = load_treebank(str(tiny.save_parsed(tmp_path / "bank")))
    task = load_probe_task("word-order", bank, sentences=None, seed=0)
    tokens = [
        TokenStates({0: np.full((sum(map(len, some)), 1), mark)}, np.array(list(map(len, some))))
        for mark, some in enumerate([bank.sentences, task.own_sentences])
    ]
    assert task.classes == ["original", "shifted"]
    np.testing.assert_array_equal(task.states(tokens, 0)[:, 0], task.labels)
    assert not any(words in bank.sentences for words in task.own_sentences)
    assert all(sorted(words) in map(sorted, bank.sentences) for words in task.own_sentences)


def test_every_task_can_be_built_from_the_real_treebank(real_data):
    bank = load_treebank("ewt").sample(1000, seed=0)
    for name in NAMES:
        task = load_probe_task(name, bank, sentences=1000, seed=0)
        assert len(task.rows["test"]) >= 30, name
        assert task.majority < 0.85, name


@pytest.mark.parametrize("family", ["bert", "t5"])
def test_an_untrained_model_is_seeded_and_not_the_trained_one(family, tmp_path):
    folder = tiny.save_model(family, tmp_path, seed=5)
    trained, first, second = (
        ppce.Encoder(folder, untrained=untrained).embed(["The cat"])
        for untrained in (False, True, True)
    )
    np.testing.assert_array_equal(first, second)
    assert np.abs(first - trained).mean() > 0.1


def test_a_probe_that_gives_no_classes_is_refused():
    states, labels = np.random.default_rng(0).normal(size=(90, 4)), np.arange(90) % 3
    rows = dict(zip(["train", "dev", "test"], np.split(np.arange(90), 3), strict=True))
    inputs = probings.Inputs(states, "raw", train=rows["train"])
    with pytest.raises(ValueError, match="Use a classifier"):
        probings.classifier(inputs, labels, rows, probe=Ridge(), schedule=None, seed=0)

"""The tasks and probes of 11_probing."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import ppce
from ppce.data.treebanks import Token, Treebank, read_treebank
from ppce.embeddings.states.states import States
from ppce.probes import Tags
from ppce.probes.linguistic.probe_tasks import NAMES, read_probe_tasks, task_of_treebank
from ppce.probes.training.adam_probe import Classified, train_classifier
from ppce.probes.training.schedule import Schedule
from tests import tiny
from tests.notebook_code import definitions

RNG = np.random.default_rng(0)
ROWS = dict(zip(["train", "dev", "test"], np.split(np.arange(3000), [2000, 2500]), strict=True))
OPTIONS = {"schedule": Schedule(epochs=8, batch_size=64, learning_rate=0.01), "seed": 0}


def accuracy(states, labels, **probe):
    features = ppce.postprocessor("zscore").fit_transform(np.float32(states))
    trained = train_classifier(features, labels, ROWS, **probe, **OPTIONS)
    return np.mean(trained.predictions == labels[ROWS["test"]])


@pytest.mark.parametrize(
    "probe", [{"probe": "linear"}, {"probe": "knn"}, {"probe": "mlp2", "width": 30, "dropout": 0.1}]
)
def test_a_probe_finds_planted_labels_and_no_shuffled_ones(probe):
    labels = RNG.integers(2, size=3000)
    states = RNG.normal(size=(3000, 6)) + 3 * labels[:, None]
    assert accuracy(states, labels, **probe) > 0.95
    assert accuracy(states, RNG.permutation(labels), **probe) < 0.57


def test_only_hidden_layers_memorise_a_control_task():
    rng = np.random.default_rng(1)
    words = rng.integers(60, size=3000)
    states = rng.normal(size=(60, 6))[words]
    control = Tags(words % 2, ROWS, ("even", "odd")).control(words, seed=0).values
    assert all(len(set(control[words == word])) == 1 for word in range(60))
    assert accuracy(states, control) < 0.85 < 0.95 < accuracy(states, control, probe="mlp1")
    assert accuracy(states, control, probe="mlp1", weight_decay=10) < 0.7


def test_the_online_code_sends_each_label_once():
    notebook, blocks = definitions("11_probing"), []

    def one_bit_each(features, labels, rows, **options):
        assert not set(rows["train"]) & set(rows["test"])
        blocks.append(len(rows["test"]))
        return Classified(0, labels[rows["test"]], np.ones(len(rows["test"])))

    notebook.train_classifier = one_bit_each
    code = notebook.online_code(None, np.arange(3000) % 16, ROWS, **OPTIONS)
    assert code == {"bits": 2 * 4 + 1998, "compression": 8000 / 2006}
    assert blocks == [2, 4, 8, 16, 32, 61, 125, 250, 500, 1000]


def test_the_online_code_compresses_planted_labels_and_no_shuffled_ones():
    online_code, labels = definitions("11_probing").online_code, RNG.integers(4, size=3000)
    features = ppce.postprocessor("zscore").fit_transform(np.eye(4, dtype=np.float32)[labels])
    assert online_code(features, labels, ROWS, **OPTIONS)["compression"] > 5
    shuffled = online_code(features, RNG.permutation(labels), ROWS, **OPTIONS)
    assert shuffled["compression"] == pytest.approx(1, abs=0.02)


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
    splits = {
        split: [[token._replace(form=token.form + split) for token in s] for s in (past, present)]
        for split in ROWS
    }
    bank = Treebank("toy", splits, False, {})
    expected = {
        "tense": ["Past", "Pres"],
        "subject-number": ["Plur", "Sing"],
        "object-number": ["Sing", "Plur"],
        "length": ["0", "1"],
        "tree-depth": ["0", "1"],
    }
    for name, labels in expected.items():
        task = task_of_treebank(name, bank)
        assert [task.classes[n] for n in task.labels[task.rows["test"]]] == labels, name


def test_word_order_pairs_each_label_with_its_own_states(tmp_path):
    bank = read_treebank(tiny.save_parsed(tmp_path / "bank"))
    task = task_of_treebank("word-order", bank)
    tokens = [
        States.of(np.full((sum(map(len, some)), 1), mark), some)
        for mark, some in enumerate(task.texts(bank))
    ]
    assert task.classes == ["original", "shifted"]
    found, suited = task.vectors(tokens, layer=0, method="raw")[:, 0], task.labels >= 0
    np.testing.assert_array_equal(found[suited], task.labels[suited])
    assert not any(words in bank.sentences for words in task.texts(bank)[1])
    assert all(sorted(words) in map(sorted, bank.sentences) for words in task.texts(bank)[1])


def test_every_task_can_be_built_from_the_real_treebank(real_data):
    for task in read_probe_tasks(NAMES, sentences=1000)[1]:
        assert len(task.rows["test"]) >= 30, task
        assert task.majority < 0.85, task


def test_a_label_is_the_place_of_its_class_whatever_the_letter_case(tmp_path):
    texts = iter(tiny.sentences(12))
    lines = [(split, name, next(texts)) for split in ("tr", "va", "te") for name in ("a", "B")]
    (tmp_path / "mine.txt").write_text("\n".join(map("\t".join, lines)))
    _, (task,) = read_probe_tasks([str(tmp_path / "mine.txt")])
    assert [task.classes[number] for number in task.labels] == task.data.labels.tolist()


def test_a_file_needs_no_treebank_and_its_method_is_fitted_on_train(tmp_path):
    lines = (
        f"{s}\t{len(t) % 2}\t{t}"
        for n, s in enumerate(["tr", "va", "te"])
        for t in tiny.sentences(20, n)
    )
    (tmp_path / "mine.txt").write_text("\n".join(lines))
    bank, (task,) = read_probe_tasks([str(tmp_path / "mine.txt")], treebank="nowhere")
    assert (bank, task.is_cut) == (None, False)

    states = RNG.normal(size=(60, 3)).astype(np.float32)
    found = task.vectors([States.of({4: states})], layer=4, method="center")
    np.testing.assert_allclose(found, states - states[:20].mean(axis=0), atol=1e-6)
    with pytest.raises(ValueError, match="Several tasks are called mine"):
        read_probe_tasks([str(tmp_path / "mine.txt")] * 2)


@pytest.mark.parametrize("family", ["bert", "t5"])
def test_an_untrained_model_is_seeded_and_not_the_trained_one(family, tmp_path):
    folder = tiny.save_model(family, tmp_path, seed=5)
    trained, first, second = (
        ppce.Encoder(folder, untrained=untrained).embed(["The cat"])
        for untrained in (False, True, True)
    )
    np.testing.assert_array_equal(first, second)
    assert np.abs(first - trained).mean() > 0.1


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        ({"probe": Ridge()}, "Use a classifier"),
        ({"probe": "mpl1"}, "Did you mean 'mlp1'"),
        ({"probe": "knn", "width": 3}, "width is for the probes linear"),
    ],
)
def test_a_probe_that_cannot_be_trained_is_refused(probe, message):
    with pytest.raises(ValueError, match=message):
        accuracy(RNG.normal(size=(3000, 4)), np.arange(3000) % 3, **probe)

"""The probe and the summaries that 12_edge_probing defines."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import f1_score

import ppce
from ppce.probes.linguistic.edge import EdgeTask
from ppce.probes.training.schedule import Schedule
from tests.notebook_code import definitions


@pytest.fixture(scope="module")
def notebook():
    return definitions("12_edge_probing")


def test_the_probe_finds_a_planted_pair_and_its_layer_and_no_shuffled_one(notebook):
    rng = np.random.default_rng(0)
    marks = rng.integers(2, size=3000)
    states = rng.normal(size=(3000, 3, 8)).astype(np.float32)
    states[:, 2, 0] += 6 * marks - 3
    words, other = np.arange(3000), np.arange(3000) // 5 * 5 + rng.integers(5, size=3000)
    pairs = np.stack([words, words + 1, other, other + 1], axis=1).reshape(-1, 2, 2)
    probe = partial(notebook.EdgeProbe, mix_speed=20, width=64)
    schedule = Schedule(epochs=5, batch_size=16, learning_rate=0.002)
    found = []
    for labels in (2 * marks + marks[other], rng.permutation(2 * marks + marks[other])):
        task = EdgeTask(replace(EdgeTask.of_words("pairs", labels).data, spans=pairs))
        trained = task.train(probe, ppce.States.of(states), method="zscore", schedule=schedule)
        score = task.test_f1(trained.predictions)["value"]
        expected = f1_score(task.labels[2400:], trained.predictions, average="micro")
        assert score == pytest.approx(expected)
        found.append((score, trained.weights[2]))
    assert (found[0][0] > 0.95, found[0][1] > 0.6, found[1][0] < 0.4) == (True, True, True)


def test_an_edit_to_the_probe_trains_again_and_a_models_new_name_does_not(notebook, tmp_path):
    states = np.random.default_rng(0).normal(size=(50, 2, 4))
    task = EdgeTask.of_words("toy", np.arange(50) % 2)
    schedule = Schedule(epochs=1, batch_size=2, learning_rate=0.01)

    def trained(module, name):
        probe = partial(module.EdgeProbe, mix_speed=1)
        weights = task.train(probe, ppce.States.of(states, name=name), schedule=schedule).weights
        return weights.tolist(), len(list(tmp_path.glob("cache/trainings/*.safetensors")))

    first, _ = trained(notebook, "one")
    assert trained(notebook, "another") == (first, 1)
    assert trained(definitions("12_edge_probing", edit=("Tanh", "ReLU")), "one")[0] != first


def test_two_tasks_of_one_name_are_refused():
    with pytest.raises(ValueError, match="Several tasks are called pos"):
        EdgeTask.read(["pos:one", "POS:another"])


def test_the_majority_label_is_trainings(notebook):
    task = EdgeTask.of_words("toy", np.array([1] * 20 + [0, 0, 0, 0, 1]))
    assert notebook.majority_f1(task)["value"] == 0.2


def test_where_a_task_lies(notebook):
    assert notebook.centre_of_gravity([0, 4, 8], np.array([0.5, 0.25, 0.25])) == 3
    assert notebook.expected_layer([0, 1, 2, 3], [0.5, 0.8, 0.8, 0.9]) == pytest.approx(1.5)
    assert np.isnan(notebook.expected_layer([0, 1, 2], [0.9, 0.95, 0.89]))
    assert np.isnan(notebook.expected_layer([0, 1, 2], [0.9, 0.95, 0.912]))
    assert np.isnan(notebook.expected_layer([4], [0.9]))


def test_a_pronoun_takes_the_noun_most_like_it(notebook):
    spans = np.array([[[4, 5], [noun, noun + 1]] for noun in range(3)])
    labels = np.array(["different", "same", "different"], object)
    spans, labels = np.concatenate([spans + 5 * n for n in range(5)]), np.tile(labels, 5)
    task = EdgeTask(
        replace(EdgeTask.of_words("toy", np.zeros(25)).data, spans=spans, labels=labels)
    )
    states = np.tile([[90, 50], [0.1, 1], [0, 0], [1, 1], [0, 1]], (5, 1))
    assert notebook.resolved(task, states).tolist() == [True] * 5
    assert notebook.resolved(task, None).tolist() == [False] * 5

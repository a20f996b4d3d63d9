from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from ppce.data.treebanks import Token
from ppce.data.trees import tree_of
from ppce.probes.linguistic import tree_scores
from ppce.probes.linguistic.structural import TreeTask
from ppce.probes.training.loop import History
from ppce.probes.training.schedule import Schedule
from tests.notebook_code import definitions


def tree(heads, punctuation=()):
    tags = ["PUNCT" if n in punctuation else "X" for n in range(len(heads))]
    return tree_of(
        [Token("w", "_", t, "_", "_", str(h), "dep") for h, t in zip(heads, tags, strict=True)]
    )


def random_tree(rng, count):
    order, heads = rng.permutation(count), np.zeros(count, int)
    for place in range(1, count):
        heads[order[place]] = order[rng.integers(place)] + 1
    return tree(heads)


@given(st.integers(1, 12), st.integers(0, 99))
def test_distances_equal_scipys_and_spanning_trees_are_prims(count, seed):
    rng = np.random.default_rng(seed)
    found, edges = random_tree(rng, count), np.zeros((count, count))
    edges[found.heads >= 0, found.heads[found.heads >= 0]] = 1
    np.testing.assert_array_equal(found.distances, shortest_path(edges, directed=False))
    np.testing.assert_array_equal(found.depths, found.distances[found.heads.argmin()])
    points = rng.normal(size=(count, 3))
    distances, reached, expected = cdist(points, points), {0}, set()
    while len(reached) < count:
        ways = ((i, j) for i in reached for j in range(count) if j not in reached)
        edge = min(ways, key=distances.__getitem__)
        reached.add(edge[1])
        expected.add(tuple(sorted(edge)))
    assert tree_scores.spanning_tree(distances, np.zeros(count, bool)) == expected


def test_words_at_one_point_are_joined():
    distances = cdist([[0], [5], [0]], [[0], [5], [0]])
    assert (0, 2) in tree_scores.spanning_tree(distances, np.zeros(3, bool))


@pytest.mark.parametrize("heads", [[0, 3, 2], [0, 0], [0, 5], [2, 1], ["_", 0]])
def test_what_is_no_tree_is_refused(heads):
    with pytest.raises(ValueError, match="not a tree"):
        tree(heads)


def test_the_scores_of_a_chain():
    star, chain = tree([2, 0, 2, 2, 2], punctuation=[4]), tree([0, 1, 2, 3, 4])
    assert tree_scores.uuas([chain.distances] * 2, [star, chain]).value == (2 + 4) / (3 + 4)
    assert (
        tree_scores.root_accuracy([np.array([2, 1, 3, 4, 0]), -chain.depths], [star, chain]) == 0.5
    )

    longer, short = tree([0, 1, 2, 3, 4, 5]), tree([0, 1])
    rho = np.mean(
        [spearmanr(*rows).statistic for rows in zip(chain.distances, star.distances, strict=True)]
    )
    guesses = [chain.distances, chain.distances, longer.distances, -short.distances]
    gold = [one.distances for one in (star, chain, longer, short)]
    assert tree_scores.spearman_by_length(guesses, gold) == pytest.approx(((rho + 1) / 2 + 1) / 2)


def notebooks_probe(**edit):
    return definitions("13_structural_probe", **edit).StructuralProbe


def test_the_probes_find_planted_trees_and_no_shuffled_ones():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, 8) for _ in range(400)]
    paths = [(t.depths[:, None] == t.distances + t.depths) * (t.heads >= 0) for t in trees]
    states = np.hstack([np.vstack(paths), 3 * rng.normal(size=(3200, 8))]).astype(np.float32)
    rows = dict(zip(["train", "dev", "test"], np.split(np.arange(400), [300, 350]), strict=True))
    task, build = TreeTask(trees, rows, np.arange(400)), partial(notebooks_probe(), 16, 16)
    schedule = Schedule(epochs=12, batch_size=20, learning_rate=0.02, decay=0.1)

    def predicted(z, target):
        probe = task.train(build, z, target=target, schedule=schedule)
        return task.predict(probe, task.by_sentence(z), target=target)

    for planted, z in ((True, states), (False, rng.permutation(states))):
        uuas = task.distance_scores(predicted(z, "distance"))["uuas"]["value"]
        root = task.depth_scores(predicted(z, "depth"))["root"]["value"]
        assert min(uuas, root) > 0.9 if planted else max(uuas, root) < 0.35


def uneven_task():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, count) for count in (1, 7, 3, 5, 4, 6)]
    rows = {"train": np.arange(4), "dev": np.array([4]), "test": np.array([5])}
    return TreeTask(trees, rows, np.arange(6)), rng.normal(size=(26, 5)).astype(np.float32)


@pytest.mark.parametrize("target", ["distance", "depth"])
def test_the_loss_of_a_padded_batch_is_the_equations(target, monkeypatch):
    task, z = uneven_task()
    probe, losses = notebooks_probe()(5, 3), []

    def one_batch(build, loss, dev_score, *, rows, **options):
        losses.append(loss(probe, rows).item())
        return probe, History(0)

    monkeypatch.setattr("ppce.probes.training.loop.optimise", one_batch)
    task.train(partial(type(probe), 5, 3), z, target=target, schedule=None)
    sentences, B = task.by_sentence(z, "train"), probe.B.weight.detach().numpy()
    guesses = [
        (((one[:, None] - one if target == "distance" else one) @ B.T) ** 2).sum(-1)
        for one in sentences
    ]
    gold = [one.distances if target == "distance" else one.depths for one in task.gold("train")]
    expected = np.mean([np.abs(a - b).mean() for a, b in zip(guesses, gold, strict=True)])
    assert losses == [pytest.approx(expected, rel=1e-5)]
    for found, guess in zip(task.predict(probe, sentences, target=target), guesses, strict=True):
        np.testing.assert_allclose(found, guess, atol=1e-7)


def test_an_edit_to_the_notebooks_loss_trains_again_and_one_to_a_comment_does_not(tmp_path):
    task, z = uneven_task()
    schedule = Schedule(epochs=3, batch_size=2, learning_rate=0.1)

    def trained(**edit):
        build = partial(notebooks_probe(**edit), 5, 3)
        probe = task.train(build, z, target="distance", schedule=schedule)
        return probe.B.weight, len(list(tmp_path.glob("cache/trainings/*.safetensors")))

    first, _ = trained()
    same, entries = trained(edit=("# Centred", "# Moved"))
    assert (torch.equal(first, same), entries) == (True, 1)
    squared, entries = trained(edit=("- d).abs()", "- d).square()"))
    assert (torch.equal(first, squared), entries) == (False, 2)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.stats import spearmanr

from ppce._compat import probings
from ppce.data.treebanks import Token
from ppce.data.trees import tree_of
from ppce.evaluation import tree_scores
from ppce.evaluation.tree_scores import spanning_tree, squared_distances
from ppce.probes.schedule import Schedule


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
def test_distances_and_spanning_trees_equal_scipys(count, seed):
    rng = np.random.default_rng(seed)
    found, edges = random_tree(rng, count), np.zeros((count, count))
    edges[found.heads >= 0, found.heads[found.heads >= 0]] = 1
    np.testing.assert_array_equal(found.distances, shortest_path(edges, directed=False))
    np.testing.assert_array_equal(found.depths, found.distances[found.heads.argmin()])
    distances = squared_distances(rng.normal(size=(count, 3)))
    expected = {
        tuple(sorted(e)) for e in zip(*minimum_spanning_tree(distances).nonzero(), strict=True)
    }
    assert spanning_tree(distances, np.zeros(count, bool)) == expected


@pytest.mark.parametrize("heads", [[0, 3, 2], [0, 0], [0, 5], [2, 1], ["_", 0]])
def test_what_is_no_tree_is_refused(heads):
    with pytest.raises(ValueError, match="not a tree"):
        tree(heads)


def test_the_scores_of_a_chain():
    star, chain = tree([2, 0, 2, 2, 2], punctuation=[4]), tree([0, 1, 2, 3, 4])
    assert tree_scores.uuas([chain.distances] * 2, [star, chain])["value"] == (2 + 4) / (3 + 4)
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


def test_the_probes_find_planted_trees_and_no_shuffled_ones():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, 8) for _ in range(400)]
    paths = [(t.depths[:, None] == t.distances + t.depths) * (t.heads >= 0) for t in trees]
    states = np.hstack([np.vstack(paths), 3 * rng.normal(size=(3200, 8))]).astype(np.float32)
    rows = {"train": np.arange(300), "dev": np.arange(300, 350)}
    schedule = Schedule(epochs=12, batch_size=20, learning_rate=0.02, decay=0.1)
    for planted, values in ((True, states), (False, rng.permutation(states))):
        inputs = probings.Inputs(values, "raw", train=np.arange(2400))
        distance, depth = (
            values.reshape(400, 8, -1)[350:]
            @ probings.structural(
                inputs, trees, rows, target=target, rank=16, schedule=schedule, seed=0
            )
            for target in ("distance", "depth")
        )
        uuas = tree_scores.uuas(map(squared_distances, distance), trees[350:])["value"]
        root = tree_scores.root_accuracy(np.square(depth).sum(-1), trees[350:])
        assert min(uuas, root) > 0.9 if planted else max(uuas, root) < 0.35

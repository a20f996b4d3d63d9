import numpy as np

from ppce.data.formats.labelled import LabelledData
from ppce.evaluation.significance import mcnemar, paired_p_value
from ppce.evaluation.task_scores import TaskScorer

SENTENCES = np.repeat(np.arange(100), 15)


def clustered_hits(rng, lowest=0.2):
    """Each sentence has a difficulty of its own, which all its words share."""
    return rng.random(len(SENTENCES)) < rng.uniform(lowest, 1, 100)[SENTENCES]


def test_equal_systems_differ_in_5_percent_of_trials_though_errors_cluster_by_sentence():
    rng = np.random.default_rng(0)
    pairs = [(clustered_hits(rng), clustered_hits(rng)) for _ in range(300)]
    assert (
        0.02 < np.mean([paired_p_value(*p, SENTENCES, resamples=200) < 0.05 for p in pairs]) < 0.08
    )
    assert np.mean([mcnemar(*pair) < 0.05 for pair in pairs]) > 0.25


def test_a_better_system_is_found_and_the_same_one_is_not():
    rng = np.random.default_rng(0)
    better, worse = clustered_hits(rng, lowest=0.6), clustered_hits(rng)
    assert paired_p_value(better, worse, SENTENCES) < 0.01
    assert paired_p_value(better, better, SENTENCES) == 1


def test_it_is_the_test_that_a_users_task_gets():
    rng = np.random.default_rng(1)
    first, second = clustered_hits(rng), clustered_hits(rng)
    assert paired_p_value(first, second, np.arange(1500)) == mcnemar(first, second)

    texts = [["a", "b"], *([f"{number:03}"] * 15 for number in range(100))]
    labels = np.array(["no", *["yes"] * 1501], dtype=object)
    data = LabelledData("toy", "word", texts, labels, np.array(["train", *["test"] * 100]))
    gain = TaskScorer(data, "test").gain("accuracy", first.astype(int), second.astype(int))
    assert paired_p_value(first, second, SENTENCES) == gain["p"] < 1

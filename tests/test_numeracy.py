import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppce.probes.linguistic.numeracy import KINDS, NumeracyTask, numbers_in
from ppce.probes.training.schedule import Schedule


def test_ranges_as_they_are_written():
    assert numbers_in("-50..50")[49:52] == ["-1", "0", "1"]
    tenths = numbers_in("0.0..99.9")
    assert (len(tenths), tenths[3], tenths[-1]) == (1000, "0.3", "99.9")
    for wrong in ("0-99", "99..0", "0..9", "0..999999999"):
        with pytest.raises(ValueError, match="range"):
            numbers_in(wrong)


@given(st.sampled_from(KINDS), st.integers(-200, 200), st.integers(60, 300), st.integers(0, 9))
def test_no_number_is_in_two_splits_and_targets_are_right(kind, first, count, seed):
    task = NumeracyTask.on(kind, f"{first}..{first + count}", examples=20, seed=seed)
    used = [set(task.inputs[rows].ravel()) for rows in task.rows.values()]
    assert sum(map(len, used)) == len(set().union(*used))
    for places, target in zip(task.inputs[::97], task.targets[::97], strict=True):
        values = [int(task.numbers[place]) for place in places]
        assert target == (values.index(max(values)) if kind == "list-maximum" else sum(values))
        assert kind != "list-maximum" or len(set(values)) == 5


def test_a_task_is_named_as_in_the_lectures_table():
    task = NumeracyTask.on("list-maximum", " 0 .. 99", examples=5)
    assert (task.name, task.published["BERT"]) == ("list-maximum:0..99", 0.95)
    assert NumeracyTask.on("decoding", "1..77", examples=5).published.isna().all()


def score(kind, embedder):
    task = NumeracyTask.on(kind, "0..299", examples=1500)
    schedule = Schedule(epochs=4, batch_size=32, learning_rate=0.005)
    return task.train(embedder, schedule=schedule)["test"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_probe_reads_planted_values_and_not_shuffled_ones(kind):
    planted = np.linspace(-3, 3, 300, dtype=np.float32)[:, None]
    good, bad = (
        score(kind, one) for one in (planted, np.random.default_rng(0).permutation(planted))
    )
    assert (good > 0.6 and bad < 0.3) if kind == "list-maximum" else (good < 10 and bad > 70)


@pytest.mark.parametrize("network", ["cnn", "lstm"])
def test_a_character_network_gains_by_training(network):
    assert score("decoding", f"char-{network}") < min(15, score("decoding", f"untrained-{network}"))

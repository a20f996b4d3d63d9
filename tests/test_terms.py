import pytest

from ppce.notebook.terms import tasks_in_words


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        (["stsb", "mine"], "STS-B and mine"),
        (["mnli", "mrpc", "rte", "stsb"], "4 tasks of GLUE"),
        (["mnli", "mrpc", "rte", "mine"], "4 tasks, such as MNLI and MRPC"),
        (["men", "rw", "rg65", "msr"], "4 benchmarks of word similarity and word analogy"),
    ],
)
def test_a_few_tasks_are_named_and_many_are_described(tasks, words):
    assert tasks_in_words(tasks) == words

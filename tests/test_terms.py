import pytest

from ppce.notebook.terms import in_words, tasks_in_words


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


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("stsb, zscore", "STS-B, z-score"),
        ("gpt2, raw, linear", "gpt2, raw, linear"),
        ("abtt:3+zscore", "all-but-the-top (top 3) + z-score"),
        ("whiten@0.5:64", "whitening (power 0.5, top 64)"),
        ("my zscore+abtt", "my zscore+abtt"),
        ("", ""),
    ],
)
def test_short_names_are_put_in_words_and_a_users_own_stay(label, words):
    assert in_words(label) == in_words(words) == words

"""What a treebank and the other data sets give and show of themselves."""

import pytest

from ppce.data import glue, span_tasks
from ppce.data.treebanks import read_treebank
from ppce.support.errors import InputError

TAGGED = {
    "train": [["Dogs/NOUN", "bark/VERB"], ["Oh/_"], ["Run/VERB"]],
    "dev": [["Cats/NOUN", "purr/<b>"]],
    "test": [["Birds/NOUN"]],
}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "pets").mkdir()
    for split, sentences in TAGGED.items():
        lines = [
            "{}\t{}\t_\t{}\t_\t_\t0\troot\t_\t_\n".format(number, *word.split("/"))
            for words in sentences
            for number, word in enumerate(words, start=1)
        ]
        (folder / f"{split}.conllu").write_text("".join(lines))
    return folder


def test_a_treebank_gives_a_tag_and_a_split_for_each_word(folder):
    bank = read_treebank(folder)
    assert bank.sentences == [["Dogs", "bark"], ["Oh"], ["Run"], ["Cats", "purr"], ["Birds"]]
    assert list(bank.tags()) == ["NOUN", "VERB", None, "VERB", "NOUN", "<b>", "NOUN"]
    assert list(bank.split_of_words) == ["train"] * 4 + ["dev"] * 2 + ["test"]
    with pytest.raises(InputError, match="Did you mean 'deprel'"):
        bank.tags("deprels")


def test_a_treebank_is_sampled_as_it_is_read(folder):
    sample = read_treebank(folder, sentences=2, seed=3)
    assert sample.sentences == read_treebank(str(folder)).sample(2, seed=3).sentences
    assert repr(sample) == "<Treebank pets: 2 train, 1 dev, 1 test sentences, partial>"
    with pytest.raises(InputError, match="sentences must be a whole number"):
        read_treebank(folder, sentences=0)


def test_tasks_show_themselves_in_one_line(folder, real_data):
    records = [
        span_tasks.read_span_task(f"pos:{folder}"),
        glue.read_task("rte"),
    ]
    assert list(map(repr, records)) == [
        "LabelledData('pos', 6 spans, 2 classes)",
        "LabelledData('rte', 2,767 pairs, 2 classes)",
    ]

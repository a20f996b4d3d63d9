"""No probe is scored on a sentence that it was trained or chosen on."""

from pathlib import Path

import numpy as np
import pytest

import ppce
from ppce.probes import EdgeTask, Tags, TreeTask, read_glue, read_probe_tasks
from tests import tiny


@pytest.fixture
def leaky(tmp_path):
    """A treebank whose test file has 20 sentences of its own, and then all of train and dev."""
    folder = tiny.save_parsed(tmp_path / "bank", count=20)
    texts = [(folder / f"xx-{split}.conllu").read_text() for split in ("test", "train", "dev")]
    (folder / "xx-test.conllu").write_text("\n".join(texts))
    return folder


def test_of_a_treebank_only_new_sentences_are_scored(leaky):
    bank, new = ppce.read_treebank(leaky), list(range(40, 60))
    sentence = np.repeat(range(100), list(map(len, bank.sentences)))
    tags, trees, (edges,) = Tags.read(bank), TreeTask.of(bank), EdgeTask.read([f"pos:{leaky}"])
    assert np.unique(sentence[tags.rows["test"]]).tolist() == new
    assert trees.rows["test"].tolist() == edges.splits["test"].tolist() == new
    for task in read_probe_tasks(["pos", "morphology", "length"], treebank=leaky)[1]:
        assert np.unique(task.sentence[task.rows["test"]]).tolist() == new
    for note in (tags.notes[-1], trees.left_out_note, edges.left_out_note):
        assert "40 test sentences" in note


def test_a_file_whose_test_split_repeats_training_is_refused(tmp_path):
    lines = (f"{s}\t{len(t) % 2}\t{t}" for s in ("tr", "va", "te") for t in tiny.sentences(20))
    (tmp_path / "mine.txt").write_text("\n".join(lines))
    with pytest.raises(ppce.InputError, match="20 test sentences"):
        read_probe_tasks([str(tmp_path / "mine.txt")])


def test_glue_examples_that_training_has_are_not_scored(tmp_path):
    folder = Path(tiny.save_glue(tmp_path)[0])
    repeated = (folder / "train.tsv").read_text().splitlines()[1:11]
    (folder / "dev.tsv").write_text("\n".join([(folder / "dev.tsv").read_text(), *repeated]))
    (task,) = read_glue([folder])
    assert (len(task.rows("test")), task.left_out("test")) == (60, 10)

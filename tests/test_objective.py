import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import ppce
from ppce.analyses import LanguageLoss
from ppce.data.labelled import LabelledData
from ppce.data.treebanks import Token, Treebank
from ppce.models import LazyModel
from ppce.probes.linguistic.objective import ProbeObjective
from tests import tiny

TEXTS, FRESH = (
    [line.lower().strip(".").split() for line in tiny.sentences(200, n)] for n in (0, 1)
)


def labels_of(texts):
    return np.array([tiny.WORDS.index(word) % 2 for words in texts for word in words])


def treebank(tag):
    parts = {"train": TEXTS, "dev": FRESH[:9], "test": [*FRESH[9:18], *TEXTS[:20]]}
    splits = {
        split: [[Token(word, "_", tag(word), *"____") for word in words] for words in part]
        for split, part in parts.items()
    }
    return Treebank("", splits, False, {})


def tune(model, folder, alpha, epochs=18, classes=2, **options):
    lesson = ProbeObjective(treebank(lambda word: str(tiny.WORDS.index(word) % classes)), "pos")
    options |= {"layer": 2, "alpha": alpha, "epochs": epochs, "learning_rate": 0.005}
    lesson.fine_tune(model, folder, **options)
    return folder


def test_the_fresh_probe_never_meets_a_sentence_that_taught_the_model():
    lesson = ProbeObjective(treebank(lambda word: "_" if word == "the" else word), "pos", seed=1)
    fresh = lesson.held_out
    assert sorted(lesson.sentences + fresh.sentences[:67]) == sorted(TEXTS)
    assert fresh.split.tolist() == ["train"] * 67 + ["dev"] * 9 + ["test"] * 9
    assert "20 test sentences" in fresh.notes[0]
    taught = np.concatenate(lesson.sentences).tolist()
    classes = sorted(set(taught) - {"the"})
    assert lesson.labels.tolist() == [-1 if w == "the" else classes.index(w) for w in taught]
    assert fresh.labels.tolist() == [None if w == "the" else w for s in fresh.sentences for w in s]


def fresh_accuracy(folder):
    states = np.concatenate([one[2] for one in ppce.Encoder(folder).encode(FRESH)])
    labels = labels_of(FRESH)
    return (
        LogisticRegression(max_iter=500)
        .fit(states[::2], labels[::2])
        .score(states[1::2], labels[1::2])
    )


def loss(folder):
    return LanguageLoss(LazyModel(folder), FRESH).mean()


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_alpha_teaches_the_labels_and_zero_only_the_language(tiny_lm, tmp_path, family):
    model = tiny_lm(family)
    plain, taught = (tune(model, tmp_path / str(alpha), alpha) for alpha in (0, 5))
    assert fresh_accuracy(taught) > fresh_accuracy(plain) + 0.1
    assert loss(plain) < loss(tiny_lm(family)) - 0.3


def weights(folder):
    return torch.cat([one.ravel() for one in LazyModel(folder).model.parameters()])


def test_at_alpha_zero_labels_change_nothing_and_a_rerun_trains_nothing(
    tiny_lm, tmp_path, monkeypatch
):
    model = tiny_lm("bert")
    first = weights(tune(model, tmp_path / "first", 0, 1))
    assert torch.equal(first, weights(tune(model, tmp_path / "other", 0, 1, classes=3)))
    monkeypatch.delattr(torch.optim, "Adam")
    assert torch.equal(first, weights(tune(model, tmp_path / "again", 0, 1)))
    assert not torch.equal(first, weights(tiny_lm("bert")))


def test_an_interrupted_fine_tuning_of_gpt2_ends_as_an_undisturbed_one(
    tiny_lm, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "ppce.support.matrix_products._FEWEST_WEIGHTS", 1
    )  # As a real model is laid out.
    undisturbed = weights(tune(tiny_lm("gpt2"), tmp_path / "whole", 1, 1))
    monkeypatch.setenv("PPCE_CACHE", str(tmp_path / "another"))
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    clip, steps = torch.nn.utils.clip_grad_norm_, []

    def stops_once(*arguments):
        steps.append(1)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return clip(*arguments)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", stops_once)
    with pytest.raises(KeyboardInterrupt):
        tune(tiny_lm("gpt2"), tmp_path / "resumed", 1, 1)
    assert torch.equal(weights(tune(tiny_lm("gpt2"), tmp_path / "resumed", 1, 1)), undisturbed)
    assert len(steps) == 9 + 1


def test_a_folder_of_the_users_is_not_overwritten(tiny_lm, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.json").write_text("mine")
    with pytest.raises(ppce.InputError, match="already exists"):
        tune(tiny_lm("bert"), tmp_path / "mine", 1)
    assert (tmp_path / "mine/config.json").read_text() == "mine"


def test_an_edited_loss_trains_again(tiny_lm, tmp_path):
    def tuned(alpha, **options):
        return weights(tune(tiny_lm("bert"), tmp_path / "tuned", alpha, 1, **options))

    edited = tuned(1, total_loss=lambda language, probe, alpha: language + 2 * alpha * probe)
    usual = tuned(1, total_loss=lambda language, probe, alpha: language + alpha * probe)
    assert not torch.equal(edited, usual)
    assert torch.equal(edited, tuned(2))


def test_a_sample_of_labelled_words_keeps_each_with_its_label():
    split = np.repeat(["train", "dev", "test"], [100, 50, 50]).astype(object)
    data = LabelledData("", "word", TEXTS, np.concatenate(TEXTS).astype(object), split)
    some = data.sample(40, seed=0)
    assert some.labels.tolist() == np.concatenate(some.sentences).tolist()
    assert some.split.tolist() == ["train"] * 40 + ["dev"] * 10 + ["test"] * 10
    assert (some.partial, data.sample(None, seed=0).partial) == (True, False)

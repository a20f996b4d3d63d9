import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import ppce
from ppce._compat import cache
from ppce.analyses import language_loss
from ppce.data.formats.labelled import LabelledData
from ppce.models.language_model import LanguageModel
from ppce.probes.schedule import Schedule
from tests import tiny

TEXTS, FRESH = (
    [line.lower().strip(".").split() for line in tiny.sentences(200, n)] for n in (0, 1)
)


def labels_of(texts):
    return np.array([tiny.WORDS.index(word) % 2 for words in texts for word in words])


def tune(model, folder, alpha, epochs=12, labels=None):
    schedule = Schedule(epochs=epochs, batch_size=16, learning_rate=0.005)
    labels = labels_of(TEXTS) if labels is None else labels
    model.save_fine_tuned(folder, TEXTS, labels, layer=2, alpha=alpha, schedule=schedule, seed=0)
    return folder


def fresh_accuracy(folder):
    states = np.concatenate([one[2] for one in ppce.Encoder(folder).encode(FRESH)])
    labels = labels_of(FRESH)
    return (
        LogisticRegression(max_iter=500)
        .fit(states[::2], labels[::2])
        .score(states[1::2], labels[1::2])
    )


def loss(folder):
    model = LanguageModel(folder)
    return language_loss.mean_loss(model, language_loss.exercises(model, FRESH, seed=0))


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_alpha_teaches_the_labels_and_zero_only_the_language(tiny_lm, tmp_path, family):
    model = cache.language_model(tiny_lm(family))
    plain, taught = (tune(model, tmp_path / str(alpha), alpha) for alpha in (0, 5))
    assert fresh_accuracy(taught) > fresh_accuracy(plain) + 0.1
    assert loss(plain) < loss(tiny_lm(family)) - 0.3


def weights(folder):
    return torch.cat([one.ravel() for one in LanguageModel(folder).model.parameters()])


def test_at_alpha_zero_labels_change_nothing_and_a_rerun_trains_nothing(
    tiny_lm, tmp_path, monkeypatch
):
    model = cache.language_model(tiny_lm("bert"))
    first = weights(tune(model, tmp_path / "first", 0, 1))
    assert torch.equal(first, weights(tune(model, tmp_path / "other", 0, 1, 1 - labels_of(TEXTS))))
    monkeypatch.delattr(torch.optim, "Adam")
    assert torch.equal(first, weights(tune(model, tmp_path / "again", 0, 1)))
    assert not torch.equal(first, weights(tiny_lm("bert")))


def test_a_sample_of_labelled_words_keeps_each_with_its_label():
    split = np.repeat(["train", "dev", "test"], [100, 50, 50]).astype(object)
    data = LabelledData("", "word", TEXTS, np.concatenate(TEXTS).astype(object), split)
    some = data.sample(40, seed=0)
    assert some.labels.tolist() == np.concatenate(some.sentences).tolist()
    assert some.split.tolist() == ["train"] * 40 + ["dev"] * 10 + ["test"] * 10
    assert (some.partial, data.sample(None, seed=0).partial) == (True, False)

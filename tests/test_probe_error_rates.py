"""The probing notebooks' claims find noise 5% of the time or less, and find real effects.

12_edge_probing and 14_numeracy claim no significance.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppce
from ppce.data.labelled import LabelledData
from ppce.data.trees import Tree
from ppce.evaluation import Estimate, TaskScorer, choose, holm, mcnemar
from ppce.probes import NeuronAnalysis, Tags, TreeTask, rank_by_weights
from ppce.probes.glue import classifier
from ppce.probes.glue.tasks import TokenisedTask
from ppce.probes.linguistic.probe_tasks import ProbeTask
from tests.notebook_code import definitions
from tests.test_error_rates import rate

# The test split: 40 sentences, of which four are there five times more.
SENTENCE = np.r_[np.arange(40), np.repeat(np.arange(4), 5)]
SPLIT = np.repeat(["train", "dev", "test"], [2, 2, len(SENTENCE)])


def labelled(unit, labels, *, words=1):
    texts = [[f"w{number}"] * words for number in [100, 101, 102, 103, *SENTENCE]]
    return LabelledData("toy", unit, texts, labels, SPLIT)


def two_classes(unit, words=1):
    return labelled(unit, np.resize(np.array(["a", "b"], object), len(SPLIT) * words), words=words)


def hits(rng, effect, words=1):
    """A sentence's words tend to be right together, and its copies get the same answers."""
    return (rng.random((40, words)) < rng.uniform(0.2, 0.8, (40, 1)) + effect)[SENTENCE].ravel()


def glue_items(rng, effect, *, notebook, numbers):
    gold = rng.integers(26, size=40)[SENTENCE] / 25
    data = labelled("text", np.r_[0, 1, 0, 1, gold]) if numbers else two_classes("text")
    task = TokenisedTask(data)

    def predictions(lead):
        if numbers:
            return gold + rng.normal(0, 0.6 - lead, 40)[SENTENCE]
        return task.targets[4:] ^ ~hits(rng, lead)

    own, raw = (classifier.Predictions(task, predictions(lead), 0) for lead in (effect, 0))
    return notebook.p_value(task, own, raw) < 0.05


def glue_seeds(rng, effect, *, notebook, seeds):
    """Three methods beside raw, whose trainings differ by more than their test items do."""
    skill = 0.5 + rng.normal(0, 0.06, (seeds, 4, 1)) + effect * np.eye(4)[1, :, None]
    right = rng.random((seeds, 4, 2000)) < skill
    p_holm = [holm([mcnemar(own, raw) for own in others]) for raw, *others in right]
    gain = right[:, 1:].mean(axis=2) - right[:, :1].mean(axis=2)
    side = notebook.sides(pd.DataFrame(gain), pd.DataFrame(p_holm))
    return side[0] == 1 if effect else side.any()


def top_neurons(rng, effect):
    """06_neurons: the top neurons beat all of 20 random sets."""
    y, states = rng.integers(3, size=200), rng.normal(size=(200, 1, 60))
    states[np.arange(200), 0, y] += effect
    rows = dict(zip(["train", "dev", "test"], np.split(np.arange(200), [120, 160]), strict=True))
    analysis = NeuronAnalysis(ppce.States.of(states), Tags(y, rows))
    probe = analysis.fit(penalties=[0.3, 0.1, 0.03])
    orders = [rank_by_weights(probe.weights, ties=probe.pull)]
    orders += [rng.permutation(60) for _ in range(20)]
    top, *by_luck = (analysis.score(probe, keep=order[:3]) for order in orders)
    return top > max(by_luck)


def probing(rng, effect, *, words):
    """11_probing: on each of three tasks a layer is chosen on dev, and tested against raw's."""
    task = ProbeTask(two_classes("word" if words > 1 else "sentence", words))

    def test(setting):
        right = hits(rng, effect * (setting != "raw"), words)
        return Estimate.of_ratio(right, groups=task.test_groups, resamples=0)

    dev = {layer: Estimate(rng.random()) for layer in range(4)}
    return holm([choose(dev, usual="raw", test=test).gain["p"] for _ in range(3)]).min() < 0.05


def trees(rng, effect):
    """13_structural_probe: in a chain of five words, a probe finds every edge or few."""
    distances = np.abs(np.arange(5) - np.arange(5)[:, None])
    chain = Tree(np.arange(5) - 1, np.arange(5), distances, np.zeros(5, bool))
    task = TreeTask([chain] * len(SENTENCE), {"test": np.arange(len(SENTENCE))}, SENTENCE)
    own, raw = (
        task.uuas_estimate([distances if right else 4 - distances for right in hits(rng, lead)])
        for lead in (effect, 0)
    )
    return own.p_value(raw) < 0.05


def fine_tunings(rng, effect):
    """18_probe_objective: four comparisons with alpha-0."""
    data = two_classes("word", 6)
    scorer, gold = TaskScorer(data, "test"), data.targets[data.rows("test")]
    gains = [
        scorer.gain("accuracy", gold ^ ~hits(rng, effect, 6), gold ^ ~hits(rng, 0, 6))
        for _ in range(4)
    ]
    return holm([gain["p"] for gain in gains]).min() < 0.05


GLUE = definitions("05_glue")
# Each has its number of trials under the null, and an effect that it must find.
CASES = {
    "GLUE, classes": (partial(glue_items, notebook=GLUE, numbers=False), 200, 0.6),
    "GLUE, correlation": (partial(glue_items, notebook=GLUE, numbers=True), 200, 0.5),
    "GLUE, 2 seeds": (partial(glue_seeds, notebook=GLUE, seeds=2), 100, None),
    "GLUE, 3 seeds": (partial(glue_seeds, notebook=GLUE, seeds=3), 100, None),
    "GLUE, 5 seeds": (partial(glue_seeds, notebook=GLUE, seeds=5), 60, 0.35),
    "top neurons": (top_neurons, 24, 3),
    "probing words": (partial(probing, words=8), 100, 0.3),
    "probing sentences": (partial(probing, words=1), 100, 0.5),
    "trees": (trees, 40, 0.8),
    "fine-tunings": (fine_tunings, 60, 0.3),
}


@pytest.mark.parametrize("case", CASES)
def test_noise_is_seldom_a_finding_and_an_effect_is(case, monkeypatch):
    monkeypatch.setattr(classifier, "_TEST_RESAMPLES", 200)
    trial, trials, effect = CASES[case]
    assert rate(trial, 0, trials) <= stats.binom.ppf(0.975, trials, 0.05) / trials
    if effect:
        assert rate(trial, effect, trials // 8) >= 0.7


def test_glues_finding_counts_each_side():
    gains = {("zscore", 0): 0.2, ("zscore", 8): 0.0, ("abtt", 0): -0.2, ("abtt", 8): 0.2}
    rows = [
        ("mrpc", method, layer, seed, 0.5 + layer / 50 + gain * (1 + seed / 100), 0.001)
        for (method, layer), gain in (gains | {("raw", 0): 0, ("raw", 8): 0}).items()
        for seed in range(3)
    ]
    notebook = definitions("05_glue")
    scores = pd.DataFrame(rows, columns=["task", "method", "layer", "train_seed", "value", "p"])
    notebook.scores = scores
    notebook.adjusted = scores.assign(value=scores["p"]).query("method != 'raw'")
    notebook.settings = SimpleNamespace(train_seed=range(3), methods=["raw", "zscore", "abtt"])
    sentence = notebook.against_raw(SimpleNamespace(name="mrpc"))
    assert "2 of 4" in sentence
    assert "worse in 1" in sentence

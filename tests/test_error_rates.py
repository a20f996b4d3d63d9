"""Each kind of test of significance finds noise 5% of the time or less, and finds real effects.

A trial takes a random generator and the size of an effect, and says whether something was found.
"""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import ppce
from ppce.data.sentence_tasks import PairTask
from ppce.evaluation import Bootstrap, Estimate, SentenceScorer, choose, paired_p_value


def rate(trial, effect, trials):
    return np.mean([trial(np.random.default_rng([7, n]), effect) for n in range(trials)])


def probed(rng, effect, *, rows=300, shares=(0.5, 0.5), authors=0, folds=0, **options):
    """Whether the chosen probe beats a blind guess. Without `shares` the labels are numbers."""
    count = authors or rows
    y = rng.choice(len(shares), count, p=shares) if shares else rng.normal(size=count)
    X = rng.normal(size=(count, 8))
    if authors:  # Each has one label, and a style that says nothing of it.
        author = options["groups"] = np.arange(rows) % authors
        X, y = X[author] + rng.normal(size=(rows, 8)), y[author]
    X[:, 0] += effect * y
    results = ppce.probe(ppce.States.of(X), y, methods="raw", folds=folds, **options)
    gain, p = results.query("variant in ['over-majority', 'over-mean', 'over-random']")["value"]
    return gain > 0 and p < 0.05


def tagged(rng, effect):
    """Spans, for whose F1 a constant guess scores 0."""
    y = rng.choice(["O", "B-X"], 600)
    X = rng.normal(size=(600, 8)) + effect * (y == "O")[:, None] * np.eye(8)[0]
    states = ppce.States.of(X, [[str(number), *"abc"] for number in range(150)])
    results = ppce.probe(states, y, methods="raw", folds=0)
    gain, p = results.query("variant == 'over-random'")["value"]
    return gain > 0 and p < 0.05


def shifted(rng, effect):
    """Training has even classes, and test has few of the one that is training's majority."""
    y = np.r_[np.arange(200) % 2, rng.random(200) < 0.85]
    states = ppce.States.of(rng.normal(size=(400, 8)) + effect * np.outer(y, np.eye(8)[0]))
    splits = np.repeat(["train", "dev", "test"], [140, 60, 200])
    results = ppce.probe(states, y, methods="raw", splits=splits)
    return "clearly better" in results.attrs["against_guessing"]


def embedded(rng, effect, *, anchors, candidates=1, raters=1, duplicates=0):
    """Two embedders. A score is mostly the first text's, which `effect` puts in its vector."""
    pairs = [(f"a{n}", f"b{n} {m}") for n in range(anchors) for m in range(candidates)] * raters
    levels = rng.normal(size=anchors)
    scores = np.tile(levels.repeat(candidates), raters) + 0.5 * rng.normal(size=len(pairs))
    task = PairTask(
        "toy", pairs, 1.0 * (np.arange(len(pairs)) < duplicates) if duplicates else scores
    )
    own, other = rng.normal(size=(2, len(task.texts), 16)) + 1
    own[[task.texts.index(f"a{n}") for n in range(anchors)]] += effect * levels[:, None]
    scorer = SentenceScorer(task, resamples=400)
    return scorer.score(own).p_value(scorer.score(other)) < 0.05


def crossed(rng, effect):
    """Twenty anchors meet the same twenty candidates, and a score is mostly the candidate's."""
    levels = rng.normal(size=20)
    pairs = [(f"a{n}", f"b{m}") for n in range(20) for m in range(20)]
    task = PairTask("toy", pairs, np.tile(levels, 20) + rng.normal(size=400))
    own, other = rng.normal(size=(2, 40, 16)) + 1
    own[[task.texts.index(f"b{m}") for m in range(20)]] += effect * levels[:, None]
    scorer = SentenceScorer(task, resamples=400)
    return scorer.score(own).p_value(scorer.score(other)) < 0.05


def two_layers(rng, rows, gaps):
    """They share half their noise. In each, one neuron parts the classes by its gap."""
    y = rng.integers(2, size=rows)
    X = (rng.normal(size=(rows, 1, 20)) + rng.normal(size=(rows, 2, 20))) / np.sqrt(2)
    X[:, :, 0] += np.outer(y, gaps)
    return ppce.States.of(X), y


def layers_differ(rng, effect, *, gap):
    states, y = two_layers(rng, 150, [gap + effect, gap])
    return ppce.probe(states, y, methods="raw").attrs["choice"].layers_differ


def hits(rng, effect, sentence):
    """Each sentence has a difficulty of its own, which all its words share."""
    return rng.random(len(sentence)) < rng.uniform(0.2, 0.8, sentence.max() + 1)[sentence] + effect


def paired(rng, effect, *, groups, longest):
    sentence = np.repeat(np.arange(groups), rng.integers(1, longest + 1, groups))
    own, other = hits(rng, effect, sentence), hits(rng, 0, sentence)
    return paired_p_value(own, other, sentence, resamples=400) < 0.05


def correlated(rng, effect, *, items):
    gold, noise, other_noise = rng.normal(size=(3, items))
    bootstrap = Bootstrap(items, 200)
    own, other = (
        Estimate(stats.spearmanr(x, gold).statistic, bootstrap.spearman(x, gold), items)
        for x in ((1 + effect) * gold + noise, gold + other_noise)
    )
    return own.p_value(other) < 0.05


def chosen(rng, effect, *, groups, size, claim):
    """The best of 12 settings, with no dev split. Only setting 5 has the effect."""
    sentence = np.repeat(np.arange(groups), size)
    scores = {
        setting: Estimate.of_ratio(hits(rng, effect * (setting == 5), sentence), 1, sentence)
        for setting in range(12)
    }
    choice = choose(scores, usual=0)
    return choice.is_better if claim == "gain" else len(choice.tied) < 12


# Each has its number of trials under the null, and an effect that it must find.
CASES = {
    "probe": (probed, 40, 4),
    "probe, imbalanced": (partial(probed, rows=900, shares=(0.85, 0.15)), 40, 5),
    "probe, macro F1": (partial(probed, metric="macro_f1"), 40, 4),
    "probe, imbalanced macro F1": (
        partial(probed, rows=600, shares=(0.7, 0.2, 0.1), metric="macro_f1"), 40, 4
    ),
    "probe, F1 of spans": (tagged, 40, 4),
    "probe, 20 authors": (partial(probed, rows=1000, authors=20), 40, None),
    "probe, 100 authors": (partial(probed, rows=1000, authors=100), 40, 8),
    "probe, 40 numbers": (partial(probed, rows=40, shares=None), 60, None),
    "probe, 200 numbers": (partial(probed, rows=200, shares=None), 40, 3),
    "folds": (partial(probed, rows=150, folds=5), 60, 2),
    "folds, macro F1": (partial(probed, rows=150, folds=5, metric="macro_f1"), 40, 2),
    "folds, 30 authors": (partial(probed, authors=30, folds=5), 40, 8),
    "folds, 60 numbers": (partial(probed, rows=60, shares=None, folds=5), 40, 3),
    "folds, layers of noise": (partial(layers_differ, gap=0), 60, 2),
    "folds, equally good layers": (partial(layers_differ, gap=1.5), 60, 2.5),
    "probe, shifted classes": (shifted, 40, 3),
    "pairs, 5 raters": (partial(embedded, anchors=90, raters=5), 100, 2),
    "pairs, 20 anchors": (partial(embedded, anchors=20, candidates=20), 100, 2),
    "pairs, crossed": (crossed, 100, 2),
    "pairs, 4 duplicates": (partial(embedded, anchors=100, duplicates=4), 100, None),
    "paired, 40 items": (partial(paired, groups=40, longest=1), 400, 0.5),
    "paired, 10 groups": (partial(paired, groups=10, longest=50), 400, 0.5),
    "paired, 30 groups": (partial(paired, groups=30, longest=50), 400, 0.25),
    "paired, 100 groups": (partial(paired, groups=100, longest=15), 400, 0.15),
    "correlation, 40 items": (partial(correlated, items=40), 200, 2),
    "best of 12, 300 items": (partial(chosen, groups=300, size=1, claim="gain"), 100, 0.2),
    "ties, 40 items": (partial(chosen, groups=40, size=1, claim="ties"), 100, 0.45),
    "ties, 10 groups": (partial(chosen, groups=10, size=20, claim="ties"), 100, 0.6),
    "ties, 100 groups": (partial(chosen, groups=100, size=5, claim="ties"), 100, 0.2),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_noise_is_seldom_a_finding_and_an_effect_is(case):
    trial, trials, effect = CASES[case]
    false_findings = rate(trial, 0, trials)
    print(f"{case}: {false_findings:.3f} of {trials}")
    assert false_findings <= stats.binom.ppf(0.975, trials, 0.05) / trials
    if effect:
        assert rate(trial, effect, trials // 8) >= 0.7


@pytest.mark.slow
def test_a_cross_validated_score_is_what_the_fitted_probe_gets_on_fresh_rows():
    found = []
    for number in range(100):
        rng = np.random.default_rng([8, number])
        (states, y), (fresh, truth) = (two_layers(rng, rows, [1.5, 1.2]) for rows in (300, 5000))
        score = ppce.probe(states, y, methods="raw").attrs["choice"].score
        guesses = ppce.fit_probe(states, y, method="raw").predict(fresh)
        found.append([*score.values(), np.mean(guesses == truth)])
    reported, low, high, true = np.transpose(found)
    covered, bias = np.mean((low <= true) & (true <= high)), np.mean(reported - true)
    print(f"covered {covered:.2f}, bias {bias:+.3f}")
    assert 0.91 <= covered <= 0.99
    assert -0.02 < bias < 0.005

"""Notebooks 15 to 18: the functions that they define, and unusual models."""

from pathlib import Path
from unittest.mock import Mock

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr

import ppce
from ppce.analyses.attention_scores import AttentionHeads, best_heads
from ppce.analyses.cloze import Quiz
from ppce.analyses.language_loss import LanguageLoss
from ppce.analyses.saliency import explain
from ppce.cache import cached
from ppce.evaluation import Estimate, holm
from ppce.evaluation.significance import mcnemar
from ppce.models import LazyModel
from ppce.support.errors import RunFailedError
from tests import families, tiny
from tests.commands import results_of
from tests.notebook_cases.questions import CASES
from tests.notebook_code import definitions

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def cell_with(notebook, text):
    cells = nbformat.read(NOTEBOOKS / f"{notebook}.ipynb", 4).cells
    (source,) = (cell.source for cell in cells if text in cell.source)
    return source


def defined(notebook, name, *, edit=("", ""), **variables):
    """A function of a notebook, from running the cell that defines it."""
    variables |= {
        "np": np,
        "pd": pd,
        "entr": entr,
        "cached": cached,
        "Estimate": Estimate,
        "holm": holm,
    }
    variables["__name__"] = "__main__"
    exec(cell_with(notebook, f"def {name}(").replace(*edit), variables)
    return variables[name]


@pytest.fixture
def bank(tmp_path):
    return ppce.read_treebank(tiny.save_parsed(tmp_path / "trees", count=20, longest=7))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 20)), min_size=1, max_size=9))
def test_a_score_is_the_mean_of_the_relations_means(facts):
    table = pd.DataFrame(facts, columns=["relation", "rank"])
    rows = defined("15_factual_knowledge", "scores")(table["rank"], table["relation"])
    found = {row["metric"]: row["value"] for row in rows}
    groups = [[rank for r, rank in facts if r == name] for name in set(table["relation"])]
    for metric, measure in {"p@10": lambda rank: rank <= 10, "mrr": lambda rank: 1 / rank}.items():
        expected = np.mean([sum(map(measure, group)) / len(group) for group in groups])
        assert found[metric] == pytest.approx(expected)


def test_models_are_ranked_on_the_same_facts(tiny_lm, tmp_path):
    given = CASES["15_factual_knowledge"](tmp_path, None, tiny_lm, None)
    quiz, models = Quiz([str(given["tasks"])]), [LazyModel(tiny_lm(f)) for f in ("bert", "gpt2")]
    assert quiz.ask(models[:1])["rank"].notna().tolist() == [True, True, False, True, True]
    both = quiz.ask(models, file=tmp_path / "predictions.csv")
    assert both["rank"].notna().tolist() == [True, True, False, True, False] * 2
    assert both["flaw"][4] == "another model can't answer it"
    assert "'=1+1" in (tmp_path / "predictions.csv").read_text()
    given["tasks"].write_text("query,answer\nthe ___,xyzzy\n")
    with pytest.raises(ValueError, match=r"No fact could be scored \(its answer is no candidate"):
        Quiz([str(given["tasks"])]).ask(models[:1])


def test_statistics_of_even_attention():
    statistics = defined("16_attention", "statistics")
    found = statistics(np.full((1, 1, 3, 5), 0.2), np.array([0, 1, 1], bool))
    expected = [0.6, 0.4, 0.4, 0.6, 0.6, 0.6, 1.2, 3 * np.log(5)]
    assert [sums.item() for sums in found.values()] == pytest.approx(expected)


def test_a_hybrids_one_map_has_its_true_layer(bank, tmp_path):
    attention = AttentionHeads(families.save("qwen3_next", tmp_path / "hybrid"))
    words, maps = attention.in_text("the old river")
    assert (words, list(maps)) == (["the", "old", "river"], [4])
    np.testing.assert_allclose(maps[4].sum(axis=-1), 1, atol=1e-5)
    survey = attention.survey(bank, lambda maps, _: {"all": maps.sum(axis=(2, 3))})
    assert survey.heads.index.tolist() == [(4, head) for head in range(4)]
    assert survey.heads["all"].tolist() == pytest.approx([1] * 4)
    assert set(survey.syntax["layer"]) == {4}


def test_a_statistic_edited_in_the_notebook_gives_a_new_survey(bank, tiny_model, monkeypatch):
    survey = cached(AttentionHeads(tiny_model("bert")).survey)
    first = survey(bank, defined("16_attention", "statistics")).heads
    edited = defined("16_attention", "statistics", edit=("entr(maps)", "2 * entr(maps)"))
    np.testing.assert_allclose(survey(bank, edited).heads["entropy"], 2 * first["entropy"])
    monkeypatch.setattr("transformers.AutoModel.from_pretrained", None)
    assert survey(bank, defined("16_attention", "statistics")).heads.equals(first)


def test_a_head_is_tested_against_the_offset_by_sentences():
    """The head wins all the words of 6 test sentences and loses all of 4: that is luck."""
    head_wins = np.repeat([True] * 6 + [False] * 4, 50)
    one_split = {"sentence": np.repeat(range(10), 50), "position": 0, "relation": "obj"}
    one_split["head"] = np.where(head_wins, 30, 1)  # No offset reaches 30.
    words = pd.concat(
        [pd.DataFrame(one_split | {"split": split}) for split in ("train", "test")],
        ignore_index=True,
    )
    best = best_heads(np.full((len(words), 2, 1, 1), 30), words).loc["obj"]
    assert (best["value"], best["baseline"]) == (0.6, 0.4)
    assert mcnemar(head_wins, ~head_wins) < 0.001
    assert best["p"] > 0.3


def test_importance_equals_finite_differences(tiny_lm):
    loss = LanguageLoss(LazyModel(tiny_lm("gpt2")), [line.split() for line in tiny.sentences(3)])
    kept, expected = loss.all_heads(), np.zeros((tiny.DEPTH, 2))
    for head in np.ndindex(kept.shape):
        step = np.zeros(kept.shape, np.float32)
        step[head] = 0.1
        for words in loss.sentences:
            alone, pieces = (
                LanguageLoss(loss.model, [words]),
                len(loss.model.pieces.of_words(words).ids),
            )
            expected[head] += abs(alone.mean(kept + step) - alone.mean(kept - step)) * (pieces - 1)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    found = defined("16_attention", "importance_of")(loss, kept)
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_pruning_takes_the_least_important_and_brings_none_back():
    kept, importance = np.array([[False, True], [True, True]]), np.array([[9, 3], [1, 2]])
    left = defined("16_attention", "pruned")(kept, importance, 0.5)
    assert left.tolist() == [[False, True], [False, True]]


def test_a_model_that_also_sees_images_has_its_text_models_heads(tmp_path):
    loss = LanguageLoss(LazyModel(families.save("gemma3", tmp_path)), [])
    assert loss.all_heads().shape == (families.DEPTH, 4)


def test_only_the_signed_map_is_said_to_raise_or_lower(tiny_lm):
    run = Mock()
    found = explain(LazyModel(tiny_lm("bert")), "the old river was ___ in a big town")
    defined("17_saliency", "show", run=run)(found)
    lines, key = run.coloured_text.call_args.args
    has_no_blue = {words[0]: min(values) >= 0 for words, values in lines}
    assert has_no_blue == {
        "gradient (size only):": True,
        "integrated:": False,
        "smoothgrad (size only):": True,
    }
    (on_direction,) = (part for part in key.split(". ") if "raise" in part)
    assert on_direction.startswith("In the integrated map")
    assert "“size only”, a deeper red means a larger effect, in either direction" in key


@pytest.mark.parametrize("count", [4, 10, 40])
def test_maps_that_are_no_better_than_random_seldom_pass_the_deletion_test(count):
    gains, rng, passed = defined("17_saliency", "gains_over_random"), np.random.default_rng(0), []
    for _ in range(100):
        orders = rng.beta(0.5, 2, (count, 1)) * rng.beta(1, 2, (8, count, 4))
        found = gains(dict(zip("abc", orders, strict=False)) | {"random": orders[3:].mean(axis=0)})
        passed.append(((found["p"] < 0.05) & (found["value"] > 0)).any())
    assert np.mean(passed) <= 0.07
    found = gains({"faithful": orders[0] / 100, "random": orders[3:].mean(axis=0)})
    assert (found["p"].item() < 0.05) == (count > 4)


def test_a_model_is_said_to_beat_the_frequency_baseline_only_on_enough_facts():
    gain = definitions("15_factual_knowledge").gain_over_frequency
    facts = pd.DataFrame({"relation": ["a"] * 30 + ["b"] * 2, "answer": range(32), "rank": 1})
    assert gain(facts)["value"] == pytest.approx(1 - (1 / 30 + 1 / 2) / 2)
    assert gain(facts)["p"] < 0.05 < gain(facts[-5:])["p"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("notebook", "private"), [("15_factual_knowledge", "=1+1"), ("17_saliency", "$Cat$")]
)
def test_a_page_shows_none_of_the_users_own_texts(notebook, private, tiny_lm, tmp_path):
    results_of(notebook, tmp_path, **CASES[notebook](tmp_path, None, tiny_lm, None))
    pages = [file.read_text() for kind in ("html", "ipynb") for file in tmp_path.rglob(f"*.{kind}")]
    assert pages
    assert not any(private in page for page in pages)


@pytest.mark.slow
def test_attention_of_a_hybrid_with_no_head(tiny_lm, tmp_path):
    hybrid = families.save("qwen3_next", tmp_path / "hybrid")
    given = CASES["16_attention"](tmp_path, None, tiny_lm, None) | {"model": hybrid}
    assert set(results_of("16", tmp_path, **given, pruning=False)["layer"].dropna()) == {4}


@pytest.mark.slow
def test_pruning_needs_a_head(tiny_model, bank, tmp_path):
    with pytest.raises(RunFailedError, match=r"Or set pruning to false\.$"):
        results_of("16", tmp_path, model=tiny_model("bert"), treebank=tmp_path / "trees")

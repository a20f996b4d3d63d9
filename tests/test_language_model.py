"""Blanks, ranks and LAMA's files."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf

from ppce.analyses import LanguageLoss, cloze
from ppce.data import lama
from ppce.data.blanks import typed_query
from ppce.models import LazyModel
from tests import tiny
from tests.notebook_code import definitions

FAMILIES = ["bert", "roberta", "modernbert", "gpt2", "llama"]


def slow_logits(model, left, right):
    """One sentence, tokenised whole, with the head on every position."""
    tokenizer = model.tokenizer
    if model.causal:
        return model.model(**tokenizer(left, return_tensors="pt")).logits[0, -1]
    inputs = tokenizer(left + tokenizer.mask_token + right, return_tensors="pt")
    return model.model(**inputs).logits[inputs["input_ids"] == tokenizer.mask_token_id][0]


@pytest.mark.parametrize("family", FAMILIES)
def test_batched_ranks_equal_the_slow_way(tiny_lm, family):
    model = LazyModel(tiny_lm(family))
    piece_of = model.piece_of(tiny.WORDS)
    words = list(piece_of)[:3]
    parts = [("the river", " was old"), ("a cat and a dog in the old city", " in town"), ("to", "")]
    facts = [lama.Fact("r", f"{a} [MASK]{b}", w) for (a, b), w in zip(parts, words, strict=True)]
    for (left, right), word, found in zip(
        parts, words, cloze.answer(model, facts, tiny.WORDS), strict=True
    ):
        logits = slow_logits(model, left, right)
        order = sorted(piece_of, key=lambda one: -logits[piece_of[one]])
        assert found["rank"] == order.index(word) + 1
        assert found["guesses"].startswith(order[0])


def test_candidates_of_a_byte_level_model_carry_their_space(tiny_lm):
    model = LazyModel(tiny_lm("roberta"))
    found = model.piece_of([*tiny.WORDS, "unheardof", "<s>"])
    assert found
    assert all(model.tokenizer.decode([piece]) == f" {word}" for word, piece in found.items())


def test_a_fact_that_cannot_be_asked_is_left_out_with_its_reason(tiny_lm):
    model = LazyModel(tiny_lm("gpt2"))
    word = next(iter(model.piece_of(tiny.WORDS)))
    cases = [("[MASK] was old", word), ("cat " * 60 + "[MASK]", word), ("a [MASK]", "xyzzy")]
    found = cloze.answer(model, [lama.Fact("r", *case) for case in cases], None)
    assert [one["rank"] for one in found] == [None] * 3
    assert [one["flaw"].split()[0] for one in found] == ["nothing", "longer", "its"]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_equals_the_models_own(tiny_lm, family):
    model = LazyModel(tiny_lm(family))
    sentences = [line.split() for line in tiny.sentences(4)]
    blanks, total = tiny.exercises(model, sentences), 0
    for one in blanks:
        inputs = model.network.inputs([one.ids])
        labels = inputs["input_ids"].clone()
        if not model.causal:
            labels[:] = -100
            labels[0, np.add(one.places, model.network.offset)] = torch.tensor(one.answers)
        total += float(model.model(**inputs, labels=labels).loss) * len(one.places)
    expected = total / sum(len(one.places) for one in blanks)
    assert LanguageLoss(model, sentences).mean() == pytest.approx(expected, rel=1e-5)


def test_a_model_with_no_usable_head_is_refused_in_one_line(tiny_model, tiny_lm, tmp_path):
    tuned = tiny.save_model("gpt2", tmp_path, auto=hf.AutoModelForSequenceClassification)
    for folder in (
        tiny_model("bert"),
        tiny_model("t5"),
        tiny_model("bart"),
        tiny_lm("xlnet"),
        tuned,
    ):
        with pytest.raises(ValueError, match=r"^[^\n]* has no language-model head[^\n]*$"):
            LazyModel(folder).check()


@pytest.mark.parametrize(("task", "published"), [("trex", 0.2203), ("google-re", 0.044)])
def test_the_frequency_baseline_is_the_published_one(real_data, task, published):
    whole = lama.load_facts(task)
    facts = pd.DataFrame(whole.facts).query("flaw == ''")
    notebook = definitions("15_factual_knowledge")
    found = next(notebook.scores(notebook.frequency_ranks(facts), facts["relation"]))["value"]
    assert found == pytest.approx(published, abs=0.001)
    assert not whole.partial
    assert lama.load_facts(task, most=5).partial


def test_parts_of_sets_are_marked(real_data):
    assert lama.load_facts("conceptnet").partial == "146 of ConceptNet's 11,458 facts"
    assert len(lama.load_facts("trex", evidence=True).by_relation) == 5


def test_outvoted_and_repeated_facts_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_DATA", str(tmp_path))
    votes = [("Ur", "yes no"), ("Ur", "yes"), ("Troy", "yes no no")]
    for path in lama.files_of("google-re")[1:]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        records = (
            {
                "sub_label": "It",
                "obj_label": place,
                "judgments": [{"judgment": v} for v in cast.split()],
            }
            for place, cast in votes
        )
        (tmp_path / path).write_text("\n".join(map(json.dumps, records)))
    facts = lama.load_facts("google-re").by_relation["place_of_birth"]
    assert [fact.flaw for fact in facts] == ["", "a repeat", "judged false"]
    assert facts[0].query == "It was born in [MASK] ."


def test_own_queries_as_people_type_them(tmp_path):
    file = tmp_path / "mine.csv"
    file.write_text("My facts\nQuery;Answer\n\nCats ____ .;purr\nA <mask> barks;null\n")
    facts = lama.load_facts(str(file)).facts
    assert [fact[1:3] for fact in facts] == [("Cats [MASK] .", "purr"), ("A [MASK] barks", "null")]
    file.write_text("query,answer,Relations\nA ___,b,capital\nC ___,d,Capital\n")
    assert list(lama.load_facts(str(file)).by_relation) == ["Capital"]
    file.write_text("query,answer\nA [mask] b,c\nno blank,c\n")
    with pytest.raises(ValueError, match="line 3"):
        lama.load_facts(str(file))
    with pytest.raises(ValueError, match="one blank"):
        typed_query("[MASK] and ___")


@pytest.mark.real_model
def test_real_bert_answers_as_the_fill_mask_pipeline_does():
    name, query = "google-bert/bert-base-cased", "The capital of France is [MASK] ."
    (found,) = cloze.answer(LazyModel(name), [lama.Fact("r", query, "Paris")], None)
    expected = hf.pipeline("fill-mask", name)(query)
    assert found["rank"] == 1
    assert found["guesses"] == ", ".join(
        f"{e['token_str']} [{np.log(e['score']):.1f}]" for e in expected
    )


def test_an_answer_that_is_another_piece_with_no_space_before_it_is_left_out(tiny_lm):
    model = LazyModel(tiny_lm("gpt2"))
    word = min(model.piece_of(tiny.WORDS))
    assert word in model.vocabulary()
    facts = [lama.Fact("", query, word) for query in ("it was [MASK]", 'it was "[MASK]')]
    spaced, unspaced = cloze.answer(model, facts, None)
    assert (spaced["flaw"], unspaced["flaw"]) == ("", "its answer needs a space before the blank")

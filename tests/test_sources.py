"""States and embeddings know what made them, in whichever form it was asked for."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import ppce
from ppce.data import paper_values, write_activations
from ppce.embeddings import Lexicon, imported_token_states, make_segmenter
from ppce.probes import read_probe_tasks
from tests import tiny

WORDS = ["cat", "dog", "river", "bank", "money"]


@pytest.fixture
def pairs(tmp_path):
    lines = [f"{a}\t{b}\t{n}" for n, (a, b) in enumerate(pairwise(WORDS))]
    (tmp_path / "pairs.tsv").write_text("\n".join(lines))
    return tmp_path / "pairs.tsv"


def test_an_untrained_model_never_passes_for_the_trained_one(tiny_model, corpus, pairs, tmp_path):
    encoder = ppce.Encoder(tiny_model("gpt2"), untrained=True, layers=1)
    lexicon = Lexicon.for_benchmarks([pairs], corpus, min_contexts=1, max_contexts=2)
    embeddings = lexicon.extract(encoder)
    embeddings.source["model"] = encoder.name = "openai-community/gpt2"
    tables = [
        ppce.evaluate_lexical(embeddings, benchmarks=[pairs], methods="raw"),
        lexicon.evaluate(embeddings, methods="raw"),
        ppce.geometry(embeddings, methods="raw"),
        ppce.geometry(ppce.states(encoder, tiny.sentences(5)), methods="raw"),
        ppce.evaluate_sts(ppce.Embedder(encoder), [tiny.save_pairs(tmp_path / "sts.tsv")]),
    ]
    for table in tables:
        assert set(table["model"]) == {"openai-community/gpt2 (untrained)"}
    scores = tables[0].assign(task="qnli")
    assert paper_values(scores).empty
    assert not paper_values(scores.assign(model="openai-community/gpt2")).empty


def test_words_from_before_and_after_training_are_not_joined(tiny_model, corpus, tmp_path):
    model = AutoModel.from_pretrained(tiny_model("bert"))
    encoder = ppce.Encoder(model, tokenizer=AutoTokenizer.from_pretrained(tiny_model("bert")))
    first, further = (
        ppce.sample_contexts(corpus, words, min_contexts=1, max_contexts=2)
        for words in (WORDS[:3], WORDS[3:])
    )
    ppce.extract(encoder, first).save(tmp_path / "before.safetensors")
    before = ppce.load(tmp_path / "before.safetensors")
    assert before.extended(ppce.extract(encoder, further)).words == WORDS
    with torch.no_grad():
        model.get_input_embeddings().weight.mul_(1.5)
    with pytest.raises(ppce.InputError, match="weights"):
        before.extended(ppce.extract(encoder, further))


@pytest.mark.parametrize("code", ["zh-CN", "zh_TW", "ZH"])
def test_a_language_with_its_region_is_that_language(code, encoder):
    assert make_segmenter(None, code).tokens("河岸") == ["河", "岸"]
    found, expected = (ppce.states(encoder, [["river", "bank"]], language=c) for c in (code, "zh"))
    assert not found.source["spaced"]
    np.testing.assert_array_equal(found.vectors(layer=1), expected.vectors(layer=1))


def test_turkish_keeps_its_own_letter_case_with_a_region(corpus, tmp_path):
    (tmp_path / "pairs.tsv").write_text("IRMAK\tsu\t3\nkedi\tsu\t1\nkedi\tIRMAK\t2")
    lexicon = Lexicon.for_benchmarks([tmp_path / "pairs.tsv"], corpus, language="tr-TR")
    dotless = "\u0131rmak"
    assert dotless in lexicon.vocabulary
    (tmp_path / "vectors.txt").write_text("IRMAK 1 2\nsu 3 4\n")
    static = ppce.read_vectors(tmp_path / "vectors.txt", words=[dotless], language="tr-TR")
    assert static.rows([dotless]).tolist() == [0]


def test_layers_may_be_a_text_and_last_is_the_models_last(encoder, embeddings, pairs):
    scores = ppce.evaluate_lexical(embeddings, benchmarks=[pairs], methods="raw", layers="0,3")
    assert set(scores["layer"]) == {0, 3}
    np.testing.assert_array_equal(embeddings.vectors(layer="last"), embeddings.vectors(layer=3))
    states = ppce.states(encoder, ["A cat."], layers=[3, 0, 1])
    assert (states.only("0-1").layers, states.only("last").layers) == ([0, 1], [3])
    with pytest.raises(ppce.InputError, match="Unknown layer 3"):
        states.only("0-1").vectors(layer="last")


def test_imported_states_are_probed_like_any_others(encoder, tmp_path):
    sentences = [text.split() for text in tiny.sentences(40)]
    write_activations(tmp_path / "a.hdf5", sentences, encoder.encode(sentences))
    imported = imported_token_states([tmp_path / "a.hdf5"], sentences, layers=2)
    labels = [["long" if len(word) > 3 else "short" for word in words] for words in sentences]
    for measure in (ppce.geometry, lambda states: ppce.probe(states, labels, methods="raw")):
        found, expected = measure(imported), measure(ppce.states(encoder, sentences, layers=2))
        assert set(found["model"]) == {"a.hdf5"}
        np.testing.assert_allclose(found["value"], expected["value"], rtol=1e-3)


def test_a_task_of_sentences_gives_its_words_states_which_its_labels_do_not_fit(encoder, tmp_path):
    bank = str(tiny.save_parsed(tmp_path / "bank"))
    _, (task,) = read_probe_tasks(["tree-depth"], treebank=bank)
    states, expected = ppce.states(encoder, task.data), ppce.states(encoder, task.data.sentences)
    np.testing.assert_array_equal(states.vectors(layer=1), expected.vectors(layer=1))
    with pytest.raises(ppce.InputError, match="a label for each sentence"):
        ppce.probe(states, task.data)


def test_pairs_that_were_read_as_words_do_not_fit_their_labels(encoder, tmp_path):
    texts = tiny.sentences(41)
    lines = [f"{texts[n]}\t{texts[n + 1]}\t{'ab'[n % 2]}" for n in range(40)]
    (tmp_path / "pairs.tsv").write_text("\n".join(["text\tother\tlabel", *lines]))
    task = ppce.read_labelled(tmp_path / "pairs.tsv", pair_column="other")
    with pytest.raises(ppce.InputError, match="a label for each pair"):
        ppce.probe(ppce.states(encoder, task.sentences), task)

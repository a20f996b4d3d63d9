"""Templates and chats, against plain transformers."""

import shutil

import numpy as np
import pytest
import torch
import transformers as hf

import ppce
from ppce.embeddings import SharedPass
from tests import tiny

TEXTS = ["The cat.", "  a dog\nin the {old} car \n", "A river bank in the big old town was new."]


def last_states(folder, texts):
    """(texts, layers, dim), each chat alone."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModel.from_pretrained(folder, dtype=torch.float32)
    found = []
    for text in texts:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True, return_tensors="pt"
        )
        with torch.no_grad():
            found.append(torch.cat(model(**inputs, output_hidden_states=True).hidden_states)[:, -1])
    return np.stack(found)


def with_template(source, folder, edit):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / "chat_template.jinja").write_text(tiny.CHAT_TEMPLATE.replace(*edit))
    return folder


@pytest.mark.parametrize("edit", [("", ""), ("{{ bos_token }}", "")], ids=["bos", "no bos"])
@pytest.mark.parametrize("template", [None, "a {b} {text}?"])
def test_a_chats_last_state_is_that_of_transformers(edit, template, tiny_model, tmp_path):
    folder = with_template(tiny_model("llama"), tmp_path / "model", edit)
    expected = last_states(folder, [(template or "{text}").replace("{text}", t) for t in TEXTS])
    options = {"pooling": "last", "template": template, "chat": True}
    together = tiny.stacked(ppce.states(folder, TEXTS, **options))
    alone = [tiny.stacked(ppce.states(folder, [text], **options))[0] for text in TEXTS]
    np.testing.assert_allclose(together, expected, atol=1e-4)
    np.testing.assert_allclose(alone, expected, atol=1e-4)
    embedder = ppce.Embedder(folder, **options)
    np.testing.assert_allclose(embedder.encode(TEXTS), expected[:, -1], atol=1e-4)
    np.testing.assert_allclose(
        SharedPass([embedder], TEXTS).encode(embedder), expected[:, -1], atol=1e-4
    )


@pytest.mark.real_model
@pytest.mark.slow
def test_smollm2s_last_state_is_that_of_transformers():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    found = tiny.stacked(ppce.states(name, TEXTS, pooling="last", chat=True))
    expected = last_states(name, TEXTS)
    assert (
        np.linalg.norm(found - expected, axis=-1) < 1e-4 * np.linalg.norm(expected, axis=-1)
    ).all()


def test_a_chat_leaves_the_encoder_as_it_was_and_an_edited_template_counts(tiny_model, tmp_path):
    encoder = ppce.Encoder(tiny_model("llama"))
    before = encoder.embed(TEXTS)
    first = tiny.stacked(ppce.states(encoder, TEXTS, pooling="last", chat=True))
    np.testing.assert_array_equal(encoder.embed(TEXTS), before)
    edited = with_template(tiny_model("llama"), tmp_path / "model", ("man", "dog"))
    second = tiny.stacked(ppce.states(edited, TEXTS, pooling="last", chat=True))
    assert not np.allclose(first, second, atol=1e-3)
    np.testing.assert_allclose(second, last_states(edited, TEXTS), atol=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_a_template_is_the_same_as_writing_it_out(pooling, tiny_model):
    found = ppce.states(tiny_model("gpt2"), TEXTS, template="a: {text}\nthe", pooling=pooling)
    expected = ppce.states(tiny_model("gpt2"), [f"a: {t}\nthe" for t in TEXTS], pooling=pooling)
    np.testing.assert_array_equal(tiny.stacked(found), tiny.stacked(expected))


@pytest.mark.parametrize(
    ("family", "texts", "options", "message"),
    [
        ("gpt2", TEXTS, {"chat": True}, "has no chat template"),
        ("llama", TEXTS, {"chat": True, "bos": True}, "Leave bos off"),
        ("llama", [["a", "cat"]], {"chat": True}, "for whole texts"),
        ("llama", TEXTS, {"template": "no place"}, "holds {text} once"),
    ],
)
def test_a_prompt_that_cant_be_read_is_refused_in_one_line(
    family, texts, options, message, tiny_model
):
    with pytest.raises(ppce.InputError, match=message) as refusal:
        ppce.states(tiny_model(family), texts, **options)
    assert "\n" not in str(refusal.value)


def test_a_saved_probe_reads_new_texts_in_its_own_chat(tiny_model, tmp_path):
    texts = [text[:20] for text in tiny.sentences(80)]
    labels = [text[0] < "D" for text in texts]
    states = ppce.states(tiny_model("llama"), texts, pooling="last", template="a {text}", chat=True)
    fitted = ppce.fit_probe(states, labels, layer=2, probe="mean-difference")
    fitted.save(tmp_path / "probe.safetensors")
    loaded = ppce.load(tmp_path / "probe.safetensors")
    assert loaded.probe == "mean-difference"
    assert list(loaded.predict(texts)) == list(fitted.predict(states))
    with pytest.raises(ppce.InputError, match="template"):
        loaded.predict(ppce.states(tiny_model("llama"), texts, pooling="last"))


def test_layer_0_of_a_chat_is_one_vector_and_ends_no_search(tiny_model):
    texts = [text[:20] for text in tiny.sentences(80)]
    states = ppce.states(tiny_model("llama"), texts, pooling="last", chat=True)
    methods = ["raw", "zscore", "abtt", "pca:4", "whiten", "leace"]
    results = ppce.probe(states, [text[0] < "D" for text in texts], methods=methods)
    assert results.query("layer == 0 and split == 'dev'")["value"].nunique() == 1

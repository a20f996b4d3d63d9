"""Maps between words, heads that follow syntax, and gates."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf

import ppce
from ppce.analyses import LanguageLoss, attention_scores
from ppce.analyses.attention_maps import word_maps
from ppce.models import LazyModel
from tests import tiny

SENTENCES = [["the", "riverbank", "was", "old"], ["catdog", "in", "a", "bigger", "city", "town"]]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_batched_maps_equal_the_slow_way(tiny_model, family):
    encoder = ppce.Encoder(tiny_model(family))
    for number, found in word_maps(encoder, SENTENCES):
        words = [encoder.pieces.space + word for word in SENTENCES[number]]
        inputs = encoder.tokenizer(words, is_split_into_words=True, return_tensors="pt")
        weights = torch.cat(encoder.model(**inputs, output_attentions=True).attentions).numpy()
        owners = np.array(inputs.word_ids())
        for v, w in np.ndindex(len(words), len(words)):
            expected = weights[:, :, owners == v][..., owners == w].sum(-1).mean(-1)
            np.testing.assert_allclose(found[:, :, v, w + 1], expected, atol=1e-5)
        np.testing.assert_allclose(found.sum(-1), 1, atol=1e-5)


def test_a_model_without_attention_is_refused(tiny_model, tmp_path):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny_model("bert"))
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "intermediate_size": 8}
    hf.FNetModel(hf.FNetConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="no attention weights"):
        list(word_maps(ppce.Encoder(tmp_path), SENTENCES))


@pytest.mark.parametrize("is_planted", [True, False])
def test_a_planted_head_is_found_and_noise_is_not(is_planted):
    rng, guesses, words = np.random.default_rng(0), [], []
    for sentence in range(200):
        heads = np.roll(order := rng.permutation(8), 1)[np.argsort(order)]
        attention = rng.random((3, 2, 8, 10), np.float32)
        attention[2, 1, heads, 1 + np.arange(8)] += 5 * is_planted
        guesses.append(attention_scores.guessed_heads(attention))
        split = ["train", "test"][sentence % 2]
        words += [(sentence, split, place, head, "obj") for place, head in enumerate(heads)]
    table = pd.DataFrame(words, columns=["sentence", "split", "position", "head", "relation"])
    best = attention_scores.best_heads(np.concatenate(guesses), table).loc["obj"]
    if is_planted:
        assert best[["layer", "head", "direction", "value"]].tolist() == [
            3,
            1,
            "head to dependent",
            1,
        ]
    assert (best["p"] < 0.01) == is_planted


@pytest.mark.parametrize(
    ("family", "values"),
    [
        ("bert", "encoder.layer.1.attention.self.value"),
        ("roberta", "encoder.layer.1.attention.self.value"),
        ("llama", "layers.1.self_attn.v_proj"),
        ("modernbert", "layers.1.attn.Wqkv"),
        ("gpt2", "h.1.attn.c_attn"),
    ],
)
def test_a_gated_head_equals_one_with_no_values(tiny_lm, family, values):
    model = LazyModel(tiny_lm(family))
    loss = LanguageLoss(model, [line.split() for line in tiny.sentences(5)])
    kept = loss.all_heads()
    whole = loss.mean()
    assert loss.mean(kept) == pytest.approx(whole)
    kept[1, 1] = False
    gated = loss.mean(kept)
    for parameter in model.model.base_model.get_submodule(values).parameters():
        parameter.movedim(-1 if family == "gpt2" else 0, 0)[-tiny.DIM // 2 :] = 0
    assert gated == pytest.approx(loss.mean(), abs=1e-6)
    assert abs(gated - whole) > 1e-5

"""The logit lens and the replacing of a layer, against plain transformers."""

import numpy as np
import pytest
import torch
import transformers as hf

import ppce
from ppce.analyses import ResidualStream, logit_lens
from ppce.models import LazyModel
from tests import families

TEXTS = ["The cat was old.", "A river bank in the big town.", "dog"]


def plain(folder, text):
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(
        False
    )
    ids = hf.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]
    return model, ids, model(ids, labels=ids, output_hidden_states=True)


@pytest.mark.parametrize("family", ["gpt2", "llama", "gpt_neox", "opt", "gemma2", "bloom"])
def test_the_lens_ends_in_the_models_logits_and_each_layer_can_be_replaced(family, tmp_path):
    folder = families.save(family, tmp_path)
    model, (_, ids, output) = LazyModel(folder), plain(folder, TEXTS[1])
    lens = logit_lens(model, TEXTS[1])
    assert list(lens.ids) == ids[0].tolist()
    np.testing.assert_allclose(lens.logits[-1], output.logits[0], atol=1e-4)

    stream = ResidualStream(model, TEXTS)
    states, untouched = stream.states(), stream.loss()
    for layer in states.layers:
        z = states.vectors(layer=layer)
        np.testing.assert_allclose(
            z[states.sentence == 1], output.hidden_states[layer][0], atol=1e-4
        )
        np.testing.assert_allclose(
            stream.loss(layer=layer, states=z).nats, untouched.nats, atol=1e-3
        )
        z[states.sentence == 1, :9] = 0
        rise = stream.loss(layer=layer, states=z).nats - untouched.nats
        assert list(abs(rise) > 1e-3) == [False, True, False]
    assert untouched.nats[1] / untouched.pieces[1] == pytest.approx(float(output.loss), abs=1e-4)


def test_an_earlier_layer_goes_through_the_final_norm_and_the_head(tiny_lm):
    model, ids, output = plain(tiny_lm("gpt2"), TEXTS[0])
    lazy = LazyModel(tiny_lm("gpt2"))
    expected = model.lm_head(model.transformer.ln_f(output.hidden_states[1][0]))
    np.testing.assert_allclose(logit_lens(lazy, TEXTS[0]).logits[1], expected, atol=1e-5)

    new = output.hidden_states[1][0].numpy().clip(0)
    model.transformer.h[0].register_forward_hook(lambda _, __, states: states.clamp(min=0))
    found = ResidualStream(lazy, TEXTS[:1]).loss(layer=1, states=new)
    assert found.nats[0] / found.pieces[0] == pytest.approx(
        float(model(ids, labels=ids).loss), abs=1e-5
    )


@pytest.mark.real_model
@pytest.mark.slow
def test_gpt2s_lens_ends_in_its_logits():
    text = "The Eiffel Tower is in the city of"
    lens = logit_lens(LazyModel("gpt2"), text)
    np.testing.assert_allclose(
        lens.logits[-1], plain("openai-community/gpt2", text)[2].logits[0], atol=2e-3
    )


def test_what_is_no_decoder_is_refused_in_one_line(tiny_lm, tiny_model):
    for folder, message in [
        (tiny_lm("bert"), "both directions"),
        (tiny_model("llama"), "no language-model head"),
    ]:
        with pytest.raises(ppce.InputError, match=message) as refusal:
            ResidualStream(LazyModel(folder), TEXTS).check()
        assert "\n" not in str(refusal.value)
    with pytest.raises(ppce.InputError, match="the layer's shape"):
        ResidualStream(LazyModel(tiny_lm("gpt2")), TEXTS).loss(layer=1, states=np.zeros((2, 16)))

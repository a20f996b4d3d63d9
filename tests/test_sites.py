"""The sites inside a block, against plain hooks on the modules that are named here."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers as hf

import ppce
from tests import families, tiny

TEXTS = ["The cat was old.", "A river bank in the big town.", "dog"]
SITES = ["attention_out", "mlp", "mlp_out"]
_BERTS = ("encoder.layer", "attention.output.dense", "output.dense", "output.dense")
# The list of blocks, and in a block the module of each site.
MODULES = {
    "bert": _BERTS,
    "roberta": _BERTS,
    "distilbert": ("transformer.layer", "attention.out_lin", "ffn.lin2", "ffn"),
    "gpt2": ("h", "attn", "mlp.c_proj", "mlp"),
    "llama": ("layers", "self_attn", "mlp.down_proj", "mlp"),
    "gpt_neox": ("layers", "attention", "mlp.dense_4h_to_h", "mlp"),
    # These normalise what they add, add in place, and join the batch's axes.
    "gemma2": ("layers", "post_attention_layernorm", "mlp.down_proj", "post_feedforward_layernorm"),
    "falcon": ("h", "self_attention", "mlp.dense_4h_to_h", "mlp"),
    "opt": ("decoder.layers", "self_attn", "fc2", "fc2"),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return cache(lambda family: families.save(family, tmp_path_factory.mktemp(family)))


def hooked(model, family, site, layer, edit):
    blocks, *paths = MODULES[family]
    module = model.base_model.get_submodule(f"{blocks}.{layer - 1}.{paths[SITES.index(site)]}")
    if site == "mlp":
        return module.register_forward_pre_hook(lambda _, args: edit(args[0]))
    return module.register_forward_hook(
        lambda _, __, out: (edit(out[0]), *out[1:]) if isinstance(out, tuple) else edit(out)
    )


@torch.no_grad()
def by_a_hook(folder, family, site, layer):
    """For each text alone, its own pieces' (pieces, neurons)."""
    model, seen = hf.AutoModel.from_pretrained(folder), []
    hooked(model, family, site, layer, lambda h: seen.append(h.flatten(0, -2).clone()) or h)
    for text in TEXTS:
        inputs = hf.AutoTokenizer.from_pretrained(folder)(text, return_special_tokens_mask=True)
        model(torch.tensor([inputs["input_ids"]]))
        seen[-1] = seen[-1][torch.tensor(inputs["special_tokens_mask"]) == 0].numpy()
    return seen


@pytest.mark.parametrize("family", MODULES)
def test_each_site_equals_a_hooks_values_alone_and_in_a_batch(family, saved, monkeypatch):
    monkeypatch.setattr("ppce.support.matrix_products._FEWEST_WEIGHTS", 1)  # So that GELU is fused.
    encoder = ppce.Encoder(saved(family))
    for site in SITES:
        states = ppce.states(encoder, TEXTS, site=site)
        assert states.layers == [1, 2, 3, 4]
        for layer in (1, 4):
            expected = [one.mean(axis=0) for one in by_a_hook(saved(family), family, site, layer)]
            alone = ppce.states(encoder, TEXTS[2:], site=site, layers=layer)
            np.testing.assert_allclose(states.by_layer[layer], expected, atol=1e-4)
            np.testing.assert_allclose(alone.vectors(), expected[2:], atol=1e-4)


def test_words_get_their_sites_and_the_parts_add_up_to_the_residual_stream(tiny_model):
    words = [text.split() for text in TEXTS]
    z, attention, mlp = (
        ppce.states(tiny_model("gpt2"), words, site=site).by_layer
        for site in ("residual", "attention_out", "mlp_out")
    )
    np.testing.assert_allclose(z[1] + attention[2] + mlp[2], z[2], atol=1e-6)
    neurons = ppce.states(tiny_model("gpt2"), words, site="mlp", layers="0,2")
    assert (neurons.layers, neurons.dim, len(neurons)) == ([2], 4 * tiny.DIM, len(z[0]))
    assert ppce.geometry(neurons)["model"].str.endswith(" (mlp)").all()


def test_a_saved_probe_remembers_its_site(tiny_model, tmp_path):
    texts, model = tiny.sentences(80), tiny_model("bert")
    states = ppce.states(model, texts, site="mlp_out", layers=2)
    fitted = ppce.fit_probe(states, [text[0] < "D" for text in texts], probe="mean-difference")
    fitted.save(tmp_path / "probe.safetensors")
    loaded = ppce.load(tmp_path / "probe.safetensors")
    assert list(loaded.predict(texts)) == list(fitted.predict(states))
    with pytest.raises(ppce.InputError, match="site"):
        loaded.predict(ppce.states(model, texts, layers=2))


@pytest.mark.parametrize("family", ["mixtral", "qwen3_next", "mamba", "albert", "mobilebert"])
def test_blocks_of_another_form_are_refused_in_one_line(family, saved):
    with pytest.raises(ppce.InputError, match="has no site mlp") as refusal:
        ppce.states(saved(family), TEXTS, site="mlp")
    assert "\n" not in str(refusal.value)


def test_an_unknown_site_and_the_embeddings_mlp_are_refused(tiny_model):
    with pytest.raises(ppce.InputError, match="mlp_out"):
        ppce.states(tiny_model("bert"), TEXTS, site="ffn")
    with pytest.raises(ppce.InputError, match="from 1"):
        ppce.states(tiny_model("bert"), TEXTS, site="mlp", layers=0)

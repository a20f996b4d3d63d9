"""A model is read as its own library reads it, or refused."""

import copy
import json
import pickle
import shutil
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as hf
from huggingface_hub import errors
from safetensors.torch import load_file, save_file

import ppce
from ppce.cache import fingerprint
from ppce.models import LazyEncoder, LazyModel
from ppce.models.files import model_file
from tests import families, tiny

TEXTS = ["The cat was old.", "A river bank in the big town.", "dog"]
OWN_CODE = """
from transformers import LlamaModel

class Reversed(LlamaModel):
    def forward(self, input_ids=None, attention_mask=None, **options):
        return super().forward(self.config.vocab_size - 1 - input_ids, attention_mask, **options)
"""


@pytest.fixture
def llama(tiny_lm, tmp_path):
    return shutil.copytree(tiny_lm("llama"), tmp_path / "llama")


def configure(folder, **settings):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def add_weights(folder, more):
    file = folder / "model.safetensors"
    save_file({name: one.clone() for name, one in (load_file(file) | more).items()}, file)


def plain(model, ids):
    """(layers, pieces, dim)"""
    with torch.no_grad():
        return torch.cat(
            model(torch.tensor([ids]), output_hidden_states=True).hidden_states
        ).numpy()


def refusals(folder, message):
    for read in (lambda: ppce.states(folder, TEXTS), LazyModel(folder).check):
        with pytest.raises(ppce.InputError, match=message) as refusal:
            read()
        assert "\n" not in str(refusal.value)


def test_a_quantisation_that_is_not_applied_is_refused(llama):
    configure(llama, quantization_config={"quant_method": "modelopt", "quant_algo": "FP8"})
    refusals(llama, "quantised")


@pytest.mark.parametrize("part", ["weight_scale", "bias", "lora_A.default.weight"])
def test_a_weight_that_a_block_would_not_use_is_refused(part, llama):
    add_weights(llama, {f"model.layers.1.self_attn.q_proj.{part}": torch.ones(tiny.DIM)})
    refusals(llama, f"would not use.*q_proj.{part}")


def test_other_heads_and_old_constants_are_no_fault(llama):
    expected = ppce.Encoder(llama).embed(TEXTS)
    names = ["v_head.0.weight", "model.layers.0.self_attn.rotary_emb.inv_freq"]
    names += ["model.layers.0.attention.bias", f"model.layers.{tiny.DEPTH}.mlp.up_proj.weight"]
    add_weights(llama, dict.fromkeys(names, torch.ones(2)))
    np.testing.assert_array_equal(ppce.Encoder(llama).embed(TEXTS), expected)


def test_an_adapter_beside_a_models_weights_is_refused(llama):
    adapter = {"peft_type": "LORA", "base_model_name_or_path": str(llama)}
    (llama / "adapter_config.json").write_text(json.dumps(adapter))
    refusals(llama, "merge_and_unload")


def test_the_user_chooses_between_a_models_own_code_and_the_stock_class(
    llama, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    stock = ppce.Encoder(llama).embed(TEXTS)
    (llama / "own.py").write_text(OWN_CODE)
    configure(llama, auto_map={"AutoModel": "own.Reversed"})
    refusals(llama, "trust_remote_code to True.*or to False")
    found = tiny.stacked(ppce.states(llama, TEXTS, trust_remote_code=False))
    np.testing.assert_allclose(found, stock, atol=1e-5)
    ids = hf.AutoTokenizer.from_pretrained(llama)(TEXTS[0])["input_ids"]
    own = plain(hf.AutoModel.from_pretrained(llama, trust_remote_code=True), ids)[:, 1:].mean(
        axis=1
    )
    found = tiny.stacked(ppce.states(llama, TEXTS, trust_remote_code=True))
    np.testing.assert_allclose(found[0], own, atol=1e-4)
    with pytest.raises(ppce.InputError, match="has no AutoModelForCausalLM"):
        LazyModel(llama, trust_remote_code=True).check()


@pytest.mark.parametrize(
    ("status", "is_remembered", "is_absent"),
    [(404, False, True), (503, False, False), (None, False, False), (503, True, True)],
)
def test_a_file_is_absent_only_if_the_hub_says_so(status, is_remembered, is_absent, monkeypatch):
    def download(*_, **__):
        answer = OSError("the hub's answer")
        answer.response = status and SimpleNamespace(status_code=status)
        raise errors.LocalEntryNotFoundError("not in the cache") from answer

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    remembered = object() if is_remembered else None
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: remembered)
    if is_absent:
        assert model_file("some/model", "modules.json") is None
    else:
        with pytest.raises(ppce.InputError, match=r"Could not fetch modules\.json"):
            model_file("some/model", "modules.json")


def test_a_pad_token_with_no_embedding_changes_nothing(tiny_lm, tmp_path):
    folder = shutil.copytree(tiny_lm("gpt2"), tmp_path / "padded")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    tokenizer.add_tokens(["newword"])
    tokenizer.save_pretrained(folder)
    encoder, usual = ppce.Encoder(folder), ppce.Encoder(tiny_lm("gpt2"))
    np.testing.assert_allclose(encoder.embed(TEXTS), usual.embed(TEXTS), atol=1e-5)
    assert LazyModel(folder).vocabulary() == LazyModel(tiny_lm("gpt2")).vocabulary()
    with pytest.raises(ppce.InputError, match=r"\[PAD\], a token that the model has no embedding"):
        encoder.embed(["a [PAD]"])


def test_max_length_is_honoured_as_far_as_the_model_has_positions(tiny_model, tmp_path):
    folder, text = families.save("bloom", tmp_path), " ".join(tiny.sentences(80))
    config = json.loads((folder / "config.json").read_text())
    config.pop("max_position_embeddings", None)
    (folder / "config.json").write_text(json.dumps(config))
    ids = hf.AutoTokenizer.from_pretrained(folder)(text)["input_ids"]
    assert len(ids) > 600
    expected = plain(hf.AutoModel.from_pretrained(folder), ids[:600])[-1].mean(axis=0)
    found = ppce.Embedder(folder, max_length=600).encode([text, "cat"])
    np.testing.assert_allclose(found[0], expected, atol=1e-4)
    with pytest.raises(ppce.InputError, match=f"positions for {tiny.MAX_LENGTH} pieces"):
        ppce.Embedder(tiny_model("bert"), max_length=600).encode([text])


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_every_window_of_a_long_text_has_the_template(family, tiny_model):
    encoder, text = ppce.Encoder(tiny_model(family)), " ".join(tiny.sentences(20))
    tokenizer, model = encoder.tokenizer, hf.AutoModel.from_pretrained(tiny_model(family))
    head, tail = tokenizer(["the old king :", " ? yes"], add_special_tokens=False)["input_ids"]
    whole, ends = tokenizer(f"the old king : {text} ? yes")["input_ids"], int(family == "bert")
    start = whole[: 1 + len(head)]
    last_window = start + whole[len(start) - tiny.MAX_LENGTH :]
    template = "the old king : {text} ? yes"
    found = tiny.stacked(ppce.states(encoder, [text], template=template, pooling="last"))
    np.testing.assert_allclose(found[0], plain(model, last_window)[:, -1 - ends], atol=1e-4)

    read, piece_states = [], encoder.network.piece_states
    encoder.network.piece_states = lambda batch, on: read.extend(batch) or piece_states(batch, on)
    mean = encoder.embed([text], template=template)[0, 0]
    assert len(read) > 3
    assert all(ids[: len(head)] == head for ids in read)
    if family == "bert":
        assert all(ids[-len(tail) :] == tail for ids in read)
    else:  # Its layer 0 has no positions, so this shows that each piece counts once.
        table = model.embed_tokens.weight.detach()
        np.testing.assert_allclose(mean, table[whole[1:]].mean(dim=0), atol=1e-5)


def test_a_chat_template_that_reads_the_clock_is_told_the_recorded_date(llama):
    dated = "{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}"
    (llama / "chat_template.jinja").write_text(dated)
    states = ppce.states(llama, TEXTS[:1], chat=True, pooling="last")
    text = f"{datetime.fromisoformat(states.source['chat_date']):%d %b %Y} {TEXTS[0]}"
    ids = hf.AutoTokenizer.from_pretrained(llama)(text, add_special_tokens=False)["input_ids"]
    expected = plain(hf.AutoModel.from_pretrained(llama), ids)[:, -1]
    np.testing.assert_allclose(tiny.stacked(states)[0], expected, atol=1e-4)
    assert states.source["chat_date"] == "2024-07-26"


def test_a_special_token_that_is_typed_counts_alike_in_states_and_in_an_embedder(encoder):
    with pytest.raises(ppce.InputError, match="starts with a special token"):
        ppce.states(encoder, ["<s> old"])  # The tokenizer would double it.
    texts = ["the cat </s> a dog", "old <s>"]
    found = ppce.Embedder(encoder, special_tokens=False).encode(texts)
    np.testing.assert_allclose(
        found, ppce.states(encoder, texts, layers="last").vectors(), atol=1e-5
    )
    ids = encoder.tokenizer(texts[0])["input_ids"]
    np.testing.assert_allclose(
        found[0], plain(encoder.model, ids)[-1, 1:-1].mean(axis=0), atol=1e-4
    )


def test_the_lasting_checksum_follows_the_weights_and_not_the_library(llama, tmp_path):
    def checksum(folder, **options):
        return ppce.Encoder(folder, **options).source["parameters"]

    first, model = checksum(llama), hf.AutoModelForCausalLM.from_pretrained(llama)
    configure(llama, a_setting_of_a_later_version=1)
    assert checksum(llama) == checksum(llama, dtype="bfloat16") == first
    model.model.layers.insert(0, model.model.layers.pop(1))
    model.save_pretrained(llama)
    assert checksum(llama) != first
    assert checksum(tiny.save_model("llama", tmp_path / "other", seed=1)) != first


def test_a_relative_folder_stays_that_folder(llama, monkeypatch):
    monkeypatch.chdir(llama.parent)
    lazy = LazyEncoder("./llama")
    monkeypatch.chdir(llama)
    source = ppce.states(lazy, TEXTS).source
    assert (source["model"], source["folder"], source["revision"]) == ("llama", str(llama), None)


def test_a_loaded_model_has_the_lazy_ones_key_until_it_is_edited(llama):
    lazy = LazyEncoder(llama, device="auto", dtype="float32", bos=False)
    loaded = LazyEncoder(llama)
    loaded.embed(TEXTS)
    assert (fingerprint(loaded), loaded.source) == (fingerprint(lazy), lazy.source)
    assert not lazy.is_loaded
    assert not pickle.loads(pickle.dumps(loaded)).is_loaded
    before = tiny.stacked(ppce.states(loaded, TEXTS))
    table = loaded.model.embed_tokens.weight.data  # Past torch's count of the writes.
    table.copy_(table.flip(0))
    after = tiny.stacked(ppce.states(loaded, TEXTS))
    assert not np.allclose(before, after, atol=1e-2)
    np.testing.assert_allclose(copy.deepcopy(loaded).embed(TEXTS), after, atol=1e-5)
    np.testing.assert_allclose(tiny.stacked(ppce.states(lazy, TEXTS)), before, atol=1e-5)


def test_states_made_under_a_hook_are_kept_apart_in_the_cache(llama):
    encoder = ppce.Encoder(llama, layers="last")
    usual, found = encoder.embed(TEXTS), []
    for least in (0.0, 1.0):
        with encoder.model.norm.register_forward_hook(lambda *call, n=least: call[2].clamp(min=n)):
            found.append(ppce.states(encoder, TEXTS, pooling="first").vectors().min())
    assert found == [0, 1]
    np.testing.assert_allclose(tiny.stacked(ppce.states(encoder, TEXTS)), usual, atol=1e-5)


def test_a_hook_that_edits_a_position_finds_it_in_every_text(tiny_model):
    def zero_the_first(_, __, states):
        return states.index_fill(1, torch.tensor(0), 0)

    encoder, model = (
        ppce.Encoder(tiny_model("bert")),
        hf.AutoModel.from_pretrained(tiny_model("bert")),
    )
    for one in (encoder.model, model):
        one.encoder.layer[0].register_forward_hook(zero_the_first)
    for text, found in zip(TEXTS, encoder.embed(TEXTS), strict=True):
        expected = plain(model, encoder.tokenizer(text).input_ids)[-1, 1:-1].mean(axis=0)
        np.testing.assert_allclose(found[-1], expected, atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_an_edit_to_a_layer_reaches_all_later_ones(family, tiny_model):
    encoder = ppce.Encoder(tiny_model(family), layers=[2, 3])
    model, ids = (
        hf.AutoModel.from_pretrained(tiny_model(family)),
        encoder.tokenizer("dog").input_ids,
    )
    blocks = model.encoder.layer if family == "bert" else model.layers
    blocks[0].register_forward_hook(lambda _, __, states: states.clamp(min=0))
    with encoder.network.editing(1, lambda states: states.clamp(min=0)):
        found = encoder.embed(TEXTS, pooling="first")[2]
    np.testing.assert_allclose(found, plain(model, ids)[2:, 1], atol=1e-4)


@pytest.mark.parametrize(
    ("layers", "expected"),
    [("0,3", [0, 3]), ("1-3", [1, 2, 3]), (" [3, 0] ", [0, 3]), (["0-1", "Last"], [0, 1, 3])],
)
def test_layers_are_written_as_in_a_notebook(layers, expected, encoder, tiny_model):
    assert ppce.states(encoder, TEXTS, layers=layers).layers == expected
    assert LazyEncoder(tiny_model("bert"), layers=layers).layers == expected
    assert ppce.Embedder(encoder, layers=layers).source["layers"] == expected

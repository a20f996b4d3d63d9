"""A model in memory and an adapter's folder, against their saved copies and against peft."""

import copy
import json
import shutil
import warnings

import numpy as np
import pytest
import torch
import transformers as hf

import ppce
from ppce.models import LazyEncoder, LazyModel
from tests import tiny

peft = pytest.importorskip("peft")

TEXTS = ["The cat was old.", "A river bank in the big town.", "dog"]


def opened(folder, auto=hf.AutoModel, **options):
    return auto.from_pretrained(folder, **options), hf.AutoTokenizer.from_pretrained(folder)


def with_lora(model, **options):
    torch.manual_seed(0)
    options = {"target_modules": "all-linear", "init_lora_weights": False} | options
    return peft.get_peft_model(model, peft.LoraConfig(r=2, lora_dropout=0.1, **options))


def states(model, **options):
    return tiny.stacked(ppce.states(model, TEXTS, **options))


@torch.no_grad()
def their_states(model, tokenizer):
    """(texts, layers, dim): the mean over a text's own pieces, one text at a time."""
    found = []
    for text in TEXTS:
        inputs = tokenizer(text, return_tensors="pt", return_special_tokens_mask=True)
        is_own = inputs.pop("special_tokens_mask")[0] == 0
        hidden = model.eval()(**inputs, output_hidden_states=True).hidden_states
        found.append(torch.cat(hidden)[:, is_own].mean(dim=1))
    return np.stack(found)


def all_about(model, tokenizer):
    modules = [
        (name, type(one), one.training, sorted(vars(one)), [*one._forward_hooks])
        for name, one in model.named_modules()
    ]
    tensors = [
        (name, id(one), one.data_ptr(), one.stride(), one.dtype, one.requires_grad, one.tolist())
        for name, one in [*model.named_parameters(), *model.named_buffers()]
    ]
    settings = model.config.to_dict(), model.config._attn_implementation
    return modules, tensors, settings, tokenizer.backend_tokenizer.to_str()


def train_a_step(model, tokenizer):
    inputs = tokenizer(TEXTS[1], return_tensors="pt")
    model.train()(**inputs, output_hidden_states=True).hidden_states[-1][..., 0].sum().backward()
    torch.optim.Adam(model.parameters(), lr=0.01, fused=True).step()


@pytest.mark.parametrize(
    ("family", "auto", "dtype"),
    [
        ("bert", hf.AutoModelForSequenceClassification, "float32"),
        ("gpt2", hf.AutoModelForCausalLM, "float32"),
        ("llama", hf.AutoModel, "bfloat16"),
        ("t5", hf.AutoModelForSeq2SeqLM, "float32"),
    ],
)
def test_a_model_in_memory_gives_its_saved_copys_states_and_is_left_as_it_was(
    family, auto, dtype, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "ppce.support.matrix_products._FEWEST_WEIGHTS", 1
    )  # Or no layer is swapped.
    model, tokenizer = opened(tiny_model(family), auto, dtype=dtype)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    tokenizer(TEXTS, truncation=True, max_length=5)  # A tokenizer keeps its last settings.
    before = all_about(model.train(), tokenizer)
    ours, saved = ppce.Encoder(model, tokenizer=tokenizer), ppce.Encoder(tmp_path)
    np.testing.assert_allclose(ours.embed(TEXTS), saved.embed(TEXTS), atol=1e-5)
    assert ours.source["parameters"] == saved.source["parameters"]
    assert ours.source["model"].endswith(" (in memory)")
    assert all_about(model, tokenizer) == before


@pytest.mark.parametrize("has_adapter", [False, True])
def test_every_reader_follows_a_training_step(has_adapter, tiny_model):
    model, tokenizer = opened(tiny_model("bert"))
    model = with_lora(model) if has_adapter else model
    encoder, lazy = (kind(model, tokenizer=tokenizer) for kind in (ppce.Encoder, LazyEncoder))
    embedder, seen = ppce.Embedder(model, tokenizer=tokenizer, special_tokens=False), []
    for _ in range(2):
        seen.append(expected := their_states(copy.deepcopy(model), tokenizer))
        for found in (states(model, tokenizer=tokenizer), states(lazy), encoder.embed(TEXTS)):
            np.testing.assert_allclose(found, expected, atol=1e-4)
        np.testing.assert_allclose(embedder.encode(TEXTS), expected[:, -1], atol=1e-4)
        train_a_step(model, tokenizer)
    assert not np.allclose(*seen, atol=1e-2)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    ("family", "auto", "options"),
    [
        ("bert", hf.AutoModel, {"use_dora": True}),
        ("bert", hf.AutoModelForMaskedLM, {"target_modules": ["dense"]}),
        ("bert", hf.AutoModelForSequenceClassification, {"task_type": "SEQ_CLS"}),
        ("gpt2", hf.AutoModelForCausalLM, {"task_type": "CAUSAL_LM"}),
    ],
)
def test_an_adapter_gives_pefts_states_in_memory_and_from_its_folder(
    family, auto, options, tiny_model, tmp_path
):
    base, tokenizer = opened(tiny_model(family), auto, num_labels=5)
    model = with_lora(base, **options)
    model.save_pretrained(tmp_path)
    if family == "gpt2":
        tokenizer.save_pretrained(tmp_path)
    before, found = all_about(model, tokenizer), states(model, tokenizer=tokenizer)
    assert all_about(model, tokenizer) == before
    expected = their_states(model, tokenizer)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(ppce.Encoder(tmp_path).embed(TEXTS), expected, atol=1e-4)
    if family == "gpt2":
        inputs = tokenizer(TEXTS[0], return_tensors="pt")
        for ours in (LazyModel(tmp_path), LazyModel(model, tokenizer=tokenizer)):
            logits = ours.model(**inputs).logits
            np.testing.assert_allclose(logits, model(**inputs).logits.detach(), atol=1e-4)
    elif auto is not hf.AutoModelForMaskedLM:
        with pytest.raises(ppce.InputError, match="no language-model head"):
            LazyModel(model, tokenizer=tokenizer).check()


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("targets", [["wte"], ["wte", "lm_head"]])
def test_a_lora_on_tied_weights_gives_pefts_logits(targets, tiny_lm, tmp_path):
    base, tokenizer = opened(tiny_lm("gpt2"), hf.AutoModelForCausalLM)
    model = with_lora(base, target_modules=targets, task_type="CAUSAL_LM").eval()
    model.save_pretrained(tmp_path)
    inputs = tokenizer(TEXTS[0], return_tensors="pt")
    expected = model(**inputs).logits.detach()
    for ours in (LazyModel(model, tokenizer=tokenizer), LazyModel(tmp_path)):
        np.testing.assert_allclose(ours.model(**inputs).logits, expected, atol=1e-3)
    np.testing.assert_allclose(states(tmp_path), their_states(model, tokenizer), atol=1e-4)


def test_a_merge_that_changes_the_logits_is_refused(tiny_lm, monkeypatch):
    base, tokenizer = opened(tiny_lm("gpt2"), hf.AutoModelForCausalLM)
    with warnings.catch_warnings(action="ignore"):
        model = with_lora(base, target_modules=["lm_head"])
        monkeypatch.setattr(peft.tuners.lora.Linear, "merge", lambda *_, **__: None)
        with pytest.raises(ppce.InputError, match="changes the model's outputs"):
            LazyModel(model, tokenizer=tokenizer).check()


def test_an_adapter_that_is_switched_off_gives_the_base_models_states(tiny_model):
    base, tokenizer = opened(tiny_model("bert"))
    expected, model = their_states(base, tokenizer), with_lora(base)
    encoder = ppce.Encoder(model, tokenizer=tokenizer)
    assert not np.allclose(states(encoder), expected, atol=1e-2)
    with model.disable_adapter():
        np.testing.assert_allclose(states(encoder), expected, atol=1e-4)


def test_an_adapters_states_follow_its_base_and_a_misfit_is_refused(tiny_model, tmp_path):
    base, folder = shutil.copytree(tiny_model("bert"), tmp_path / "base"), tmp_path / "adapter"
    with_lora(opened(base)[0], target_modules=["query", "value"]).save_pretrained(folder)
    first = states(folder)
    tiny.save_model("bert", base, seed=1)
    assert not np.allclose(states(folder), first, atol=1e-2)
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"target_modules": ["query"]}))
    with pytest.raises(ppce.InputError, match=r"does not fit its base model at .*value"):
        ppce.Encoder(folder)
    shutil.rmtree(base)
    with pytest.raises(ppce.InputError, match="Correct base_model_name_or_path"):
        ppce.Encoder(folder)


def test_a_probe_takes_its_model_in_memory_and_refuses_it_once_trained(tiny_model):
    (model, tokenizer), texts = opened(tiny_model("bert")), tiny.sentences(80)
    made = ppce.states(model, texts, tokenizer=tokenizer, layers=2)
    fitted = ppce.fit_probe(made, [text[0] < "D" for text in texts], probe="mean-difference")
    expected, own = list(fitted.predict(made)), {"model": model, "tokenizer": tokenizer}
    assert list(fitted.predict(texts, **own)) == expected
    assert list(fitted.predict(texts, model=tiny_model("bert"))) == expected
    with pytest.raises(ppce.InputError, match=r"model=.*tokenizer="):
        fitted.predict(texts)
    train_a_step(model, tokenizer)
    with pytest.raises(ppce.InputError, match="other weights"):
        fitted.predict(texts, **own)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_what_is_missing_or_cannot_be_merged_is_one_line(tiny_lm, tmp_path, monkeypatch):
    model, tokenizer = opened(tiny_lm("gpt2"), hf.AutoModelForCausalLM)
    prompt = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    prompted = peft.get_peft_model(copy.deepcopy(model), prompt)
    with_lora(copy.deepcopy(model)).save_pretrained(tmp_path)
    monkeypatch.setattr("ppce.models.adapters.find_spec", lambda name: None)
    for given, options, message in [
        (model, {}, "Add tokenizer="),
        (tmp_path, {}, "pip install peft"),
        (prompted, {"tokenizer": tokenizer}, "that peft can merge"),
        (tiny_lm("gpt2"), {"tokenizer": tokenizer}, "must be such a name"),
    ]:
        with pytest.raises(ppce.InputError, match=message) as refusal:
            ppce.Encoder(given, **options)
        assert "\n" not in str(refusal.value)


@pytest.mark.real_model
def test_real_minilm_with_an_adapter(tmp_path):
    base, tokenizer = opened("sentence-transformers/all-MiniLM-L6-v2")
    model = with_lora(base, target_modules=["query", "value"])
    model.save_pretrained(tmp_path)
    expected = their_states(model, tokenizer)
    for encoder in (ppce.Encoder(model, tokenizer=tokenizer), ppce.Encoder(tmp_path)):
        np.testing.assert_allclose(encoder.embed(TEXTS), expected, atol=1e-3)

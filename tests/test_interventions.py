"""`ppce.intervene`, against plain hooks in transformers, one text at a time."""

import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional

import ppce
from ppce.models import LazyModel
from tests import families, tiny
from tests.test_sites import MODULES, SITES, hooked, saved  # noqa: F401

TEXTS = ["The cat was old", "A river bank in the big town", "The dog"]
MASKED = ["The [MASK] was old", "A river bank in the big [MASK]", "[MASK] dog"]


def bend(h):
    """It tells the positions apart, so padding or another text's pieces would show."""
    rows = h.reshape(-1, h.shape[-1])
    return (rows.flip(0) + rows.mean(dim=0).sin()).reshape(h.shape)


def plain(folder, family):
    model = families.auto_class(family).from_pretrained(folder).requires_grad_(False)
    return model, hf.AutoTokenizer.from_pretrained(folder)


def guesses(model, tokenizer, texts):
    found = []
    for text in texts:
        ids = tokenizer(text.replace(" [MASK]", "[MASK]").replace("[MASK]", "<unk>"))["input_ids"]
        place = ids.index(tokenizer.mask_token_id) if "[MASK]" in text else -1
        found.append(model(torch.tensor([ids])).logits[0, place])
    return torch.stack(found)


@pytest.mark.parametrize("family", MODULES)
def test_an_edit_at_each_site_gives_a_hooks_logits(family, saved):  # noqa: F811
    (model, tokenizer), lazy = plain(saved(family), family), LazyModel(saved(family))
    texts = TEXTS if lazy.causal else MASKED
    baseline, block = guesses(model, tokenizer, texts), f"{MODULES[family][0]}.2"
    for site in ["residual", *SITES]:
        if site == "residual":
            following = model.base_model.get_submodule(block)
            hook = following.register_forward_pre_hook(lambda _, args: (bend(args[0]), *args[1:]))
        else:
            hook = hooked(model, family, site, 2, bend)
        with hook:
            expected = guesses(model, tokenizer, texts)
        effect = ppce.intervene(lazy, texts, layer=2, site=site, edit=bend)
        np.testing.assert_allclose(effect.logits, expected, atol=1e-4)
        np.testing.assert_allclose(effect.baseline, baseline, atol=1e-4)
        logs = expected.log_softmax(1), baseline.log_softmax(1)
        kl = functional.kl_div(*logs, log_target=True, reduction="none").sum(dim=1)
        np.testing.assert_allclose(effect.kl, kl, atol=1e-4)
        assert effect.kl.min() > 1e-4


def test_a_decoders_loss_is_transformers(tiny_lm):
    (model, tokenizer), direction = plain(tiny_lm("gpt2"), "gpt2"), np.linspace(-1, 1, tiny.DIM)
    ids = [tokenizer(text, return_tensors="pt")["input_ids"] for text in TEXTS]
    before = [float(model(one, labels=one).loss) for one in ids]
    effect = ppce.intervene(
        model, [*TEXTS, "A"], tokenizer=tokenizer, layer=tiny.DEPTH, edit=lambda h: h + direction
    )
    model.transformer.ln_f.bias += torch.tensor(direction)
    after = [float(model(one, labels=one).loss) for one in ids]
    np.testing.assert_allclose(effect.baseline_loss, [*before, np.nan], atol=1e-5)
    np.testing.assert_allclose(effect.loss, [*after, np.nan], atol=1e-5)
    assert list(effect.pieces) == [*(one.shape[1] - 1 for one in ids), 0]


def test_a_masked_models_loss_is_that_of_a_piece_which_it_does_not_see(tiny_lm):
    model, tokenizer = plain(tiny_lm("bert"), "bert")
    texts = ["the cat", "cat [MASK]", "[MASK]"]
    effect = ppce.intervene(tiny_lm("bert"), texts, layer=0, edit=lambda h: h)
    the, cat = tokenizer.convert_tokens_to_ids(["the", "cat"])
    first, second, both = guesses(model, tokenizer, ["[MASK] cat", "the [MASK]", "[MASK] [MASK]"])
    hidden, answer = (
        (first, the) if np.allclose(effect.logits[0], first, atol=1e-4) else (second, cat)
    )
    np.testing.assert_allclose(effect.logits[0], hidden, atol=1e-4)
    expected = [-hidden.log_softmax(0)[answer], -both.log_softmax(0)[cat], np.nan]
    np.testing.assert_allclose(effect.loss, expected, atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "llama"])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), layer=st.integers(0, tiny.DEPTH), as_words=st.booleans())
def test_no_change_gives_the_baseline_and_no_text_depends_on_another(
    family, tiny_lm, seed, layer, as_words
):
    model = LazyModel(tiny_lm(family))
    texts = [text.split() if as_words else text for text in tiny.sentences(4, seed)]
    same = ppce.intervene(model, texts, layer=layer, edit=lambda h: h.numpy())
    np.testing.assert_allclose(same.logits, same.baseline, atol=1e-6)
    np.testing.assert_allclose([same.kl, same.loss - same.baseline_loss], 0, atol=1e-6)
    batch, alone = (ppce.intervene(model, t, layer=layer, edit=bend) for t in (texts, texts[2:3]))
    np.testing.assert_allclose(batch.logits[2], alone.logits[0], atol=1e-4)
    np.testing.assert_allclose(batch.loss[2], alone.loss[0], atol=1e-4)


def test_a_fitted_transform_is_an_edit(tiny_lm):
    words = [text.split() for text in tiny.sentences(200)]
    X = ppce.states(tiny_lm("gpt2"), words, layers=1).vectors()
    eraser = ppce.postprocessor("leace").fit(X, X[:, 0] > np.median(X[:, 0]))
    offset = eraser.transform(np.zeros((1, tiny.DIM)))
    matrix = eraser.transform(np.eye(tiny.DIM)) - offset
    fitted, by_hand = (
        ppce.intervene(tiny_lm("gpt2"), TEXTS, layer=1, edit=edit)
        for edit in (eraser, lambda h: h.numpy() @ matrix + offset)
    )
    np.testing.assert_allclose(fitted.logits, by_hand.logits, atol=1e-5)
    assert fitted.kl.min() > 0


def test_a_bad_edit_is_one_line_and_leaves_the_model_unharmed(tiny_lm):
    model = LazyModel(tiny_lm("gpt2"))
    before = ppce.intervene(model, TEXTS, layer=1, edit=bend).logits
    with pytest.raises(ZeroDivisionError):
        ppce.intervene(model, TEXTS, layer=2, site="mlp", edit=lambda h: h.zero_() + 1 / 0)
    for options, message in [
        ({"edit": lambda h: h[-1]}, r"returned the shape \(16,\)"),
        ({"edit": lambda h: None}, "returned None"),
        ({"edit": lambda h: h / 0}, "NaN or infinite"),
        ({"edit": np.ones(tiny.DIM)}, "must be a function"),
        ({"layer": 4}, "Unknown layer 4"),
        ({"layer": None}, "Unknown layer None"),
        ({"layer": 0, "site": "mlp"}, "Unknown layer 0"),
        ({"texts": ["cat", "cat " * 60]}, "Item 1 of texts"),
        ({"texts": [["cat"]], "template": "a {text}"}, "as strings"),
        ({"device": "cpu"}, "already built"),
    ]:
        with pytest.raises(ppce.InputError, match=message) as refusal:
            ppce.intervene(model, **{"texts": TEXTS, "layer": 1, "edit": bend} | options)
        assert "\n" not in str(refusal.value)
    np.testing.assert_array_equal(ppce.intervene(model, TEXTS, layer=1, edit=bend).logits, before)


def test_only_a_batchs_logits_are_held_at_a_time(tiny_lm, monkeypatch):
    model, made, outputs = LazyModel(tiny_lm("gpt2")), [], LazyModel.outputs

    def watched(self, batch):
        logits, states = outputs(self, batch)
        made.append(StorageWeakRef(logits.untyped_storage()))
        assert len(logits) <= model.network.budget
        assert sum(not one.expired() for one in made) <= 2
        return logits, states

    model.network.budget = 64
    monkeypatch.setattr(LazyModel, "outputs", watched)
    ppce.intervene(model, tiny.sentences(40), layer=1, edit=bend)
    assert len(made) > 10


def test_a_chat_has_one_bos_and_a_text_that_would_have_two_is_refused(tiny_lm):
    (model, tokenizer), edit = plain(tiny_lm("llama"), "llama"), {"layer": 1, "edit": bend}
    turn = [{"role": "user", "content": "a cat was"}]
    written = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    ids = tokenizer(written, add_special_tokens=False, return_tensors="pt")["input_ids"]
    options = {"template": "a {text} was", "chat": True, "site": "mlp"}
    effect = ppce.intervene(model, ["cat"], tokenizer=tokenizer, **options, **edit)
    np.testing.assert_allclose(effect.baseline[0], model(ids).logits[0, -1], atol=1e-4)
    hooked(model, "llama", "mlp", 1, bend)
    expected = model(ids, labels=ids)
    np.testing.assert_allclose(effect.logits[0], expected.logits[0, -1], atol=1e-4)
    np.testing.assert_allclose(effect.loss, [expected.loss], atol=1e-4)
    with pytest.raises(ppce.InputError, match="chat=True"):
        ppce.intervene(tiny_lm("llama"), [written], **edit)
    with pytest.raises(ppce.InputError, match="chat=True"):
        ppce.states(tiny_lm("llama"), [written])
    with pytest.raises(ppce.InputError, match="no head"):
        ppce.intervene(ppce.Encoder(tiny_lm("llama")), TEXTS, **edit)

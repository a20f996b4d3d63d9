"""Many families of models, each against plain transformers on one sentence at a time."""

import io
from functools import cache

import numpy as np
import pytest
import sentencepiece
import torch
import transformers as hf
from torch.nn import functional

import ppce
from ppce.analyses import LanguageLoss, saliency
from ppce.analyses.attention_maps import attention_layers, word_maps
from ppce.data.blanks import BLANK
from ppce.models import LazyModel
from ppce.models.network import Network
from tests import families, tiny

EVERY_FAMILY = [
    pytest.param(family, marks=() if family in families.QUICK else pytest.mark.slow)
    for family in families.MASKED | families.CAUSAL
]
# Close in length, so that they share a batch.
TEXTS = ["the cat was old", "a dog in the old city", "money", "the dog was old", "a river bank"]
SENTENCES = [text.split() for text in TEXTS]

MIND_PADDING = {"convbert", "fnet", "mobilebert", "nystromformer", "yoso"}
RECURRENT = {"falcon_mamba", "mamba", "mamba2", "rwkv"}
HYBRIDS = {"bamba": [3], "jamba": [2, 4], "lfm2": [2, 3], "qwen3_next": [4], "recurrent_gemma": [3]}
NO_MAPS = {"squeezebert", *RECURRENT, "fnet", "longformer", "yoso"}


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    return cache(lambda family: families.save(family, tmp_path_factory.mktemp(family)))


def alone(model, ids):
    """What the tokenizer gives for one sentence. Only in XLM do token types of 0 add anything."""
    types = {"token_type_ids": torch.zeros_like(ids)} if model.config.model_type == "xlm" else {}
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), **types}


@torch.no_grad()
def plain_states(model, ids):
    """(layers, pieces, dim)"""
    states = model(**alone(model, ids), output_hidden_states=True).hidden_states
    embeddings = model.get_input_embeddings()(ids)
    if model.config.model_type in RECURRENT and not torch.equal(states[0], embeddings):
        states = [embeddings, *states[: families.DEPTH - 1], states[-1]]
    return torch.cat(list(states))


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_batched_states_equal_those_alone(family, saved):
    encoder = ppce.Encoder(saved(family), device="cpu")
    assert encoder.depth == families.DEPTH
    assert encoder.causal == (family in families.CAUSAL)
    assert encoder.network.minds_padding == (family in MIND_PADDING)
    model, found = hf.AutoModel.from_pretrained(saved(family)), encoder.embed(TEXTS)
    for text, vectors in zip(TEXTS, found, strict=True):
        inputs = encoder.tokenizer(text, return_tensors="pt", return_special_tokens_mask=True)
        is_own = inputs["special_tokens_mask"][0] == 0
        expected = plain_states(model, inputs["input_ids"])[:, is_own].mean(dim=1)
        np.testing.assert_allclose(vectors, expected, rtol=1e-4, atol=1e-4)
    encoder.layers = [2, 0]
    np.testing.assert_allclose(encoder.embed(TEXTS), found[:, [2, 0]], atol=1e-5)


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_batched_guesses_equal_those_alone(family, saved):
    model = LazyModel(saved(family), device="cpu")
    plain = families.auto_class(family).from_pretrained(saved(family)).requires_grad_(False)
    blanks = tiny.exercises(model, SENTENCES)
    logits, _ = model.outputs(blanks)
    by_layer = [model.outputs(blanks, layer=layer)[1] for layer in range(families.DEPTH + 1)]
    expected = []
    for row, one in enumerate(blanks):
        ids = torch.tensor([[0, *one.ids] if model.causal else [0, *one.ids, 2]])
        expected.append(plain(**alone(plain, ids)).logits[0, np.add(one.places, 1)])
        states = torch.stack([of_layer[row] for of_layer in by_layer])
        np.testing.assert_allclose(
            states, plain_states(plain, ids)[:, 1 : 1 + len(one.ids)], rtol=1e-4, atol=1e-4
        )
    np.testing.assert_allclose(logits, torch.cat(expected), rtol=1e-4, atol=1e-4)
    answers = torch.tensor([answer for one in blanks for answer in one.answers])
    loss = functional.cross_entropy(torch.cat(expected), answers)
    assert LanguageLoss(model, SENTENCES).mean() == pytest.approx(float(loss), rel=1e-4)


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_batched_maps_equal_those_alone_at_their_own_layers(family, saved):
    encoder = ppce.Encoder(saved(family), device="cpu")
    if family in NO_MAPS:
        with pytest.raises(ValueError, match="no attention weights"):
            list(word_maps(encoder, SENTENCES))
        return
    layers = HYBRIDS.get(family, [1, 2, 3, 4])
    assert attention_layers(encoder) == layers
    model = hf.AutoModel.from_pretrained(saved(family), attn_implementation="eager")
    for number, found in word_maps(encoder, SENTENCES):
        words = [encoder.pieces.space + word for word in SENTENCES[number]]
        inputs = encoder.tokenizer(words, is_split_into_words=True, return_tensors="pt")
        maps = model(**alone(model, inputs["input_ids"]), output_attentions=True).attentions
        weights = torch.cat([one for one in maps if one is not None]).detach().numpy()
        owners = np.array(inputs.word_ids())
        for v, w in np.ndindex(len(words), len(words)):
            expected = weights[:, :, owners == v][..., owners == w].sum(-1).mean(-1)
            np.testing.assert_allclose(found[:, :, v, w + 1], expected, atol=1e-4)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("family", ["bert", "mobilebert", "convbert", "mixtral", "qwen3_moe"])
def test_half_precision_is_not_taken_for_a_leak_and_hides_none(family, dtype, saved):
    encoder = ppce.Encoder(saved(family), dtype=dtype, device="cpu")
    assert encoder.causal == (family in families.CAUSAL)
    assert encoder.network.minds_padding == (family in MIND_PADDING)


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_bfloat16s_products_give_nearly_float32s_guesses(family, saved, monkeypatch):
    monkeypatch.setattr("ppce.support.matrix_products._FEWEST_WEIGHTS", 1)
    exact, rounded = (
        LazyModel(saved(family), device="cpu", dtype=d) for d in ("float32", "bfloat16")
    )
    expected, found = (one.outputs(tiny.exercises(exact, SENTENCES))[0] for one in (exact, rounded))
    assert rounded.causal == exact.causal
    assert (found - expected).norm() < 0.1 * expected.norm()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_model_that_barely_looks_ahead_is_not_causal(dtype, saved, tmp_path):
    config = hf.AutoConfig.from_pretrained(saved("bert"), initializer_range=0.02)
    config.save_pretrained(tmp_path)
    assert not ppce.Encoder(tmp_path, tokenizer=saved("bert"), untrained=True, dtype=dtype).causal


def test_mambas_layer_0_is_its_embedding_table(saved):
    encoder = ppce.Encoder(saved("mamba"), device="cpu")
    table = hf.AutoModel.from_pretrained(saved("mamba")).embeddings.weight.detach()
    expected = table[encoder.tokenizer(TEXTS[1]).input_ids[-1]]
    np.testing.assert_array_equal(encoder.embed(TEXTS, pooling="last")[1, 0], expected)


def test_a_model_whose_embeddings_cannot_be_found_is_refused(saved):
    encoder = ppce.Encoder(saved("bert"), device="cpu")

    def drop_embeddings(_, __, output):
        output.hidden_states = output.hidden_states and output.hidden_states[1:]

    encoder.model.register_forward_hook(drop_embeddings)
    with pytest.raises(ValueError, match="are not its embeddings"):
        Network("mine", encoder.model, encoder.pieces)


def test_importance_of_heads_does_not_depend_on_the_batch(saved):
    model, kept = LazyModel(saved("convbert"), device="cpu"), np.ones((families.DEPTH, 4))
    together = LanguageLoss(model, SENTENCES).gate_gradients(kept)
    assert np.abs(together).max() > 0.01
    model.network.budget = 1
    alone = LanguageLoss(model, SENTENCES).gate_gradients(kept)
    np.testing.assert_allclose(together, alone, atol=1e-4)


def test_a_model_that_also_sees_images_has_its_text_models_window_and_heads(saved):
    assert ppce.Encoder(saved("gemma3")).network.width == families.MAX_LENGTH - 1
    model = LazyModel(saved("gemma3"), device="cpu")
    loss = LanguageLoss(model, SENTENCES)
    kept = np.ones((families.DEPTH, 4), bool)
    whole = loss.mean(kept)
    kept[1, 0] = False
    gated = loss.mean(kept)
    model.model.base_model.language_model.layers[1].self_attn.o_proj.weight[:, :8] = 0
    assert gated == pytest.approx(LanguageLoss(model, SENTENCES).mean(), abs=1e-6)
    assert abs(gated - whole) > 1e-5


def test_linear_attention_is_not_gated_as_if_it_had_the_configs_heads(saved):
    with pytest.raises(ValueError, match="pruning to false"):
        LanguageLoss(LazyModel(saved("qwen3_next")), []).all_heads()


def test_a_checkpoint_whose_only_tokenizer_file_is_spm_model(tmp_path):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(tiny.sentences(200)), model_writer=written, vocab_size=80,
        pad_id=0, bos_id=1, eos_id=2, unk_id=3, pad_piece="[PAD]", bos_piece="[CLS]",
        eos_piece="[SEP]", unk_piece="[UNK]", minloglevel=2, num_threads=1,
    )  # fmt: skip
    for file in families.save("deberta-v2", tmp_path).glob("tokenizer*"):
        file.unlink()
    (tmp_path / "spm.model").write_bytes(written.getvalue())
    ids = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue()).encode(TEXTS[1])
    states = plain_states(hf.AutoModel.from_pretrained(tmp_path), torch.tensor([[1, *ids, 2]]))
    found = ppce.Encoder(tmp_path).embed(TEXTS)[1]
    np.testing.assert_allclose(found, states[:, 1:-1].mean(dim=1), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", families.QUICK)
def test_saliency_explains_the_models_own_probability(family, saved):
    model = LazyModel(saved(family), device="cpu")
    words = ["the", "old", "dog", BLANK, "in", "town"]
    found = saliency.explain(model, words)
    curves = saliency.deletion_test(model, words, found.maps, most=2)
    blanks, _ = model.cloze_of_words(words)
    ids = torch.tensor([[0, *blanks.ids] if model.causal else [0, *blanks.ids, 2]])
    logits = model.model(**alone(model.model, ids)).logits[0, blanks.places[0] + 1]
    expected = pytest.approx(float(logits.softmax(dim=0).max()), rel=1e-4)
    assert found.probability == expected
    assert curves["random"][0] == expected

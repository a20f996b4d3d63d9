import copy
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import ppce
from ppce.models import unpadded
from ppce.models.batching import Request, padded_batches, windows
from tests import tiny

SENTENCES = [
    ["The", "unbelievability", "of", "a", "well-known", "river", "bank", "."],
    ["We", "ca", "n't", "swim"],
    ["cat"],
]


def plain(folder):
    model = hf.AutoModel.from_pretrained(folder)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    return hf.AutoTokenizer.from_pretrained(folder), model


@torch.no_grad()
def hidden_states(model, inputs):
    """(layers, pieces, dim) of one sentence."""
    return torch.stack(model(**inputs, output_hidden_states=True).hidden_states)[:, 0].numpy()


def by_hand(folder, words, pooling="mean"):
    """One sentence through transformers as running text, its pieces placed by their offsets."""
    tokenizer, model = plain(folder)
    text = " " + " ".join(words)
    inputs = tokenizer(text, return_tensors="pt", return_offsets_mapping=True)
    ends = inputs.pop("offset_mapping")[0, :, 1].numpy()
    states = hidden_states(model, inputs)
    owner = np.array([text[:end].count(" ") - 1 for end in ends])
    pick = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}[pooling]
    return np.stack(
        [states[:, owner == n][:, pick].mean(axis=1) for n in range(len(words))], axis=1
    )


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_batched_equals_alone_through_transformers(family, tiny_model):
    encoder = ppce.Encoder(tiny_model(family))
    for words, states in zip(SENTENCES, encoder.encode(SENTENCES), strict=True):
        assert states.dtype == np.float32
        assert states.shape == (tiny.DEPTH + 1, len(words), tiny.DIM)
        np.testing.assert_allclose(states, by_hand(tiny_model(family), words), atol=1e-4)
    assert encoder.causal == (family in ("gpt2", "llama"))


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_stopping_early_changes_nothing(family, tiny_model):
    shallow = ppce.Encoder(tiny_model(family), layers=[2, 0])
    last_block_calls = []
    blocks = next(m for m in shallow.model.modules() if isinstance(m, torch.nn.ModuleList))
    blocks[-1].register_forward_hook(lambda *_: last_block_calls.append(1))
    expected = by_hand(tiny_model(family), SENTENCES[0])[[2, 0]]
    np.testing.assert_allclose(shallow.encode(SENTENCES)[0], expected, atol=1e-4)
    assert not last_block_calls


@pytest.mark.parametrize("pooling", ["first", "last"])
def test_pooling(pooling, tiny_model):
    (states,) = ppce.Encoder(tiny_model("gpt2"), pooling=pooling).encode(SENTENCES[:1])
    np.testing.assert_allclose(
        states, by_hand(tiny_model("gpt2"), SENTENCES[0], pooling), atol=1e-5
    )


@pytest.mark.parametrize("invisible", ["\u200b", "\u00ad", "\ufffd", "", " "])
def test_a_word_with_no_piece_gets_the_unknown_token(invisible, encoder):
    states, expected = encoder.encode([["a", invisible, "cat"], ["a", "<unk>", "cat"]])
    np.testing.assert_allclose(states, expected, atol=1e-6)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_sentences_longer_than_the_model_lose_no_word(family, tiny_model):
    encoder = ppce.Encoder(tiny_model(family))
    (states,) = encoder.encode([["cat"] * 600 + ["unbelievability" * 5, "dog"]])
    assert states.shape[1] == 602
    assert np.linalg.norm(states, axis=2).min() > 0


def test_a_word_across_windows_has_all_its_pieces(tiny_model):
    # A Llama's layer 0 has no positions, so a word's vector there is the same anywhere.
    encoder = ppce.Encoder(tiny_model("llama"), layers=[0])
    words = ["cat"] * 40 + ["unbelievability", "dog"] * 9
    (together,) = encoder.encode([words])
    alone = np.concatenate(encoder.encode([[word] for word in words]), axis=1)
    np.testing.assert_allclose(together, alone, atol=1e-6)


@given(st.integers(1, 60), st.integers(1, 12), st.booleans(), st.integers(1, 40))
def test_every_piece_is_read_once_from_a_window_that_fits(length, width, causal, budget):
    ids = list(range(length))
    cut = windows([Request(ids, [range(length)])], width=width, causal=causal)
    packed = [[cut[n] for n in one] for one in padded_batches([len(w.ids) for w in cut], budget)]
    assert sorted(w.ids[p] for batch in packed for w in batch for p in w.positions) == ids
    assert max(len(window.ids) for window in cut) <= width
    assert all(len(b) == 1 or len(b) * max(len(w.ids) for w in b) <= budget for b in packed)


@pytest.mark.parametrize("family", unpadded.FAMILIES)
def test_one_row_longer_than_the_model_equals_sentences_alone(family, tiny_model):
    sentences = [line.split() for line in tiny.sentences(30)] + SENTENCES
    encoder = ppce.Encoder(tiny_model(family), device="cpu")
    assert encoder.network.needs_no_padding
    for number, states in enumerate(encoder.encode(sentences)):
        if number % 8 == 0:
            expected = by_hand(tiny_model(family), sentences[number])
            np.testing.assert_allclose(states, expected, atol=1e-4)
    assert encoder.model.config._attn_implementation == "sdpa"


def test_a_model_that_one_row_would_change_is_padded(tiny_model, monkeypatch):
    monkeypatch.setattr(unpadded, "FAMILIES", ["t5", "xlnet", "bart"])
    for family in unpadded.FAMILIES:
        found = ppce.Encoder(tiny_model(family), device="cpu").encode(SENTENCES)[1]
        np.testing.assert_allclose(found, by_hand(tiny_model(family), SENTENCES[1]), atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "modernbert"])
@pytest.mark.parametrize("layers", [None, [2]])
def test_threads_may_share_an_encoder_which_can_still_be_copied(family, layers, tiny_model):
    encoder = ppce.Encoder(tiny_model(family), layers=layers)
    batches = [[line.split() for line in tiny.sentences(5, seed)] for seed in range(40)]
    expected = list(map(copy.deepcopy(encoder).encode, batches))
    with ThreadPoolExecutor(4) as threads:
        for found, wanted in zip(threads.map(encoder.encode, batches), expected, strict=True):
            np.testing.assert_allclose(np.hstack(found), np.hstack(wanted), atol=1e-5)


def test_bos_takes_position_zero(tiny_model):
    folder = tiny_model("gpt2")
    ids = hf.AutoTokenizer.from_pretrained(folder)(" the").input_ids
    expected = hf.AutoModel.from_pretrained(folder)(torch.tensor([[0, *ids]])).last_hidden_state
    (states,) = ppce.Encoder(folder, bos=True).encode([["the"]])
    np.testing.assert_allclose(states[-1, 0], expected[0, 1:].mean(0).detach(), atol=1e-5)


TEXTS = ["The river bank.", "cat", "Two lines,\nand  a last break\n", " the\tdog ", "a\r\n\r\nb"]
POOL = {
    "mean": lambda states: states.mean(1),
    "first": lambda states: states[:, 0],
    "last": lambda states: states[:, -1],
    "max": lambda states: states.max(1),
}


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2", "llama", "xlnet", "t5"])
def test_embed_pools_what_transformers_gives_for_the_text_as_it_is(family, tiny_model):
    encoder = ppce.Encoder(tiny_model(family), pooling="last")
    tokenizer, model = plain(tiny_model(family))
    poolings = [*POOL, "cls"] if family in ("bert", "roberta") else list(POOL)
    batched = {pooling: encoder.embed(TEXTS, pooling=pooling) for pooling in poolings}
    np.testing.assert_array_equal(encoder.embed(TEXTS), batched["mean"])
    for number, text in enumerate(TEXTS):
        inputs = tokenizer(text, return_tensors="pt", return_special_tokens_mask=True)
        is_own = inputs.pop("special_tokens_mask")[0].numpy() == 0
        states = hidden_states(model, inputs)
        for pooling in poolings:
            expected = states[:, 0] if pooling == "cls" else POOL[pooling](states[:, is_own])
            (alone,) = encoder.iter_embed([text], pooling=pooling)
            assert alone.dtype == batched[pooling].dtype == np.float32
            np.testing.assert_allclose(alone, expected, atol=1e-4)
            np.testing.assert_allclose(batched[pooling][number], expected, atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_a_long_text_is_pooled_over_all_its_windows(family, tiny_model):
    encoder = ppce.Encoder(tiny_model(family))
    space, tokenize = encoder.pieces.space, encoder.tokenizer.tokenize
    words = [word for word in tiny.WORDS if len(tokenize(space + word)) == 1] * 30
    (states,) = encoder.encode([words])
    text = space + " ".join(words)
    assert len(tokenize(text)) == len(words) > 2 * tiny.MAX_LENGTH
    for pooling, pool in POOL.items():
        found = encoder.embed(["cat", text], pooling=pooling)[1]
        np.testing.assert_allclose(found, pool(states), atol=1e-4)


def test_cls_of_a_long_text_is_that_of_its_start(encoder, tiny_model):
    tokenizer, model = plain(tiny_model("bert"))
    text = " ".join(tiny.sentences(20))
    inputs = tokenizer(text, return_tensors="pt", truncation=True, max_length=tiny.MAX_LENGTH)
    expected = hidden_states(model, inputs)[:, 0]
    np.testing.assert_allclose(encoder.embed([text], pooling="cls")[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "reason"), [("llama", "left to right"), ("t5", "no special token")]
)
def test_cls_needs_a_leading_token_that_sees_the_text(family, reason, tiny_model):
    with pytest.raises(ValueError, match=reason):
        ppce.Encoder(tiny_model(family)).iter_embed(["cat"], pooling="cls")


def test_embed_streams_and_checks_its_input(encoder):
    assert next(encoder.iter_embed(iter(lambda: "the cat", None))).shape == (4, tiny.DIM)
    assert encoder.embed([]).shape == (0, 4, tiny.DIM)
    np.testing.assert_array_equal(encoder.embed([""]), encoder.embed(["<unk>"]))
    for bad in ("a text", ["a text", None], [["a", "text"]]):
        with pytest.raises(ValueError, match="string"):
            encoder.embed(bad)
    with pytest.raises(ValueError, match="max, cls"):
        encoder.embed(["cat"], pooling="sum")


@pytest.mark.parametrize(
    ("layers", "expected"), [("all", [0, 1, 2, 3]), ("few", [0, 2, 3]), ("last", [3]), (1, [1])]
)
def test_layers_by_name(layers, expected, tiny_model):
    assert ppce.Encoder(tiny_model("bert"), layers=layers).layers == expected


def test_iter_encode_streams_and_empty_input_is_fine(encoder):
    endless = iter(lambda: ["the", "cat"] * 10, None)
    assert next(encoder.iter_encode(endless)).shape == (4, 20, tiny.DIM)
    assert encoder.encode([]) == []
    assert encoder.encode([[]])[0].shape == (4, 0, tiny.DIM)


@pytest.mark.parametrize("bad", [["a sentence"], "a sentence", [["a", 1]], [None]])
def test_a_string_is_not_a_sentence(bad, encoder):
    with pytest.raises(ValueError, match=r'encode\(\[\["The"'):
        encoder.encode(bad)


@pytest.mark.parametrize("device", ["cuda", "mps"])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_an_accelerator_agrees_with_the_cpu(family, device, tiny_model):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    states = ppce.Encoder(tiny_model(family), device=device).encode(SENTENCES)
    np.testing.assert_allclose(states[0], by_hand(tiny_model(family), SENTENCES[0]), atol=1e-3)


@pytest.fixture
def checkpoint(tiny_model, tmp_path):
    return shutil.copytree(tiny_model("bert"), tmp_path / "checkpoint")


def rewrite_weights(folder, change):
    file = folder / "model.safetensors"
    save_file(change({name: t.clone() for name, t in load_file(file).items()}), file)


def test_a_checkpoint_without_a_tokenizer(checkpoint, tiny_model, encoder):
    for file in checkpoint.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ValueError, match="tokenizer option"):
        ppce.Encoder(checkpoint)
    with pytest.raises(ValueError, match="tokenizer option"):
        ppce.Encoder(checkpoint, tokenizer=tiny_model("gpt2"))
    mended = ppce.Encoder(checkpoint, tokenizer=tiny_model("bert"), device="cpu")
    np.testing.assert_array_equal(mended.encode(SENTENCES)[0], encoder.encode(SENTENCES)[0])


def test_weights_under_a_prefix_are_refused(checkpoint):
    rewrite_weights(checkpoint, lambda weights: {f"net.{k}": v for k, v in weights.items()})
    with pytest.raises(ValueError, match="would be random"):
        ppce.Encoder(checkpoint)


def test_a_missing_pooler_is_no_fault(checkpoint, encoder):
    rewrite_weights(
        checkpoint, lambda weights: {k: v for k, v in weights.items() if "pooler" not in k}
    )
    assert ppce.Encoder(checkpoint)._fingerprint() == encoder._fingerprint()


def test_cut_off_and_diverged_weights_are_refused(checkpoint):
    rewrite_weights(checkpoint, lambda weights: {k: v * torch.nan for k, v in weights.items()})
    with pytest.raises(ValueError, match="NaN"):
        ppce.Encoder(checkpoint).encode(SENTENCES)
    (checkpoint / "model.safetensors").write_bytes(b"\0" * 100)
    with pytest.raises(ValueError, match="save the checkpoint again"):
        ppce.Encoder(checkpoint)


def test_a_bfloat16_checkpoint_runs_in_float32(checkpoint):
    hf.AutoModel.from_pretrained(checkpoint).bfloat16().save_pretrained(checkpoint)
    assert ppce.Encoder(checkpoint).model.dtype == torch.float32
    reduced = ppce.Encoder(checkpoint, dtype="bfloat16")
    assert reduced.encode(SENTENCES)[0].dtype == np.float32
    assert reduced.source["dtype"] == "bfloat16"


def test_layers_of_different_widths_are_refused(checkpoint):
    config = hf.OPTConfig(
        vocab_size=400, hidden_size=16, word_embed_proj_dim=8, num_hidden_layers=2,
        num_attention_heads=2, ffn_dim=16,
    )  # fmt: skip
    hf.OPTModel(config).save_pretrained(checkpoint)
    with pytest.raises(ValueError, match=r"layers of .*checkpoint differ in width"):
        ppce.Encoder(checkpoint)


@pytest.mark.parametrize(
    "option",
    [{"layers": [4]}, {"layers": []}, {"pooling": "max"}, {"device": "tpu"}, {"dtype": "int8"}],
)
def test_bad_options_list_the_choices(option, tiny_model):
    with pytest.raises(ValueError, match="Choose"):
        ppce.Encoder(tiny_model("bert"), **option)


@pytest.mark.real_model
def test_real_gpt2_reads_split_words_as_spaced_text():
    encoder = ppce.Encoder("gpt2")
    assert encoder.name == "openai-community/gpt2"
    assert len(encoder.source["revision"]) == 40
    for words, states in zip(SENTENCES[:2], encoder.encode(SENTENCES), strict=False):
        np.testing.assert_allclose(states, by_hand(encoder.name, words), rtol=1e-3, atol=2e-3)


@pytest.mark.real_model
def test_real_bert_at_its_length_limit():
    encoder = ppce.Encoder("bert-base-cased", layers=[0, 1])
    long, short = encoder.encode([["cat"] * 509 + ["unbelievability", "dog"], SENTENCES[0]])
    assert long.shape == (2, 511, 768)
    np.testing.assert_allclose(short, by_hand(encoder.name, SENTENCES[0])[:2], atol=1e-4)

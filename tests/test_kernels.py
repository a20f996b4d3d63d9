"""The faster paths give what torch, transformers and NumPy give."""

import numpy as np
import pytest
import torch
import transformers as hf
from sklearn.decomposition import PCA

import ppce
from ppce.embeddings.words import extraction
from ppce.models import LazyModel, checkpoints, passes
from ppce.postprocess.moments import Moments
from ppce.support import matrix_products
from tests import tiny

TEXTS = tiny.sentences(6)


@pytest.fixture(params=["onednn", "default"])
def each_kernel(request, monkeypatch):
    if request.param == "onednn" and not matrix_products.has_onednn():
        pytest.skip("needs oneDNN")
    monkeypatch.setattr(matrix_products, "_HAS_AVX512", request.param == "onednn")


def wide_model(family, folder, tiny_model, auto=hf.AutoModel):
    """Tiny models are too narrow for the kernel."""
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny_model("gpt2"))
    sizes = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 256, "hidden_dim": 256, "initializer_range": 0.1}
    config = hf.AutoConfig.for_model(family, vocab_size=len(tokenizer), **sizes)
    torch.manual_seed(0)
    model = auto.from_config(config).eval().requires_grad_(False)
    for name, weights in model.named_parameters():
        weights += 0.1 * torch.randn(weights.shape) * name.endswith("bias")
    checkpoints.save(model, tokenizer, folder)
    return model, tokenizer


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize(
    "family", ["bert", "roberta", "electra", "mpnet", "distilbert", "gpt2", "gpt_neox", "llama"]
)
def test_states_equal_plain_transformers_and_a_saved_copy_is_unchanged(
    family, tiny_model, tmp_path
):
    model, tokenizer = wide_model(family, tmp_path / "model", tiny_model)
    encoder = ppce.Encoder(tmp_path / "model", device="cpu")
    is_fused = any(getattr(part, "gelu", None) for part in encoder.model.modules())
    assert is_fused == (family != "llama")
    assert not any(part.training for part in encoder.model.modules())
    checkpoints.save(encoder.model, tokenizer, tmp_path / "copy")
    for plain in (model, hf.AutoModel.from_pretrained(tmp_path / "copy").requires_grad_(False)):
        for text, ours in zip(TEXTS, encoder.embed(TEXTS), strict=True):
            states = plain(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
            expected = torch.cat(states.hidden_states).mean(dim=1)
            np.testing.assert_allclose(ours, expected, atol=2e-4)


@pytest.mark.parametrize("has_instructions", [True, False])
@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
def test_bfloat16_keeps_the_stream_in_float32_and_beats_a_model_in_bfloat16(
    family, has_instructions, tiny_model, tmp_path, monkeypatch
):
    if has_instructions and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        monkeypatch.setattr(matrix_products, "_HAS_AVX512", False)
    monkeypatch.setattr(matrix_products, "_HAS_BFLOAT16", has_instructions)
    model, tokenizer = wide_model(family, tmp_path, tiny_model)
    encoder, inputs = (
        ppce.Encoder(tmp_path, dtype="bfloat16", device="cpu"),
        tokenizer(TEXTS[0], return_tensors="pt"),
    )
    ours, exact = encoder.model(**inputs)[0], model(**inputs)[0]
    assert ours.dtype == torch.float32
    assert (ours - exact).norm() < (model.bfloat16()(**inputs)[0] - exact).norm()
    halved = sum(one.numel() for one in encoder.model.parameters() if one.dtype == torch.bfloat16)
    assert halved >= 2 * 6 * 256 * 256
    np.testing.assert_allclose(encoder.embed(TEXTS)[0, -1], ours[0].mean(dim=0), atol=0.02)


def test_bfloat16_follows_a_small_edit_and_can_be_exported_and_read_again(tiny_model, tmp_path):
    model, tokenizer = wide_model("bert", tmp_path / "model", tiny_model)
    options = {"tokenizer": tokenizer, "dtype": "bfloat16", "layers": 2}
    before = ppce.states(model, TEXTS, **options).vectors()
    model.encoder.layer[-1].output.LayerNorm.weight *= 1.003
    assert not np.array_equal(ppce.states(model, TEXTS, **options).vectors(), before)

    encoder = ppce.Encoder(tmp_path / "model", dtype="bfloat16", layers=2, device="cpu")
    source = encoder.source
    ppce.Embedder(encoder).export(tmp_path / "out")
    assert encoder.source == source
    assert hf.AutoConfig.from_pretrained(tmp_path / "out").dtype == torch.float32
    for dtype in ("bfloat16", "float16", "float32"):
        again = ppce.Encoder(encoder.model, **options | {"dtype": dtype})
        np.testing.assert_allclose(again.embed(TEXTS)[:, 0], before, atol=0.1)
    assert {one.dtype for one in again.model.parameters()} == {torch.float32}


@pytest.mark.usefixtures("each_kernel")
def test_a_language_models_gradients_equal_plain_transformers(tiny_model, tmp_path):
    plain, tokenizer = wide_model("gpt2", tmp_path, tiny_model, hf.AutoModelForCausalLM)
    ours, ids = LazyModel(tmp_path, device="cpu").model, tokenizer(TEXTS[0])["input_ids"]
    for model in (plain, ours):
        model.requires_grad_(True)(torch.tensor([ids]), labels=torch.tensor([ids])).loss.backward()
        torch.optim.Adam(model.parameters(), eps=1e-2, fused=True).step()
    for a, b in zip(ours.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(a, b, atol=2e-5, rtol=0)


@pytest.mark.usefixtures("each_kernel")
def test_a_resumed_extraction_has_the_same_bits(tiny_model, contexts, tmp_path, monkeypatch):
    wide_model("bert", tmp_path, tiny_model)
    monkeypatch.setattr(extraction, "OCCURRENCES_PER_BLOCK", 200)
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    encoder = ppce.Encoder(tmp_path, device="cpu")
    undisturbed, pools = ppce.extract(encoder, contexts), iter([passes.pool])
    stop = pytest.MonkeyPatch()
    stop.setattr(passes, "pool", lambda *given, **named: next(pools)(*given, **named))
    with pytest.raises(StopIteration):
        ppce.extract(encoder, contexts, checkpoint=tmp_path / "part")
    stop.undo()
    resumed = ppce.extract(ppce.Encoder(tmp_path), contexts, checkpoint=tmp_path / "part")
    options = {"layer": 2, "method": "abtt"}
    np.testing.assert_array_equal(resumed.vectors(**options), undisturbed.vectors(**options))


def test_with_few_rows_no_square_of_the_width_is_made_and_pca_is_scikit_learns():
    X = np.random.default_rng(0).normal(size=(30, 500)) * np.linspace(1, 9, 500)
    moments = Moments.of(X)
    assert (moments.scatter.shape, moments.spectrum[1].shape) == ((500,), (500, 29))
    np.testing.assert_allclose(moments.multiplied_out().scatter, np.cov(X.T) * 29, atol=1e-8)
    theirs = PCA(5, svd_solver="full").fit_transform(X)
    np.testing.assert_allclose(ppce.postprocessor("pca:5").fit_transform(X), theirs, atol=1e-4)

import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.decomposition import PCA

import ppce
from ppce.embeddings.words import extraction
from ppce.models import passes
from ppce.postprocess import methods
from ppce.support.private_paths import without_paths
from tests import tiny
from tests.test_postprocess import the_obvious_way

FORMAT_1 = Path(__file__).with_name("formats")

# pca needs a size, leace labels, and rounding does not commute with the mean.
NAMES = [name for name in methods.NAMES if name not in ("pca", "leace", "sign", "int8")]


def occurrences_of(encoder, contexts):
    frame = contexts.to_frame()
    states = encoder.encode(frame["tokens"])
    rows = [s[:, position] for s, position in zip(states, frame["position"], strict=True)]
    return frame["word"].to_numpy(), np.stack(rows, axis=1).astype(np.float64)


def pooled(words, rows, vocabulary):
    return np.stack([rows[words == word].mean(axis=0) for word in vocabulary])


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_vectors_equal_normalising_every_occurrence(family, tiny_model, contexts, monkeypatch):
    monkeypatch.setattr(extraction, "OCCURRENCES_PER_BLOCK", 50)
    encoder = ppce.Encoder(tiny_model(family))
    embeddings = ppce.extract(encoder, contexts)
    words, states = occurrences_of(encoder, contexts)
    pairs = ["+".join(pair) for pair in itertools.product(NAMES[1:], repeat=2)]
    refused = set()
    for method in [*NAMES, *pairs, "abtt:3", "zscore+minmax+abtt:2+zscore+whiten"]:
        for layer in (0, 2, 3):
            try:
                vectors = embeddings.vectors(layer=layer, method=method)
            except ValueError:
                refused.add(method)
                continue
            expected = pooled(words, the_obvious_way(method, states[layer]), embeddings.words)
            assert np.abs(vectors - expected).max() < 1e-4 * np.abs(expected).max(), method
    mixing = ("abtt", "abtt-literal", "whiten")
    assert refused == {
        *(pair for pair in pairs if "ulen" in pair),
        *(f"{step}+minmax" for step in mixing),
        "whiten+abtt",
        "whiten+abtt-literal",
    }


@pytest.mark.real_model
def test_vectors_equal_normalising_every_occurrence_of_real_gpt2(corpus, monkeypatch):
    # The corpus has too few words for abtt to be allowed at this width.
    monkeypatch.setattr("ppce.embeddings.words.word_embeddings._WORDS_PER_COMPONENT", 1)
    encoder = ppce.Encoder("gpt2", layers=[3])
    contexts = ppce.sample_contexts(corpus, tiny.WORDS, max_contexts=4)
    embeddings = ppce.extract(encoder, contexts)
    words, (states,) = occurrences_of(encoder, contexts)
    for method in ["raw", "zscore", "minmax", "ulen", "abtt", "abtt-literal", "abtt+zscore"]:
        expected = pooled(words, the_obvious_way(method, states), embeddings.words)
        assert (
            np.abs(embeddings.vectors(method=method) - expected).max()
            < 1e-4 * np.abs(expected).max()
        )


def test_a_refused_chain_can_be_fitted_on_words(embeddings):
    with pytest.raises(ValueError, match=r"abtt\+minmax.*fit_on=\"words\""):
        embeddings.vectors(layer=1, method="abtt+minmax")
    expected = the_obvious_way("abtt+minmax", embeddings.vectors(layer=1).astype(float))
    result = embeddings.vectors(layer=1, method="abtt+minmax", fit_on="words")
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_abtt_is_refused_with_words_too_few_to_keep_them_apart():
    matrix = np.random.default_rng(0).normal(size=(30, 8))
    few = ppce.Embeddings.from_vectors(map(str, range(29)), matrix[:29])
    with pytest.raises(ppce.InputError, match="at least 30 words"):
        few.vectors(method="abtt:3")
    enough = ppce.Embeddings.from_vectors(map(str, range(30)), matrix)
    expected = the_obvious_way("abtt:3", matrix)
    np.testing.assert_allclose(enough.vectors(method="abtt:3"), expected, atol=1e-5)


def test_a_transformer_of_the_users_own_is_fitted_on_words(embeddings):
    own = PCA(3)
    expected = PCA(3).fit_transform(embeddings.vectors(layer=1))
    np.testing.assert_allclose(embeddings.vectors(layer=1, method=own), expected, atol=1e-4)
    assert not hasattr(own, "components_")


def test_the_postprocessor_is_the_one_behind_vectors(embeddings):
    step = embeddings.postprocessor(layer=2, method="abtt+zscore")
    expected = embeddings.vectors(layer=2, method="abtt+zscore")
    np.testing.assert_allclose(step.transform(embeddings.vectors(layer=2)), expected, atol=1e-5)
    assert step.source_["layer"] == 2


def test_a_phrase_is_the_mean_of_all_its_pieces(encoder, tmp_path):
    (tmp_path / "a.txt").write_text("the city's bank")
    embeddings = ppce.extract(encoder, ppce.sample_contexts(tmp_path / "a.txt", ["city's"]))
    pieces = len(encoder.tokenizer.tokenize("city 's"))
    states = encoder.model(**encoder.tokenizer("the city 's bank", return_tensors="pt"))[0]
    start = 1 + len(encoder.tokenizer.tokenize("the"))
    expected = states[0, start : start + pieces].mean(0)
    np.testing.assert_allclose(embeddings.vectors(layer=3)[0], expected, atol=1e-5)


def test_unspaced_text_is_aligned_by_characters(tiny_model, tmp_path):
    encoder = ppce.Encoder(tiny_model("xlm-roberta"), device="cpu")
    (tmp_path / "zh.txt").write_text("我去银行取钱", encoding="utf-8")
    contexts = ppce.sample_contexts(tmp_path / "zh.txt", ["银行"], language="zh")
    inputs = encoder.tokenizer("我去银行取钱", return_tensors="pt")
    pieces = sorted({inputs.char_to_token(2), inputs.char_to_token(3)})
    expected = encoder.model(**inputs)[0][0, pieces].mean(0)
    np.testing.assert_allclose(
        ppce.extract(encoder, contexts).vectors(layer=3)[0], expected, atol=1e-5
    )


def test_an_interrupted_extraction_goes_on_to_the_same_bits(
    encoder, contexts, tmp_path, monkeypatch
):
    monkeypatch.setattr(extraction, "OCCURRENCES_PER_BLOCK", 50)
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    pool, calls = passes.pool, []

    def pool_that_fails_once(*arguments, **options):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return pool(*arguments, **options)

    undisturbed = ppce.extract(encoder, contexts)
    monkeypatch.setattr(passes, "pool", pool_that_fails_once)
    with pytest.raises(KeyboardInterrupt):
        ppce.extract(encoder, contexts, checkpoint=tmp_path / "part")
    resumed = ppce.extract(encoder, contexts, checkpoint=tmp_path / "part")
    assert len(calls) == len(extraction._blocks(contexts, causal=False)) + 1
    options = {"layer": 3, "method": "whiten"}
    np.testing.assert_array_equal(resumed.vectors(**options), undisturbed.vectors(**options))


def test_a_checkpoint_serves_only_its_own_extraction(encoder, contexts, tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    ppce.extract(encoder, contexts, checkpoint=tmp_path / "part").save(tmp_path / "whole")
    with pytest.raises(ValueError, match="unfinished"):
        ppce.load(tmp_path / "part")
    for other, file in [(encoder.with_options(layers=[1]), "part"), (encoder, "whole")]:
        with pytest.raises(ValueError, match="not a checkpoint of this"):
            ppce.extract(other, contexts, checkpoint=tmp_path / file)


def test_further_words_move_no_statistic(encoder, corpus, tmp_path):
    def extract(words):
        return ppce.extract(encoder, ppce.sample_contexts(corpus, words, max_contexts=5))

    core = extract(tiny.WORDS[:30])
    core.extended(extract(tiny.WORDS[25:])).save(tmp_path / "both")
    both = ppce.load(tmp_path / "both")
    assert both.words == tiny.WORDS
    for fit_on in ("occurrences", "words"):
        options = {"layer": 2, "method": "abtt+zscore", "fit_on": fit_on}
        np.testing.assert_allclose(both.vectors(**options)[:30], core.vectors(**options), atol=1e-6)


def test_saving_keeps_everything_and_respects_the_umask(embeddings, tmp_path):
    previous = os.umask(0o002)
    embeddings.save(tmp_path / "e.safetensors")
    os.umask(previous)
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o664]
    loaded = ppce.load(tmp_path / "e.safetensors")
    assert (loaded.words, loaded.source) == (embeddings.words, without_paths(embeddings.source))
    for method in NAMES:
        options = {"layer": 1, "method": method}
        np.testing.assert_array_equal(loaded.vectors(**options), embeddings.vectors(**options))


def test_a_transposed_matrix_is_not_scrambled(tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3).T
    ppce.Embeddings.from_vectors("abc", matrix).save(tmp_path / "e")
    np.testing.assert_array_equal(ppce.load(tmp_path / "e").vectors(), matrix)


def test_damaged_foreign_and_newer_files_are_refused(embeddings, tmp_path):
    file = tmp_path / "e"
    embeddings.save(file)
    whole, tensors = file.read_bytes(), {k: v.copy() for k, v in load_file(file).items()}
    header = json.loads(safe_open(file, "numpy").metadata()["ppce"])
    for damaged in (whole[:-10], whole[:-1] + b"\x55", whole.replace(b"tiger", b"tigar"), b""):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            ppce.load(file)
    save_file(tensors, file)
    with pytest.raises(ValueError, match="not saved by ppce"):
        ppce.load(file)
    save_file(tensors, file, {"ppce": json.dumps(header | {"format_version": 99})})
    with pytest.raises(ValueError, match="Upgrade ppce"):
        ppce.load(file)


def test_files_of_format_1_still_open():
    """They were made from a tiny random model, and must never be made again."""
    expected = json.loads((FORMAT_1 / "expected-1.json").read_text())
    embeddings = ppce.load(FORMAT_1 / "embeddings-1.safetensors")
    assert (embeddings.words, embeddings.layers) == (expected["words"], [0, 3])
    for method in ("raw", "ulen", "minmax", "abtt+zscore"):
        np.testing.assert_allclose(
            embeddings.vectors(layer=3, method=method)[0], expected[method], atol=1e-5
        )
    step = ppce.load(FORMAT_1 / "postprocessor-1.safetensors")
    np.testing.assert_allclose(
        step.transform([expected["raw"]])[0], expected["abtt+zscore"], atol=1e-5
    )


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_gensim_reads_the_export(name, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(3, 4))
    embeddings = ppce.Embeddings.from_vectors(["ice cream", "café", "null"], matrix)
    embeddings.export(tmp_path / name, layer=0, method="zscore")
    loaded = KeyedVectors.load_word2vec_format(tmp_path / name, binary=name == "v.bin")
    assert loaded.index_to_key == ["ice_cream", "café", "null"]
    np.testing.assert_allclose(loaded.vectors, the_obvious_way("zscore", matrix), atol=1e-5)


def test_neighbours_equal_gensims(embeddings):
    keyed = KeyedVectors(embeddings.dim)
    keyed.add_vectors(embeddings.words, embeddings.vectors(layer=1, method="zscore"))
    found = embeddings.neighbours("Bank", layer=1, method="zscore")
    assert found["word"].tolist() == [word for word, _ in keyed.most_similar("bank")]


@pytest.mark.parametrize("layer", [4, -1, "one", "0,1", 1.0, None])
def test_an_unknown_layer_is_refused(layer, embeddings):
    with pytest.raises(ValueError, match="layer"):
        embeddings.vectors(layer=layer)


def test_summaries_in_jupyter_keep_text_as_text(encoder, tmp_path):
    (tmp_path / "<i>.txt").write_text("The <b> cat")
    contexts = ppce.sample_contexts(tmp_path / "<i>.txt", ["<b>", "<u>"], segmenter="whitespace")
    static = ppce.Embeddings.from_vectors(["<b>"], [[1.0]])
    for shown in (contexts, ppce.extract(encoder, contexts), static):
        assert "1: &lt;b&gt;" in shown._repr_html_()
        assert "<i>" not in shown._repr_html_()
    assert "&lt;u&gt; (not in the corpus)" in contexts._repr_html_()


def test_neighbours_follow_the_layer_and_method_asked_for(embeddings):
    for layer, method in [(1, "raw"), (2, "raw"), (2, "zscore"), (2, "zscore"), (1, "raw")]:
        keyed = KeyedVectors(embeddings.dim)
        keyed.add_vectors(embeddings.words, embeddings.vectors(layer=layer, method=method))
        found = embeddings.neighbours("cat", layer=layer, method=method)["word"]
        assert found.tolist() == [word for word, _ in keyed.most_similar("cat")]
    with pytest.raises(ValueError, match="Did you mean 'river'"):
        embeddings.neighbours("rivr", layer=1)

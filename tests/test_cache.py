import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ppce
from ppce.files import cache_root
from ppce.runs import cache
from ppce.runs.store import cached_json
from tests import tiny


def entries(kind):
    return sorted((cache_root() / kind).glob("*.safetensors"))


def test_a_second_asking_loads_no_model(tiny_model, contexts, embeddings, monkeypatch):
    cache.extract(cache.encoder(tiny_model("bert")), contexts)
    monkeypatch.delattr(cache.encoder, "_build")
    lazy = cache.encoder(tiny_model("bert"), layers=[2])
    again = cache.extract(lazy, contexts)
    assert (again.layers, len(entries("embeddings"))) == ([2], 1)
    np.testing.assert_allclose(again.vectors(), embeddings.vectors(layer=2), atol=1e-5)


def test_new_weights_or_settings_miss_and_a_new_name_does_not(tiny_model, contexts, tmp_path):
    copy = shutil.copytree(tiny_model("gpt2"), tmp_path / "copy")
    cache.extract(cache.encoder(tiny_model("gpt2")), contexts)
    assert cache.extract(cache.encoder(copy), contexts).source["model"] == str(copy)
    assert len(entries("embeddings")) == 1
    for option in ({"pooling": "last"}, {"bos": True}, {"dtype": "bfloat16"}):
        cache.extract(cache.encoder(copy, **option), contexts)
    tiny.save_model("gpt2", copy, seed=1)
    cache.extract(cache.encoder(copy), contexts)
    assert len(entries("embeddings")) == 5


def test_contexts_follow_the_files_content(corpus, tmp_path):
    file = shutil.copy(corpus, tmp_path / "corpus.txt")
    first = cache.sample_contexts(file, ["cat"], max_contexts=3)
    assert first.sentences == ppce.sample_contexts(file, ["cat"], max_contexts=3).sentences
    assert cache.sample_contexts(file, ["cat"], max_contexts=3, seed=0) == first
    assert len(entries("contexts")) == 1
    file.write_text("A cat.")
    assert len(cache.sample_contexts(file, ["cat"], max_contexts=3)) == 1


def test_cached_scores_equal_fresh_ones(embeddings):
    for options in ({}, {"missing": "mean"}, {}):
        options |= {"benchmarks": ["ws353"], "layers": [1]}
        expected = ppce.evaluate_lexical(embeddings, **options)
        pd.testing.assert_frame_equal(cache.evaluate_lexical(embeddings, **options), expected)
    assert len(entries("scores")) == 2


def test_a_damaged_entry_is_made_again(encoder, contexts, embeddings):
    cache.extract(encoder, contexts)
    (entry,) = entries("embeddings")
    entry.write_bytes(entry.read_bytes()[:-4] + b"\xff" * 4)
    entry.with_suffix(".checkpoint").write_bytes(b"damaged too")
    np.testing.assert_array_equal(
        cache.extract(encoder, contexts).vectors(layer=3), embeddings.vectors(layer=3)
    )


def test_workers_compute_an_entry_once():
    calls = []

    def slow():
        calls.append(time.sleep(0.2))
        return 7

    with ThreadPoolExecutor(3) as workers:
        assert list(workers.map(lambda _: cached_json("test", "key", slow), range(3))) == [7] * 3
    assert len(calls) == 1


def test_token_states_resume_and_mend(encoder, monkeypatch):
    sentences = [line.split() for line in tiny.sentences(30)]
    expected = np.concatenate(encoder.encode(sentences), axis=1).transpose(1, 0, 2)
    iter_encode, asked = encoder.iter_encode, []

    def stops_once(some, **options):
        asked.append(len(some))
        yield from iter_encode(some[:10] if len(asked) == 1 else some, **options)
        if len(asked) == 1:
            raise KeyboardInterrupt

    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr(encoder, "iter_encode", stops_once)
    with pytest.raises(KeyboardInterrupt):
        cache.token_states(encoder, sentences)
    tokens = cache.token_states(encoder, sentences)
    np.testing.assert_allclose(tiny.stacked(tokens), expected, atol=1e-5)
    assert tokens.position[tokens.sentence == 4].tolist() == list(range(len(sentences[4])))

    next((cache_root() / "tokens").glob("*.float32")).write_bytes(b"damaged")
    np.testing.assert_allclose(
        cache.token_states(encoder, sentences).layer(2), expected[:, 2], atol=1e-5
    )
    assert asked == [30, 20, 30]

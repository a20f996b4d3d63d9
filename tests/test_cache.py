import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ppce
from ppce._compat import cache
from ppce.cache import token_files
from ppce.cache.locks import holding
from ppce.cache.store import cached_json, entry_path, lock_of
from ppce.cli import main as cli
from ppce.embeddings import extraction
from ppce.embeddings import stored as extractions
from ppce.files import cache_root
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


def test_large_token_files_are_checked_once_until_they_change(encoder, monkeypatch):
    sentences = [line.split() for line in tiny.sentences(30)]
    expected = np.array(cache.token_states(encoder, sentences).layer(0))
    monkeypatch.setattr(token_files, "_BYTES_PER_READ", 64)
    cache.token_states(encoder, sentences)
    reads = token_files._remembered_crc32.cache_info().misses
    cache.token_states(encoder, sentences)
    assert token_files._remembered_crc32.cache_info().misses == reads > 0

    time.sleep(0.05)  # A file's clock moves in ticks.
    for file in (cache_root() / "tokens").glob("*.float32"):
        file.write_bytes(bytes(file.stat().st_size))
    np.testing.assert_allclose(cache.token_states(encoder, sentences).layer(0), expected, atol=1e-5)


def test_an_edited_question_gets_a_new_answer(tiny_lm):
    model = cache.language_model(tiny_lm("bert"))
    assert model.ask(lambda lm: lm.network.depth, "same key") == tiny.DEPTH
    assert model.ask(lambda lm: lm.network.depth + 1, "same key") == tiny.DEPTH + 1
    model.unload()
    assert model.ask(lambda lm: lm.network.depth + 1, "same key") == tiny.DEPTH + 1
    assert "loaded" not in vars(model)


def test_shards_merge_into_the_single_extraction(encoder, contexts, embeddings, monkeypatch):
    monkeypatch.setattr(extraction, "OCCURRENCES_PER_BLOCK", 100)
    for shard in (6, 2, 0, 1, 3, 5, 4):  # More shards than blocks.
        assert not entries("embeddings")
        extractions.extract_shard(encoder, contexts, shard=shard, shards=7)
        if shard == 1:
            entries("shards")[0].write_bytes(b"damaged")
    monkeypatch.delattr(extraction, "extract_shard")
    merged = cache.extract(encoder, contexts)
    assert (merged.counts.tolist(), entries("shards")) == (embeddings.counts.tolist(), [])
    for method in ("raw", "ulen", "minmax", "abtt+zscore"):
        np.testing.assert_allclose(
            *(one.vectors(layer=2, method=method) for one in (merged, embeddings)), atol=2e-5
        )


def test_a_lock_dies_with_its_holder(tmp_path):
    code = "from ppce.cache.store import *; cached_json('test', 1, lambda: input('held\\n'))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        holder.stdout.readline()
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(cached_json, "test", 1, lambda: 7)
            time.sleep(0.3)
            assert not waiting.done()
            holder.kill()
            assert waiting.result(timeout=10) == 7


def test_pruning_spares_what_is_used_locked_or_a_strangers(encoder, contexts, capsys):
    cache.extract(encoder, contexts)
    for key in range(3):
        cached_json("scores", key, lambda: 1)
    old, locked, used = (entry_path("scores", key) for key in range(3))
    strangers = old.with_name("notes.txt")
    leftover = used.with_name(f".0123abcd.{used.name}")
    for file in (old, locked, used, strangers, leftover):
        file.touch()
        os.utime(file, (0, 0))
    cached_json("scores", 2, lambda: 2)
    with holding(lock_of(locked), waiting_for=""):
        assert cli.main(["cache", "prune", "--dry-run"]) == 0
        assert old.exists()
        assert cli.main(["cache", "prune"]) == 0
    present = [file.exists() for file in (old, leftover, locked, used, strangers)]
    assert present == [False, False, True, True, True]
    assert cli.main(["cache", "list"]) == 0
    assert "57 words at 4 layers" in capsys.readouterr().out
    assert cli.main(["cache", "prune", "embeddings", "--older-than", "0"]) == 0
    assert (entries("embeddings"), len(entries("scores"))) == ([], 2)

import hashlib
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers
from sklearn.dummy import DummyClassifier

import ppce
from ppce.analyses import LanguageLoss
from ppce.cache import cached, fingerprint, store, token_files
from ppce.cache.store import holding, lock_of
from ppce.cli import main as cli
from ppce.embeddings import Lexicon, cached_passes
from ppce.embeddings.words import extraction
from ppce.models import LazyEncoder, LazyModel
from ppce.postprocess import transformer
from ppce.support.files import cache_root
from tests import tiny


def entries(kind):
    return sorted((cache_root() / kind).glob("*.safetensors"))


def test_a_second_asking_loads_no_model(tiny_model, contexts, embeddings, monkeypatch):
    cached_passes.cached_embeddings(LazyEncoder(tiny_model("bert")), contexts)
    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", None)
    lazy = LazyEncoder(tiny_model("bert"), layers=[2])
    again = cached_passes.cached_embeddings(lazy, contexts)
    assert (again.layers, len(entries("embeddings"))) == ([2], 1)
    np.testing.assert_allclose(again.vectors(), embeddings.vectors(layer=2), atol=1e-5)


def test_new_weights_or_settings_miss_and_a_new_name_does_not(tiny_model, contexts, tmp_path):
    copy = shutil.copytree(tiny_model("gpt2"), tmp_path / "copy")
    cached_passes.cached_embeddings(LazyEncoder(tiny_model("gpt2")), contexts)
    assert cached_passes.cached_embeddings(LazyEncoder(copy), contexts).source["model"] == str(copy)
    assert len(entries("embeddings")) == 1
    for option in ({"pooling": "last"}, {"bos": True}, {"dtype": "bfloat16"}):
        cached_passes.cached_embeddings(LazyEncoder(copy, **option), contexts)
    tiny.save_model("gpt2", copy, seed=1)
    cached_passes.cached_embeddings(LazyEncoder(copy), contexts)
    assert len(entries("embeddings")) == 5


def test_contexts_follow_the_files_content(corpus, tmp_path):
    file = shutil.copy(corpus, tmp_path / "corpus.txt")
    first = cached_passes.cached_contexts(file, ["cat"], max_contexts=3)
    assert first.sentences == ppce.sample_contexts(file, ["cat"], max_contexts=3).sentences
    assert cached_passes.cached_contexts(file, ["cat"], max_contexts=3, seed=0) == first
    assert len(entries("contexts")) == 1
    file.write_text("A cat.")
    assert len(cached_passes.cached_contexts(file, ["cat"], max_contexts=3)) == 1


def test_cached_scores_equal_fresh_ones(embeddings, corpus):
    lexicon = Lexicon.for_benchmarks(["ws353"], corpus)
    for options in ({}, {"missing": "mean"}, {}):
        options |= {"methods": ["raw", "zscore"]}
        expected = ppce.evaluate_lexical(embeddings, benchmarks=["ws353"], layers=[1], **options)
        pd.testing.assert_frame_equal(lexicon.evaluate(embeddings, layer=1, **options), expected)
    assert len(entries("scores")) == 2


def test_a_damaged_entry_is_made_again(encoder, contexts, embeddings):
    cached_passes.cached_embeddings(encoder, contexts)
    (entry,) = entries("embeddings")
    entry.write_bytes(entry.read_bytes()[:-4] + b"\xff" * 4)
    entry.with_suffix(".checkpoint").write_bytes(b"damaged too")
    np.testing.assert_array_equal(
        cached_passes.cached_embeddings(encoder, contexts).vectors(layer=3),
        embeddings.vectors(layer=3),
    )


def test_workers_compute_an_entry_once(capsys):
    @cached
    def slow():
        time.sleep(0.2)
        print("computed")
        return 7

    with ThreadPoolExecutor(3) as workers:
        assert list(workers.map(lambda _: slow(), range(3))) == [7] * 3
    assert capsys.readouterr().out == "computed\n"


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
        ppce.states(encoder, sentences)
    tokens = ppce.states(encoder, sentences)
    np.testing.assert_allclose(tiny.stacked(tokens), expected, atol=1e-5)
    assert tokens.position[tokens.sentence == 4].tolist() == list(range(len(sentences[4])))

    next((cache_root() / "tokens").glob("*.float32")).write_bytes(b"damaged")
    np.testing.assert_allclose(
        ppce.states(encoder, sentences).by_layer[2], expected[:, 2], atol=1e-5
    )
    assert asked == [30, 20, 30]


def test_token_files_that_are_shorter_than_their_checkpoint_are_begun_again(tmp_path, monkeypatch):
    rows, entry = np.arange(12, dtype="f4").reshape(6, 1, 1, 2), tmp_path / "ppce-0-1.safetensors"

    def interrupted(start):
        yield from rows[:4]
        raise KeyboardInterrupt

    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    with pytest.raises(KeyboardInterrupt):
        token_files.write(entry, interrupted, shape=(6, 2))
    os.truncate(next(tmp_path.glob("*.float32")), 8)
    token_files.write(entry, lambda start: rows[start:], shape=(6, 2))
    np.testing.assert_array_equal(token_files.read(entry, [0], (6, 2))[0], rows.reshape(6, 2))


def test_large_token_files_are_checked_once_until_they_change(encoder, monkeypatch):
    sentences = [line.split() for line in tiny.sentences(30)]
    expected = np.array(ppce.states(encoder, sentences).by_layer[0])
    monkeypatch.setattr(store, "BYTES_HASHED_AFRESH", 64)
    ppce.states(encoder, sentences)
    with monkeypatch.context() as patched:
        patched.setattr(store, "file_sha256", None)
        ppce.states(encoder, sentences)

    time.sleep(0.05)  # A file's clock moves in ticks.
    for file in (cache_root() / "tokens").glob("*.float32"):
        file.write_bytes(bytes(file.stat().st_size))
    np.testing.assert_allclose(ppce.states(encoder, sentences).by_layer[0], expected, atol=1e-5)


def test_shards_merge_into_the_single_extraction(encoder, contexts, embeddings, monkeypatch):
    monkeypatch.setattr(extraction, "OCCURRENCES_PER_BLOCK", 100)
    for shard in (6, 2, 0, 1, 3, 5, 4):  # More shards than blocks.
        assert not entries("embeddings")
        cached_passes.cache_shard(encoder, contexts, shard=shard, shards=7)
        if shard == 1:
            entries("shards")[0].write_bytes(b"damaged")
    monkeypatch.setattr(encoder.network, "piece_states", None)
    merged = cached_passes.cached_embeddings(encoder, contexts)
    assert (merged.counts.tolist(), entries("shards")) == (embeddings.counts.tolist(), [])
    for method in ("raw", "ulen", "minmax", "abtt+zscore"):
        np.testing.assert_allclose(
            *(one.vectors(layer=2, method=method) for one in (merged, embeddings)), atol=2e-5
        )


def test_a_lock_dies_with_its_holder(tmp_path):
    def ask():
        with holding(tmp_path / "a.lock", waiting_for=""):
            return 7

    code = "import sys, filelock\nwith filelock.FileLock(sys.argv[1]): input('held\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.lock"], **pipes) as holder:
        holder.stdout.readline()
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(ask)
            time.sleep(0.3)
            assert not waiting.done()
            holder.kill()
            assert waiting.result(timeout=10) == 7


def test_pruning_spares_what_is_used_locked_or_a_strangers(encoder, contexts, capsys):
    cached_passes.cached_embeddings(encoder, contexts)
    score, made = cached(lambda key: key, kind="scores"), []
    for key in range(3):
        score(key)
        made += set(entries("scores")) - set(made)
    old, locked, used = made
    strangers = old.with_name(f"{old.name}.bak")
    leftover = used.with_name(f".0123abcd.{used.name}")
    for file in (old, locked, used, strangers, leftover):
        file.touch()
        os.utime(file, (0, 0))
    score(2)
    with holding(lock_of(locked), waiting_for=""):
        assert cli.main(["cache", "prune", "--dry-run"]) == 0
        assert old.exists()
        assert cli.main(["cache", "prune"]) == 0
    present = [file.exists() for file in (old, leftover, locked, used, strangers)]
    assert present == [False, False, True, True, True]
    assert cli.main(["cache", "list"]) == 0
    lines = map(str.split, capsys.readouterr().out.splitlines())
    assert {"embeddings": "1", "scores": "2"}.items() <= {one[0]: one[-1] for one in lines}.items()
    assert cli.main(["cache", "prune", "embeddings", "--older-than", "0"]) == 0
    assert (entries("embeddings"), len(entries("scores"))) == ([], 2)


def test_pruning_touches_only_what_the_cache_wrote(embeddings):
    name = cache_root() / "embeddings" / hashlib.md5(b"mine").hexdigest()
    embeddings.save(name.with_suffix(".safetensors"))
    for other in (f"{name.name[::-1]}.safetensors", f".0123abcd.{name.name}.npy"):
        name.with_name(other).write_text("Mine.")
    before = {file: file.read_bytes() for file in name.parent.iterdir()}
    assert cli.main(["cache", "prune", "--older-than", "0"]) == 0
    assert {file: file.read_bytes() for file in name.parent.iterdir()} == before


def test_text_states_have_a_row_a_text(encoder):
    texts = tiny.sentences(5)
    for pooling in ("mean", "last"):
        found = ppce.states(encoder, texts, pooling=pooling)
        np.testing.assert_allclose(tiny.stacked(found), encoder.embed(texts, pooling=pooling))
    assert found.lengths.tolist() == [1] * 5
    assert (len(found), len(found.layers), found.dim) == (5, 4, encoder.dim)


@pytest.mark.parametrize("control_first", [False, True])
def test_a_shuffled_control_and_the_original_keep_their_own_scores(
    encoder, control_first, monkeypatch
):
    monkeypatch.setattr("ppce.cache.sealed_arrays._BYTES_HASHED_AFRESH", 0)
    words = ["cat", "dog"] * 100
    split = np.repeat(["train", "dev", "test"], [100, 80, 20])
    shuffles = {
        "original": lambda states: states,
        "shuffled": np.random.default_rng(0).permutation,
        "reversed": lambda states: states[::-1],
    }

    def score(name, **options):
        tokens = ppce.states(encoder, [[word] for word in words])
        tokens.by_layer[1] = shuffles[name](tokens.by_layer[1])
        states = ppce.States.of(tokens.by_layer[1][:, None], [f"text {n}" for n in range(200)])
        results = ppce.probe(states, words, methods=["zscore"], splits=split, **options)
        on_dev = results.query("split == 'dev' and method == 'zscore' and metric == 'accuracy'")
        return on_dev["value"].iloc[0]

    scores = {name: score(name) for name in sorted(shuffles, reverse=control_first)}
    assert scores["original"] == 1 > 0.7 > scores["shuffled"]
    assert score("original", probes=[DummyClassifier()]) == 0.5
    monkeypatch.setattr(transformer, "fit_chain", lambda *_, **__: [lambda rows: 0 * rows])
    assert score("original") == 0.5


KEYS = """
import sys, ppce
from ppce.cache import fingerprint
from ppce.embeddings import cached_passes

print(fingerprint(cached_passes.cached_embeddings), fingerprint(ppce.probe), "torch" in sys.modules)
"""


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(Path(ppce.__file__).parent, tmp_path / "ppce")


def python_beside(package, code):
    time.sleep(1.2)  # A process shares results only if it is younger than the code.
    return subprocess.check_output([sys.executable, "-c", code], cwd=package.parent, text=True)


@pytest.mark.slow
def test_an_edit_to_the_package_counts_for_the_modules_that_import_it(package):
    def changed(file):
        (package / file).write_text((package / file).read_text() + "\nEDITED = True\n")
        keys = python_beside(package, KEYS).split()
        return [before != after for before, after in zip(first, keys, strict=True)][:2]

    first = python_beside(package, KEYS).split()
    assert first[2] == "False"
    assert changed("notebook/plots/figures.py") == [False, False]
    assert changed("probes/layerwise/search.py") == [False, True]
    assert changed("models/network.py") == [True, True]


def test_an_edit_during_a_process_never_files_a_result_under_the_wrong_code(package):
    (package / "mine.py").write_text("def answer(): return 1")
    ask = "from ppce import cache, mine\nprint(cache.cached(mine.answer)())\n"
    edit = "open(mine.__file__, 'w').write('def answer(): return 22')\n"
    reload = "import importlib; importlib.reload(mine)\n"
    assert python_beside(package, ask + edit + ask + reload + ask).split() == ["1", "1", "22"]
    assert python_beside(package, ask).split() == ["22"]


def test_lazy_models_read_nothing_until_they_are_used(tmp_path):
    for model in (LazyEncoder(tmp_path / "no", layers="few"), LazyModel(tmp_path / "no")):
        assert model.name in repr(model)
        with pytest.raises(FileNotFoundError, match="does not exist"):
            fingerprint(model)


@pytest.mark.parametrize("kind", [LazyEncoder, ppce.Encoder])
def test_an_encoder_counts_by_its_content_options_and_layers(kind, tiny_model, tmp_path):
    copy = shutil.copytree(tiny_model("bert"), tmp_path / "copy")
    key = fingerprint(kind(tiny_model("bert")))
    assert fingerprint(kind(copy, device="cpu")) == key
    assert key not in {fingerprint(kind(copy, layers=[1])), fingerprint(kind(copy, pooling="last"))}


def test_a_lazy_model_loads_on_a_miss_alone_and_counts_by_its_weights(tiny_lm):
    def loss(model):
        return LanguageLoss(model, [tiny.WORDS]).mean()

    first, second = LazyModel(tiny_lm("gpt2")), LazyModel(tiny_lm("gpt2"))
    before = cached(loss)(first)
    assert before == cached(loss)(second) == cached(loss)(first) == loss(first)
    assert (second.is_loaded, len(entries("results"))) == (False, 1)
    first.model.get_input_embeddings().weight.mul_(5)
    assert cached(loss)(first) == loss(first) != before


def test_a_model_that_changes_on_disk_after_its_first_use_is_refused(tmp_path):
    lazy = LazyEncoder(tiny.save_model("bert", tmp_path / "model"))
    assert lazy.layers == [0, 1, 2, 3]
    tiny.save_model("bert", tmp_path / "model", seed=1)
    with pytest.raises(ValueError, match="changed during this run"):
        ppce.states(lazy, [["cat"]])

"""The benchmark's tools. No test here depends on how fast the machine is."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppce
from ppce.benchmark import peers, timing, workloads
from ppce.models.batching import padded_batches
from tests import tiny
from tests.commands import until

SENTENCES = [line.split() for line in tiny.sentences(40)]


@pytest.fixture
def with_peers():
    for name in ("neurox", "minicons", "wonderwords"):
        pytest.importorskip(name, reason=f"needs the peers: {peers.INSTALL}")


@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("tool", peers.PEERS)
def test_the_peers_give_our_vectors(tool, family, tiny_model, contexts, with_peers):
    encoder = ppce.Encoder(tiny_model(family), device="cpu")
    peer = peers.PEERS[tool](encoder)
    for ours, theirs in zip(encoder.encode(SENTENCES), peer.iter_encode(SENTENCES), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    some = workloads.some_sentences(contexts, 30, [encoder], seed=0)
    assert len(some) > len(some.sentences) == 30
    embeddings = ppce.extract(encoder, some)
    for layer, theirs in enumerate(peer.word_vectors(some)):
        np.testing.assert_allclose(embeddings.vectors(layer=layer), theirs, atol=1e-4)


def test_a_missing_peer_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "minicons.cwe", None)
    with pytest.raises(ValueError, match="pip install --no-deps neurox"):
        peers.require_peers()


@pytest.mark.parametrize("family", ["bert", "albert"])
def test_operations_are_two_for_each_piece_and_weight_on_its_way(family, tiny_model):
    encoder = ppce.Encoder(tiny_model(family), device="cpu")
    weights = (
        tiny.DEPTH * (4 * tiny.DIM**2 + 2 * tiny.DIM * 32) + (family == "albert") * 8 * tiny.DIM
    )
    pieces = len(encoder.tokenizer(" " + " ".join(SENTENCES[0]))["input_ids"])
    assert workloads.operations(encoder, SENTENCES[:1]) == 2 * weights * pieces


@given(st.lists(st.integers(1, 300), max_size=200))
def test_a_batch_has_little_padding(lengths):
    batches = list(padded_batches(lengths, 1024))
    assert sorted(place for batch in batches for place in batch) == list(range(len(lengths)))
    for batch in batches:
        own = [lengths[place] for place in batch]
        assert len(own) * max(own) <= min(1024, sum(own) + 1024 / 24)


def test_a_new_process_is_measured_alone():
    def work():
        assert os.environ["OMP_NUM_THREADS"] == "1"
        held = b"x" * 200_000_000
        time.sleep(0.5)
        return len(held)

    seconds, peak = timing.on_one_core(work)
    assert seconds >= 0.5
    assert 200e6 < peak < 330e6


def test_helpers_end_when_their_parent_is_killed(tmp_path):
    # A script with no __main__ guard, as users write them.
    (tmp_path / "script.py").write_text(
        "import os, pathlib, time\nfrom ppce.support.parallel import share_out\n"
        "def wait(name): pathlib.Path(f'{name}.{os.getpid()}').touch(); time.sleep(100)\n"
        "share_out(wait, ['parent', 'helper'])"
    )
    parent = subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, stderr=subprocess.DEVNULL
    )
    helper = psutil.Process(int(until(lambda: list(tmp_path.glob("helper.*")))[0].suffix[1:]))
    parent.kill()
    parent.wait()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return helper.status() == psutil.STATUS_ZOMBIE
        return True

    assert until(has_ended, seconds=20)


def test_openvino_gives_our_vectors_in_float32(tiny_model):
    pytest.importorskip("openvino", reason=f"needs the peer: {peers.INSTALL_OPENVINO}")
    texts, model = tiny.sentences(20), str(tiny_model("bert"))
    ours = ppce.Embedder(model, device="cpu").encode(texts)
    np.testing.assert_allclose(peers.on_openvino(model).encode(texts), ours, atol=1e-4)

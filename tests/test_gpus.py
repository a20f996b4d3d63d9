"""What ppce does with GPUs, with stand-ins for them."""

import numpy as np
import pytest
import torch
import transformers as hf

import ppce
from ppce.benchmark import device_check
from ppce.cli import main as cli
from ppce.embeddings.words import device_sums as summing
from ppce.models.network import Network
from ppce.support import resources
from ppce.support.devices import choose_device, device_map
from tests import tiny

TEXTS = tiny.sentences(40)


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


def with_room_for(pieces, error, monkeypatch):
    states, failures = Network.piece_states, []

    def limited(self, batch, layers):
        if sum(map(len, batch)) > pieces:
            failures.append(len(batch))
            raise error
        return states(self, batch, layers)

    monkeypatch.setattr(Network, "piece_states", limited)
    return failures


@pytest.mark.parametrize(
    ("family", "error"),
    [
        ("bert", torch.OutOfMemoryError("CUDA out of memory")),
        ("llama", RuntimeError("MPS backend out of memory (MPS allocated: 9.07 GB)")),
    ],
)
def test_the_batch_is_halved_until_it_fits_and_stays_so(family, error, tiny_model, monkeypatch):
    encoder, embedder = ppce.Encoder(tiny_model(family)), ppce.Embedder(tiny_model(family))
    expected = encoder.embed(TEXTS), embedder.encode(TEXTS)
    failures = with_room_for(60, error, monkeypatch)
    np.testing.assert_allclose(encoder.embed(TEXTS), expected[0], atol=1e-4)
    assert 0 < (count := len(failures)) < 8
    encoder.embed(TEXTS)
    assert len(failures) == count
    np.testing.assert_allclose(embedder.encode(TEXTS), expected[1], atol=1e-4)
    with_room_for(2, error, monkeypatch)
    with pytest.raises(ppce.InputError, match=r"memory runs out.*a text of \d+ pieces.*bfloat16"):
        encoder.embed(TEXTS)


@pytest.mark.parametrize(("device", "expected"), [("cuda:1", "cuda:1"), ("cuda:all", "auto")])
def test_weights_go_straight_to_the_gpu_and_a_full_one_is_named(
    device, expected, two_gpus, tiny_model, monkeypatch
):
    def load(name, **options):
        assert (str(options["device_map"]), options["dtype"]) == (expected, torch.bfloat16)
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(hf.AutoModel, "from_pretrained", load)
    with pytest.raises(ppce.InputError, match=r"memory runs out as .* is loaded"):
        ppce.Encoder(tiny_model("bert"), device=device, dtype="bfloat16")
    assert device_map("cpu") is None


def test_a_job_that_was_given_a_gpu_does_not_take_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(ppce.InputError, match=r"Slurm gave this job a GPU.*driver"):
        choose_device("auto")
    assert choose_device("cpu").type == "cpu"


@pytest.mark.parametrize(("free", "expected"), [(1000, "cuda"), (150, "cpu")])
def test_sums_stay_on_a_gpu_that_has_room(free, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 1000))
    assert summing._with_room(torch.device("cuda"), 100).type == expected


def test_gpus_keep_the_names_that_the_user_gave(two_gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, GPU-ab")
    assert resources.gpus() == ["5", "GPU-ab"]


def test_fetching_loads_no_weight(tiny_model, corpus, tmp_path, monkeypatch):
    load, devices = hf.AutoModel.from_pretrained, set()

    def noting(*arguments, **options):
        model, report = load(*arguments, **options)
        devices.update(weights.device.type for weights in model.parameters())
        return model, report

    monkeypatch.setattr(hf.AutoModel, "from_pretrained", noting)
    grid = tmp_path / "grid.yaml"
    grid.write_text(
        f"notebooks: lexical\nparameters: {{model: {tiny_model('bert')}, corpus: {corpus}}}"
    )
    assert cli.main(["sweep", str(grid), "--fetch"]) == 0
    assert devices == {"meta"}


def test_the_check_of_a_device_passes_on_the_cpu_and_names_a_missing_one(capsys):
    checks = list(device_check.checks("cpu", sentences=12, width=48))
    assert [check.has_passed for check in checks] == [True] * 9
    assert "FAILED" in str(checks[0]._replace(gap=np.nan))
    assert cli.main(["check-gpu", "--device", "cuda:99"]) == 1
    assert "There is no device 'cuda:99'" in capsys.readouterr().err

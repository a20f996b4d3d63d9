import numpy as np
import pytest
import torch

from ppce.probes.training import loop as training
from ppce.probes.training.schedule import Schedule

X = torch.randn(100, 4, generator=torch.Generator().manual_seed(0))
Y = X @ torch.tensor([1.0, -2.0, 0.5, 0.0])


def build():
    return torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(4, 1))


def loss(model, rows):
    return ((model(X[rows].to(model[1].weight.device))[:, 0].cpu() - Y[rows]) ** 2).mean()


def train(
    *, loss=loss, dev_score=None, seed=0, checkpoint=None, lengths=None, device="cpu", **schedule
):
    return training.optimise(
        build,
        loss,
        dev_score or (lambda model: -globals()["loss"](model, np.arange(80, 100)).item()),
        rows=np.arange(80),
        schedule=Schedule(**{"epochs": 6, "batch_size": 16, "learning_rate": 0.1} | schedule),
        seed=seed,
        device=torch.device(device),
        checkpoint=checkpoint,
        lengths=lengths,
    )


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_it_learns(device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    model, _ = train(epochs=30, device=device)
    np.testing.assert_allclose(model[1].weight[0].detach().cpu(), [1, -2, 0.5, 0], atol=0.25)


def test_the_seed_decides_and_the_callers_generator_is_left_alone():
    before = torch.get_rng_state()
    assert train()[1] == train()[1] != train(seed=1)[1]
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("stop_at", [2, 6, 13])
def test_a_resumed_training_equals_an_undisturbed_one(stop_at, tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    options = {"amsgrad": True, "decay": 0.5, "clip": 1, "learning_rate": 0.5}
    calls = []

    def stops_once(model, rows):
        calls.append(1)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return loss(model, rows)

    with pytest.raises(KeyboardInterrupt):
        train(loss=stops_once, checkpoint=tmp_path / "part", **options)
    resumed, history = train(loss=stops_once, checkpoint=tmp_path / "part", **options)
    undisturbed, expected = train(**options)
    assert (history, len(calls)) == (expected, expected.step + 1)
    assert torch.equal(resumed[1].weight, undisturbed[1].weight)


def test_a_transposed_weight_resumes_with_its_own_moments(tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    steps = iter(range(100))

    def transposed():
        layer = torch.nn.Linear(4, 6)
        layer.weight.data = layer.weight.data.T.contiguous().T
        return layer

    def run(checkpoint):
        def stops_once(layer, rows):
            if next(steps) == 3:
                raise KeyboardInterrupt
            return (layer(X[rows]) - Y[rows, None]).square().mean()

        schedule = Schedule(epochs=2, batch_size=16, learning_rate=0.1, amsgrad=True)
        how = {"rows": np.arange(80), "schedule": schedule, "seed": 0, "checkpoint": checkpoint}
        return training.optimise(transposed, stops_once, None, device=torch.device("cpu"), **how)[0]

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "part")
    assert torch.equal(run(tmp_path / "part").weight, run(None).weight)


def test_a_model_that_spans_devices_is_not_moved():
    def spread():
        model = build()
        model.elsewhere = torch.nn.Parameter(torch.zeros(1, device="meta"))
        model.to = lambda device: pytest.fail("It was moved.")
        return model

    schedule = Schedule(epochs=1, batch_size=80, learning_rate=0.1)
    how = {"rows": np.arange(80), "schedule": schedule, "seed": 0, "device": torch.device("cpu")}
    model, _ = training.optimise(spread, loss, None, **how)
    assert model.elsewhere.is_meta


def test_it_stops_early_and_returns_the_best_model():
    scores, weights = iter([1, 3, 2, 2, 2, 9]), []

    def dev_score(model):
        weights.append(model[1].weight.clone())
        return next(scores)

    model, history = train(dev_score=dev_score, patience=3, decay=0.5)
    assert (history.step, history.best_score, history.learning_rate) == (5 * 5, 3, 0.05)
    assert torch.equal(model[1].weight, weights[1])


def test_it_stops_below_the_lowest_rate():
    _, history = train(dev_score=lambda model: 0, epochs=50, decay=0.1, min_learning_rate=0.005)
    assert history.step == 5 * 5


def test_an_epoch_sees_every_row_once_in_batches_of_like_length():
    batches = []
    train(
        loss=lambda model, rows: batches.append(rows) or loss(model, rows),
        epochs=1,
        lengths=np.arange(80) % 5,
    )
    assert sorted(np.concatenate(batches)) == list(range(80))
    assert all(len(set(batch % 5)) == 1 for batch in batches)


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="Lower learning_rate"):
        train(loss=lambda model, rows: loss(model, rows) * torch.nan)

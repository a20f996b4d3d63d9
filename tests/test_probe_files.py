"""A saved probe finds its model again, and refuses any other."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import ppce
from ppce.support import storage
from tests import tiny

TEXTS = tiny.sentences(40)
NUMBERS = [len(text) / 7 for text in TEXTS]


@pytest.fixture
def model(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(tiny_model("bert"), "runs/best"))


def saved_for(model, *, as_released=False):
    """The probe from its file, and what it predicted when it was fitted."""
    states = ppce.states(model, TEXTS, layers=1)
    fitted = ppce.fit_probe(states, NUMBERS, method="zscore")
    fitted.save("probe.safetensors")
    fitted.transform.save("transform.safetensors", source=fitted.source)
    if as_released:
        header, tensors = storage.read("probe.safetensors")
        del header["source"]["parameters"], header["source"]["folder"]
        storage.write("probe.safetensors", header, tensors)
    return ppce.load("probe.safetensors"), fitted.predict(states)


@pytest.mark.parametrize("as_released", [False, True])
def test_other_weights_in_the_models_folder_are_refused(model, as_released):
    saved, expected = saved_for(model, as_released=as_released)
    np.testing.assert_allclose(saved.predict(TEXTS), expected)
    weights = load_file(model / "model.safetensors")
    save_file(
        {k: 1.1 * v for k, v in weights.items()}, model / "model.safetensors", {"format": "pt"}
    )
    with pytest.raises(ppce.InputError, match="other weights"):
        saved.predict(TEXTS)
    on_purpose = saved.predict(ppce.States.of(ppce.states(model, TEXTS).by_layer))
    assert not np.allclose(on_purpose, expected)


@pytest.mark.parametrize(
    "file", ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
)
def test_a_model_that_reads_otherwise_with_the_same_weights_is_refused(model, file):
    saved, _ = saved_for(model)
    if file == "chat_template.jinja":
        (model / file).write_text("king {{ messages[0].content }}")
    else:
        content = json.loads((model / file).read_text())
        if file == "config.json":
            content["hidden_act"] = "relu"
        elif file == "tokenizer_config.json":
            content["model_max_length"] = 8
        else:
            content["normalizer"]["lowercase"] = True
        (model / file).write_text(json.dumps(content))
    with pytest.raises(ppce.InputError, match="settings or tokenizer"):
        saved.predict(TEXTS)


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_upgrade_that_adds_to_the_config_changes_nothing(model):
    saved, expected = saved_for(model)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"a_new_option": None}))
    assert ppce.states(model, TEXTS).source["weights"] != saved.source["weights"]
    np.testing.assert_allclose(saved.predict(TEXTS), expected, rtol=1e-5)


@pytest.mark.parametrize("given", [Path, Path.resolve])
def test_a_folder_is_found_from_elsewhere_and_is_in_no_file(model, given, tmp_path, monkeypatch):
    saved, expected = saved_for(given(model))
    for file in tmp_path.glob("*.safetensors"):
        assert str(tmp_path).encode() not in file.read_bytes()
    monkeypatch.chdir("runs")
    np.testing.assert_allclose(saved.predict(TEXTS), expected)

    Path("best").rename("moved")
    with pytest.raises(ppce.InputError, match="model="):
        saved.predict(TEXTS)
    np.testing.assert_allclose(saved.predict(TEXTS, model="moved"), expected)


def test_a_released_files_relative_path_is_never_a_name_on_the_hub(model, monkeypatch):
    saved, _ = saved_for(model, as_released=True)
    monkeypatch.chdir("runs")
    with pytest.raises(ppce.InputError, match="folder runs/best"):
        saved.predict(TEXTS)

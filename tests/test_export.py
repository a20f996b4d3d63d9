"""An exported embedder gives its vectors in sentence-transformers, or is refused."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import ppce
from ppce.data import read_sentence_tasks
from ppce.evaluation import SentenceScorer, read_results
from tests import families, tiny
from tests.commands import command, options

st = pytest.importorskip("sentence_transformers")

TEXTS = tiny.sentences(120)
NEW = [*tiny.sentences(6, seed=9), "cat", "river bank " * 400]
WITHOUT_PPCE = """
import sys; sys.modules["ppce"] = None
import json; from sentence_transformers import SentenceTransformer
print(json.dumps(SentenceTransformer(sys.argv[1]).encode(json.loads(sys.argv[2])).tolist()))
"""


@pytest.mark.parametrize(
    ("family", "choices"),
    [
        ("bert", {}),
        (
            "bert",
            {"layers": [1, 2], "weights": "idf", "special_tokens": False, "method": "whiten:8"},
        ),
        ("bert", {"layers": 0, "method": "abtt+zscore+ulen"}),
        ("bert", {"layers": 2, "pooling": "cls", "method": "ulen", "template": "old: {text}"}),
        ("roberta", {"layers": 1, "pooling": "max"}),
        ("gpt2", {"layers": 1, "method": "zscore"}),
        ("gpt2", {"layers": [0, 3], "bos": True, "max_length": 12}),
        ("llama", {"layers": 2, "pooling": "last", "method": "pca:4"}),
        ("modernbert", {"layers": 2}),
        ("gpt2", {"special_tokens": False}),  # It has none to leave out.
        ("t5", {"layers": 2}),
        ("bloom", {"layers": 1, "max_length": 40}),
    ],
)
def test_the_folder_gives_the_same_vectors_from_fewer_blocks(
    family, choices, tiny_model, tmp_path, tmp_path_factory
):
    spare = family == "bloom"  # One more block keeps its final normalisation off the chosen layer.
    model = families.save(family, tmp_path_factory.mktemp(family)) if spare else tiny_model(family)
    embedder = ppce.Embedder(model, **choices).fit(TEXTS)
    embedder.export(tmp_path / "out")
    theirs = st.SentenceTransformer(str(tmp_path / "out"))
    np.testing.assert_allclose(theirs.encode(NEW), embedder.encode(NEW), atol=1e-3)
    typed = [f"the old cat {theirs.tokenizer.sep_token or theirs.tokenizer.eos_token} a river bank"]
    np.testing.assert_allclose(theirs.encode(typed), embedder.encode(typed), atol=1e-2)
    assert theirs[0].config.num_hidden_layers == max(1, *embedder.source["layers"]) + spare
    assert all(type(module).__module__.startswith("sentence_transformers.") for module in theirs)
    card = (tmp_path / "out/README.md").read_text()
    assert embedder.source["method"] in card
    for file in (tmp_path / "out").rglob("*.*"):
        assert str(tmp_path.parent).encode() not in file.read_bytes(), file
    assert [path.name for path in tmp_path.iterdir() if path.name != "cache"] == ["out"]


@pytest.mark.parametrize(
    ("choices", "named"),
    [
        ({"layers": [1, 2], "mix": "zscore"}, 'mix="zscore"'),
        ({"template": "{text} is"}, "words after the text"),
        ({"pooling": "first"}, 'pooling="first"'),
        ({"pooling": "last"}, 'pooling="last"'),
        ({"special_tokens": False}, "special_tokens=True"),
        ({"pooling": "max", "layers": [1, 2]}, "several layers"),
        ({"method": PCA(2)}, "your own code"),
    ],
)
def test_what_stock_modules_lack_is_refused_by_name(choices, named, encoder, tmp_path):
    embedder = ppce.Embedder(encoder, **choices).fit(TEXTS)
    assert named in embedder.obstacle_to_export
    with pytest.raises(ppce.InputError, match=named):
        embedder.export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_with_files_is_left_alone(encoder, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(ppce.InputError, match="already exists"):
        ppce.Embedder(encoder).export(tmp_path)
    assert (tmp_path / "mine.txt").read_text() == "mine"


def test_it_exports_into_the_current_folder_and_again_through_a_link(
    encoder, tmp_path, monkeypatch
):
    (folder := tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    ppce.Embedder(encoder, method="zscore").fit(TEXTS).export(".")
    (folder / "notes.txt").write_text("mine")
    (plain := ppce.Embedder(encoder)).export(tmp_path / "link")
    found = st.SentenceTransformer(str(folder)).encode(NEW)
    np.testing.assert_allclose(found, plain.encode(NEW), atol=1e-4)
    assert (tmp_path / "link").is_symlink()
    assert (folder / "notes.txt").read_text() == "mine"
    assert not [*folder.glob("*Dense/*"), *folder.glob(".unfinished*")]


def test_a_full_disk_gets_one_line_and_leaves_nothing(encoder, tmp_path, monkeypatch):
    resource, embedder = pytest.importorskip("resource"), ppce.Embedder(encoder)
    (place := tmp_path / "disk").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
        with pytest.raises(ppce.InputError, match="is free"):
            embedder.export(place / "out")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # It fills up half-way.
    try:
        with pytest.raises(ppce.InputError, match="too large") as raised:
            embedder.export(place / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "\n" not in str(raised.value)
    assert not any(place.iterdir())


def test_what_a_killed_export_left_is_cleared_by_the_next(encoder, tmp_path, monkeypatch):
    place = tmp_path / "disk"
    if not (child := os.fork()):
        monkeypatch.setattr(
            st.SentenceTransformer, "save", lambda *_, **__: os.kill(os.getpid(), 9)
        )
        try:
            ppce.Embedder(encoder).export(place / "out")
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    assert list(place.rglob("*.safetensors"))
    ppce.Embedder(encoder).export(place / "out")
    assert [*place.iterdir()] == [place / "out"]


@pytest.mark.slow
@pytest.mark.parametrize("helps", [True, False])
def test_the_notebook_exports_what_it_advises_fitted_on_no_test_text(helps, tiny_model, tmp_path):
    first, second, _ = zip(*tiny.pairs(150), strict=True)
    # The ratings are one setting's own cosines, with some noise.
    choices = {"layers": 1, "method": "whiten@0.5"} if helps else {}
    right = ppce.Embedder(tiny_model("gpt2"), **choices).fit(TEXTS)
    cosines = np.vecdot(normalize(right.encode(first)), normalize(right.encode(second)))
    ratings = cosines + np.random.default_rng(0).normal(0, cosines.std() / 4, len(cosines))
    file = tmp_path / "mine.csv"
    pd.DataFrame({"sentence1": first, "sentence2": second, "score": ratings}).to_csv(file)
    given = options(model=tiny_model("gpt2"), tasks=file, export="best", sizes=8, resamples=200)
    done = command("run", "sentences", *given, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (run,) = tmp_path.glob("outputs/08*")
    advice = json.loads((run / "run.json").read_text())["findings"][0]["text"]
    assert ("keep the model as it is" in advice) != helps
    _, (task,) = read_sentence_tasks(file)
    arguments = [sys.executable, "-c", WITHOUT_PPCE, run / "model", json.dumps(task.texts)]
    score = SentenceScorer(task).score(json.loads(subprocess.check_output(arguments))).value
    tested = read_results(run / "results.csv").query("split == 'test'").set_index("variant")
    variant = "best, fitted on the dev data" if helps else "usual"
    assert tested["value"][variant] == pytest.approx(score, abs=1e-3)

"""An exported embedder gives its vectors in sentence-transformers, or is refused."""

import json
import subprocess
import sys

import numpy as np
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
        ("gpt2", {"layers": [0, 3], "bos": True, "special_tokens": False, "max_length": 12}),
        ("llama", {"layers": 2, "pooling": "last", "method": "pca:4"}),
        ("modernbert", {"layers": 2}),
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
    assert theirs[0].config.num_hidden_layers == max(1, *embedder.source["layers"]) + spare
    assert all(type(module).__module__.startswith("sentence_transformers.") for module in theirs)
    card = (tmp_path / "out/README.md").read_text()
    assert embedder.source["method"] in card
    assert str(model) not in card
    assert [path.name for path in tmp_path.iterdir() if path.name != "cache"] == ["out"]


@pytest.mark.parametrize(
    ("choices", "named"),
    [
        ({"layers": [1, 2], "mix": "zscore"}, 'mix="zscore"'),
        ({"template": "{text} is"}, "words after the text"),
        ({"pooling": "first"}, 'pooling="first"'),
        ({"pooling": "last"}, 'pooling="last"'),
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


@pytest.mark.slow
def test_the_notebooks_export_has_its_test_score_where_ppce_cannot_be_imported(
    tiny_model, tmp_path
):
    file = tiny.save_pairs(tmp_path / "mine.csv")
    given = options(model=tiny_model("gpt2"), tasks=file, export="best", sizes=8, resamples=50)
    done = command("run", "sentences", *given, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (run,) = tmp_path.glob("outputs/08*")
    _, (task,) = read_sentence_tasks(file)
    arguments = [sys.executable, "-c", WITHOUT_PPCE, run / "model", json.dumps(task.texts)]
    vectors = normalize(json.loads(subprocess.check_output(arguments)))
    tested = read_results(run / "results.csv").query("split == 'test' and variant == ''")
    score = SentenceScorer(task).score(vectors).value
    assert tested["value"].tolist() == pytest.approx([score], abs=1e-3)

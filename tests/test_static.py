"""A static model against the slow, obvious way to make it, and in the libraries that load it."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import ppce
from ppce.data import read_sentence_tasks
from ppce.embeddings import Teacher, sample_texts
from ppce.embeddings.static import piece_sums, refit
from ppce.evaluation import SentenceScorer
from ppce.models import passes
from tests import tiny

TEXTS = sorted(set(tiny.sentences(150)))
ODD = [
    "",
    "  ",
    "☃",
    "cat ☃ dog",
    "<s> cat </s>",
    "Cat\tdog\n",
    "river bank " * 600 + "love " * 900,
]
NEW = [*tiny.sentences(10, seed=9), *ODD]
WITHOUT_PPCE = """
import sys; sys.modules["ppce"] = None
import json; from model2vec import StaticModel
from sentence_transformers import SentenceTransformer
texts, ways = json.loads(sys.stdin.read()), [StaticModel.from_pretrained, SentenceTransformer]
print(json.dumps([[way(folder).encode(texts).tolist() for way in ways] for folder in sys.argv[1:]]))
"""


def sentence_model(plain, folder, pooling="mean", dense=False):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    parts = [modules.Transformer(str(plain)), modules.Pooling(tiny.DIM, pooling)]
    parts[0].tokenizer.pad_token = "<pad>"
    parts += [modules.Dense(tiny.DIM, 10)] * dense
    SentenceTransformer(modules=[*parts, modules.Normalize()]).save(str(folder))
    return folder


@torch.no_grad()
def slow_rows(folder, layer, *, is_plain, start=""):
    """docs/static.md's method, with transformers, a text at a time, and dense algebra."""
    tokenizer, model = (
        hf.AutoTokenizer.from_pretrained(folder),
        hf.AutoModel.from_pretrained(folder),
    )
    size, example = len(tokenizer), tokenizer("a", return_special_tokens_mask=True)
    first = example["special_tokens_mask"].index(0)
    before = example["input_ids"][:first] + tokenizer(start, add_special_tokens=False)["input_ids"]
    after = example["input_ids"][first + 1 :]

    def states(ids):
        output = model(torch.tensor([before + ids + after]), output_hidden_states=True)
        whole = output.hidden_states[layer][0].double().numpy()
        return whole, whole[len(before) : len(before) + len(ids)]

    pieces = [tokenizer(text, add_special_tokens=False)["input_ids"] for text in TEXTS]
    counts = np.array([np.bincount(ids, minlength=size) for ids in pieces], float)
    idf = np.log((len(TEXTS) + 1) / ((counts > 0).sum(axis=0) + 0.5)) if is_plain else np.ones(size)
    idf[before + after] = np.log((len(TEXTS) + 1) / (len(TEXTS) + 0.5))
    sums, T = np.vstack([states([piece])[1] for piece in range(size)]), []
    for ids in pieces:
        whole, own = states(ids)
        np.add.at(sums, ids, own)
        T.append(np.average(own, axis=0, weights=idf[ids]) if is_plain else whole.mean(axis=0))
    E0, T = sums / (counts.sum(axis=0) + 1)[:, None], np.array(T)
    if is_plain:
        E0, T = (E0 - T.mean(axis=0)) / T.std(axis=0), (T - T.mean(axis=0)) / T.std(axis=0)
    E0, T = E0 * idf[:, None], normalize(T)
    E0[:4] = 0  # The special tokens.
    E0 /= np.linalg.norm(counts / counts.sum(axis=1, keepdims=True) @ E0, axis=1).mean()
    A = counts / np.linalg.norm(counts @ E0, axis=1, keepdims=True)
    T /= max(0.5, np.vecdot(A @ E0, T).mean())
    return np.linalg.solve(A.T @ A + 0.02 * np.eye(size), A.T @ T + 0.02 * E0)


@pytest.mark.parametrize(
    ("family", "layer", "is_plain"),
    [
        ("bert", 3, False),
        ("gpt2", 3, False),
        ("bert", 1, True),
        ("gpt2", 2, True),
        ("llama", 3, True),
    ],
)
def test_the_rows_are_the_slow_ways(family, layer, is_plain, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("ppce.embeddings.static.refit._TOLERANCE", 1e-6)
    folder = tiny_model(family) if is_plain else sentence_model(tiny_model(family), tmp_path / "st")
    rows = ppce.distill(folder, corpus=TEXTS, layer=layer).rows
    slow = slow_rows(folder, layer, is_plain=is_plain, start="\n" * (family == "gpt2" and is_plain))
    assert rows.shape == slow.shape  # At full width, the directions are only a rotation.
    np.testing.assert_allclose(rows @ rows.T, slow @ slow.T, atol=2e-3 * abs(slow @ slow.T).max())


def test_threads_give_the_rows_of_one(monkeypatch):
    rng = np.random.default_rng(0)
    counts = sparse.csr_array(rng.poisson(0.02, (3000, 500)).astype(np.float32))
    given = rng.random((500, 256), np.float32), counts, rng.random((3000, 256), np.float32)
    alone = refit.refitted(*given)
    monkeypatch.setattr(refit, "cores", lambda: 2)
    np.testing.assert_array_equal(refit.refitted(*given), alone)


@pytest.fixture(scope="module")
def statics(tiny_model, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPCE_CACHE", str(tmp_path_factory.mktemp("cache")))
        families = ["bert", "gpt2", "xlm-roberta"]
        return {one: ppce.distill(tiny_model(one), corpus=TEXTS, dim=8) for one in families}


@given(st.lists(st.text(" \t\n\x0b.'☃éCat<s>") | st.text() | st.sampled_from(NEW[:-1]), max_size=6))
def test_a_vector_is_the_unit_mean_of_its_pieces_rows(statics, texts):
    for static in statics.values():
        ids = (static.tokenizer.encode(text, add_special_tokens=False).ids for text in texts)
        sums = np.reshape([static.rows[one].sum(axis=0) for one in ids], (len(texts), 8))
        lengths = np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-30)
        np.testing.assert_allclose(static.encode(iter(texts)), sums / lengths, atol=1e-5)


def test_both_libraries_load_the_export_without_ppce(statics, tmp_path):
    for family, static in statics.items():
        static.export(tmp_path / family)
    command = [sys.executable, "-c", WITHOUT_PPCE, *(tmp_path / family for family in statics)]
    found = json.loads(subprocess.check_output(command, input=json.dumps(NEW), text=True))
    for static, by_library in zip(statics.values(), found, strict=True):
        for theirs in by_library:
            np.testing.assert_allclose(theirs, static.encode(NEW), atol=1e-4)


def test_the_card_has_the_scores_and_no_path_or_text(statics, tmp_path, tiny_model):
    scores = ppce.evaluate_sts(statics["bert"], tasks=tiny.save_pairs(tmp_path / "mine.csv"))
    statics["bert"].export(tmp_path / "out", scores=scores)
    assert f"spearman {scores['value'][0]:.3f}" in (tmp_path / "out/README.md").read_text()
    for file in (tmp_path / "out").iterdir():
        assert str(tiny_model("bert").parent).encode() not in file.read_bytes()
        assert TEXTS[0].encode() not in file.read_bytes()
    with pytest.raises(ppce.InputError, match="no export of ppce's"):
        statics["bert"].export(tmp_path)


def test_a_list_gives_what_its_file_gives(tiny_model, tmp_path):
    (file := tmp_path / "mine.txt").write_text("\n".join(TEXTS))
    messy = pd.Series([*TEXTS[::-1], "", *TEXTS[:9]])
    corpora = [file, [str(file)], TEXTS, messy, iter(TEXTS)]
    first, *others = (ppce.distill(tiny_model("bert"), corpus=c, sentences=99) for c in corpora)
    assert first.source["sentences"] == 99
    assert all(np.array_equal(first.rows, other.rows) for other in others)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpus": TEXTS[:9]}, "9 distinct sentences"),
        ({"corpus": [*TEXTS, None]}, "must be a string"),
        ({"corpus": pd.DataFrame({"text": TEXTS})}, "one column"),
        ({"corpus": [f"part-{n}.txt" for n in range(20)]}, "No corpus file"),
        ({"dim": 0}, "dim"),
        ({"layer": 4}, "Unknown layer"),
        ({"method": "sign+center"}, "last step"),
        ({"method": "leace"}, "label"),
        ({"layers": 2}, "Did you mean 'layer'"),
    ],
)
def test_bad_input_is_refused_before_the_pass(options, message, tiny_model, monkeypatch):
    monkeypatch.delattr(passes, "pool")
    with pytest.raises((ppce.InputError, FileNotFoundError), match=message):
        ppce.distill(tiny_model("bert"), **{"corpus": TEXTS} | options)


def test_long_sentences_are_drawn_last(tmp_path):
    long = [f"{text} {'and so on ' * 14}".strip() for text in TEXTS]
    (file := tmp_path / "mixed.txt").write_text("\n".join(long + TEXTS[:30]))
    assert set(sample_texts(file, 30, short=True)) == set(TEXTS[:30])
    assert len(sample_texts(file, 40, short=True)) == 40


def test_excluded_texts_play_no_part(tiny_model):
    scored = [text.upper().rstrip(".") for text in TEXTS[100:]]
    with_them = Teacher(tiny_model("bert"), TEXTS, exclude=scored).distill()
    np.testing.assert_array_equal(
        with_them.rows, ppce.distill(tiny_model("bert"), corpus=TEXTS[:100]).rows
    )
    assert with_them.source["excluded_sentences"] == len(scored)


def test_sparse_vectors_score_as_dense_ones(tmp_path):
    given = [tiny.save_pairs(tmp_path / "mine.csv"), tiny.save_retrieval(tmp_path / "search")]
    for task in read_sentence_tasks(given)[1]:
        vectors, scorer = TfidfVectorizer().fit_transform(task.texts), SentenceScorer(task)
        assert scorer.score(vectors).row() == pytest.approx(scorer.score(vectors.toarray()).row())


def test_int8_is_refused_where_lengths_matter(tiny_model, tmp_path):
    folder = sentence_model(tiny_model("bert"), tmp_path / "st")
    (folder / "config_sentence_transformers.json").write_text('{"similarity_fn_name": "dot"}')
    with pytest.raises(ppce.InputError, match="length"):
        ppce.Embedder(folder, method="int8").encode(TEXTS)


def test_a_small_corpus_gives_every_piece_a_row_and_counts_the_unseen(tiny_model):
    static = ppce.distill(tiny_model("bert"), corpus=TEXTS[:10])
    seen = {n for text in TEXTS[:10] for n in static.tokenizer.encode(text).ids} | {0, 1, 2, 3}
    assert static.source["unseen_pieces"] == len(static.rows) - len(seen) > 0
    assert (np.linalg.norm(static.rows[4:], axis=1) > 0).all()
    assert np.linalg.matrix_rank(static.rows) == tiny.DIM - 1  # LayerNorm takes one.


def test_the_pass_resumes_and_then_serves_any_layer_and_method(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(piece_sums, "_TEXTS_PER_BLOCK", 50)
    whole = Teacher(tiny_model("bert"), TEXTS, layers="all").distill(layer=2, method="abtt")
    monkeypatch.setenv("PPCE_CACHE", str(tmp_path / "other"))
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    calls, real = [], passes.pool

    class Counting:  # An object, as a function of the user's in ppce's module changes the key.
        def __call__(self, *arguments, **options):
            calls.append(1)
            if len(calls) == 3:
                raise KeyboardInterrupt
            return real(*arguments, **options)

    monkeypatch.setattr(passes, "pool", Counting())
    with pytest.raises(KeyboardInterrupt):
        Teacher(tiny_model("bert"), TEXTS, layers="all")
    Teacher(tiny_model("bert"), TEXTS, layers="all")
    again = ppce.distill(tiny_model("bert"), corpus=TEXTS, layer=2, method="abtt")
    assert len(calls) == 1 + 3 + 1  # The pieces alone, the texts, and the block that was cut short.
    np.testing.assert_array_equal(again.rows, whole.rows)


@pytest.mark.parametrize(("pooling", "dense"), [("mean", False), ("cls", False), ("max", True)])
def test_it_imitates_a_sentence_models_own_vectors(pooling, dense, tiny_model, tmp_path):
    folder = sentence_model(tiny_model("bert"), tmp_path / "st", pooling, dense)
    ours, theirs = (
        ppce.distill(folder, corpus=TEXTS).encode(TEXTS),
        ppce.Embedder(folder).encode(TEXTS),
    )
    assert ours.shape == theirs.shape
    assert np.corrcoef((ours @ ours.T).ravel(), (theirs @ theirs.T).ravel())[0, 1] > 0.7


def test_it_stays_as_it_is_in_a_pipeline_a_clone_and_a_pickle(statics, tiny_model):
    static = statics["bert"]
    pipeline = clone(make_pipeline(static, LogisticRegression())).fit(NEW[:4], [0, 1, 0, 1])
    for other in (pipeline[0], pickle.loads(pickle.dumps(static))):
        np.testing.assert_array_equal(other.transform(TEXTS), static.encode(TEXTS))
    assert ppce.distill(tiny_model("bert"), corpus=TEXTS, method=PCA(5)).encode(NEW).shape[1] == 5


@pytest.mark.parametrize("rounding", ["sign", "int8"])
def test_the_cards_line_rounds_an_export_as_encode_does(rounding, tiny_model, tmp_path):
    from sentence_transformers import SentenceTransformer

    model, method = tiny_model("bert"), f"center+{rounding}"
    embedders = {
        "static": ppce.distill(model, corpus=TEXTS, method=method),
        "contextual": ppce.Embedder(model, method=method).fit(TEXTS),
    }
    for name, embedder in embedders.items():
        embedder.export(tmp_path / name)
        names = {"vectors": SentenceTransformer(str(tmp_path / name)).encode(NEW[:10])}
        exec((tmp_path / name / "README.md").read_text().split("```")[-2][6:], names)
        codes = names["codes"]
        codes = 2.0 * np.unpackbits(codes, axis=1) - 1 if rounding == "sign" else codes
        np.testing.assert_allclose(codes, embedder.encode(NEW[:10]), atol=rounding == "int8")


@given(st.integers(0, 99), st.sampled_from(["sign", "int8"]))
def test_rounding_is_a_chains_last_step_and_is_saved(tmp_path_factory, seed, rounding):
    X = np.random.default_rng(seed).normal(3, size=(30, 12)).astype(np.float32)
    centred, file = X - X.mean(axis=0, dtype=float), tmp_path_factory.mktemp("bits") / "t"
    ppce.postprocessor(f"center+{rounding}").fit(X).save(file)
    by_hand = np.sign(centred) if rounding == "sign" else np.rint(127 * normalize(centred, "max"))
    np.testing.assert_array_equal(ppce.load(file).transform(X), by_hand)
    assert b'format_version\\": 3' in file.read_bytes()  # Version 0.1 would take it for ulen.


def test_word_embeddings_are_rounded_after_their_mean(embeddings):
    with pytest.raises(ppce.InputError, match='fit_on="words"'):
        embeddings.vectors(layer=1, method="center+sign")
    centred = embeddings.vectors(layer=1, method="center", fit_on="words")
    signs = embeddings.vectors(layer=1, method="center+sign", fit_on="words")
    np.testing.assert_array_equal(signs, np.sign(centred))

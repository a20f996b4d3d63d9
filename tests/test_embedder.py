"""Sentence vectors, against plain transformers, sentence-transformers and scikit-learn."""

import json
import os
import subprocess
import sys
import tracemalloc
from itertools import cycle, islice, product

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import ndcg_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import ppce
from ppce.data import corpora
from ppce.data.sentence_sets import read_tests
from ppce.embeddings import SharedPass, sample_texts
from ppce.evaluation import SentenceScorer
from ppce.models import passes
from ppce.models.network import Network
from tests import families, loopback, tiny

TEXTS = tiny.sentences(120)
ODD = ["cat", "", "  The dog.\nA cat. ", "river bank " * 400]
PROMPT = "old {text} is [MASK] ."


def plain_states(folder, texts):
    """For each text alone: its ids, which of them are special, and (layers, pieces, dim)."""
    tokenizer, model = (
        hf.AutoTokenizer.from_pretrained(folder),
        hf.AutoModel.from_pretrained(folder),
    )
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    for text in texts:
        inputs = tokenizer(text, return_tensors="pt", return_special_tokens_mask=True)
        is_special = inputs.pop("special_tokens_mask")[0].bool().numpy()
        states = torch.cat(model(**inputs, output_hidden_states=True).hidden_states)
        yield inputs["input_ids"][0].tolist(), is_special, states.detach().numpy()


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5", "llama", "xlnet"])
def test_each_pooling_is_that_of_plain_transformers(family, tiny_model):
    texts, base = [text[:30] for text in TEXTS[:8]], ppce.Embedder(tiny_model(family))
    found = list(plain_states(tiny_model(family), texts))
    ways = [
        ({}, lambda s, own: s[-1].mean(0)),
        (
            {"layers": [1, 3], "special_tokens": False},
            lambda s, own: s[[1, 3]][:, own].mean((0, 1)),
        ),
        ({"layers": 2, "pooling": "max"}, lambda s, own: s[2].max(0)),
        ({"layers": 0, "pooling": "first"}, lambda s, own: s[0, own][0]),
        ({"pooling": "last"}, lambda s, own: s[-1, own][-1]),
        ({"pooling": "last", "special_tokens": True}, lambda s, own: s[-1, -1]),
    ]
    for options, pool in ways:
        expected = [pool(states, ~is_special) for _, is_special, states in found]
        np.testing.assert_allclose(base.with_options(**options).encode(texts), expected, atol=1e-4)


def test_idf_a_prompt_and_a_mix_are_what_the_formulas_say(tiny_lm):
    texts = [text[:24] for text in TEXTS[:40]]
    found = list(plain_states(tiny_lm("bert"), [f"old {text} is <unk> ." for text in texts]))
    low, high = [], []
    for ids, _, states in found:
        holding = np.array([sum(piece in other for other, *_ in found) for piece in ids])
        low.append(np.average(states[1], axis=0, weights=np.log(41 / (holding + 0.5))))
        high.append(states[3, len(ids) - 1 - ids[::-1].index(3)])
    expected = sum(StandardScaler().fit_transform(part) for part in (low, high)) / 2
    options = {"layers": [1, 3], "pooling": ["mean", "mask"], "weights": "idf", "mix": "zscore"}
    embedder = ppce.Embedder(tiny_lm("bert"), template=PROMPT, **options)
    np.testing.assert_allclose(embedder.fit(texts).encode(texts), expected, atol=1e-3)


def test_a_long_text_loses_its_end_and_the_template_keeps_its_mask(tiny_lm):
    embedder = ppce.Embedder(tiny_lm("bert"), template=PROMPT, pooling="mask", max_length=20)
    vectors = embedder.encode(["the " * 50, "the " * 500, *("the " * n for n in range(20))])
    np.testing.assert_allclose(vectors[0], vectors[1], atol=1e-5)
    fitting = next(n for n in range(20) if np.allclose(vectors[2 + n], vectors[0], atol=1e-5))
    text = f"old {'the ' * fitting} is <unk> ."
    ((ids, _, states),) = plain_states(tiny_lm("bert"), [text])
    assert len(ids) == 20
    np.testing.assert_allclose(vectors[0], states[-1, ids.index(3)], atol=1e-4)


@pytest.mark.parametrize("method", ["whiten:8", "ulen+zscore", "abtt+minmax+ulen", "ulen", PCA(4)])
def test_streaming_a_generator_equals_fitting_on_all_rows(method, encoder, monkeypatch):
    plain = ppce.Embedder(encoder, layers=[1, 2])
    step = ppce.postprocessor(method) if isinstance(method, str) else clone(method)
    expected = step.fit_transform(plain.encode(TEXTS))
    monkeypatch.setattr(passes, "_BATCHES_PER_CHUNK", 0.02)
    streamed = plain.with_options(method=method).fit(iter(TEXTS))
    np.testing.assert_allclose(streamed.encode(iter(TEXTS)), expected, atol=1e-3)
    np.testing.assert_allclose(clone(streamed).fit_transform(TEXTS), expected, atol=1e-3)
    assert streamed.encode([]).shape == (0, expected.shape[1])


def test_memory_does_not_grow_with_the_texts(encoder, monkeypatch):
    monkeypatch.setattr(passes, "_BATCHES_PER_CHUNK", 0.1)
    embedder, peaks = ppce.Embedder(encoder, layers=0, weights="idf", method="whiten:4"), []
    for count in (500, 500, 5000):
        tracemalloc.start()
        embedder.fit(islice(cycle(TEXTS), count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 4500 * 4 * tiny.DIM / 2  # Half of what their vectors would take.


def test_it_works_in_a_scikit_learn_pipeline(encoder):
    texts, labels = pd.Series(TEXTS, index=range(120, 0, -1)), ["cat" in text for text in TEXTS]
    pipeline = make_pipeline(ppce.Embedder(encoder, method="zscore"), LogisticRegression())
    X = StandardScaler().fit_transform(ppce.Embedder(encoder).encode(TEXTS))
    expected = LogisticRegression().fit(X, labels).predict_proba(X)
    found = clone(pipeline).fit(texts, labels).predict_proba(texts)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_used_pipeline_is_dumped_without_the_weights_and_names_its_features(tiny_model, tmp_path):
    texts, labels = pd.Series(TEXTS, index=range(120, 0, -1)), ["cat" in text for text in TEXTS]
    embedder = ppce.Embedder(tiny_model("gpt2"), layers=[1, 2], mix="zscore", method="pca:3")
    pipeline = make_pipeline(embedder, LogisticRegression()).set_output(transform="pandas")
    joblib.dump(pipeline.fit(texts, labels), tmp_path / "pipeline")
    loaded = joblib.load(tmp_path / "pipeline")
    np.testing.assert_allclose(loaded.predict_proba(texts), pipeline.predict_proba(texts))
    assert (tmp_path / "pipeline").stat().st_size < 20_000
    table = loaded[:-1].transform(texts)
    assert list(table) == list(pipeline[-1].feature_names_in_) == [f"embedder{n}" for n in range(3)]
    assert table.index.equals(texts.index)


def test_a_typed_special_token_counts_as_in_states(encoder):
    texts = [f"the cat {encoder.tokenizer.sep_token} a dog", "the cat"]
    expected = ppce.states(encoder, texts).vectors(layer=encoder.depth)
    found = ppce.Embedder(encoder, special_tokens=False).encode(texts)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_max_length_is_honoured_or_refused(tiny_model, tmp_path):
    bloom, text = families.save("bloom", tmp_path), "the cat " * 300 + "old dog " * 300
    edit(bloom / "config.json", max_position_embeddings=None)  # As in the published ones.
    ((ids, _, states),) = plain_states(bloom, [text])
    assert 512 < len(ids) < 4000
    found = ppce.Embedder(bloom, max_length=4000).encode([text])
    np.testing.assert_allclose(found[0], states[-1].mean(axis=0), atol=1e-4)
    with pytest.raises(ppce.InputError, match="2,000"):
        ppce.Embedder(tiny_model("bert"), max_length=2000).encode([text])


def test_one_cached_pass_serves_every_layer_weighting_and_method(tiny_model, monkeypatch, capsys):
    usual, corpus = ppce.Embedder(tiny_model("bert")), tiny.sentences(80, seed=5)
    idf = usual.with_options(weights="idf", special_tokens=False)
    wanted = [
        usual,
        usual.with_options(layers=[0, 2], mix="zscore", method="pca:5"),
        idf.with_options(layers=1, method="whiten@0.5"),
    ]
    texts_of = {"task": TEXTS, "corpus": corpus}
    expected = {
        (n, source): one.with_options().fit(texts).encode(TEXTS)
        for n, one in enumerate(wanted)
        for source, texts in texts_of.items()
    }
    # Counted by printing: a list that the spy filled would change the cache's key.
    original = Network.piece_states
    monkeypatch.setattr(Network, "piece_states", lambda *a: print(len(a[1])) or original(*a))
    for _ in range(2):
        served = [one.with_options(layers="all") for one in (usual, idf)]
        shared = SharedPass(served, TEXTS, corpus=corpus)
        for (n, source), vectors in expected.items():
            np.testing.assert_allclose(shared.encode(wanted[n], fit_on=source), vectors, atol=1e-3)
    assert sum(map(int, capsys.readouterr().out.split())) == len(TEXTS) + len(corpus)
    with pytest.raises(ppce.InputError, match="lacks the states"):
        shared.encode(usual.with_options(pooling="max"))


def test_a_sample_of_texts_ignores_order_and_repeats(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    (tmp_path / "b.txt").write_text("\n".join(TEXTS[::-1] * 2))
    sample = sample_texts(tmp_path / "a.txt", 30)
    assert (
        sample
        == sample_texts(tmp_path / "b.txt", 30)
        != sample_texts(tmp_path / "a.txt", 30, seed=1)
    )
    assert len(set(sample) & set(TEXTS)) == 30


@pytest.mark.parametrize(
    ("options", "texts", "message"),
    [
        ({}, "A cat.", "must be a list"),
        ({}, ["A cat.", None], "must be a string"),
        ({"method": "zscore"}, TEXTS, r"Call fit\(texts\)"),
        ({"pooling": "mask"}, TEXTS, "needs a template"),
        ({"pooling": "cls"}, TEXTS, "left to right"),
        ({"pooling": "max", "weights": "idf"}, TEXTS, "idf weights are for"),
        ({"pooling": ["mean", "max"]}, TEXTS, "as many layers"),
        ({"template": "no place"}, TEXTS, "holds {text} once"),
        ({"template": PROMPT}, TEXTS, "no mask token"),
        ({"template": "the " * 50 + "{text}"}, TEXTS, "no room"),
        ({"layers": 9}, TEXTS, "Unknown layer"),
    ],
)
def test_a_mistake_is_named(options, texts, message, tiny_model):
    with pytest.raises(ppce.InputError, match=message):
        ppce.Embedder(tiny_model("gpt2"), **options).encode(texts)


def test_a_fit_is_not_used_after_its_options_have_changed(encoder):
    embedder = ppce.Embedder(encoder, method="zscore").fit(TEXTS).set_params(layers=1)
    with pytest.raises(ppce.InputError, match="again"):
        embedder.encode(TEXTS)
    with pytest.raises(ppce.InputError, match="0 texts"):
        embedder.fit([])


@pytest.mark.parametrize(
    ("mode", "include_prompt"),
    [("mean", True), ("mean", False), ("cls", True), ("lasttoken", True)],
)
def test_a_sentence_transformers_model_is_itself(mode, include_prompt, tiny_model, tmp_path):
    st = pytest.importorskip("sentence_transformers")
    stock = st.sentence_transformer.modules
    modules = [
        stock.Transformer(str(tiny_model("bert")), max_seq_length=20, do_lower_case=True),
        stock.Pooling(tiny.DIM, mode, include_prompt),
        stock.Dense(tiny.DIM, 8),
        stock.Normalize(),
    ]
    theirs = st.SentenceTransformer(
        modules=modules, prompts={"p": "Old: "}, default_prompt_name="p"
    )
    theirs.save(str(tmp_path / "model"), create_model_card=False)
    embedder, texts = ppce.Embedder(tmp_path / "model"), TEXTS[:5] + ODD
    np.testing.assert_allclose(embedder.encode(texts), theirs.encode(texts), atol=1e-5)
    embedder.with_options(method="zscore").fit(TEXTS).export(tmp_path / "again")
    expected = StandardScaler().fit(theirs.encode(TEXTS)).transform(theirs.encode(texts))
    found = st.SentenceTransformer(str(tmp_path / "again")).encode(texts)
    np.testing.assert_allclose(normalize(found), normalize(expected), atol=1e-3)


def sentence_model(base, folder, mode="mean", **options):
    st = pytest.importorskip("sentence_transformers")
    stock = st.sentence_transformer.modules
    modules = [stock.Transformer(str(base), max_seq_length=20), stock.Pooling(tiny.DIM, mode)]
    st.SentenceTransformer(modules=modules, **options).save(str(folder), create_model_card=False)
    return lambda path=folder: st.SentenceTransformer(str(path))


def test_an_adapter_is_pooled_as_its_base_model_is(tiny_model, tmp_path):
    peft, hf = pytest.importorskip("peft"), pytest.importorskip("transformers")
    sentence_model(tiny_model("bert"), tmp_path / "base", "cls")
    config = peft.LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    adapted = peft.get_peft_model(hf.AutoModel.from_pretrained(tmp_path / "base"), config).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path / "base")("A cat.", return_tensors="pt")
    expected = adapted(**inputs).last_hidden_state[:, 0].detach()
    found = ppce.Embedder(tmp_path / "adapter").encode(["A cat."])
    np.testing.assert_allclose(found, expected, atol=1e-4)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_search_takes_the_models_prompts_and_similarity_and_an_export_keeps_them(
    tiny_model, tmp_path
):
    prompts = {"query": "cat: ", "document": "old dog: ", "topic": "river: "}
    load = sentence_model(
        tiny_model("bert"), tmp_path / "model", prompts=prompts, similarity_fn_name="dot"
    )
    theirs, embedder = load(), ppce.Embedder(tmp_path / "model")
    (task,) = read_tests(tiny.save_retrieval(tmp_path / "search"))
    queries, documents = (list(one.values()) for one in (task.queries, task.documents))
    table = theirs.similarity(theirs.encode_query(queries), theirs.encode_document(documents))
    gains = [[task.grades[q].get(d, 0) for d in task.documents] for q in task.queries]
    expected = ndcg_score(gains, table, k=10)
    assert ppce.evaluate_sts(embedder, [task])["value"].item() == pytest.approx(expected)

    embedder.export(tmp_path / "out")
    again = load(tmp_path / "out")
    assert (again.prompts, again.default_prompt_name) == (prompts, None)
    assert again.similarity_fn_name == "dot"
    np.testing.assert_allclose(again.encode_query(ODD), theirs.encode_query(ODD), atol=1e-5)


@pytest.mark.parametrize("name", ["passage", "corpus"])
def test_each_role_has_the_prompt_that_the_library_gives_it(name, tiny_model, tmp_path):
    options = {"prompts": {name: "old dog: ", "p": "cat: "}, "default_prompt_name": "p"}
    theirs = sentence_model(tiny_model("bert"), tmp_path / "model", **options)()
    ways = {"text": theirs.encode, "query": theirs.encode_query, "document": theirs.encode_document}
    for role, encode in ways.items():
        found = ppce.Embedder(tmp_path / "model").encode(ODD, role=role)
        np.testing.assert_allclose(found, encode(ODD), atol=1e-5)


def test_given_prompts_equal_prefixes_on_the_texts(encoder, tmp_path):
    plain, texts = ppce.Embedder(encoder), [text[:20] for text in TEXTS[:30]]
    prompted = plain.with_options(query_prompt="cat: ", document_prompt="dog: ")
    for role, prefix in {"text": "", "query": "cat: ", "document": "dog: "}.items():
        expected = plain.encode([prefix + text for text in texts])
        np.testing.assert_allclose(prompted.encode(texts, role=role), expected, atol=1e-5)

    (task,) = read_tests(tiny.save_retrieval(tmp_path))
    scorer, learning = SentenceScorer(task), prompted.with_options(weights="idf", method="zscore")
    vectors = SharedPass([learning], task.texts, queries=scorer.queries).encode(learning)
    expected = learning.fit(task.texts, role="document").encode(scorer.queries, role="query")
    np.testing.assert_allclose(vectors[len(task.texts) :], expected, atol=1e-3)
    found = ppce.evaluate_sts(learning, [task], fit_on="task")["value"].item()
    assert found == pytest.approx(scorer.score(vectors).value)


@pytest.mark.parametrize("prompt", ["", "old: "])
def test_truncation_on_the_left_is_the_librarys(prompt, tiny_model, tmp_path):
    options = {"prompts": {"p": prompt}, "default_prompt_name": "p"}
    load = sentence_model(tiny_model("bert"), tmp_path / "model", **options)
    edit(tmp_path / "model/tokenizer_config.json", truncation_side="left")
    embedder, texts = ppce.Embedder(tmp_path / "model"), [" ".join(TEXTS[:9]), "cat"]
    np.testing.assert_allclose(embedder.encode(texts), load().encode(texts), atol=1e-5)
    embedder.export(tmp_path / "out")
    np.testing.assert_allclose(
        load(tmp_path / "out").encode(texts), load().encode(texts), atol=1e-5
    )


@pytest.mark.parametrize(
    ("file", "name", "value"),
    [
        ("sentence_bert_config.json", "processing_kwargs", {"text": {"max_length": 5}}),
        ("sentence_bert_config.json", "tokenizer_args", {"truncation_side": "left"}),
        ("sentence_bert_config.json", "query_length", 8),
        ("config_sentence_transformers.json", "truncate_dim", 4),
        ("config_sentence_transformers.json", "similarity_fn_name", "maxsim"),
        ("1_Pooling/config.json", "a_later_setting", False),
    ],
)
def test_a_setting_that_ppce_does_not_follow_is_refused(file, name, value, tiny_model, tmp_path):
    sentence_model(tiny_model("bert"), tmp_path / "model")
    edit(tmp_path / "model" / file, **{name: value})
    with pytest.raises(ppce.InputError, match=f"{name}|maxsim"):
        ppce.Embedder(tmp_path / "model").encode(["a cat"])


ON_THE_HUB = """
import sys, time, ppce
time.sleep = lambda seconds: None  # The hub's client waits between its tries.
ppce.Encoder("lab/model")
print(flush=True)
for text in sys.stdin:
    try:
        print(ppce.Embedder("lab/model").encode([text.strip()])[0].tolist(), flush=True)
    except ppce.InputError:
        print("null", flush=True)
"""


@pytest.mark.slow
def test_a_hub_that_is_down_never_changes_the_pooling(tiny_model, tmp_path):
    expected = sentence_model(tiny_model("bert"), folder := tmp_path / "model", "cls")().encode(
        "cat"
    )
    with loopback.serving() as hub:
        for file, revision in product(folder.rglob("*.*"), ["main", corpora._HUB_REVISION]):
            hub.files[f"/lab/model/resolve/{revision}/{file.relative_to(folder)}"] = (
                file.read_bytes()
            )
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hub")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", ON_THE_HUB], env=env, **pipes) as user:

            def encoded(*, is_down):
                hub.refusals = [(503, {})] * 1000 * is_down
                print("cat", file=user.stdin, flush=True)
                return json.loads(user.stdout.readline())

            assert user.stdout.readline()  # The weights are in the cache, but not the pooling.
            assert encoded(is_down=True) is None
            np.testing.assert_allclose(encoded(is_down=False), expected, atol=1e-5)
            np.testing.assert_allclose(encoded(is_down=True), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.real_model
@pytest.mark.parametrize(
    "name",
    ["sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2",
     "intfloat/e5-small-v2"],
)  # fmt: skip
def test_real_models_give_their_usual_vectors(name):
    theirs = pytest.importorskip("sentence_transformers").SentenceTransformer(name, device="cpu")
    texts = TEXTS[:3] + ODD
    np.testing.assert_allclose(ppce.Embedder(name).encode(texts), theirs.encode(texts), atol=1e-4)

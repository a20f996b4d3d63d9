"""Scores of sentence vectors, against trec_eval, SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_similarity, paired_cosine_distances

import ppce
from ppce.data.sentence_tasks import PairTask, RetrievalTask
from ppce.evaluation import Bootstrap, SentenceScorer
from tests import tiny

NAMED = ["sentence1", "sentence2", "score"]


def test_evaluate_sts_says_when_judged_documents_are_missing(tiny_model, tmp_path):
    corpus = tiny.save_retrieval(tmp_path) / "corpus.jsonl"
    corpus.write_text("\n".join(corpus.read_text().splitlines()[3:]))
    with pytest.warns(UserWarning, match="3 judged documents"):
        ppce.evaluate_sts(ppce.Embedder(tiny_model("bert")), tmp_path, resamples=0)


@given(seed=st.integers(0, 1000), documents=st.integers(1, 40))
def test_ndcg_is_trec_evals(seed, documents):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    rng, ids = np.random.default_rng(seed), [str(n) for n in range(documents)]
    # Few distinct texts, so that there are ties; and some judged documents are not in the corpus.
    corpus = {one: f"text {rng.integers(12)}" for one in ids}
    queries = {str(n): f"query {n}" for n in range(5)}
    judged = [*ids, "gone"]
    grades = {
        q: {str(d): int(rng.integers(-1, 4)) for d in rng.choice(judged, 14)} for q in queries
    }
    task = RetrievalTask("t", corpus, queries, grades)
    vectors = rng.normal(size=(len(task.texts), 4))
    cosines = pd.DataFrame(cosine_similarity(vectors), task.texts, task.texts)
    run = {q: {d: cosines.loc[queries[q], corpus[d]] for d in ids} for q in queries}
    theirs = pytrec_eval.RelevanceEvaluator(grades, {"ndcg_cut.10"}).evaluate(run)
    expected = np.mean([one["ndcg_cut_10"] for one in theirs.values()])
    assert SentenceScorer(task, resamples=0).score(vectors).value == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=2, max_size=30))
def test_resampled_average_precision_is_scikit_learns(items):
    scores, labels = np.array(items).T
    bootstrap = Bootstrap(len(items), 3)
    counts = bootstrap.sums(np.eye(len(items))).astype(int)
    for own, found in zip(counts, bootstrap.average_precision(scores, labels), strict=True):
        drawn = labels.repeat(own), scores.repeat(own)
        expected = average_precision_score(*drawn) if drawn[0].any() else np.nan
        assert found == pytest.approx(expected, nan_ok=True)


def test_a_difference_is_paired():
    first, second, scores = zip(*tiny.pairs(60), strict=True)
    task = PairTask("t", list(zip(first, second, strict=True)), np.array(scores))
    vectors = np.random.default_rng(0).normal(size=(len(task.texts), 8))
    one, other = (SentenceScorer(task).score(v) for v in (vectors, 3 * vectors))
    assert one.row()["ci_high"] - one.row()["ci_low"] > 0.3
    assert (one - other).row() == pytest.approx({"value": 0, "ci_low": 0, "ci_high": 0})


def test_evaluate_sts_scores_the_embedder_as_it_was_fitted(encoder, tmp_path):
    table = pd.DataFrame(tiny.pairs(90), columns=NAMED)
    table.to_csv(tmp_path / "rated.csv", index=False)
    marks = np.where(table["score"] > 0.1, "Yes", "no")
    table.assign(score=marks).to_csv(tmp_path / "copies.csv", index=False)
    embedder = ppce.Embedder(encoder, layers=[0, 2], method="zscore").fit(tiny.sentences(50, 7))
    cosines = 1 - paired_cosine_distances(*(embedder.encode(table[n]) for n in NAMED[:2]))
    results = ppce.evaluate_sts(embedder, tasks=[tmp_path / "rated.csv", tmp_path / "copies.csv"])
    expected = {
        "spearman": stats.spearmanr(cosines, table["score"]).statistic,
        "average_precision": average_precision_score(marks == "Yes", cosines),
    }
    assert results.set_index("metric")["value"].to_dict() == pytest.approx(expected, abs=1e-3)
    assert results.loc[0, ["task", "layer", "method", "n"]].tolist() == ["rated", 2, "zscore", 90]

    refitted = ppce.evaluate_sts(embedder, tmp_path / "rated.csv", fit_on="task")
    own = embedder.with_options().fit(sorted({*table["sentence1"], *table["sentence2"]}))
    pd.testing.assert_frame_equal(
        refitted, ppce.evaluate_sts(own, tmp_path / "rated.csv"), atol=1e-3
    )


@pytest.mark.slow
@pytest.mark.real_model
def test_minilm_has_its_published_score_on_stsb(real_data):
    results = ppce.evaluate_sts(ppce.Embedder("sentence-transformers/all-MiniLM-L6-v2"), "stsb")
    assert results["value"].tolist() == pytest.approx([0.8203], abs=5e-4)  # MTEB's results.


@pytest.mark.parametrize(
    ("query", "document"),
    [("", ""), ("query: ", "passage: "), ("[Q] ", "[D] "), ("Find this:", ""), ("", "A title. ")],
)
def test_a_query_that_is_in_the_corpus_does_not_find_itself(query, document):
    documents = {"1": f"{document}a cat", "2": f"{document}a dog"}
    task = RetrievalTask("t", documents, {"1": f"{query}a cat"}, {"1": {"2": 1}})
    vectors = [[1, "dog" in text] for text in task.texts]
    assert SentenceScorer(task).score(vectors).value == 1


def test_another_text_with_a_querys_id_is_an_ordinary_document():
    documents = {"1": "passage: a cat sat", "2": "passage: a dog"}
    task = RetrievalTask("t", documents, {"1": "query: a cat"}, {"1": {"2": 1}})
    vectors = [[1, "dog" in text] for text in task.texts]
    assert SentenceScorer(task).score(vectors).value == pytest.approx(1 / np.log2(3))


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean", "manhattan"])
def test_each_similarity_ranks_pairs_and_documents(similarity):
    rng, texts = np.random.default_rng(0), [f"text {n}" for n in range(9)]
    vectors = rng.normal(size=(10, 3)) * rng.uniform(0.1, 5, size=(10, 1))
    name = {"manhattan": "cityblock", "dot": lambda a, b: -a @ b}.get(similarity, similarity)
    table, places = -cdist(vectors, vectors, name), np.triu_indices(9, 1)
    pairs = [(texts[a], texts[b]) for a, b in zip(*places, strict=True)]
    scorer = SentenceScorer(PairTask("t", pairs, table[places]))
    assert scorer.score(vectors[:9], similarity=similarity).value == pytest.approx(1)
    # The query has a document's text, and a vector of its own.
    grades = {"q": dict(zip(texts, stats.rankdata(table[9, :9]), strict=True))}
    search = RetrievalTask("t", dict(zip(texts, texts, strict=True)), {"q": texts[0]}, grades)
    assert SentenceScorer(search).score(vectors, similarity=similarity).value == pytest.approx(1)


def test_a_bootstrap_over_groups_is_the_statistic_of_the_rows_that_were_drawn():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 40))
    bootstrap = Bootstrap(12, 3, of_rows=rng.permutation(40) % 12, widen=1.2)
    for draw, counts in enumerate(bootstrap.sums(np.eye(40)).astype(int)):
        drawn = pd.DataFrame({"x": x.repeat(counts), "y": y.repeat(counts)})
        assert bootstrap.means(x)[draw] == pytest.approx(drawn["x"].mean())
        for kind in ("spearman", "pearson"):
            assert getattr(bootstrap, kind)(x, y)[draw] == pytest.approx(drawn.corr(kind).x.y)

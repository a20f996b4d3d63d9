"""Reading and scoring pairs and retrieval tasks."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_similarity, paired_cosine_distances

import ppce
from ppce.data import read_sentence_tasks
from ppce.data.sentence_sets import NAMES, read_tests
from ppce.data.sentence_tasks import PairTask, RetrievalTask
from ppce.evaluation import Bootstrap, SentenceScorer
from tests import tiny

ROWS = [
    ("A man, tired, sleeps; 3 dogs bark.", 'He said "no", twice.', 4.5),
    ("# 1 is a hit, they say", "No", 0.25),
    ("Two lines\nin one text.", "Café au lait.", 3.0),
    *tiny.pairs(12),
]
NAMED = ["sentence1", "sentence2", "score"]


def frame(names=NAMED):
    return pd.DataFrame(ROWS, columns=names)


def with_title(file):
    body = frame(["Satz A", "Satz B", "Wert"]).to_csv(sep=";", decimal=",", index=False)
    file.write_text(f"\ufeffRatings, round 1;;\r\n;;\r\n{body};;\n")


SAVED = {
    "plain.csv": lambda f: frame().to_csv(f, index=False),
    "bare.csv": lambda f: frame().to_csv(f, index=False, header=False),
    "bare.tsv": lambda f: frame().to_csv(f, sep="\t", index=False, header=False),
    "bare.txt": lambda f: frame().iloc[:, [2, 0, 1]].to_csv(f, sep="\t", header=False),
    "indexed.csv": lambda f: frame([0, 1, 2]).to_csv(f),
    "quoted.csv": lambda f: frame(["A", "B", "Gold"]).to_csv(f, quoting=csv.QUOTE_ALL),
    "german.csv": with_title,
    "dated.csv": lambda f: f.write_text("Pairs, rated twice, 2024\n" + frame().to_csv(index=False)),
    "half-named.csv": lambda f: frame(["text", "text2", "score"]).to_csv(f, index=False),
    "wide.csv": lambda f: frame(["Text 1", "Text 2", "SCORE"]).assign(genre="x", n=3).to_csv(f),
    "plain.xlsx": lambda f: frame().to_excel(f, startrow=2, startcol=1, index=False),
    "bare.xlsx": lambda f: frame().to_excel(f, index=False, header=False),
    "plain.jsonl": lambda f: (
        frame().assign(more=[[1]] * 15).to_json(f, orient="records", lines=True)
    ),
    "other.parquet": lambda f: frame(["left", "right", "gold"]).to_parquet(f),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_of_pairs_reads_the_same_however_it_was_saved(name, tmp_path):
    SAVED[name](tmp_path / name)
    (task,) = read_tests(tmp_path / name)
    assert [(*pair, score) for pair, score in zip(task.pairs, task.scores, strict=True)] == ROWS


def test_quotation_marks_in_a_tabbed_file_are_the_texts_own(tmp_path):
    rows = [('"Well, he said', "a b", 1.0), ("c d", 'it is 12"', 2.0), ("e f", "g h", 3.0)]
    (tmp_path / "a.tsv").write_text("".join(f"{a}\t{b}\t{score}\n" for a, b, score in rows))
    assert read_tests(tmp_path / "a.tsv")[0].pairs == [row[:2] for row in rows]


GOOD = "a b,c d,1\ne f,g h,2\ni j,k l,3\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "m n,o p,n/a\n", "line 4: the score 'n/a' is not a number"),
        (GOOD + "m n,,4\n", "line 4: a text or the score is empty"),
        (GOOD + "m, n,o p,4\n", "line 4: 4 cells"),
        ("the first text here,the second text here,\n" + GOOD, "line 1: it looks like a pair"),
        ("s1,s2,score\nm,o,\n" + GOOD, "line 2: a text or the score is empty"),
        (GOOD.replace("\n", ",7\n"), "2 columns of text and 2 of numbers"),
        ("a b,c d\ne f,g h\n", "no row with two texts and a score"),
        ("a,b,1\nc,d,1\ne,f,1\n", "too few to rank"),
        ("", "no row with two texts"),
        (
            "s1,s2,score,id\n"
            + GOOD.replace("d,", "d,,").replace("h,", "h,,").replace("l,", "l,,"),
            "line 2: a text or the score is empty",
        ),
        ("s1,s2,pair_id\n" + GOOD, "2 columns of text and 0 of numbers"),
        ("s1,s2,gold,similarity\n" + GOOD.replace("\n", ",7\n"), "and 2 of numbers"),
        ("a b,c d,1\ne f,g h,0\ni j,k l,-1\n", "line 3: -1 among 0 and 1"),
        (GOOD + "Total,3 pairs,6\n", "line 4: a summary of the rows"),
        ("s1,s2,score,split\n" + GOOD.replace("\n", ",dev\n"), "has no test rows"),
    ],
)
def test_a_bad_file_of_pairs_names_the_cause(content, message, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(ppce.InputError, match=message):
        read_tests(tmp_path / "a.csv")


def test_dev_is_a_third_whatever_the_order_and_shares_no_pair_with_test(tmp_path):
    lines = tiny.save_pairs(tmp_path / "a.csv").read_text().splitlines()
    swapped = ["{1},{0},{2}".format(*line.split(",")) for line in lines]
    (tmp_path / "b.csv").write_text("\n".join(swapped[::-1] + lines))
    (dev, doubled), (test, _) = read_sentence_tasks([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert (len(dev), len(test), dev.split, test.split) == (30, 60, "dev", "test")
    assert set(doubled.pairs) == {*dev.pairs, *(pair[::-1] for pair in dev.pairs)}
    assert not set(dev.pairs) & set(test.pairs)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("first", ["Validation", "train"])
def test_a_users_own_splits_are_kept(first, suffix, tmp_path):
    file = tmp_path / f"a.{suffix}"
    getattr(frame().assign(Split=[first] * 6 + ["test"] * 9), f"to_{suffix}")(file, index=False)
    (dev,), (test,) = read_sentence_tasks(file)
    assert [*dev.pairs, *test.pairs] == [row[:2] for row in ROWS]
    assert len(test) == len(read_tests(file)[0]) == 9


def test_no_test_item_helps_to_choose(tmp_path):
    files = [tiny.save_pairs(tmp_path / name) for name in ("sts-dev.csv", "sts-test.csv")]
    with pytest.raises(ppce.InputError, match="a column named split"):
        read_sentence_tasks(files)
    folder = tiny.save_retrieval(tmp_path / "beir")
    (folder / "qrels/dev.tsv").write_text((folder / "qrels/test.tsv").read_text())
    with pytest.raises(ppce.InputError, match="in dev and in test"):
        read_sentence_tasks(folder)


def test_evaluate_sts_says_when_judged_documents_are_missing(tiny_model, tmp_path):
    corpus = tiny.save_retrieval(tmp_path) / "corpus.jsonl"
    corpus.write_text("\n".join(corpus.read_text().splitlines()[3:]))
    with pytest.warns(UserWarning, match="3 judged documents"):
        ppce.evaluate_sts(ppce.Embedder(tiny_model("bert")), tmp_path, resamples=0)
    with pytest.raises(ppce.InputError, match="names and files"):
        ppce.evaluate_sts(ppce.Embedder(tiny_model("bert")), frame())


def test_a_retrieval_folder_reads_the_same_from_beirs_layout_and_from_csv(tmp_path):
    beir, own = tiny.save_retrieval(tmp_path / "beir"), tmp_path / "own"
    own.mkdir()
    for name in ("corpus", "queries"):
        records = map(json.loads, (beir / f"{name}.jsonl").read_text().splitlines())
        table = pd.DataFrame(records).rename(columns={"_id": "ID"})
        table.to_csv(own / f"{name.title()}.csv", sep=";", index=False)
    grades = pd.read_csv(beir / "qrels/test.tsv", sep="\t")
    grades.set_axis(["query_id", "doc_id", "relevance"], axis=1).to_excel(own / "qrels.xlsx")
    first, second = read_tests([beir, own])
    assert (first.checksum, len(first), len(first.documents)) == (second.checksum, 20, 40)
    assert first.grades["3"] == {"3": 2, "10": 1}

    (beir / "qrels/dev.tsv").write_text("query-id\tcorpus-id\tscore\n1\t2\t1\n")
    (beir / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n2\t2\t1\n3\t2\t1\n")
    assert [len(task) for (task,) in read_sentence_tasks(beir)] == [1, 2]
    for row, message in [
        ("99\t1\t1", "no query has the id '99'"),
        ("1\tD1\t1", "not in the corpus"),
    ]:
        (beir / "qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{row}\n")
        with pytest.raises(ppce.InputError, match=message):
            read_tests(beir)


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


def test_a_query_that_is_in_the_corpus_does_not_find_itself():
    task = RetrievalTask("t", {"1": "a", "2": "b"}, {"1": "a"}, {"1": {"2": 1}})
    assert SentenceScorer(task).score(np.eye(2)).value == 1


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


def test_the_named_tasks_have_their_published_sizes(real_data):
    devs, tests = read_sentence_tasks(NAMES)
    assert {task.name: len(task) for task in devs} == {"stsb": 1500, "sickr": 500, "cranfield": 75}
    assert list(map(len, tests)) == [3108, 1500, 3750, 3000, 1186, 1379, 4927, 150]
    (cranfield,) = read_tests("cranfield")
    assert (len(cranfield.documents), sum(map(len, cranfield.grades.values()))) == (1400, 1837)
    assert cranfield.queries.keys() == cranfield.grades.keys()


@pytest.mark.slow
@pytest.mark.real_model
def test_minilm_has_its_published_score_on_stsb(real_data):
    results = ppce.evaluate_sts(ppce.Embedder("sentence-transformers/all-MiniLM-L6-v2"), "stsb")
    assert results["value"].tolist() == pytest.approx([0.8203], abs=5e-4)  # MTEB's results.

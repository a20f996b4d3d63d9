import tracemalloc

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.preprocessing import StandardScaler, normalize

import ppce
from ppce.data import paper
from ppce.data.benchmarks import NAMES, Benchmark, load_benchmarks
from ppce.evaluation import analogy, bootstrap
from ppce.evaluation.results import mean_over_tasks, read_results, results_table, write_results

WORDS = [f"w{number}" for number in range(40)]
MATRIX = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32) + 0.5


def score(embeddings, benchmark, **options):
    return ppce.evaluate_lexical(
        embeddings, benchmarks=[benchmark], methods=["raw"], **options
    ).iloc[0]


def pairs(rows):
    return Benchmark("pairs", "similarity", pd.DataFrame(rows, columns=["word1", "word2", "score"]))


def questions(rows, name="questions"):
    return Benchmark(name, "analogy", pd.DataFrame(rows, columns=list("abcd")).assign(category=""))


@pytest.fixture
def glove(real_data):
    file = real_data / "static" / "glove.6B.50d.subset.txt"
    keyed = KeyedVectors.load_word2vec_format(file, no_header=True)
    return keyed, ppce.Embeddings.from_vectors(keyed.index_to_key, keyed.vectors)


def test_glove_scores_equal_gensims(glove, tmp_path):
    keyed, embeddings = glove
    for benchmark in load_benchmarks([name for name in NAMES if name != "semeval2012"]):
        ours, file = score(embeddings, benchmark, resamples=0), tmp_path / "items.txt"
        if benchmark.kind == "similarity":
            benchmark.items.to_csv(file, sep="\t", header=False, index=False)
            _, correlation, percent_missing = keyed.evaluate_word_pairs(file)
            assert ours["value"] == pytest.approx(correlation.statistic, abs=1e-5), benchmark.name
            assert ours["coverage"] == pytest.approx(1 - percent_missing / 100)
        else:
            file.write_text(
                ": all\n" + benchmark.items[list("abcd")].to_csv(sep=" ", header=False, index=False)
            )
            accuracy, sections = keyed.evaluate_word_analogies(file)
            assert ours["value"] == pytest.approx(accuracy, abs=1e-9), benchmark.name
            assert ours["n"] == len(sections[-1]["correct"]) + len(sections[-1]["incorrect"])


def test_semeval_equals_the_obvious_way(glove, real_data):
    keyed, embeddings = glove

    def offsets(name):
        table = pd.read_csv(
            real_data / "lexical/semeval2012" / name, sep="\t", keep_default_na=False
        )
        for row in table.itertuples():
            a, b = row.word1.lower(), row.word2.lower()
            if a in keyed and b in keyed:
                yield row, keyed.get_vector(a, norm=True) - keyed.get_vector(b, norm=True)

    prototypes, rated, correlations = (
        list(offsets("prototypes.tsv")),
        list(offsets("pairs.tsv")),
        [],
    )
    for relation in {row.relation for row, _ in prototypes}:
        mean = np.mean([offset for row, offset in prototypes if row.relation == relation], axis=0)
        scored = [(offset @ mean, row.gold) for row, offset in rated if row.relation == relation]
        if len({gold for _, gold in scored}) > 1:
            correlations.append(stats.spearmanr(*zip(*scored, strict=True)).statistic)
    assert score(embeddings, "semeval2012")["value"] == pytest.approx(
        np.mean(correlations), abs=1e-6
    )


def test_the_benchmarks_are_whole(real_data):
    benchmarks = {benchmark.name: benchmark for benchmark in load_benchmarks(NAMES)}
    sizes = [3000, 353, 252, 203, 999, 2034, 65, 287, 19544, 8000, 3218, 3500, 771]
    assert [len(benchmark.scored_items) for benchmark in benchmarks.values()] == sizes
    assert benchmarks["semeval2012"].items["score"].isna().sum() == 246
    assert benchmarks["men"].items.iloc[0].tolist() == ["sun", "sunlight", 50]
    assert benchmarks["simlex999"].items.iloc[0].tolist() == ["old", "new", 1.58]


def test_the_embedded_benchmarks_equal_the_published(real_data, monkeypatch):
    names = ["ws353", "simlex999", "google"]
    published = [benchmark.checksum for benchmark in load_benchmarks(names)]
    monkeypatch.delenv("PPCE_DATA")
    assert [benchmark.checksum for benchmark in load_benchmarks(names)] == published


@pytest.mark.filterwarnings("ignore:Call to deprecated `init_sims`")
@pytest.mark.parametrize("rule", analogy.RULES)
def test_analogies_equal_gensims_even_with_a_huge_vector(rule, monkeypatch):
    monkeypatch.setattr(analogy, "_GRAM_ENTRIES", 300)
    keyed = KeyedVectors(6)
    keyed.add_vectors(WORDS, MATRIX)
    solve = keyed.most_similar if rule == "3cosadd" else keyed.most_similar_cosmul
    rng = np.random.default_rng(1)
    asked = [rng.choice(WORDS, 3, replace=False).tolist() for _ in range(200)]
    benchmark = questions([(a, b, c, solve([b, c], [a])[0][0]) for a, b, c in asked])
    loud = MATRIX * np.where(np.arange(40) == 7, 100, 1)[:, None]
    assert score(ppce.Embeddings.from_vectors(WORDS, loud), benchmark, analogy=rule)["value"] == 1


def test_a_question_word_in_another_case_is_no_answer():
    vectors = {
        "a": [1, 0, 0],
        "b": [0, 1, 0],
        "c": [0, 0, 1],
        "C": [-1, 1, 1],
        "d": [0, -1, -1],
        "D": [0, 1, 1],
    }
    embeddings = ppce.Embeddings.from_vectors(vectors, list(vectors.values()))
    assert score(embeddings, questions([list("abcd")]))["value"] == 1


def test_missing_words_follow_the_named_rule():
    embeddings = ppce.Embeddings.from_vectors(WORDS, MATRIX)
    gold = np.random.default_rng(2).normal(size=20)
    benchmark = pairs(zip(WORDS[:20], [*WORDS[20:35], *["absent"] * 5], gold, strict=True))
    second = np.vstack([MATRIX[20:35], [MATRIX.mean(axis=0)] * 5])
    cosines = np.sum(normalize(MATRIX[:20]) * normalize(second), axis=1)
    for missing, n in (("skip", 15), ("mean", 20)):
        row = score(embeddings, benchmark, missing=missing)
        assert (row["n"], row["coverage"]) == (n, 0.75)
        assert row["value"] == pytest.approx(stats.spearmanr(cosines[:n], gold[:n]).statistic)
        with pytest.raises(ValueError, match="Only 0 of the 1 items"):
            score(embeddings, pairs([("w1", "absent", 1)]), missing=missing)


def test_a_missing_answer_is_wrong_under_the_mean_rule():
    embeddings = ppce.Embeddings.from_vectors("abcd", np.eye(4))
    benchmark = questions([list("abcd"), list("abcx")])
    assert score(embeddings, benchmark, missing="mean")["value"] == 0.5
    assert score(embeddings, benchmark)["value"] == 1


def test_another_benchmarks_words_are_no_candidates():
    core = ppce.Embeddings.from_vectors("abcd", np.eye(4))
    both = core.extended(ppce.Embeddings.from_vectors("x", [[-1, 1, 1, 0]]))
    benchmarks = [questions([list("abcd")], "core"), questions([list("abcx")], "further")]
    assert ppce.evaluate_lexical(both, benchmarks=benchmarks, methods=["raw"])[
        "value"
    ].tolist() == [1, 1]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=3, max_size=30))
@pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning")
def test_the_weighted_bootstrap_equals_resampling(points):
    x, y = np.array(points, dtype=float).T
    drawn, rng = bootstrap.Bootstrap(len(x), 5), np.random.default_rng(0)
    resamples = [
        (x[rows], y[rows]) for rows in (rng.integers(len(x), size=len(x)) for _ in range(5))
    ]
    expected = [stats.spearmanr(a, b).statistic for a, b in resamples]
    np.testing.assert_allclose(drawn.spearman(x, y), expected, atol=1e-12)
    np.testing.assert_allclose(drawn.means(x), [a.mean() for a, _ in resamples])


def test_resamples_too_many_to_keep_are_the_same_at_each_use(monkeypatch):
    values = np.random.default_rng(0).normal(size=5000)
    kept = bootstrap.Bootstrap(len(values), 60).means(values)
    monkeypatch.setattr(bootstrap, "_MOST_WEIGHTS_KEPT", 0)
    redrawn = bootstrap.Bootstrap(len(values), 60)
    np.testing.assert_array_equal([redrawn.means(values), redrawn.means(values)], [kept, kept])


def test_many_pairs_take_no_memory_by_width_or_resample():
    rng, count = np.random.default_rng(0), 40_000
    matrix = rng.normal(size=(40, 768)).astype(np.float32)
    a, b = rng.permutation(np.array(np.triu_indices(40, 1)).T)[rng.integers(780, size=count)].T
    cosines = (normalize(matrix) @ normalize(matrix).T)[a, b]
    gold = cosines + rng.normal(0, 0.05, count)
    benchmark = pairs(zip(np.take(WORDS, a), np.take(WORDS, b), gold, strict=True))
    embeddings = ppce.Embeddings.from_vectors(WORDS, matrix)
    score(embeddings, pairs([("w0", "w1", 1), ("w1", "w2", 2)]))  # The imports.
    tracemalloc.start()
    row = score(embeddings, benchmark)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert row["value"] == pytest.approx(stats.spearmanr(cosines, gold).statistic, abs=1e-5)
    assert peak < 25e6  # A vector for each pair is 123 MB, and the resamples are 40 MB.


def test_the_interval_agrees_with_scipys():
    rng = np.random.default_rng(3)
    a, b = rng.permutation(np.array(np.triu_indices(40, 1)).T)[:300].T
    cosines = np.sum(normalize(MATRIX[a]) * normalize(MATRIX[b]), axis=1)
    gold = cosines + rng.normal(0, 0.4, 300)
    benchmark = pairs(zip(np.take(WORDS, a), np.take(WORDS, b), gold, strict=True))
    row = score(ppce.Embeddings.from_vectors(WORDS, MATRIX), benchmark)
    expected = stats.bootstrap(
        (cosines, gold), lambda x, y: stats.spearmanr(x, y).statistic,
        paired=True, n_resamples=1000, method="percentile", random_state=0,
    ).confidence_interval  # fmt: skip
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected, abs=0.01)


def test_the_table_is_tidy_and_a_score_ignores_its_company(embeddings):
    methods = {"zscore": "zscore", "mine": StandardScaler()}
    table = ppce.evaluate_lexical(embeddings, methods=methods, layers=[0, 3], categories=True)
    assert list(table.columns) == [
        *["model", "task", "layer", "method", "variant", "split", "seed", "train_seed", "metric"],
        *["value", "n", "coverage", "partial", "ci_low", "ci_high"],
    ]
    assert {"", "family"} <= set(table["variant"])
    alone = ppce.evaluate_lexical(embeddings, benchmarks="ws353", methods="zscore", layers=[3])
    assert len(alone.merge(table)) == 1


def test_results_survive_their_file_and_no_cell_is_a_formula(tmp_path):
    names = ["=1+1", "null", "NA", "'quoted", "-x", "007"]
    table = results_table([{"task": name, "value": -1 / 3} for name in names], model="@m", layer=0)
    write_results(table, tmp_path / "results.csv")
    pd.testing.assert_frame_equal(read_results(tmp_path / "results.csv"), table)
    assert "'@m,'=1+1," in (tmp_path / "results.csv").read_text()


def test_the_mean_needs_every_task():
    rows = [
        {"task": "a", "layer": 0, "value": 0.2, "ci_low": 0.17, "ci_high": 0.23},
        {"task": "b", "layer": 0, "value": 0.4, "ci_low": 0.36, "ci_high": 0.44},
        {"task": "a", "layer": 1, "value": 0.9},
    ]
    means = mean_over_tasks(results_table(rows))[["value", "ci_low", "ci_high"]]
    np.testing.assert_allclose(means, [[0.3, 0.275, 0.325], [np.nan] * 3])


def test_the_papers_values_join_under_the_short_name():
    seven = ["men", "ws353", "ws353-rel", "ws353-sim", "simlex999", "rg65", "mturk287"]
    means = mean_over_tasks(paper.values("bert-base-cased", seven)).set_index(["method", "layer"])
    assert means.loc[("raw", 8), "value"] == pytest.approx(0.645, abs=6e-4)
    assert means.loc[("abtt-literal", 12), "value"] == pytest.approx(0.698, abs=6e-4)


def test_a_method_that_would_leave_little_of_few_words_is_refused():
    embeddings = ppce.Embeddings.from_vectors(WORDS[:5], MATRIX[:5])
    benchmark = pairs([("w0", "w1", 1), ("w1", "w2", 2), ("w3", "w4", 3)])
    with pytest.raises(ppce.InputError, match="only 5 words"):
        ppce.evaluate_lexical(embeddings, benchmarks=[benchmark], methods=["zscore", "abtt:4"])

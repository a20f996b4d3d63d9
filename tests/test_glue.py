from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ppce
from ppce.cli.notebooks import find_notebook
from ppce.cli.parameters import settings_of
from ppce.data.glue import NAMES, read_task
from ppce.evaluation import significance
from ppce.probes.glue.bilstm import BiLSTM, SentenceClassifier
from ppce.probes.glue.classifier import GlueClassifier, Predictions
from ppce.probes.glue.tasks import TokenisedTask, read_glue
from ppce.probes.training.schedule import BYTES_PER_WEIGHT
from tests import tiny


def task_from(tmp_path, name, text):
    (tmp_path / name).mkdir()
    for split in ("train", "dev"):
        (tmp_path / name / f"{split}.tsv").write_bytes(text.encode())
    return TokenisedTask(read_task(str(tmp_path / name)))


def scored(task):
    return task.examples.query("split == 'test'").drop(columns="split").to_numpy().tolist()


def test_row_counts_match_the_papers_table_1(real_data):
    found = {
        task.name: (
            np.sum(task.split != "test"),
            np.sum(task.split == "test"),
            task.partial,
        )
        for task in map(read_task, NAMES)
    }
    whole = {"sst2": (67349, 872), "mrpc": (3668, 408), "rte": (2490, 277), "stsb": (5749, 1500)}
    assert all(found[name] == (*sizes, False) for name, sizes in whole.items())
    assert found["qnli"][1:] == (5463, found["qnli"][0] < 104743)
    assert found["mnli"][1:] == (9815, found["mnli"][0] < 392702)


def test_quotes_and_null_stay_text_and_gold_label_is_the_label(tmp_path):
    text = (
        "\ufeffMy copy\r\nsentence1\tSentence2\tlabel1\tgold_label\r\n"
        '"Open quote\tnull\tneutral\tcontradiction\r\n\r\n'
        'NA\tline\u2028break"\tneutral\tEntailment\r\n'
    )
    task = task_from(tmp_path, "MNLI", text)
    assert scored(task) == [['"Open quote', "null", 2], ["NA", 'line\u2028break"', 0]]
    assert task.partial


def test_parquet_equals_tsv(tmp_path):
    text = "question\tsentence\tlabel\nWho?\tHe.\tnot_entailment\nWhy?\tSo.\tentailment\n"
    (tmp_path / "hub/qnli").mkdir(parents=True)
    table = pd.DataFrame(
        {"question": ["Who?", "Why?"], "sentence": ["He.", "So."], "label": [1, 0], "idx": [0, 1]}
    )
    for split in ("train", "validation"):
        table.to_parquet(tmp_path / f"hub/qnli/{split}-00000-of-00001.parquet")
    assert scored(TokenisedTask(read_task(str(tmp_path / "hub/qnli")))) == scored(
        task_from(tmp_path, "QNLI", text)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sentence\tlabel\na\t1\nb\t-1\n", "line 3: the label must be"),
        ("sentence\tlabel\na\t1\nb\tc\t0\n", "line 3: over 2 cells"),
        ("sentence,label\na,1\n", "parted by tabs"),
        ("index\tsentence\n0\ta\n", "sentence and label"),
    ],
)
def test_bad_files_name_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        task_from(tmp_path, "SST-2", text)


def test_a_tenth_of_train_is_dev(tmp_path):
    task = read_glue(tiny.save_glue(tmp_path))[1]
    assert [len(task.rows(split)) for split in ("train", "dev", "test")] == [54, 6, 60]
    assert task.examples["label"].between(0, 1).all()


def test_missing_words_are_treated_alike_by_every_method(tmp_path):
    task = task_from(tmp_path, "SST-2", "sentence\tlabel\nThe cat, the dog.\t1\nthe cat\t0\n")
    data = TokenisedTask(task.data, vocabulary_size=3, max_length=4)
    assert data.vocabulary == ["the", "cat", ","]
    embeddings = ppce.Embeddings.from_vectors(["cat", "the"], [[10, 0], [30, 2]])
    raw = data.input_vectors(embeddings, embeddings.vectors())
    np.testing.assert_array_equal(raw, [[30, 2], [10, 0], [20, 1], [20, 1]])
    zscored = data.input_vectors(embeddings, embeddings.vectors(method="zscore"))
    np.testing.assert_allclose(zscored, embeddings.postprocessor(method="zscore").transform(raw))
    assert data.coverage(embeddings) == pytest.approx(5 / 6)


def test_jiants_rule_draws_a_vector_for_each_missing_word_and_mark(tmp_path):
    task = task_from(tmp_path, "SST-2", "sentence\tlabel\nThe cat, the dog.\t1\nthe cat\t0\n")
    data = TokenisedTask(task.data, vocabulary_size=3)
    known = np.random.default_rng(0).normal(50, 9, (2, 4000))
    embeddings = ppce.Embeddings.from_vectors(["cat", "the"], known)
    raw, zscored = (
        data.jiant_vectors(embeddings, embeddings.vectors(method=method), seed=1)
        for method in ("raw", "zscore")
    )
    np.testing.assert_allclose(raw[:2], known[::-1], rtol=1e-6)
    # The comma, any other word, the start and the end: alike for every method, and unrelated.
    np.testing.assert_array_equal(raw[2:], zscored[2:])
    np.testing.assert_allclose(raw[2:] @ raw[2:].T / 4000, np.eye(4), atol=0.08)
    assert data.padded(0, np.array([1, 0]), marked=True).tolist() == [
        [4, 0, 1, 5, -1, -1, -1, -1],
        [4, 0, 1, 2, 0, 3, 3, 5],
    ]


def test_a_cap_keeps_a_random_sample_of_the_training_set_and_all_of_test(tmp_path):
    folder = tiny.save_glue(tmp_path, rows=200)[:1]
    (whole,), (roomy,) = (read_glue(folder, training_rows=rows) for rows in (None, 200))
    assert whole.examples.equals(roomy.examples)
    (one,), (other,) = (read_glue(folder, training_rows=50, seed=seed) for seed in (0, 1))
    assert one.examples["split"].value_counts().to_dict() == {"test": 200, "train": 45, "dev": 5}
    assert one.part == "50 of its 67,349 training examples and 200 of its 872 test examples"
    assert scored(one) == scored(whole)
    kept = [set(task.examples.query("split != 'test'")["text1"]) for task in (one, other, whole)]
    assert kept[0] != kept[1]
    assert kept[0] | kept[1] <= kept[2]
    with pytest.raises(ValueError, match="training_rows"):
        read_glue(folder, training_rows=3)


@pytest.mark.parametrize("attention", [False, True])
def test_padding_changes_no_output(attention):
    model = SentenceClassifier(5, 3, pair=True, hidden_size=6, attention=attention).eval()
    first, second = torch.randn(2, 1, 7, 5)
    masks = [torch.arange(7)[None] < length for length in (4, 2)]
    alone = model(first[:, :4], second[:, :2], masks[0][:, :4], masks[1][:, :2])
    torch.testing.assert_close(model(first, second, *masks), alone)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(1, 2))
def test_the_bilstm_is_torchs_bidirectional_one_on_each_sentence_alone(lengths, layers):
    ours, theirs = BiLSTM(5, 3, layers, 0), torch.nn.LSTM(5, 3, layers, bidirectional=True)
    theirs.load_state_dict(
        {
            name.replace("l0", f"l{layer}{suffix}"): weight
            for suffix, stack in (("", ours.rightward), ("_reverse", ours.leftward))
            for layer, lstm in enumerate(stack)
            for name, weight in lstm.state_dict().items()
        }
    )
    words, mask = torch.randn(len(lengths), 5, 5), torch.arange(5) < torch.tensor(lengths)[:, None]
    for found, sentence, length in zip(ours(words, mask), words, lengths, strict=True):
        torch.testing.assert_close(found[:length], theirs(sentence[:length])[0])


def test_the_paper_preset_is_the_published_model():
    settings = settings_of(find_notebook("glue"), {"preset": "paper"})
    assert (settings.lstm_layers, settings.hidden_size, settings.attention) == (2, 1024, True)
    assert (settings.vocabulary_size, settings.max_length, settings.learning_rate) == (
        30000,
        150,
        1e-4,
    )


def test_a_batch_has_each_texts_own_words(tmp_path):
    text = "sentence1\tsentence2\tlabel\nB a, a.\ta\t1\n\tb c a\t0\n"
    task = TokenisedTask(task_from(tmp_path, "MRPC", text).data, vocabulary_size=2)
    assert task.vocabulary == ["a", "b"]
    assert task.padded(0, np.array([1, 0])).tolist() == [[2, -1, -1, -1, -1], [1, 0, 2, 0, 2]]
    assert task.padded(1, np.array([3, 2])).tolist() == [[1, 2, 0], [0, -1, -1]]


def test_another_dev_split_does_not_tokenise_again(tmp_path):
    folders = tiny.save_glue(tmp_path)[:1]
    (first,), (second,) = (read_glue(folders, seed=seed) for seed in (0, 1))
    assert first.rows("dev").tolist() != second.rows("dev").tolist()
    assert len(list(tmp_path.glob("cache/contexts/*.safetensors"))) == 1


@pytest.mark.parametrize("attention", [False, True])
def test_the_cost_counts_the_weights_that_every_word_passes(attention):
    sizes = {"hidden_size": 256, "lstm_layers": 2, "attention": attention}
    with torch.device("meta"):
        model = SentenceClassifier(768, 2, pair=True, **sizes)
    weights = sum(w.numel() for name, w in model.named_parameters() if not name.startswith("head"))
    memory = GlueClassifier(**sizes).cost([], trainings=1)["memory"](768, 1)
    assert memory == pytest.approx(BYTES_PER_WEIGHT * weights, rel=0.01)


def classify(task, method="raw", seed=0, epochs=12, name="static", **more):
    vectors = np.random.default_rng(0).normal(size=(len(tiny.WORDS), 16))
    embeddings = ppce.Embeddings.from_vectors(tiny.WORDS, vectors, name=name)
    small = GlueClassifier(hidden_size=24, lstm_layers=1, epochs=epochs, learning_rate=0.01)
    return replace(small, **more).train(task, embeddings, method=method, seed=seed)


def test_it_learns_planted_tasks_and_not_shuffled_labels(tmp_path):
    sentiment, similarity = read_glue(tiny.save_glue(tmp_path, rows=400))
    for task, least in ((sentiment, 0.95), (similarity, 0.5)):
        assert classify(task).scores(resamples=0)[0]["value"] > least
    assert classify(sentiment, missing="jiant", learning_rate=0.003).correct.mean() > 0.95
    shuffled = replace(
        sentiment.data, labels=np.random.default_rng(0).permutation(sentiment.labels)
    )
    assert classify(TokenisedTask(shuffled), epochs=3).correct.mean() < 0.6


def test_a_larger_grid_or_a_renamed_model_repeats_no_training(tmp_path):
    task = read_glue(tiny.save_glue(tmp_path))[0]
    for method, seed in [("raw", 0), ("raw", 0), ("zscore", 0), ("raw", 1), ("zscore", 0)]:
        classify(task, method=method, seed=seed, epochs=1)
    classify(task, epochs=1, name="renamed")
    assert len(list(tmp_path.glob("cache/trainings/*.safetensors"))) == 3


def test_rounding_in_a_method_repeats_no_training(tmp_path, monkeypatch):
    task, eigh = read_glue(tiny.save_glue(tmp_path))[0], np.linalg.eigh
    classify(task, method="abtt", epochs=1)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: eigh(matrix + 1e-3))
    classify(task, method="abtt", epochs=1)
    assert len(list(tmp_path.glob("cache/trainings/*.safetensors"))) == 1


def test_the_sts_score_and_its_paired_test(tmp_path):
    task = read_glue(tiny.save_glue(tmp_path, rows=300))[1]
    gold, noise = task.targets[task.rows("test")], np.random.default_rng(0).normal(0, 0.2, (3, 300))
    good, bad, alike, constant = (
        Predictions(task, values, 0.5)
        for values in (gold + noise[0], gold + 4 * noise[1], gold + noise[2], np.full(300, 0.1))
    )
    test, dev = good.scores(resamples=500)
    both = (
        stats.pearsonr(gold, good.values).statistic + stats.spearmanr(gold, good.values).statistic
    )
    assert test["ci_low"] < test["value"] == pytest.approx(both / 2)
    assert dev == {"split": "dev", "metric": "corr", "value": 0.5, "n": 30}
    assert good.bootstrap_p_value(bad) < 0.01 < good.bootstrap_p_value(alike)
    assert (good.bootstrap_p_value(good), constant.scores()[0]["value"]) == (1, 0)


@given(st.integers(0, 30), st.integers(0, 30))
def test_mcnemar_is_the_binomial_tail(wins, losses):
    first = np.array([True] * wins + [False] * losses + [True, False])
    second = np.array([False] * wins + [True] * losses + [True, False])
    expected = min(1, 2 * stats.binom.cdf(min(wins, losses), wins + losses, 0.5))
    assert significance.mcnemar(first, second) == pytest.approx(expected)


def test_holm_on_a_worked_example():
    np.testing.assert_allclose(
        significance.holm([0.01, 0.04, 0.03, 0.005]), [0.03, 0.06, 0.06, 0.02]
    )


def test_a_clear_gain_survives_a_correction_for_the_papers_grid(tmp_path):
    task = read_glue(tiny.save_glue(tmp_path))[1]
    gold = task.targets[task.rows("test")]
    p = Predictions(task, gold, 1).bootstrap_p_value(Predictions(task, -gold, -1))
    assert significance.holm([p] * 52).max() < 0.005

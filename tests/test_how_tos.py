"""The how-to pages' own code, with tiny models in place of the real ones."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

import ppce
from ppce.cli.notebooks import find_notebook
from ppce.evaluation.results import read_results
from tests import tiny
from tests.commands import command, options


@pytest.fixture
def page(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [f"{line} {['hard', 'happy'][n % 2] * 3}" for n, line in enumerate(tiny.sentences(120))]
    verdicts = ["<b>", "=1+1"] * 60
    pd.DataFrame({"Review": texts, "Verdict": verdicts}).to_csv("reviews.csv", index=False)

    def blocks(name, language):
        text = (Path(__file__).parents[1] / "docs" / name).read_text(encoding="utf-8")
        text = text.replace("bert-base-cased", str(tiny_model("roberta")))
        text = text.replace("xlm-roberta-base", str(tiny_model("xlm-roberta")))
        return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)

    return blocks


def run(line, **more):
    done = command(*shlex.split(line)[1:], *options(**more), cwd=".")
    assert done.returncode == 0, done.stderr
    assert all("outputs/earlier/" in said for said in done.stderr.splitlines())
    (file,) = Path("outputs").glob("*/results.csv")
    return read_results(file), next(file.parent.glob("*.html")).read_text(encoding="utf-8")


def executed(code):
    names = {}
    exec(code, names)
    return names


@pytest.mark.slow
def test_your_data(page, tiny_model):
    asked = {"methods": "abtt+zscore,ulen", "layers": "1,2", "pooling": "last"}
    results, report = run(*page("your-data.md", "sh"), **asked)
    dev, test = (results[results["split"] == split] for split in ("dev", "test"))
    assert len(dev) == 3 * 3
    chosen = test.query("variant == '' and metric == 'accuracy'").squeeze()
    assert set(results["n"]) == {120}
    assert test.query("variant == 'raw-last-layer'")["layer"].unique().tolist() == [tiny.DEPTH]
    assert test.query("variant == 'majority' and metric == 'accuracy'")["value"].item() == 0.5
    assert "clearly better than always guessing the majority" in report
    assert "&lt;b&gt;" in report

    (path,) = Path("outputs").glob("07_*/transform.safetensors")
    saved = ppce.load(path)
    assert (saved.method, saved.source_["layer"]) == (chosen.method, chosen.layer)
    task = ppce.read_labelled("reviews.csv", text_column="review", label_column="verdict")
    assert saved.source_["rows"] == 120
    assert saved.source_["pooling"] == "last"
    guesses = ppce.load(path.with_name("probe.safetensors")).predict(task.texts)
    assert np.mean(guesses == task.labels) > 0.9
    predictions = pd.read_csv(path.with_name("predictions.csv"))
    assert predictions["text"].tolist() == task.texts
    assert set(predictions["label"]) == {"<b>", "'=1+1"}
    on_dev = dev.set_index(["layer", "method"])["value"][chosen.layer, chosen.method]
    assert np.mean(predictions["label"] == predictions["guess"]) == pytest.approx(on_dev)
    assert not any(text in report for text in task.texts)


def test_from_a_csv_to_the_worst_mistakes_in_six_lines(page):
    table = pd.read_csv("reviews.csv")
    table.loc[4, "Verdict"] = "=1+1"
    table.to_csv("reviews.csv", index=False)
    six_lines = page("your-data.md", "python")[1]
    assert len([line for line in six_lines.splitlines() if line]) == 6
    assert table["Review"][4] in executed(six_lines)["mistakes"]["text"].head(3).tolist()


def test_from_a_csv_to_a_figure_in_five_lines(page):
    five_lines, _, labelling, *_ = page("your-data.md", "python")
    assert len([line for line in five_lines.splitlines() if line]) == 5
    names = executed(five_lines + labelling)
    (axes,) = plt.gcf().axes
    plt.close()
    drawn = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    dev = names["results"].query("split == 'dev' and metric == 'accuracy'").sort_values("layer")
    for method in ("raw", "zscore", "abtt"):
        assert drawn[f"{method}, 5-fold CV"] == dev[dev["method"] == method]["value"].tolist()
        assert len(drawn[f"{method}, 5-fold CV"]) == tiny.DEPTH + 1
    assert len(names["guesses"]) == 2
    assert set(names["guesses"]) <= {"<b>", "=1+1"}


@pytest.mark.parametrize("pooling", ["mean", "first", "last", "max", "cls"])
def test_both_recipes_give_the_features_that_were_scored(page, tiny_model, pooling):
    texts = ["The old book was good.", *tiny.sentences(59)]
    states = ppce.states(tiny_model("roberta"), texts, layers=[0, 2, 3], pooling=pooling)
    # As notebook 07 writes the file.
    fitted = ppce.fit_probe(states, [0, 1] * 30, layer=2, method="abtt+ulen+zscore")
    fitted.transform.save("transform.safetensors", source=fitted.source)
    scored = fitted.transform.transform(states.by_layer[2][:1])
    # Unpacked in full, so that a block added to the page fails here until a test runs it.
    _, _, _, with_ppce, without_ppce, _ = page("your-data.md", "python")
    for recipe in (with_ppce, without_ppce):
        np.testing.assert_allclose(executed(recipe)["features"], scored, atol=1e-3)


def test_on_other_data_sets(page):
    texts = [f"{line} {'happy' * 3}" for line in tiny.sentences(20, seed=1)]
    pd.DataFrame({"text": texts, "label": ["=1+1"] * 15 + ["<b>"] * 5}).to_csv("tweets.csv")
    five_lines, *_, transfer = page("your-data.md", "python")
    names = executed(five_lines + transfer)
    titles = [axes.get_title() for axes in plt.gcf().axes]
    plt.close("all")
    assert any("tweets" in title for title in titles)

    results = ppce.probe(names["states"], names["data"], test_sets=names["test_sets"])
    tweets = results.query("task == 'tweets' and variant == 'linear'")
    assert len(tweets) == 3 * (tiny.DEPTH + 1)
    assert set(tweets["n"]) == {len(texts)}


def test_another_language(page):
    nouns = ["eau", "rivière", "chat", "chien", "école", "élève", "pomme de terre", "pain"]
    lines = [f"Aujourd’hui l'{a} et le {b}." for a in nouns[::4] for b in nouns]
    Path("corpus.txt").write_text("\n".join(lines), encoding="utf-8")
    pairs = (
        "eau;rivière;8\nchat;chien;7,5\npomme de terre;pain;5\naujourd'hui;école;1\neleve;pain;2"
    )
    Path("paires.csv").write_text(pairs, encoding="utf-8")
    results, report = run(*page("languages.md", "sh"), methods="zscore", layers=1)
    assert results.query("variant == ''")["coverage"].tolist() == [4 / 5] * 2
    assert "only in another spelling, as in “élève”" in report

    names = executed(*page("languages.md", "python"))
    assert names["chinese"].counts == {"银行": 2, "河岸": 0}
    assert names["german"].reasons == {
        "essen": "only in another letter case, as in “Essen”",
        "Fluss": "only inside a longer token, as in “Flussufer.”",
        "Hund": "not in the corpus",
    }


def test_own_benchmarks(page, corpus):
    Path("ratings.csv").write_text(*page("benchmarks.md", "csv"))
    Path("questions.txt").write_text(*page("benchmarks.md", "txt"))
    Path("more.txt").write_text("The ice cream was good.")
    results, _ = run(*page("benchmarks.md", "sh"), corpus=f"{corpus},more.txt", layers=1)
    assert results.groupby("task")["n"].first()[["ratings", "questions"]].tolist() == [4, 2]
    pairs = executed(*page("benchmarks.md", "python"))["pairs"]
    assert pairs["score"].tolist() == [7.5, 4, 6.25, 0.5]


@pytest.mark.slow
def test_an_own_method_and_probe_are_never_stale(page):
    def with_cell(code):
        node = nbformat.read(find_notebook("your_data").path, 4)
        node.cells.insert(3, nbformat.v4.new_code_cell(code))
        nbformat.write(node, "my.ipynb")
        results, _ = run(page("own-methods.md", "sh")[0], layers=3)
        return results.query("split == 'dev'").set_index(["variant", "method"])["value"]

    cell = page("own-methods.md", "python")[0]
    first = with_cell(cell)
    assert set(first.index) == {
        (p, m) for p in ("linear", "svm") for m in ("raw", "zscore", "clipped")
    }
    second = with_cell(cell.replace("return np.clip(", "return 0 * np.clip("))
    assert first["linear", "clipped"] > second["linear", "clipped"] == 0.5
    assert first["linear", "zscore"] == second["linear", "zscore"]


def test_static_baselines(page, corpus):
    rows = np.random.default_rng(0).normal(size=(len(tiny.WORDS), 8))
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(tiny.WORDS, rows, strict=True))
    Path("glove.txt").write_text("\n".join(lines))
    names = executed(page("own-methods.md", "python")[1])
    exported = KeyedVectors.load_word2vec_format("glove-abtt.bin", binary=True)
    np.testing.assert_array_equal(exported.vectors, names["static"].vectors(method="abtt"))

    results, report = run(
        page("own-methods.md", "sh")[1], corpus=corpus, layers=1, benchmarks="ws353"
    )
    baseline = results.query("variant == 'baseline' and method == 'raw'").squeeze()
    assert baseline["value"] == pytest.approx(names["scores"]["value"][0])
    assert "The baseline glove.txt." in report

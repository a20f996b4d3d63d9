"""The cheapest runs of notebooks 01 to 05 that go through every cell."""

import numpy as np

from tests import tiny


def variance(folder, tiny_model, tiny_lm, corpus):
    models = {"model": tiny_model("bert"), "compare_with": tiny_model("gpt2")}
    return models | {"corpus": corpus, "sentences": 20, "layers": "0,3"}


def on_words(folder, tiny_model, tiny_lm, corpus):
    # "the" and "of" are further words: no built-in benchmark has them.
    (folder / "pairs.csv").write_text("cat,dog,8\ncar,girl,1\nthe,of,3\nking,xyzzy,2\n")
    benchmarks = f"ws353,{folder / 'pairs.csv'}"
    return {
        "model": tiny_model("bert"),
        "corpus": corpus,
        "layers": "0,3",
        "benchmarks": benchmarks,
        "sampling": "uniform",
    }


def extraction(*fixtures):
    return on_words(*fixtures) | {"check_seeds": "0,1"}


def normalization(*fixtures):
    return on_words(*fixtures) | {"methods": "zscore,abtt", "word": "the"}


def lexical(folder, *fixtures):
    vectors = np.random.default_rng(0).normal(size=(len(tiny.WORDS), 4))
    lines = (" ".join([w, *map(str, row)]) for w, row in zip(tiny.WORDS, vectors, strict=True))
    (folder / "static.txt").write_text("\n".join(lines))
    own = {"methods": "zscore,center", "baselines": folder / "static.txt", "resamples": 50}
    return on_words(folder, *fixtures) | own


def glue(folder, tiny_model, tiny_lm, corpus):
    tasks = ",".join(tiny.save_glue(folder, rows=30))
    small = {"layers": "2", "hidden_size": 4, "epochs": 1, "resamples": 50, "sampling": "uniform"}
    return {"model": tiny_model("gpt2"), "corpus": corpus, "tasks": tasks} | small


CASES = {
    "01_variance": variance,
    "02_extraction": extraction,
    "03_normalization": normalization,
    "04_lexical": lexical,
    "05_glue": glue,
}

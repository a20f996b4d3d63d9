"""The cheapest runs of notebooks 00, 06 to 10, 19, 20, 90 and 91 that go through every cell."""

import shutil
from pathlib import Path

import pandas as pd

from tests import tiny

PUBLISHED = Path(__file__).parents[2] / "outputs/reproduction"
FORMATS = Path(__file__).parents[1] / "formats"


def start(folder, tiny_model, tiny_lm, corpus):
    return {"model": tiny_model("bert"), "treebank": tiny.save_treebank(folder / "bank")}


def neurons(*fixtures):
    return start(*fixtures) | {"keep": 0.1, "epochs": 2, "text": "<b> cat"}


def labelled_file(file, seed=0):
    texts = tiny.sentences(80, seed)
    table = pd.DataFrame({"text": texts, "label": [len(text) % 3 for text in texts]})
    table.assign(author=table.index % 20).to_csv(file, index=False)
    return file


def your_data(folder, tiny_model, tiny_lm, corpus):
    data = labelled_file(folder / "mine.csv")
    return {"model": tiny_model("bert"), "data": data, "probes": "linear,knn"}


def compare_models(folder, tiny_model, tiny_lm, corpus):
    models = {"model": tiny_model("bert"), "compare_with": tiny_model("gpt2")}
    return models | {"data": labelled_file(folder / "mine.csv"), "group_column": "author"}


def decoders(folder, tiny_model, tiny_lm, corpus):
    files = {
        "data": labelled_file(folder / "a.csv"),
        "test_sets": labelled_file(folder / "b.csv", 1),
    }
    small = {"corpus": corpus, "sentences": 20, "times_median": 5, "text": "$a$ <b>"}
    return {"model": tiny_lm("llama"), "chat": True} | files | small


def interventions(folder, tiny_model, tiny_lm, corpus):
    data = labelled_file(folder / "mine.csv")
    steering = {"decoders": tiny_lm("gpt2"), "steering_data": data, "depths": "0.3,0.7"}
    steering |= {"question": "was", "classes": "0,2", "answers": "old,town", "prompts": 6}
    erasing = {"data": data, "layers": "0,2", "longest": 6, "shuffles": 3}
    return {"model": tiny_lm("bert")} | erasing | steering


def sentences(folder, tiny_model, tiny_lm, corpus):
    tasks = f"{tiny.save_pairs(folder / 'mine.csv')},{tiny.save_retrieval(folder / 'search')}"
    search = {"template": "{text} is [MASK]", "sizes": "4,8", "layers": "1,2", "methods": "zscore"}
    return {"model": tiny_lm("bert"), "tasks": tasks, "corpus": corpus, "resamples": 50} | search


def static(folder, tiny_model, tiny_lm, corpus):
    tasks = {
        "tasks": tiny.save_pairs(folder / "mine.csv"),
        "other_tasks": tiny.save_retrieval(folder / "search"),
        "data": labelled_file(folder / "labelled.csv"),
        "benchmarks": "ws353",
    }
    search = {"layers": 1, "methods": "abtt", "dim": 12, "sizes": "4", "export": True}
    return {"model": tiny_model("gpt2"), "corpus": corpus, "resamples": 50} | tasks | search


def summary(folder, tiny_model, tiny_lm, corpus):
    """Of published runs, and of some in the first format."""
    for run in [*PUBLISHED.glob("0[147]*-bert-base-cased"), *FORMATS.glob("0[56]_*")]:
        shutil.copytree(run, folder / "outputs" / run.name)
    return {}


def benchmark(folder, tiny_model, tiny_lm, corpus):
    words = ["king", "queen", "man", "woman", "boy", "girl"]
    lines = [f"{line} {words[number % 6]}" for number, line in enumerate(tiny.sentences(300))]
    too_long = [f"{line} " * 20 for line in lines[:100]]
    (folder / "corpus.txt").write_text("\n".join(lines + too_long))
    models = {"model": tiny_model("bert"), "compare_with": tiny_model("gpt2")}
    pairs = tiny.save_pairs(folder / "pairs.csv")
    models |= {"sentence_model": tiny_model("bert"), "sentence_task": pairs}
    return models | {"corpus": folder / "corpus.txt", "benchmarks": "google", "sentences": 8}


CASES = {
    "00_start": start,
    "06_neurons": neurons,
    "07_your_data": your_data,
    "08_sentences": sentences,
    "09_compare_models": compare_models,
    "10_static": static,
    "19_decoders": decoders,
    "20_interventions": interventions,
    "90_summary": summary,
    "91_benchmark": benchmark,
}

"""Every notebook runs on its default data with no PPCE_DATA, from a server on loopback."""

import hashlib
import random
import re
import string
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers as hf

from ppce.cli.notebooks import SUMMARY, find_notebook, shipped_folder
from ppce.data import catalogue, glue
from ppce.data.sources import sources
from ppce.evaluation.results import read_results
from tests import loopback, tiny
from tests.commands import options, start
from tests.conftest import REAL_DATA

pytestmark = pytest.mark.slow

NOTEBOOKS = [file.stem for file in sorted(shipped_folder().glob("*.ipynb")) if file.stem != SUMMARY]
NEED_A_DECODER = ["09_compare_models", "19_decoders"]  # Or, for 09, any second model.
# Amounts only. What names data (tasks, corpus, treebank, benchmarks, data) keeps its default.
SIZES = {
    "sentences": 100,
    "max_contexts": 1,
    "resamples": 10,
    "epochs": 1,
    "hidden_size": 8,
    "rank": 4,
    "ranks": 2,
    "examples": 64,
    "ranges": "0..99",
    "facts": 5,
    "layers": "0,2",
    "methods": "raw,zscore",
    "probes": "linear",
    "train_seed": 0,
    "untrained": False,
    "longest": 3,
    "answers": "old,town",
}


def glue_stand_in(task, is_train):
    """With the columns of the hub's parquet files."""
    columns = {
        "sst2": ["sentence"],
        "qnli": ["question", "sentence"],
        "mnli": ["premise", "hypothesis"],
    }.get(task, ["sentence1", "sentence2"])
    rng = random.Random(0)
    labels = [rng.uniform(0, 5) if task == "stsb" else rng.randrange(2) for _ in range(100)]
    texts = {name: tiny.sentences(100, seed + 2 * is_train) for seed, name in enumerate(columns)}
    return loopback.parquet(pd.DataFrame({**texts, "label": labels, "idx": range(100)}))


def stand_in(path, real_data):
    """For a file that PPCE_DATA does not have as its address does."""
    if path.startswith("glue/"):
        task = next(task for task in glue.NAMES if path in catalogue.files_of(task))
        return glue_stand_in(task, "train" in path)
    if path.startswith("lama/TREx/"):
        return loopback.trex_as_published(real_data / path)
    if path.startswith("ud/UD_English-GUM/"):
        return (real_data / f"edge/gum/gum-{path.rpartition('-')[2]}").read_bytes()
    return None


def save_small_bert(folder, words):
    """Random, but with room for real sentences, and with LAMA's answers among its pieces."""
    letters = [*string.ascii_letters, *string.digits, *string.punctuation]
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = dict.fromkeys([*specials, *letters, *(f"##{one}" for one in letters), *words])
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    hf.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = hf.BertConfig(vocab_size=len(pieces), num_hidden_layers=2, **sizes)
    hf.BertForMaskedLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The server, and the environment in which every download of ppce's goes to it."""
    if not REAL_DATA:
        pytest.skip("serves the real data sets: set PPCE_DATA")
    real_data, folder, checksums = Path(REAL_DATA), tmp_path_factory.mktemp("network"), {}
    with loopback.serving() as server:
        for path in sources():
            if content := stand_in(path, real_data):
                checksums[path] = hashlib.sha256(content).hexdigest()
            server.files[f"/{path}"] = content or (real_data / path).read_bytes()
        server.add_wikipedia("en", loopback.parquet(pd.DataFrame({"text": tiny.sentences(300)})))
        environment = {
            "PPCE_SOURCES": server.write_sources(folder / "sources.tsv", checksums),
            "PPCE_CACHE": folder / "cache",
            "HF_ENDPOINT": server.url,
            "HF_HOME": folder / "hub",
            "HF_HUB_CACHE": folder / "hub",
            "HF_HUB_OFFLINE": 0,
        }
        yield server, environment


def errors_of(waiting, models, folder, environment):
    """One command runs them all, as each ends with a report. Another goes on after a failure."""
    errors = {}
    while waiting:
        taken = {name for notebook in waiting for name in find_notebook(notebook).defaults}
        given = {name: value for name, value in (models | SIZES).items() if name in taken}
        process = start("run", *waiting, *options(**given), cwd=folder, **environment)
        output, error = process.communicate(timeout=1800)
        if process.returncode == 0:
            break
        assert "Running" in output or waiting == [SUMMARY], error
        finished = re.findall(r"^  \S+ \(\d+ s\)", output, re.MULTILINE)
        errors[waiting[len(finished)]] = error[-2000:]
        waiting = waiting[len(finished) + 1 :]
    return errors


@pytest.fixture(scope="module")
def runs(network, tmp_path_factory):
    """The outputs, and the error of each notebook that failed."""
    server, environment = network
    folder = tmp_path_factory.mktemp("runs")
    words = server.files["/lama/common_vocab_cased.txt"].decode().split()
    models = {"model": save_small_bert(folder / "bert", words), "compare_with": ""}
    models["sentence_model"] = models["model"]
    decoder = tiny.save_language_model("gpt2", folder / "gpt2")
    models["decoders"] = decoder
    with_decoder = {"model": decoder, "compare_with": models["model"]}
    errors = errors_of(NEED_A_DECODER, with_decoder, folder, environment)
    others = [name for name in NOTEBOOKS if name not in NEED_A_DECODER]
    return folder / "outputs", errors | errors_of([*others, SUMMARY], models, folder, environment)


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_a_notebook_runs_on_its_default_data(notebook, runs):
    outputs, errors = runs
    assert notebook not in errors, errors[notebook]
    (results,) = outputs.glob(f"{notebook}-*/results.csv")
    assert read_results(results)["value"].notna().any()


def test_the_report_is_made_of_those_runs(runs):
    outputs, errors = runs
    assert SUMMARY not in errors, errors[SUMMARY]
    assert "15_factual_knowledge" in (outputs / "report.html").read_text()


def test_the_data_came_from_the_server_and_each_file_once(network, runs):
    server, _ = network
    asked = [path[1:] for path in server.requests if path[1:] in sources()]
    assert len(asked) == len(set(asked))
    folders = {"/".join(path.split("/")[:2]) for path in asked}
    assert {"ud/UD_English-EWT", "ud/UD_English-GUM", "lama/TREx", "glue/SST-2"} <= folders
    assert any("wikimedia/wikipedia/resolve" in path for path in server.requests)

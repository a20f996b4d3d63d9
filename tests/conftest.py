import compileall
import os
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import ppce
from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Threads only slow tiny models down. The variable is for the notebooks' kernels.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"

os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")])
)

# Where Python writes no bytecode, each of the tests' many processes would compile the package anew.
compileall.compile_dir(Path(ppce.__file__).parent, quiet=2)

# Hidden from tests that don't ask for it, but handed on to pytest-xdist's workers.
REAL_DATA = os.environ.setdefault("PPCE_DATA_OF_TESTS", os.environ.pop("PPCE_DATA", ""))

RUN_NOTEBOOKS = ("sweeps", "cli", "notebooks", "local_data", "how_tos", "report")


def pytest_addoption(parser):
    parser.addoption("--pin", action="store_true", help="write the notebooks' results to pinned/")


def pytest_collection_modifyitems(items):
    """The slow files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.path.stem.endswith(RUN_NOTEBOOKS))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def real_data(monkeypatch):
    """Only tests that ask for PPCE_DATA see it."""
    if not REAL_DATA:
        pytest.skip("needs the real data sets: set PPCE_DATA")
    monkeypatch.setenv("PPCE_DATA", str(Path(REAL_DATA).resolve()))
    return Path(REAL_DATA).resolve()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return cache(lambda family: tiny.save_model(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def tiny_lm(tmp_path_factory):
    return cache(lambda family: tiny.save_language_model(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def encoder(tiny_model):
    return ppce.Encoder(tiny_model("bert"), device="cpu")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    file = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    file.write_text("\n".join(tiny.sentences(300)))
    return file


@pytest.fixture(scope="session")
def contexts(corpus):
    return ppce.sample_contexts(corpus, tiny.WORDS, max_contexts=8)


@pytest.fixture(scope="session")
def embeddings(encoder, contexts):
    return ppce.extract(encoder, contexts)

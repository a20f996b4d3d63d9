"""Whole jobs, each timed in a new process with an empty cache, by this ppce or an earlier one.

This file is also the script that such a process runs, so it uses public names alone.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ppce


class Job(NamedTuple):
    """`score` shows that two versions did the same work."""

    seconds: float
    score: float


def timed(name: str, *, checkout: str | None = None, **options: Any) -> Job:
    """Do one of `JOBS` with the ppce of another `checkout`, or by default with this one."""
    root = Path(checkout).expanduser().resolve() if checkout else Path(ppce.__file__).parents[1]
    if not (root / "ppce").is_dir():
        raise ppce.InputError(f"{checkout} is no checkout of ppce. Make one with git worktree add.")
    own = {name: value for name, value in os.environ.items() if name != "PPCE_RUN_DIR"}
    if "PPCE_DATA" in own:
        own["PPCE_DATA"] = str(Path(own["PPCE_DATA"]).resolve())
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-P", __file__, name, json.dumps(options)],
            env=own | {"PYTHONPATH": str(root), "PPCE_CACHE": folder},
            cwd=folder,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise ppce.InputError(f"The job {name} failed: {done.stderr.strip().splitlines()[-1:]}")
    return Job(*json.loads(done.stdout.splitlines()[-1]))


def _probe_cell(*, method: str, rows: int = 300, width: int = 4096) -> Callable[[], float]:
    """One layer and method of notebook 07, on random states with a weak signal."""
    rng, labels = np.random.default_rng(0), np.arange(rows) % 2
    signal = 0.05 * labels[:, None] * rng.normal(size=width)
    vectors = (rng.normal(size=(rows, width)) + signal).astype(np.float32)
    splits = ["train"] * (rows - rows // 3) + ["dev", "test"] * (rows // 6)
    ppce.probe(ppce.States.of(vectors[:, :8]), labels, methods="raw")  # Imports are not timed.

    def work() -> float:
        table = ppce.probe(ppce.States.of(vectors), labels, methods=[method], splits=splits)
        return float(table.query("split == 'dev'")["value"].iloc[-1])

    return work


def _bilstm_epoch(*, task: str, **sizes: Any) -> Callable[[], float]:
    """On random word vectors of BERT's width. The time does not depend on their values."""
    import torch

    from ppce.probes import GlueClassifier, read_glue

    (data,) = read_glue([task])
    vectors = np.random.default_rng(0).normal(size=(len(data.vocabulary), 768))
    embeddings = ppce.Embeddings.from_vectors(data.vocabulary, vectors)
    classifier = GlueClassifier(epochs=1, learning_rate=3e-4, **sizes)
    torch.optim.Adam([torch.zeros(1)]).step()  # Imports are not timed.
    return lambda: classifier.train(data, embeddings, device="cpu").dev_score


def _first_run() -> Callable[[], float]:
    """What `make run` does. Its score is the best mean over the benchmarks."""

    def work() -> float:
        subprocess.run([sys.executable, "-m", "ppce", "run"], check=True, stdout=subprocess.DEVNULL)
        (record,) = Path("outputs").glob("04_*/run.json")
        return float(json.loads(record.read_text())["findings"][0]["value"])

    return work


JOBS: dict[str, Callable[..., Callable[[], float]]] = {
    "probe-cell": _probe_cell,
    "bilstm-epoch": _bilstm_epoch,
    "first-run": _first_run,
}

if __name__ == "__main__":
    prepared = JOBS[sys.argv[1]](**json.loads(sys.argv[2]))
    started = time.perf_counter()
    score = prepared()
    print(json.dumps([time.perf_counter() - started, score]))

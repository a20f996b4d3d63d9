"""A finished training is kept in the cache, and an unfinished one goes on from its checkpoint."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppce import storage
from ppce._compat.cache import code_checksum
from ppce.cache.store import cached_json, checkpoint_of, entry_path, made_once
from ppce.data.formats.labelled import LabelledData
from ppce.embeddings.features import Features
from ppce.embeddings.tokens import TokenStates
from ppce.embeddings.words import Embeddings
from ppce.evaluation.task_scores import TaskScorer
from ppce.postprocess.methods import Method, method_name
from ppce.probes import neurons as analysis
from ppce.probes.glue import Architecture, TokenisedTask
from ppce.probes.names import Probe
from ppce.probes.schedule import Schedule
from ppce.probes.trials import fit_trial

# Raise it when a change to the code changes what a training gives, or a method before it.
_RECIPE = 1

Arrays = dict[str, np.ndarray]


class Trained(NamedTuple):
    """`predictions` are for the test split; `checks` has rows of step and dev score."""

    predictions: np.ndarray
    checks: np.ndarray
    weights: np.ndarray = np.empty(0)
    bias: np.ndarray = np.empty(0)
    bits: np.ndarray = np.empty(0)

    @property
    def dev_score(self) -> float:
        return float(self.checks[:, 1].max())


def digest(*arrays: np.ndarray) -> str:
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(f"{array.dtype} {array.shape}".encode())
        checksum.update(np.ascontiguousarray(array).data)
    return checksum.hexdigest()


def kept(key: list[Any], train: Callable[[Path], Arrays]) -> Trained:
    def make(path: Path) -> None:
        storage.write(path, {"kind": "a cache entry", "about": key[0]}, train(checkpoint_of(path)))

    path = entry_path("trainings", [_RECIPE, *key])
    return made_once(path, read=lambda path: Trained(**storage.read(path)[1]), make=make)


def glue_classifier(
    data: TokenisedTask,
    embeddings: Embeddings,
    *,
    layer: int,
    method: Method,
    fit_on: str = "occurrences",
    architecture: Architecture,
    schedule: Schedule,
    seed: int,
    device: Any = None,
) -> Trained:
    def vectors() -> np.ndarray:
        found = embeddings.vectors(layer=layer, method=method, fit_on=fit_on)
        return data.input_vectors(embeddings, found)

    def train(checkpoint: Path) -> Arrays:
        from ppce.probes.glue_training import train_classifier

        options: dict[str, Any] = {"architecture": architecture, "schedule": schedule, "seed": seed}
        return train_classifier(data, vectors(), device=device, checkpoint=checkpoint, **options)

    # By recipe where there is one: the vectors' last bits vary with the number of threads.
    if isinstance(method, str) and "extraction" in embeddings.source:
        inputs: Any = [
            embeddings.source["extraction"],
            embeddings.words,
            layer,
            method_name(method),
            fit_on,
        ]
    else:
        inputs = digest(vectors())
    texts = [text for column in data.texts for text in column]
    examples = [
        data.vocabulary,
        digest(np.concatenate(texts), np.array([len(text) for text in texts])),
        digest(data.task.examples["label"].to_numpy(), *map(data.task.rows, ("dev", "test"))),
    ]
    return kept(["glue", inputs, examples, asdict(architecture), asdict(schedule), seed], train)


def linear_probe(
    features: Features,
    labels: np.ndarray,
    rows: dict[str, np.ndarray],
    *,
    neurons: np.ndarray | None = None,
    l1: float,
    l2: float,
    schedule: Schedule,
    seed: int,
    device: Any = None,
) -> Trained:
    """On all neurons, or only on `neurons`."""

    def train(checkpoint: Path) -> Arrays:
        from ppce.probes.linear import train_probe

        inputs = features if neurons is None else features.columns(neurons)
        options: dict[str, Any] = {"l1": l1, "l2": l2, "schedule": schedule, "seed": seed}
        probe = train_probe(inputs, labels, rows, device=device, checkpoint=checkpoint, **options)
        return probe | {
            "predictions": analysis.predict(inputs, rows["test"], probe["weights"], probe["bias"])
        }

    columns = None if neurons is None else digest(neurons)
    inputs = [*features.identity, columns]
    task = digest(labels, features.train, *rows.values())
    return kept(["linear", inputs, task, l1, l2, asdict(schedule), seed], train)


def dev_score(
    tokens: TokenStates,
    data: LabelledData,
    *,
    layer: int,
    method: Method,
    probe: Probe,
    metric: str,
) -> float:
    """Of `fit_trial`. Kept unless the method or probe is the user's own, which has no checksum."""

    def compute() -> float:
        states, dev = tokens.by_layer[layer], TaskScorer(data, "dev")
        trial = fit_trial(states, data, method=method, probe=probe, metric=metric)
        return dev.score(metric, trial.predict(states[dev.rows]))

    if not (isinstance(method, str) and isinstance(probe, str)):
        return compute()
    task = [data.checksum, digest(data.rows("train"), data.rows("dev"))]
    key = [
        code_checksum(),
        "trial",
        tokens.identity,
        task,
        layer,
        method_name(method),
        probe,
        metric,
    ]
    return float(cached_json("scores", key, compute))

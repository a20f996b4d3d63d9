"""One probe on one layer and method: how it is fitted, how it labels new texts, and its file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from ppce.data.labelled import LabelledData
from ppce.embeddings.states.states import States
from ppce.embeddings.states.states import states as states_of
from ppce.evaluation.task_scores import TaskScorer, choose_metric
from ppce.postprocess.estimators import applied, fresh_copy
from ppce.postprocess.methods import Method, named_methods
from ppce.postprocess.transformer import Postprocessor, fit_method, make_transformer
from ppce.probes.linear import estimators
from ppce.probes.linear.estimators import Linear, Probe
from ppce.probes.linear.labels import label_of_each_row, labelled
from ppce.support import storage
from ppce.support.errors import InputError
from ppce.support.files import PathLike, replacing
from ppce.support.private_paths import HIDDEN, recall_path, remember_path
from ppce.support.resources import require_memory

_PENALTIES_WITHOUT_GAIN = 2
_COPIES_OF_A_LAYER = 3
# What makes the same features again. A file never decides trust_remote_code.
_OPTIONS = ("model", "revision", "tokenizer", "bos", "dtype", "untrained")
_OF_THE_TEXTS = ("pooling", "template", "chat", "spaced")
_DECIDE_THE_STATES = ("pooling", "template", "chat", "bos", "untrained")


@dataclass(frozen=True, eq=False, repr=False)
class FittedProbe:
    """What `fit_probe` returns, and what `ppce.load` makes of its file.

    Attributes:
        method: The name of its post-processing method.
        probe: The name of its probe.
        classes: The labels that it can predict; empty for numbers.
        transform: The fitted method, a scikit-learn transformer.
        source: The model, layer, pooling and task that it is for.
    """

    method: str
    probe: str
    classes: list[Any]
    source: dict[str, Any]
    transform: Any
    _estimator: Any
    _as_written: Any = None

    def predict(self, texts: Any, **options: Any) -> np.ndarray:
        """A class or a number for each text, or for each word through all sentences.

        Args:
            texts: As for `ppce.states`, which is run with the probe's own model, layer and
                pooling; or the `States` themselves.
            **options: For `ppce.states`, such as `device`, or `model` if its folder has moved.

        Example:
            >>> ppce.load("probe.safetensors").predict(["A fine film.", "A dull one."])
            array(['positive', 'negative'], dtype=object)
        """
        states = texts if isinstance(texts, States) else self._states(texts, options)
        self._check_made_alike(states)
        guesses = self._guess(states.by_layer[states.one_layer(self.source["layer"])])
        return pd.Series(self.classes).to_numpy()[guesses] if self.classes else guesses

    def _guess(self, rows: np.ndarray) -> np.ndarray:
        """For (rows, dim) as the model gave them: numbers, or places in `classes`."""
        features = _features(self.transform, rows, self.source["unit"])
        guesses = np.ravel(self._estimator.predict(features))
        if not self.classes:
            guesses = guesses.astype(float)
        elif not isinstance(self._estimator, Linear):
            guesses = self._as_written.get_indexer(guesses)
        is_valid = guesses >= 0 if self.classes else np.isfinite(guesses)
        if len(guesses) != len(rows) or not is_valid.all():
            raise InputError(f"{self.probe} must give each row one label of the task's kind.")
        return guesses

    def _states(self, texts: Any, options: dict[str, Any]) -> States:
        if "own_arrays" in self.source:
            raise InputError("This probe was fitted on arrays. Give it ppce.States.of(new_arrays).")
        if "in_memory" in self.source and "model" not in options:
            raise InputError(
                "This probe was fitted on a model in memory. Give it again, as in "
                "predict(texts, model=model, tokenizer=tokenizer)."
            )
        is_built = hasattr(options.get("model"), "source")
        names = _OF_THE_TEXTS if is_built else (*_OF_THE_TEXTS, *_OPTIONS)
        own = {name: self.source[name] for name in names if name in self.source}
        if "model" not in options and not self.source.get("revision"):
            own["model"] = _folder("model", self.source.get("folder", ""), own["model"])
        if "tokenizer" not in options and own.get("tokenizer", "").startswith(HIDDEN):
            own["tokenizer"] = _folder("tokenizer", own["tokenizer"])
        own |= {"layers": self.source["layer"], "pairs": self.source["unit"] == "pair"}
        return states_of(texts=texts, **own | options)

    def _check_made_alike(self, states: States) -> None:
        ours, found = self.source, states.source | {"unit": states.unit, "dim": states.dim}
        # Of arrays, nothing says how they were made.
        are_arrays = "own_arrays" in ours | found
        for name in ["dim"] if are_arrays else ["unit", "dim", *_DECIDE_THE_STATES]:
            if found.get(name) != ours.get(name):
                raise InputError(
                    f"This probe was fitted with the {name} {ours.get(name)}, and these states "
                    f"have {found.get(name)}. Make them in the same way."
                )
        # The files of 0.1 have only "weights", which an upgrade of transformers may change too.
        proofs = ["parameters"] if "parameters" in ours else ["weights", "revision"]
        if not (are_arrays or any(found.get(one) == ours[one] for one in proofs if ours.get(one))):
            doubt = "" if "parameters" in ours else ", or transformers was upgraded since"
            raise InputError(
                f"{states.name} has other weights than this probe was fitted on{doubt}. Give the "
                "original as model=, or fit the probe again. To apply it all the same, give it "
                "ppce.States.of(states.by_layer)."
            )

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which `ppce.load` opens. docs/formats.md describes it.

        The file holds no code, so it takes only a built-in method, with the probe "linear" or
        "mean-difference".
        """
        linear = self._estimator
        if not isinstance(self.transform, Postprocessor):
            raise InputError(f"The method {self.method} is your own code, which a file can't hold.")
        if not isinstance(linear, Linear):
            raise InputError(
                f"The probe {self.probe} can't be saved. Only linear and mean-difference can."
            )
        about = {"kind": "probe", "classes": self.classes, "penalty": linear.penalty}
        about["probe"] = self.probe
        weights = {f"probe.{part}": getattr(linear, part) for part in ("mean", "weights", "bias")}
        with replacing(path) as file:  # It is the transform's file, with the probe added.
            self.transform.save(file, source=self.source)
            header, tensors = storage.read(file)
            storage.write(file, header | about, tensors | weights)

    @classmethod
    def _from_stored(cls, header: dict[str, Any], tensors: dict[str, np.ndarray]) -> "FittedProbe":
        mean, weights, bias = (tensors[f"probe.{part}"] for part in ("mean", "weights", "bias"))
        about = header["method"], header.get("probe", "linear"), header["classes"], header["source"]
        transform = Postprocessor._from_stored(header, tensors)
        return cls(*about, transform, Linear(mean, weights, bias, header["penalty"]))

    def __repr__(self) -> str:
        return (
            f"<FittedProbe: {self.source['task']}, {self.probe} on {self.method} at layer "
            f"{self.source['layer']} of {self.source['model']}>"
        )


def fit_probe(
    states: States,
    labels: Any,
    *,
    layer: int | None = None,
    method: Method = "raw",
    probe: Probe = "linear",
    splits: Any = None,
    groups: Any = None,
    metric: str | None = None,
    target: str = "auto",
    seed: int | None = None,
) -> FittedProbe:
    """Fit one probe, to label new texts with or to save.

    With the same labels and options, it is the very probe that `ppce.probe` scored for this layer
    and method: fitted on train alone, with its penalty chosen on dev.

    Args:
        states: From `ppce.states`.
        labels: As for `ppce.probe`, and so are `splits`, `groups`, `metric`, `target` and `seed`.
        layer: Its number. It may be left out where there is only one.
        method: A name such as "zscore", or a scikit-learn transformer.
        probe: "linear", "mean-difference", "knn", "mlp1", "mlp2", or a scikit-learn estimator.

    Returns:
        A `FittedProbe`, with `predict(texts)` and `save(path)`.

    Example:
        >>> fitted = ppce.fit_probe(states, labels, layer=8, method="zscore")
        >>> fitted.predict(["A fine film."])
        >>> fitted.save("probe.safetensors")
    """
    ((method_label, method),) = named_methods([method]).items()
    ((probe_label, probe),) = estimators.named_probes([probe]).items()
    data = labelled(states, labels, splits=splits, groups=groups, target=target, seed=seed)
    layer, metric = states.one_layer(layer), choose_metric(data, metric)
    fitted = fit_on_train(states.by_layer[layer], data, method, probe, metric)
    as_given = dict(zip(data.labels, label_of_each_row(states, labels), strict=True))
    source = states.source | fitted.source | {"layer": layer, "dim": states.dim, "task": data.name}
    for name in ("model", "folder", "tokenizer"):  # The source goes into files that are sent.
        if (path := Path(str(source.get(name)))).is_absolute():
            source[name] = remember_path(path)
    classes = [as_given[name] for name in data.classes]
    return replace(fitted, method=method_label, probe=probe_label, classes=classes, source=source)


def fit_on_train(
    rows: np.ndarray, data: LabelledData, method: Method, probe: Probe, metric: str
) -> FittedProbe:
    """`rows` is one layer's (units, dim). Only the penalty of "linear" is chosen on dev."""
    train = data.rows("train")
    require_memory(
        4 * len(train) * (_COPIES_OF_A_LAYER * rows.shape[1] + 8 * len(data.classes)),
        f"A probe on {len(train):,} examples",
        "Give a smaller training split.",
    )
    is_unfit = data.is_numeric and probe == "mean-difference"
    if is_unfit or isinstance(probe, ClassifierMixin if data.is_numeric else RegressorMixin):
        target, kind = ("numbers", "regressor") if data.is_numeric else ("classes", "classifier")
        raise InputError(f"{probe!r} does not predict {target}. Use a {kind}, or set target.")
    y, written = data.targets[train], _as_written(data.classes)
    labels = y if data.is_numeric else written.to_numpy()[y]
    texts = 2 if data.unit == "pair" else 1  # One transform serves both texts of a pair.
    both = rows[train].reshape(texts * len(train), -1), labels.repeat(texts)
    is_named = isinstance(method, str)
    transform = fit_method(method, *both) if is_named else make_transformer(method).fit(*both)
    X = _features(transform, rows[train], data.unit)
    if probe == "linear":
        path = (estimators.ridge_path if data.is_numeric else estimators.logistic_path)(X, y)
        on_dev = _features(transform, rows[data.rows("dev")], data.unit)
        estimator = _best_on_dev(path, on_dev, data, metric)
    elif probe == "mean-difference":
        estimator = estimators.mean_difference(X, y)
    else:
        estimator = fresh_copy(
            estimators.estimator_named(probe, numeric=data.is_numeric, rows=len(y))
        )
        estimator.fit(X, labels)
    source = {"unit": data.unit}
    return FittedProbe(str(method), str(probe), data.classes, source, transform, estimator, written)


def _features(transform: Any, rows: np.ndarray, unit: str) -> np.ndarray:
    """Of a pair's vectors u and v: u, v, |u - v| and u * v, as in Conneau et al. (2017)."""
    if unit != "pair":
        return applied(transform, rows)
    u, v = (applied(transform, half) for half in np.hsplit(rows, 2))
    return np.hstack([u, v, np.abs(u - v), u * v])


def _as_written(classes: list[str]) -> pd.Index:
    """As the user's own objects see them, since a class_weight names them so."""
    are_whole_numbers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes)
    return pd.Index(list(map(int, classes))) if are_whole_numbers else pd.Index(classes, object)


def _best_on_dev(path: Iterable[Linear], X: np.ndarray, data: LabelledData, metric: str) -> Linear:
    """From the strongest penalty down, until neither dev's score nor its loss gets better."""
    dev, y = TaskScorer(data, "dev"), data.targets[data.rows("dev")]
    tried: list[tuple[float, float, Linear]] = []
    for model in path:
        loss = 0.0  # Each further ridge costs next to nothing, so all are tried.
        if not data.is_numeric:
            loss = -log_softmax(model.outputs(X), axis=1)[np.flatnonzero(y >= 0), y[y >= 0]].mean()
        score = dev.estimate(metric, model.predict(X), resamples=0)
        tried.append((score.direction * score.value, -loss, model))
        last_gain = np.argmax([one[:2] for one in tried], axis=0).max()
        if loss and len(tried) - 1 - last_gain >= _PENALTIES_WITHOUT_GAIN:
            break
    return max(tried, key=lambda one: one[:2])[2]


def _folder(option: str, *names: str) -> Path:
    """The first of these that is a folder here. It must never be taken for a name on the hub."""
    for name in filter(None, names):
        found = recall_path(name) if name.startswith(HIDDEN) else Path(name).expanduser()
        if found and found.is_dir():
            return found
    raise InputError(
        f"This probe's {option} was in the folder {names[-1].removeprefix(HIDDEN)}, which is not "
        f'found here. Say where it is now, as in predict(texts, {option}="path/to/folder").'
    )

"""The probe to take away: how it is chosen, how it labels new texts, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppce.data.labelled import LabelledData
from ppce.embeddings.states.states import States
from ppce.embeddings.states.states import states as states_of
from ppce.evaluation.choice import ranked
from ppce.evaluation.task_scores import choose_metric
from ppce.models.sources import first_difference, have_same_weights, label_of
from ppce.postprocess.methods import Method, named_methods
from ppce.postprocess.stages import Affine
from ppce.postprocess.transformer import Postprocessor
from ppce.probes.layerwise.fits import Fit, Fits
from ppce.probes.layerwise.folds import FOLDS, all_for_training, in_folds, with_folds
from ppce.probes.layerwise.labels import as_known, class_name, label_of_each_row, labelled, of_kind
from ppce.probes.layerwise.search import METHODS, Search
from ppce.probes.layerwise.solvers import Linear, Probe, named_probes
from ppce.support import storage
from ppce.support.errors import InputError
from ppce.support.files import PathLike, replacing
from ppce.support.private_paths import HIDDEN, recall_path, remember_path

# What makes the same features again. A file never decides trust_remote_code.
_OPTIONS = ("model", "revision", "tokenizer", "bos", "dtype", "untrained")
_OF_THE_TEXTS = ("site", "pooling", "template", "chat", "spaced")


class _Training(NamedTuple):
    """What it takes to fit a probe again without a fold. `states` has only its layer."""

    states: States
    data: LabelledData
    method: Method
    probe: Probe
    step: int

    def fit(self, *without: int) -> Fit:
        (rows,) = self.states.by_layer.values()
        return Fits(rows, self.data, self.method, self.probe).at(self.step, *without)[0]

    def folds_of(self, states: States, data: LabelledData) -> np.ndarray:
        """For each row, the fold in which it or a copy was trained on, or -1."""
        ours, theirs = list(self.data.keys[self.data.sentence]), list(data.keys[data.sentence])
        if not all(one.source.get("has_texts", True) for one in (self.states, states)):
            (layer,) = self.states.layers
            ours, theirs = (list(map(bytes, one.by_layer[layer])) for one in (self.states, states))
        folds = np.asarray(self.data.fold)[self.data.sentence]
        fold_of = {one: fold for one, fold in zip(ours, folds, strict=True) if fold >= 0}
        return np.array([fold_of.get(one, -1) for one in theirs])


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
    _fit: Fit
    _training: _Training | None = None

    @property
    def transform(self) -> Any:
        return self._fit.transform

    @property
    def coef_(self) -> np.ndarray:
        """The weights for states as the model gives them: (classes, dim), or (dim,) for numbers.

        The method is multiplied in, so the outputs are `X @ coef_.T + intercept_`. Two classes
        have a row each; scikit-learn's single row is `coef_[1] - coef_[0]`.
        """
        linear, stages = self._fit.estimator, getattr(self.transform, "stages_", [None])
        is_affine = self._fit.unit != "pair" and all(isinstance(one, Affine) for one in stages)
        if not (is_affine and isinstance(linear, Linear)):
            raise AttributeError(
                "coef_ needs the probe linear or mean-difference, a built-in method that is linear "
                f"too, and no pairs. This is {self.probe} on {self.method}."
            )
        weights = linear.weights.T
        for stage in reversed(stages):
            scaled = weights * stage.scale if stage.scale.size else 0
            weights = scaled + weights @ stage.right.T @ stage.left.T
        return weights

    @property
    def intercept_(self) -> np.ndarray:
        """The outputs for a state of zeros: (classes,), or one number."""
        origin, linear = np.zeros((1, self.coef_.shape[-1])), self._fit.estimator
        return (self.transform.transform(origin)[0] - linear.mean) @ linear.weights + linear.bias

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
        return self._as_labels(self._fit.guess(self._features(texts, options)))

    def predict_proba(self, texts: Any, **options: Any) -> np.ndarray:
        """(rows, classes), in the order of `classes`. The arguments are those of `predict`."""
        chances = self._fit.chances(self._features(texts, options))
        if not self.classes or np.isnan(chances).any():
            raise InputError(f"This {self.probe} probe gives no probabilities. Use predict.")
        return chances

    def predictions(self, texts: Any, labels: Any, **options: Any) -> pd.DataFrame:
        """Each labelled row's `text`, `label` and `guess`, and the `probability` of that guess.

        A probe gets nearly all its own training texts right. So each of those is guessed by the
        same probe fitted without the text's fold. A probe from a file knows no training texts.
        A word's row has its `sentence` too.

        Args:
            texts: As for `predict`, and so are `options`.
            labels: As for `ppce.probe`.
        """
        states = self._states(texts, options)
        data, rows = of_kind(states, labels, numeric=not self.classes), self._rows(states)
        folds = self._training.folds_of(states, data) if self._training else np.full(len(rows), -1)
        guesses, sureness = np.zeros(len(rows), int if self.classes else float), np.zeros(len(rows))
        for fold in np.unique(folds):
            fit = self._training.fit(fold) if self._training and fold >= 0 else self._fit
            features = fit.features(rows[folds == fold])
            guesses[folds == fold] = fit.guess(features)
            sureness[folds == fold] = fit.chances(features).max(axis=1) if self.classes else np.nan
        units = data.sentences if states.unit != "word" else np.concatenate(data.sentences)[:, None]
        table = pd.DataFrame({"text": map(" | ".join, units)})
        table["label"] = as_known(data, self.classes) if self.classes else data.labels
        table = table.assign(guess=self._as_labels(guesses), probability=sureness)
        if states.unit == "word":
            table["sentence"] = pd.Series(map(" ".join, data.sentences)).to_numpy()[data.sentence]
        return table[table["label"].notna()]

    def errors(self, texts: Any, labels: Any, **options: Any) -> pd.DataFrame:
        """The wrong rows of `predictions`, the surest first; for numbers, all, the worst first.

        Example:
            >>> ppce.fit_probe(states, labels).errors(states, labels).head(10)
        """
        table = self.predictions(texts, labels, **options)
        if not self.classes:
            return table.loc[(table["guess"] - table["label"]).abs().nlargest(len(table)).index]
        wrong = table[table["label"] != table["guess"]]
        return wrong.sort_values("probability", ascending=False, kind="stable")

    def _as_labels(self, guesses: np.ndarray) -> np.ndarray:
        return pd.Series(self.classes).to_numpy()[guesses] if self.classes else guesses

    def _features(self, texts: Any, options: dict[str, Any]) -> np.ndarray:
        return self._fit.features(self._rows(self._states(texts, options)))

    def _rows(self, states: States) -> np.ndarray:
        self._check_made_alike(states)
        return states.by_layer[states.one_layer(self.source["layer"])]

    def _states(self, texts: Any, options: dict[str, Any]) -> States:
        if isinstance(texts, States):
            return texts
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
        are_arrays = "own_arrays" in ours | found
        if are_arrays:  # Nothing says how they were made.
            ours, found = {"dim": ours["dim"]}, {"dim": states.dim}
        if fact := first_difference(ours, found, "unit", "dim"):
            raise InputError(
                f"This probe was fitted with the {fact} {ours.get(fact)}, and these states "
                f"have {found.get(fact)}. Make them in the same way."
            )
        if not are_arrays and not have_same_weights(ours, found):
            doubt = "" if "parameters" in ours else ", or transformers was upgraded since"
            raise InputError(
                f"{states.name} has other weights, settings or tokenizer than this probe was "
                f"fitted on{doubt}. Give the original as model=, or fit the probe again. To apply "
                "it all the same, give it ppce.States.of(states.by_layer)."
            )

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which `ppce.load` opens. docs/formats.md describes it.

        The file holds no code, so it takes only a built-in method, with the probe "linear" or
        "mean-difference".
        """
        linear = self._fit.estimator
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
        linear, unit = Linear(mean, weights, bias, header["penalty"]), header["source"]["unit"]
        return cls(*about, Fit(transform, linear, pd.Index(header["classes"]), unit))

    def __repr__(self) -> str:
        return (
            f"<FittedProbe: {self.source['task']}, {self.probe} on {self.method} at layer "
            f"{self.source['layer']} of {label_of(self.source)}>"
        )


def fit_probe(
    states: States,
    labels: Any,
    *,
    layer: int | None = None,
    method: Method | None = None,
    probe: Probe = "linear",
    splits: Any = None,
    groups: Any = None,
    folds: int | None = None,
    metric: str | None = None,
    target: str = "auto",
    seed: int | None = None,
) -> FittedProbe:
    """Fit one probe, to label new texts with or to save.

    What you leave open, and the penalty, are chosen as `ppce.probe` chooses them. The probe is
    then fitted on every label that you have not marked as test, so also on dev, and on a test split
    that was only drawn. To keep that one out, give `splits=data.split`.

    Args:
        states: From `ppce.states`.
        labels: As for `ppce.probe`, and so are `splits`, `groups`, `folds`, `metric`, `target` and
            `seed`.
        layer: Its number. By default it is chosen.
        method: A name such as "zscore", or a scikit-learn transformer. By default it is "raw" if
            you give a layer, and is otherwise chosen among "raw", "zscore" and "abtt".
        probe: "linear", "mean-difference", "knn", "mlp1", "mlp2", or a scikit-learn estimator.

    Returns:
        A `FittedProbe`, with `predict`, `predict_proba`, `errors`, `coef_` and `save`.

    Example:
        >>> fitted = ppce.fit_probe(states, labels)
        >>> fitted.predict(["A fine film."])
        >>> fitted.save("probe.safetensors")
    """
    by_default = METHODS if layer is None else ["raw"]
    methods = named_methods(by_default if method is None else [method])
    probes = named_probes([probe])
    data = labelled(
        states, labels, splits=splits, groups=groups, target=target, seed=seed, folds=folds
    )
    candidates = states if layer is None else states.only([states.one_layer(layer)])
    metric = choose_metric(data, metric)
    search = Search(candidates, with_folds(data, folds), methods, probes, metric)
    trials = search.trials()
    best = ranked(search.scores(trials, resamples=0))[0]

    data = in_folds(all_for_training(data, keep_test="test" in data.given_splits), folds or FOLDS)
    chosen = methods[best.method], probes[best.variant], trials[best].step
    training = _Training(states.only([best.layer]), data, *chosen)
    source = states.source | {"unit": data.unit, "layer": best.layer, "dim": states.dim}
    source["task"] = data.name
    for name in ("model", "folder", "tokenizer"):  # The source goes into files that are sent.
        if (path := Path(str(source.get(name)))).is_absolute():
            source[name] = remember_path(path)
    as_given = {class_name(label): label for label in label_of_each_row(states, labels)}
    classes = [as_given.get(name, name) for name in data.classes]
    return FittedProbe(best.method, best.variant, classes, source, training.fit(), training)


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

"""One probe, fitted and ready for new texts, and its file."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppce.embeddings.states.states import States
from ppce.embeddings.states.states import states as states_of
from ppce.evaluation.task_scores import choose_metric
from ppce.postprocess.methods import Method, named_methods
from ppce.postprocess.transformer import Postprocessor
from ppce.probes.linear.given_labels import label_of_each_row, labelled
from ppce.probes.linear.names import Probe, named_probes
from ppce.probes.linear.penalised import Linear
from ppce.probes.linear.trials import Trial, fit_trial
from ppce.support import storage
from ppce.support.cards import card, some_of
from ppce.support.errors import InputError
from ppce.support.files import PathLike, replacing

# What makes the same features again. A file never decides trust_remote_code.
_OPTIONS = ("model", "revision", "tokenizer", "bos", "dtype", "untrained")
_OF_THE_TEXTS = ("pooling", "template", "chat", "spaced", "pairs")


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
    _trial: Trial

    @property
    def transform(self) -> Any:
        return self._trial.transform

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
        self._check_fit_of(states)
        guesses = self._trial.predict(states.by_layer[states.one_layer(self.source["layer"])])
        return pd.Series(self.classes).to_numpy()[guesses] if self.classes else guesses

    def _states(self, texts: Any, options: dict[str, Any]) -> States:
        if "own_arrays" in self.source:
            raise InputError("This probe was fitted on arrays. Give it ppce.States.of(new_arrays).")
        is_built = hasattr(options.get("model"), "source")
        names = _OF_THE_TEXTS if is_built else (*_OF_THE_TEXTS, *_OPTIONS)
        own = {name: self.source[name] for name in names if name in self.source}
        return states_of(texts=texts, layers=self.source["layer"], **own | options)

    def _check_fit_of(self, states: States) -> None:
        found = states.source | {"unit": states.unit, "dim": states.dim}
        if "own_arrays" in found:  # Nothing says how they were made.
            found = self.source | {"dim": states.dim}
        prompting = () if "own_arrays" in self.source else ("pooling", "template", "chat")
        for name in ("unit", "dim", *prompting):
            if found.get(name) != self.source.get(name):
                raise InputError(
                    f"This probe was fitted with the {name} {self.source.get(name)}, and these "
                    f"states have {found.get(name)}. Make them in the same way."
                )
        if "weights" in self.source and found["weights"] != self.source["weights"]:
            warnings.warn(
                f"This probe was fitted on {self.source['model']}, and {states.name} now differs "
                "from that in its weights, settings or version of transformers.",
                stacklevel=3,
            )

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which `ppce.load` opens. docs/formats.md describes it.

        The file holds no code, so it takes only a built-in method, with the probe "linear" or
        "mean-difference".
        """
        linear = self._trial.probe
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
        linear, classes = Linear(mean, weights, bias, header["penalty"]), header["classes"]
        transform = Postprocessor._from_stored(header, tensors)
        trial = Trial(
            transform, linear, pd.Index(classes) if classes else None, header["source"]["unit"]
        )
        return cls(
            header["method"], header.get("probe", "linear"), classes, header["source"], trial
        )

    def __repr__(self) -> str:
        return (
            f"<FittedProbe: {self.source['task']}, {self.probe} on {self.method} at layer "
            f"{self.source['layer']} of {self.source['model']}>"
        )

    def _repr_html_(self) -> str:
        source = self.source
        facts = {
            "Task": f"{source['task']}, a label for each {source['unit']}",
            "Classes": some_of(list(map(str, self.classes))),
            "Model": f"{source['model']}, layer {source['layer']}",
            "Pooling": source.get("pooling"),
            "Method": self.method,
            "Probe": self.probe,
            "Try": "predict(texts), save(path)",
        }
        return card("FittedProbe", facts)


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
    ((probe_label, probe),) = named_probes([probe]).items()
    data = labelled(states, labels, splits=splits, groups=groups, target=target, seed=seed)
    layer, metric = states.one_layer(layer), choose_metric(data, metric)
    trial = fit_trial(states.by_layer[layer], data, method=method, probe=probe, metric=metric)
    as_given = dict(zip(data.labels, label_of_each_row(states, labels), strict=True))
    made_for = {"layer": layer, "unit": states.unit, "dim": states.dim, "task": data.name}
    classes = [as_given[name] for name in data.classes]
    return FittedProbe(method_label, probe_label, classes, states.source | made_for, trial)

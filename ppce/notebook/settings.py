"""Each notebook parameter's type. Text from a command line and a Python value end up the same."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ppce._compat.presets import PRESETS, preset_values
from ppce.data.formats.tables import parse_number
from ppce.data.model_names import canonical_model
from ppce.data.numbers import numbers_in
from ppce.embeddings.segmentation import language_code
from ppce.errors import InputError, check_integer, unknown
from ppce.postprocess.methods import check_follows_from_sums, named_methods
from ppce.probes.names import named_probes

Parser = Callable[[str, Any], Any]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAX_RANGE = 1000


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike | int) or not str(value).strip():
        hint = " To vary it, put it in a sweep's grid." * isinstance(value, list)
        raise InputError(f"{name} must be one name or path, not {value!r}.{hint}")
    return str(value).strip()


def _model(name: str, value: Any) -> str:
    return canonical_model(_text(name, value))


def _integer(name: str, value: Any, minimum: int = 0) -> int:
    is_digits = isinstance(value, str) and value.strip().isdecimal()
    return check_integer(name, int(value) if is_digits else value, minimum=minimum)


parse_count = partial(_integer, minimum=1)


def _number(name: str, value: Any, *, may_be_zero: bool = False, below: float = math.inf) -> float:
    number = parse_number(str(value).strip())
    if number is None or not 0 <= number < below or (number == 0 and not may_be_zero):
        least = "of at least 0" if may_be_zero else "above 0"
        most = "" if below == math.inf else f" and below {below}"
        raise InputError(f"{name} must be a number {least}{most}, not {value!r}.")
    return number


def parse_boolean(name: str, value: Any) -> bool:
    if str(value).strip().lower() not in _BOOLEANS:
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return _BOOLEANS[str(value).strip().lower()]


def _choice(*choices: str) -> Parser:
    def parse(name: str, value: Any) -> str:
        if str(value).strip().lower() not in choices:
            raise unknown(name, value, choices)
        return str(value).strip().lower()

    return parse


def split_list(value: Any) -> list[Any]:
    """A list, from one, from a lone value, or from text such as a,b or ["a", "b"]."""
    if isinstance(value, list | tuple | range):
        return list(value)
    if not isinstance(value, str) or (value and os.path.exists(Path(value).expanduser())):  # noqa: PTH110
        return [value]
    text = value.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [item for part in text.split(",") if (item := part.strip().strip("'\""))]


def _list_of(parse_item: Parser, *, may_be_empty: bool = False) -> Parser:
    def parse(name: str, value: Any) -> list[Any]:
        items = [parse_item(name, item) for item in split_list(value)]
        if not items and not may_be_empty:
            raise InputError(f"{name} is empty. Give at least one, or leave it out.")
        return list(dict.fromkeys(items))

    return parse


def _layers(name: str, value: Any) -> list[int] | str | None:
    if isinstance(value, str) and value.strip().lower() in ("few", "last"):
        return value.strip().lower()
    if isinstance(value, str) and value.strip().lower() == "all":
        return None
    layers: list[int] = []
    for item in split_list(value):
        span = re.fullmatch(r"(\d+)(?:-(\d+))?", str(item))
        if not span or not 0 <= int(span[2] or span[1]) - int(span[1]) <= _MAX_RANGE:
            raise InputError(
                f"Unknown layer {item!r}. Give {name} as 8, 0,6,12, 4-8, few, last or all."
            )
        layers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return sorted(_list_of(_integer)(name, layers))


def _neuron(name: str, value: Any) -> list[int]:
    parts = [_integer(name, part) for part in split_list(value)]
    if len(parts) != 2:
        raise InputError(f"{name} is a layer and a number, as in 8,308; not {value!r}.")
    return parts


def _range(name: str, value: Any) -> str:
    numbers = numbers_in(str(value))
    return f"{numbers[0]}..{numbers[-1]}"


def _methods(name: str, value: Any) -> dict[str, Any]:
    """By label, with raw first: every analysis shows the methods beside it."""
    return {"raw": "raw"} | named_methods(
        value if isinstance(value, Mapping) else split_list(value)
    )


def _probes(name: str, value: Any) -> dict[str, Any]:
    return named_probes(value if isinstance(value, Mapping) else split_list(value))


_PARSERS: dict[str, Parser] = {
    "model": _model,
    "compare_with": _list_of(_model, may_be_empty=True),
    "tokenizer": _model,
    "revision": _text,
    "pooling": _choice("mean", "first", "last"),
    "bos": parse_boolean,
    "device": _text,
    "dtype": _choice("float32", "bfloat16", "float16"),
    "trust_remote_code": parse_boolean,
    "preset": _choice(*PRESETS),
    "corpus": _list_of(_text),
    "language": lambda name, value: language_code(value),
    "segmenter": lambda name, value: (
        value if callable(value) else _choice("moses", "characters", "whitespace")(name, value)
    ),
    "case_sensitive": parse_boolean,
    "lowercase": parse_boolean,
    "benchmarks": _list_of(_text),
    "layers": _layers,
    "focus_layer": _integer,
    "methods": _methods,
    "fit_on": _choice("occurrences", "words"),
    "min_contexts": parse_count,
    "max_contexts": parse_count,
    "sentences": partial(_integer, minimum=2),
    "missing": _choice("skip", "mean"),
    "analogy": _choice("3cosadd", "3cosmul"),
    "resamples": _integer,
    "word": _text,
    "seed": _integer,
    "train_seed": _list_of(_integer),
    "tasks": _list_of(_text),
    "vocabulary_size": parse_count,
    "max_length": parse_count,
    "hidden_size": parse_count,
    "lstm_layers": parse_count,
    "attention": parse_boolean,
    "epochs": parse_count,
    "learning_rate": _number,
    "batch_size": parse_count,
    "clip": partial(_number, may_be_zero=True),
    "treebank": _text,
    "tags": _choice("upos", "xpos"),
    "activations": _list_of(_text),
    "export_activations": parse_boolean,
    "l1": partial(_number, may_be_zero=True),
    "l2": partial(_number, may_be_zero=True),
    "keep": partial(_number, below=1),
    "neuron": _neuron,
    "text": _text,
    "baselines": _list_of(_text, may_be_empty=True),
    "data": _list_of(_text),
    "text_column": _text,
    "label_column": _text,
    "split_column": _text,
    "target": _choice("auto", "classes", "numbers"),
    "metric": _choice("accuracy", "macro_f1", "f1", "rmse", "r2"),
    "probes": _probes,
    "untrained": parse_boolean,
    "complexity": parse_boolean,
    "cumulative": parse_boolean,
    "mix_speed": _number,
    "rank": parse_count,
    "ranks": _list_of(parse_count, may_be_empty=True),
    "ranges": _list_of(_range),
    "examples": parse_count,
    "facts": parse_count,
    "evidence": parse_boolean,
    "pruning": parse_boolean,
    "answer": _text,
    "objective": _choice("pos", "morphology", "dependency-label"),
    "alpha": _list_of(partial(_number, may_be_zero=True)),
    "rounds": parse_count,
    "runs": _text,
    "base": _model,
}
_ENCODER = (
    "tokenizer",
    "revision",
    "pooling",
    "bos",
    "device",
    "dtype",
    "trust_remote_code",
    "layers",
)
SAMPLING = ("min_contexts", "max_contexts", "seed", "language", "case_sensitive", "segmenter")
READING = ("text_column", "label_column", "split_column", "target", "seed")
# Each holds names, or the user's own objects, by label.
LABELLED = ("methods", "probes")


def is_known(name: str) -> bool:
    return name in _PARSERS


class Settings(SimpleNamespace):
    """A notebook's parameters as attributes: parsed, checked, and filled from the preset."""

    def _pick(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := vars(self).get(name)) is not None}

    @property
    def encoding(self) -> dict[str, Any]:
        """The options for `Encoder`."""
        return self._pick(_ENCODER)

    @property
    def encoding_of_others(self) -> dict[str, Any]:
        """Those that suit any model, for `compare_with`. Layer numbers do not."""
        options = self._pick(("pooling", "device", "dtype"))
        return options | {"layers": self.layers if isinstance(self.layers, str) else None}

    @property
    def modelling(self) -> dict[str, Any]:
        """The options for `LanguageModel`."""
        return self._pick(tuple(name for name in _ENCODER if name not in ("pooling", "layers")))

    @property
    def sampling(self) -> dict[str, Any]:
        """The options for `sample_contexts`."""
        return self._pick(SAMPLING)

    @property
    def reading(self) -> dict[str, Any]:
        """The options for `load_labelled`."""
        return self._pick(READING)

    @property
    def own_code(self) -> list[str]:
        """The labels of the user's own methods and probes."""
        by_label = (item for one in self._pick(LABELLED).values() for item in one.items())
        return [label for label, one in by_label if not isinstance(one, str)]

    def as_json(self) -> dict[str, Any]:
        values = {
            name: list(v) if isinstance(v, dict) and name in LABELLED else v
            for name, v in vars(self).items()
        }
        return json.loads(json.dumps(values, default=lambda v: getattr(v, "__name__", repr(v))))


def parse(name: str, value: Any) -> Any:
    """A parameter that ppce does not know, from a user's own notebook, passes unchanged."""
    return value if value is None or not is_known(name) else _PARSERS[name](name, value)


def resolve(notebook: str, parameters: Mapping[str, Any]) -> Settings:
    given = {name: parse(name, value) for name, value in parameters.items()}
    preset = preset_values(notebook, given.get("preset") or "quick", given.get("language") or "en")
    values = {
        name: parse(name, preset.get(name)) if parameters[name] is None else value
        for name, value in given.items()
    }
    if "min_contexts" in values and values["min_contexts"] > values.get(
        "max_contexts", float("inf")
    ):
        raise InputError(
            f"min_contexts ({values['min_contexts']}) is above max_contexts "
            f"({values['max_contexts']}). Set both."
        )
    if values.get("fit_on") == "occurrences":
        for method in values.get("methods", {}).values():
            if isinstance(method, str):
                check_follows_from_sums(method)
    if "benchmarks" in values and values["benchmarks"] is None:
        raise InputError(
            f"The built-in benchmarks are English. For language {values['language']}, name your "
            "own files in benchmarks."
        )
    if values.get("activations"):
        if values.get("text"):
            raise InputError("text needs a model to read it. Leave out text or activations.")
        # No model is run, so the results must not carry one's name.
        values["model"] = Path(values["activations"][0]).name
    return Settings(**values)

"""A notebook's parameters: declared once in its parameters cell, and checked when they are read."""

import ast
import linecache
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple, get_args

from pydantic_core import to_jsonable_python

from ppce.notebook import types
from ppce.support.errors import InputError, unknown

_DECLARED = "_ppce_parameters"


@dataclass(frozen=True, repr=False)
class Cases:
    """A default that depends on the value of another parameter, `key`."""

    key: str
    default: Any
    cases: dict[str, Any]

    def __repr__(self) -> str:
        return f"<depends on {self.key}: read it from settings>"


def by_preset(default: Any, /, **presets: Any) -> Any:
    """A parameter's value under each preset that is named, and `default` under the others.

    >>> sentences: types.Count = by_preset(1000, quick=200, paper=2000)
    """
    return Cases("preset", default, presets)


def by_language(default: Any, /, **languages: Any) -> Any:
    """As `by_preset`, for the parameter `language`, whose code replaces {language} in `default`.

    >>> corpus: types.Names = by_language("wikipedia:{language}", en="wikipedia-excerpt")
    """
    return Cases("language", default, languages)


class Parameter(NamedTuple):
    annotation: Any
    default: Any
    meaning: str = ""


MODEL_OPTIONS = {
    "device": Parameter(str, "auto", "or cpu, cuda, cuda:1, cuda:all, mps"),
    "dtype": Parameter(types.Dtype, "float32", "or bfloat16, float16"),
    "bos": Parameter(bool, False, "put a beginning-of-sequence token before each text"),
    "tokenizer": Parameter(types.Model | None, None, "if it is not the model's own"),
    "revision": Parameter(str | None, None, "a branch, tag or commit on the hub"),
    "trust_remote_code": Parameter(bool | None, None, "whether to run the model's own code"),
}


class _Sampling(str):
    """The word uniform or dense, which is also a dict of all the options that go with it."""

    options: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("options"), name)  # Such as keys, items and get.

    def __getitem__(self, key: Any) -> Any:
        return self.options[key] if isinstance(key, str) else str(self)[key]

    def __or__(self, more: dict[str, Any]) -> dict[str, Any]:
        return self.options | more

    def _fingerprint(self) -> object:
        return self.options


def assignments(source: str) -> Iterator[tuple[str, ast.expr | None, ast.expr, str]]:
    """Each parameter of a parameters cell: its name, type, value and comment."""
    lines = source.encode().splitlines()
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(value=ast.Call(func=ast.Name(id="Settings"))):
                return
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                rest = lines[(statement.end_lineno or 1) - 1][statement.end_col_offset :]
                comment = rest.decode().partition("#")[2].strip()
                yield name, getattr(statement, "annotation", None), value, comment


class Settings:
    """The notebook's parameters as attributes, each checked against its type.

    End the parameters cell with it. `settings.layers` is then always the present value of the
    variable `layers`, whether that cell, papermill or a later cell set it. `model_options` adds the
    parameters device, dtype, bos, tokenizer, revision and trust_remote_code.

    >>> layers: types.Layers = "0,4-6"
    >>> settings = Settings(globals())
    >>> settings.layers
    [0, 4, 5, 6]
    """

    _is_a_view = True  # So a cache key takes only the attributes that a function names.

    def __init__(
        self,
        variables: dict[str, Any],
        declared: Mapping[str, Parameter] | None = None,
        *,
        model_options: bool = False,
    ) -> None:
        if declared is None:
            declared = _declared_by_caller(variables, MODEL_OPTIONS if model_options else {})
            variables.update({name: one.default for name, one in declared.items()})
        # Kept with the variables, so that an older Settings sees an edited parameters cell too.
        variables[_DECLARED] = declared
        # A sweep learns from `_read` which runs can share their data.
        vars(self).update(_variables=variables, _read=set())
        listed = (f"{name}: {one.meaning}".rstrip(": ") for name, one in self._declared.items())
        vars(self)["__doc__"] = "This notebook's parameters.\n\n" + "\n".join(listed)

    @property
    def _declared(self) -> Mapping[str, Parameter]:
        return self._variables[_DECLARED]

    def _value(self, name: str) -> Any:
        annotation, default, _ = self._declared[name]
        value = self._variables.get(name, default)
        # In a default by language, None only marks the languages that have no default.
        if NoneType not in get_args(annotation) or getattr(default, "key", "") == "language":
            value = default if value is None else value
        while isinstance(value, Cases):
            value = self._case(name, value)
        return None if value is None else types.parse(name, annotation, value)

    def _case(self, name: str, cases: Cases) -> Any:
        if cases.key not in self._declared:
            raise InputError(f"{name} depends on {cases.key}. Declare that parameter too.")
        for case in cases.cases:  # A misspelt preset would silently get the default.
            types.parse(cases.key, self._declared[cases.key].annotation, case)
        chosen = self._value(cases.key)
        value = cases.cases.get(chosen, cases.default)
        return value.replace(f"{{{cases.key}}}", chosen) if isinstance(value, str) else value

    def __getattribute__(self, name: str) -> Any:
        """A parameter comes before an attribute of the same name, such as `encoding`."""
        if name.startswith("_"):
            return super().__getattribute__(name)
        parameter = self._declared.get(name)
        if parameter and (name, parameter.annotation) != ("sampling", types.Sampling):
            return self._pick(name).get(name)
        if not hasattr(Settings, name):
            raise AttributeError(str(unknown("parameter", name, self._declared)))
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._declared:
            self._variables[_DECLARED] = {**self._declared, name: Parameter(Any, None)}
        self._variables[name] = value

    def __dir__(self) -> list[str]:
        return [*self._declared, *(name for name in vars(Settings) if name[0] != "_")]

    def _pick(self, *names: str) -> dict[str, Any]:
        self._read.update(declared := [name for name in names if name in self._declared])
        return {name: value for name in declared if (value := self._value(name)) is not None}

    @property
    def encoding(self) -> dict[str, Any]:
        """The options for `ppce.states` and `ppce.Encoder`."""
        return self._pick(*MODEL_OPTIONS, "pooling", "layers")

    @property
    def encoding_of_others(self) -> dict[str, Any]:
        """Those that suit any model, for `compare_with`. Layer numbers do not."""
        options = self._pick("pooling", "device", "dtype")
        return options | {"layers": self.layers if isinstance(self.layers, str) else None}

    @property
    def prompting(self) -> dict[str, Any]:
        """The options of `ppce.states` that put each text in a prompt."""
        return self._pick("template", "chat")

    @property
    def modelling(self) -> dict[str, Any]:
        """The options for a language model."""
        return self._pick(*MODEL_OPTIONS)

    @property
    def sampling(self) -> Any:
        """The options for `ppce.sample_contexts`. It reads as the parameter `sampling` too."""
        options = self._pick("min_contexts", "max_contexts")
        if len(options) == 2 and self.min_contexts > self.max_contexts:
            raise InputError(
                f"min_contexts ({self.min_contexts}) is above max_contexts ({self.max_contexts}). "
                "Set both."
            )
        options |= self._pick("sampling", "seed", "language", "case_sensitive", "segmenter")
        if "sampling" not in options:
            return options
        both = _Sampling(options["sampling"])
        both.options = options | (self._pick("extra_contexts") if both == "dense" else {})
        return both

    @property
    def reading(self) -> dict[str, Any]:
        """The options for `ppce.read_labelled`."""
        columns = (f"{name}_column" for name in ("text", "label", "split", "pair", "group"))
        return self._pick(*columns, "target", "seed")

    def _labelled(self) -> dict[str, dict[str, Any]]:
        """The parameters that hold methods or probes, by label."""
        kinds = (types.Methods, types.Probes)
        names = (name for name, one in self._declared.items() if one.annotation in kinds)
        return {name: value for name in names if (value := self._value(name))}

    @property
    def own_code(self) -> list[str]:
        """The labels of the user's own methods and probes."""
        by_label = (item for one in self._labelled().values() for item in one.items())
        return [label for label, one in by_label if not isinstance(one, str)]

    def as_json(self) -> dict[str, Any]:
        """Every parameter, as run.json records it."""
        values = {name: self._value(name) for name in self._declared}
        values |= {name: list(by_label) for name, by_label in self._labelled().items()}
        return to_jsonable_python(values, fallback=lambda v: getattr(v, "__name__", repr(v)))

    def _fingerprint(self) -> object:
        """For the key of a cached function that reads the settings."""
        return self._pick(*(name for name in self._declared if name != "device"))

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={v!r}' for name, v in self.as_json().items())})"


def _declared_by_caller(
    variables: dict[str, Any], further: Mapping[str, Parameter]
) -> dict[str, Parameter]:
    """From the source of the cell that is making a `Settings`."""
    declared, source = {}, "".join(linecache.getlines(sys._getframe(2).f_code.co_filename))
    folder = Path(variables.get("__session__", "")).parent
    for name, written, _, comment in assignments(source):
        usual = further[name].annotation if name in further else _like(variables[name])
        annotation = eval(ast.unparse(written), variables) if written else usual
        default = _from(folder, variables[name], annotation in (types.Model, types.Names))
        declared[name] = Parameter(annotation, default, comment)
    return declared | {name: one for name, one in further.items() if name not in declared}


def _from(folder: Path, value: Any, is_name: bool) -> Any:
    """A path in the cell starts in the notebook's `folder` if it exists there, as in JupyterLab."""
    if isinstance(value, Cases):
        cases = {case: _from(folder, one, is_name) for case, one in value.cases.items()}
        return Cases(value.key, _from(folder, value.default, is_name), cases)
    if isinstance(value, list):
        return [_from(folder, one, is_name) for one in value]
    # A plain word stays a word, even if a folder has its name.
    is_path = isinstance(value, str) and re.search(r"\w" if is_name else r"\w[./]|[./]\w", value)
    if not (is_path or isinstance(value, Path)) or Path(value).is_absolute():
        return value
    is_beside = folder.resolve() != Path.cwd() and os.path.lexists(folder / value)
    return type(value)(os.path.relpath(folder / value)) if is_beside else value


def _like(default: Any) -> Any:
    return _like(default.default) if isinstance(default, Cases) else types.type_like(default)

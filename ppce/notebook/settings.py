"""A notebook's parameters: declared once in its parameters cell, and checked when they are read."""

import ast
import inspect
import linecache
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from ppce.notebook import types
from ppce.notebook.kernel import Cells, cells_of
from ppce.support.cards import card
from ppce.support.errors import InputError, unknown

_DECLARED = "_ppce_parameters"
_OF_A_MODEL = ("tokenizer", "revision", "bos", "device", "dtype", "trust_remote_code")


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
    variable `layers`, whether that cell, papermill or a later cell set it. None stands for the
    value that the parameters cell gives.

    >>> layers: types.Layers = "0,4-6"
    >>> settings = Settings(globals())
    >>> settings.layers
    [0, 4, 5, 6]
    """

    _is_a_view = True  # So a cache key takes only the attributes that a function names.

    def __init__(
        self, variables: dict[str, Any], declared: Mapping[str, Parameter] | None = None
    ) -> None:
        shell = None if declared is not None else variables.get("get_ipython", lambda: None)()
        # Kept with the variables, so that an older Settings sees an edited parameters cell too.
        variables[_DECLARED] = _declared_by_caller(variables) if declared is None else declared
        vars(self).update(_variables=variables, _cells=cells_of(shell) if shell else Cells())
        self._cells.parameters = self.as_json
        listed = (f"{name}: {one.meaning}".rstrip(": ") for name, one in self._declared.items())
        vars(self)["__doc__"] = "This notebook's parameters.\n\n" + "\n".join(listed)

    @property
    def _declared(self) -> Mapping[str, Parameter]:
        return self._variables[_DECLARED]

    def _value(self, name: str) -> Any:
        parameter, value = self._declared[name], self._variables.get(name)
        value = parameter.default if value is None else value
        while isinstance(value, Cases):
            value = self._case(name, value)
        return None if value is None else types.parse(name, parameter.annotation, value)

    def _case(self, name: str, cases: Cases) -> Any:
        if cases.key not in self._declared:
            raise InputError(f"{name} depends on {cases.key}. Declare that parameter too.")
        for case in cases.cases:  # A misspelt preset would silently get the default.
            types.parse(cases.key, self._declared[cases.key].annotation, case)
        chosen = self._value(cases.key)
        value = cases.cases.get(chosen, cases.default)
        return value.replace(f"{{{cases.key}}}", chosen) if isinstance(value, str) else value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._declared:
            raise AttributeError(str(unknown("parameter", name, self._declared)))
        self._cells.current.read.add(name)
        return self._value(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._declared:
            self._variables[_DECLARED] = {**self._declared, name: Parameter(Any, None)}
        self._variables[name] = value

    def __dir__(self) -> list[str]:
        return [*self._declared, *(name for name in vars(Settings) if name[0] != "_")]

    def _pick(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name, None)) is not None}

    @property
    def encoding(self) -> dict[str, Any]:
        """The options for `ppce.states` and `ppce.Encoder`."""
        return self._pick(*_OF_A_MODEL, "pooling", "layers")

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
        return self._pick(*_OF_A_MODEL)

    @property
    def sampling(self) -> dict[str, Any]:
        """The options for `ppce.sample_contexts`."""
        options = self._pick("min_contexts", "max_contexts")
        if len(options) == 2 and self.min_contexts > self.max_contexts:
            raise InputError(
                f"min_contexts ({self.min_contexts}) is above max_contexts ({self.max_contexts}). "
                "Set both."
            )
        if "sampling" in self._declared:  # The parameter, which this property hides.
            options["sampling"] = self.__getattr__("sampling")
        if options.get("sampling") == "dense":
            options |= self._pick("extra_contexts")
        return options | self._pick("seed", "language", "case_sensitive", "segmenter")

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
        self._cells.current.read.update(self._declared)
        return {name: self._value(name) for name in self._declared if name != "device"}

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={v!r}' for name, v in self.as_json().items())})"

    def _repr_html_(self) -> str:
        return card("Parameters", {name: repr(value) for name, value in self.as_json().items()})


def _declared_by_caller(variables: dict[str, Any]) -> dict[str, Parameter]:
    """From the source of the cell that is making a `Settings`."""
    file = inspect.stack(0)[2].filename
    return {
        name: Parameter(
            eval(ast.unparse(annotation), variables) if annotation else _like(variables[name]),
            variables[name],
            comment,
        )
        for name, annotation, _, comment in assignments("".join(linecache.getlines(file)))
    }


def _like(default: Any) -> Any:
    return _like(default.default) if isinstance(default, Cases) else types.type_like(default)

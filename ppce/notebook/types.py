"""Types for a notebook's parameters. Text from a command line and a Python value end up the same.

Any type that pydantic knows will do as well, such as `Annotated[float, Field(gt=0, lt=1)]`.
"""

import ast
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from ppce.data.formats.text import parse_number
from ppce.data.model_names import canonical_model
from ppce.embeddings.words.segmentation import language_code
from ppce.postprocess.methods import named_methods
from ppce.probes.layerwise.solvers import named_probes
from ppce.support.errors import InputError, unknown
from ppce.support.layers import parse_layers

T = TypeVar("T")

_CONFIG = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, arbitrary_types_allowed=True)
# By the first word of pydantic's name for the error.
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "one name or path",
}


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


def _layers(value: Any) -> list[int] | str | None:
    parsed = parse_layers(value)
    return parse("layers", _LayerNumbers, parsed) if isinstance(parsed, list) else parsed


def _methods(value: Any) -> dict[str, Any]:
    """By label, with raw first: every analysis shows the methods beside it."""
    listed = value if isinstance(value, Mapping) else split_list(value)
    return {"raw": "raw"} | named_methods(listed)


def _probes(value: Any) -> dict[str, Any]:
    return named_probes(value if isinstance(value, Mapping) else split_list(value))


def _segmenter(value: Any) -> Any:
    names = Literal["moses", "characters", "whitespace"] | None
    return value if callable(value) else parse("segmenter", names, value)


def _python_value(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError):
            return int(value) if value.isdecimal() else ast.literal_eval(value)
    return value


Count = Annotated[int, Field(ge=1)]
Index = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Several = Annotated[list[T], Field(min_length=1), AfterValidator(lambda v: list(dict.fromkeys(v)))]
Names = Several[str]
_LayerNumbers = Annotated[Several[Index], AfterValidator(sorted)]

Preset = Literal["quick", "standard", "paper"]
Model = Annotated[str, AfterValidator(canonical_model)]
Dtype = Literal["float32", "bfloat16", "float16"]
Sampling = Literal["uniform", "dense"]
Pooling = Literal["mean", "first", "last"]
Layers = Annotated[list[int] | str | None, PlainValidator(_layers)]
Methods = Annotated[dict[str, Any], PlainValidator(_methods)]
Probes = Annotated[dict[str, Any], PlainValidator(_probes)]
Language = Annotated[str, PlainValidator(language_code)]
Segmenter = Annotated[str | Callable[[str], list[str]] | None, PlainValidator(_segmenter)]
_Untyped = Annotated[Any, PlainValidator(_python_value)]


def type_like(default: Any) -> Any:
    """The type of a parameter that is declared without one."""
    if isinstance(default, list):
        return list[type_like(default[0] if default else None)]  # type: ignore[misc]
    if isinstance(default, bool | str):
        return type(default)
    return int | float if isinstance(default, int | float) else _Untyped


def parse(name: str, annotation: Any, value: Any) -> Any:
    """The value as that type, or a one-line error that names the parameter."""
    try:
        return _adapter(repr(annotation), annotation).validate_python(_tidied(value, annotation))
    except ValidationError as error:
        problem = error.errors()[-1]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        raise cause
    kind, given = problem["type"], problem["input"]
    if kind == "literal_error":
        raise unknown(name, given, re.findall(r"'(.*?)'", problem["ctx"]["expected"]))
    if kind == "too_short":
        raise InputError(f"{name} is empty. Give at least one, or leave it out.")
    expected = _EXPECTED.get(kind.partition("_")[0])
    demand = f"must be {expected}" if expected else problem["msg"].replace("Input should", "must")
    hint = " To vary it, put it in a sweep's grid." * bool(expected and isinstance(given, list))
    raise InputError(f"{name} {demand}, not {given!r}.{hint}")


@cache
def _adapter(spelling: str, annotation: Any) -> TypeAdapter[Any]:
    """`spelling` keeps apart types that compare equal but list their choices in another order."""
    return TypeAdapter(annotation, config=_CONFIG)


def _tidied(value: Any, annotation: Any) -> Any:
    """A value as people type it: a,b for a list, a choice in any case, a decimal comma."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return value if isinstance(parts[-1], PlainValidator) else _tidied(value, parts[0])
    if origin in (Union, UnionType) and value is not None:
        kinds = [part for part in parts if part is not NoneType]
        return _tidied(value, kinds[0]) if len(kinds) == 1 else value
    if origin in (list, tuple):
        return [_tidied(item, parts[0]) for item in split_list(value)]
    if isinstance(value, os.PathLike) and annotation is str:
        return os.fspath(value)
    if isinstance(value, str) and origin is Literal:
        return next((one for one in parts if str(one).lower() == value.strip().lower()), value)
    if isinstance(value, str) and annotation is float:
        return value if (number := parse_number(value.strip())) is None else number
    return value

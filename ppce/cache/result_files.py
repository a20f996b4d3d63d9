"""A function's result as JSON and arrays in one safetensors file, with no pickle."""

from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from ppce.cache.sealed_arrays import as_bytes, sealed
from ppce.support import storage

PLAIN = {type(None), bool, int, float, str}
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


class UnstorableError(TypeError):
    """A result that would not come back from a file as it went in."""


def write_result(path: Path, result: object) -> None:
    tensors: dict[str, np.ndarray] = {}
    storage.write_json(path, _encode(result, tensors), tensors)


def read_result(path: Path) -> Any:
    return _decode(*storage.read_json(path))


def _encode(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    """A plain value as it is, and any other as [its kind, its parts]."""
    kind = type(value)
    if kind in PLAIN:
        return value
    if kind is np.ndarray and value.dtype.kind not in "OVT":
        tensors[name := str(len(tensors))] = as_bytes(value)
        return ["array", [name, value.dtype.str, *value.shape]]
    if kind in _COLLECTIONS.values():
        label, parts = kind.__name__, value
    elif kind is dict:
        label, parts = "dict", [list(value), list(value.values())]
    elif kind is np.ndarray and value.dtype == object:
        label, parts = "objects", [value.shape, list(value.flat)]
    elif isinstance(value, np.generic):
        label, parts = "scalar", [np.asarray(value)]
    elif kind in (pd.DataFrame, pd.Series):
        label, parts = kind.__name__, table_parts(value)
    elif _record_class(label := f"{kind.__module__}:{kind.__qualname__}") is kind:
        parts = value if isinstance(value, tuple) else [_attributes(value)]
    else:
        raise UnstorableError(f"its result holds a {kind.__qualname__}, which can't be stored")
    return [label, [_encode(part, tensors) for part in parts]]


def _decode(stored: Any, tensors: dict[str, np.ndarray]) -> Any:
    if not isinstance(stored, list):
        return stored
    label, parts = stored[0], [_decode(part, tensors) for part in stored[1]]
    if label in _COLLECTIONS:
        return _COLLECTIONS[label](parts)
    match label:
        case "array":
            return sealed(tensors[parts[0]].view(parts[1]).reshape(parts[2:]))
        case "dict":
            return dict(zip(*parts, strict=True))
        case "objects":
            objects = np.fromiter(parts[1], object).reshape(parts[0])
            objects.flags.writeable = False
            return objects
        case "scalar":
            return parts[0][()]
        case "DataFrame" | "Series":
            return _table(label, *parts)
    if (kind := _record_class(label)) is None:
        raise storage.DamagedFileError(f"The class {label} of a cached result is gone.")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts)
    record = object.__new__(kind)  # Its __post_init__ has had its turn.
    for name, value in parts[0].items():
        object.__setattr__(record, name, value)
    return record


def _record_class(name: str) -> Any:
    """The dataclass or NamedTuple of that name, if there is one at the top of its module."""
    try:
        kind = resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        return None
    is_named_tuple = hasattr(kind, "_make") and not getattr(kind, "__dictoffset__", 0)
    return kind if is_dataclass(kind) or is_named_tuple else None


def _attributes(record: Any) -> dict[str, Any]:
    declared = {field.name: getattr(record, field.name) for field in fields(record)}
    return without_memos(record, declared | getattr(record, "__dict__", {}))


def without_memos(owner: object, attributes: dict[str, Any]) -> dict[str, Any]:
    """Less what a `cached_property` has filled in, which follows from the rest."""
    return {
        name: value
        for name, value in attributes.items()
        if not isinstance(getattr(type(owner), str(name), None), cached_property)
    }


def table_parts(table: pd.DataFrame | pd.Series) -> list[Any]:
    """All that a DataFrame or Series holds, however pandas has laid it out in memory."""
    if isinstance(table, pd.Series):
        return [_index_parts(table.index), table.name, [_column_parts(table)], table.attrs]
    columns = [_column_parts(column) for _, column in table.items()]
    return [_index_parts(table.index), _index_parts(table.columns), columns, table.attrs]


def _table(kind: str, index: Any, names: Any, columns: list[Any], attrs: Any) -> Any:
    table: Any
    if kind == "Series":
        table = _column(*columns[0]).rename(names)
    else:
        numbered = {number: _column(*parts) for number, parts in enumerate(columns)}
        table = pd.DataFrame(numbered, index=range(len(_index(index))))
        table.columns = _index(names)
    table.index, table.attrs = _index(index), attrs
    return table


def _index_parts(index: pd.Index) -> list[Any]:
    levels = (index.get_level_values(number) for number in range(index.nlevels))
    return [(level.name, _column_parts(level)) for level in levels]


def _index(parts: list[Any]) -> pd.Index:
    columns = [_column(*values).rename(name) for name, values in parts]
    if len(columns) > 1:
        return pd.MultiIndex.from_arrays(columns)
    return pd.Index(columns[0], dtype=columns[0].dtype)


def _column_parts(column: Any) -> tuple[Any, Any]:
    """Its values and its type."""
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(), str(column.dtype)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, (_index_parts(column.dtype.categories), column.dtype.ordered)
    return column.to_numpy(object, na_value=None).tolist(), str(column.dtype)


def _column(values: Any, dtype: Any) -> pd.Series:
    if isinstance(dtype, str):
        return pd.Series(values, dtype=dtype, copy=True)
    return pd.Series(pd.Categorical.from_codes(values.copy(), _index(dtype[0]), dtype[1]))

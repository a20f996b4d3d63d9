"""The one key: a checksum of values, and of all the code that they lead to.

The user's code counts by what it does, ppce's by its files, and a library by its version.
"""

import copyreg
import hashlib
import random
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ppce.cache.bytecode import read_code
from ppce.cache.named_files import UnknownContentError as UnknownContentError
from ppce.cache.named_files import named_files
from ppce.cache.package_code import code_behind, is_ppce
from ppce.cache.result_files import PLAIN, table_parts, without_memos
from ppce.cache.sealed_arrays import array_checksum
from ppce.cache.store import content_sha256
from ppce.support.own_modules import is_installed

_WITHOUT_CONTENT = (
    type(threading.Lock()),
    type(threading.RLock()),
    weakref.WeakKeyDictionary,
    weakref.WeakValueDictionary,
)
# Using one changes it, and an answer from the cache would leave it as it was.
_USED_UP = (Iterator, np.random.Generator, np.random.RandomState, random.Random)
# A task may hold a small array for each of its texts.
_BYTES_SPELT_OUT = 1024
_BOOKKEEPING = {
    *("__doc__", "__module__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__orig_bases__"),
    *("__dataclass_fields__", "__dataclass_params__", "_abc_impl", "_repr_html_"),
}


def fingerprint(*values: object) -> str:
    """A checksum of the values, the same in any process, kernel or folder.

    Data counts by its content, and a `Path` by its file's. A function or class counts by its code
    and by all that the code names, less comments and docstrings. Raises a TypeError for an object
    whose content can't be read, such as an open file.

    >>> fingerprint(lambda x: x + 1, [2.0]) == fingerprint(lambda x: x + 1, [2.0])
    True
    """
    return _key(values, given=None)


def fingerprint_with_files(*values: object, given: Iterable[object]) -> str:
    """The same, with the files that any string among the values, or in their code, names.

    `given` has those of the values that a user may have typed, where a bare word can be a folder.
    """
    return _key(values, given)


def _key(values: object, given: Iterable[object] | None) -> str:
    walk = _Walk()
    try:
        digest = walk.digest(values)
        code, libraries = code_behind(walk.modules)
        replaced = [walk.digest(_replaced_in(module)) for module in sorted(code)]
        files = [] if given is None else list(named_files(walk.texts, [*given, *walk.variables]))
    except RecursionError:
        raise UnknownContentError("it uses an object that is nested too deeply") from None
    except PermissionError as error:
        raise UnknownContentError(f"it names {error.filename}, which can't be read") from error
    versions = [(library, _version(library)) for library in sorted(libraries)]
    return _sha256([digest, sys.version_info, sorted(code.items()), replaced, versions, files])


def library_versions(names: Iterable[str]) -> dict[str, str]:
    """Of those names that are libraries."""
    return {name: _version(name) for name in sorted(names) if _is_library(name)}


def _replaced_in(module: str) -> list[object]:
    """Functions of the user's that were assigned to a module of ppce, which no file shows."""
    members = list(vars(sys.modules[module]).items()) if module in sys.modules else []
    return [(n, f) for n, f in members if type(f) is FunctionType and _is_users(f.__module__)]


def _sha256(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class _Walk:
    """Goes through a value, and notes what lies outside it.

    That is the `modules` of ppce and of libraries that it uses, the `texts` in it, and the
    `variables` that the user's functions read.
    """

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.texts: set[object] = set()
        self.variables: list[object] = []
        # With each object, so that its id is not given to another.
        self._seen: dict[int, tuple[object, str]] = {}
        self._depth = 0

    def digest(self, value: Any) -> str:
        kind = type(value)
        if kind in PLAIN or kind is bytes:
            self.texts.add(value)
            return repr(value)
        if kind in (list, tuple) and PLAIN.issuperset(map(type, value)):
            self.texts.update(value)
            return repr(value)
        if kind is np.ndarray and value.nbytes < _BYTES_SPELT_OUT and value.dtype.kind in "biuf":
            return f"{value.dtype.str} {value.shape} {value.tobytes().hex()}"
        if id(value) not in self._seen:
            self._depth += 1
            self._seen[id(value)] = (value, f"cycle to {self._depth}")
            parts = [self.digest(part) for part in self._parts(value)]
            self._seen[id(value)] = (value, _sha256(parts))
            self._depth -= 1
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Sequence[object]:
        kind, torch = type(value), sys.modules.get("torch")
        if isinstance(value, list | tuple) and not hasattr(value, "__dict__"):
            return [kind, *value]
        if kind in (dict, MappingProxyType):
            return ["dict", list(value), list(value.values())]
        if kind in (set, frozenset):
            return [kind, sorted(map(self.digest, value))]
        if isinstance(value, type):
            return self._class_parts(value)
        if kind is FunctionType:
            return self._function_parts(value)
        if isinstance(value, ModuleType):
            if not _is_users(value.__name__):
                return self._by_name(value.__name__, "")
            return [(name, one) for name, one in sorted(vars(value).items()) if name[:2] != "__"]
        if kind in (np.ndarray, np.memmap):
            content = value.tolist() if value.dtype.hasobject else array_checksum(value)
            return ["array", str(value.dtype), value.shape, content]
        if kind in (pd.DataFrame, pd.Series):
            return [kind, *table_parts(value)]
        if torch and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().contiguous().reshape(-1)
            return [kind, str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy()]
        if isinstance(value, PurePath):
            return self._path_parts(Path(value).expanduser())
        if callable(getattr(kind, "_fingerprint", None)) and not _is_library(kind.__module__):
            return self._declared_parts(value)
        if kind is MethodType:
            return [kind, value.__func__, value.__self__]
        if isinstance(value, property):
            return [kind, value.fget, value.fset]
        if isinstance(value, cached_property):
            return [kind, value.func]
        if kind in (staticmethod, classmethod) or hasattr(kind, "cache_info"):
            return [kind, value.__wrapped__]
        return [kind] if isinstance(value, _WITHOUT_CONTENT) else self._object_parts(value)

    def _path_parts(self, path: Path) -> list[object]:
        if path.is_dir():
            return ["folder", [(inside.name, inside) for inside in sorted(path.iterdir())]]
        if path.is_file():
            return ["file", path.name, content_sha256(path)]
        self.variables.append(str(path))  # It may be a pattern.
        return ["no file", str(path)]

    def _declared_parts(self, value: Any) -> list[object]:
        """A model says what its content is, whatever its name, its device and its layers."""
        content, layers = value._fingerprint(), value.layers if "layers" in dir(value) else None
        if hasattr(type(value), "_is_a_view"):  # Settings, whose strings may name files.
            self.variables.append(content)
            return [content]
        return [type(value), fingerprint(content), layers]

    def _object_parts(self, value: Any) -> list[object]:
        """What `copy` would make the object from."""
        kind = type(value)
        if isinstance(value, _USED_UP):
            raise UnknownContentError(f"it uses a {kind.__name__}, which changes as it is used")
        try:
            reduce: Any = copyreg.dispatch_table.get(kind)
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception as error:  # Each class refuses in its own way.
            raise UnknownContentError(f"it uses a {kind.__name__}, which can't be read") from error
        if isinstance(recipe, str):
            return self._by_name(getattr(value, "__module__", None) or kind.__module__, recipe)
        build, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
        if type(state) is dict:
            state = sorted(without_memos(value, state).items(), key=lambda pair: str(pair[0]))
        return [build, arguments, state or None, list(items or ()), list(pairs or ())]

    def _class_parts(self, kind: type) -> list[object]:
        if not _is_users(kind.__module__):
            return self._by_name(kind.__module__, kind.__qualname__)
        members = sorted(vars(kind).keys() - _BOOKKEEPING)
        return [kind.__name__, kind.__bases__, {name: vars(kind)[name] for name in members}]

    def _function_parts(self, function: FunctionType) -> list[object]:
        if not _is_users(function.__module__) and "<" not in function.__qualname__:
            return self._by_name(function.__module__, function.__qualname__)
        code, namespace = read_code(function.__code__), function.__globals__
        parts: list[object] = [code.digest, function.__defaults__, function.__kwdefaults__]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # The variable has no value yet.
                value = cell.cell_contents
                parts += [_follow(value, use[1:]) for use in code.local_uses if use[0] == name]
        if not _is_users(home := namespace.get("__name__", "")):  # A decorator's wrapper, for one.
            return [*parts, *self._by_name(home, "")]
        for name, *path in code.global_uses:
            parts.append(_follow(namespace[name], path) if name in namespace else "built in")
        for module, names, level in code.imports:
            if level or _is_users(module):
                with suppress(ImportError):  # The function meets the same error, if it gets there.
                    parts.append(__import__(module, namespace, None, names, level))
            else:  # Importing it might load torch, which takes seconds.
                self.modules |= {f"{module}.{name}" for name in names} or {module}
        self.texts |= code.texts
        self.variables += parts[1:]
        return parts

    def _by_name(self, module: str, name: str) -> list[object]:
        self.modules.add(module)
        return ["by name", module, name]


def _follow(value: Any, path: Sequence[str]) -> object:
    """As far as the attributes are stored ones: of `settings.seed`, the seed alone counts."""
    for name in path:
        if (
            isinstance(value, ModuleType)
            and not _is_library(value.__name__)
            and hasattr(value, name)
        ):
            value = getattr(value, name)
        elif _is_stored(value, name) and not isinstance(value, ModuleType):
            value = vars(value)[name]
        elif hasattr(type(value), "_is_a_view") and name in dir(value):
            value = getattr(value, name)
        else:
            break
    return value


def _is_stored(owner: object, name: str) -> bool:
    is_computed = hasattr(getattr(type(owner), name, None), "__get__")
    return name in getattr(owner, "__dict__", ()) and not (is_computed or isinstance(owner, type))


def _is_users(module: str | None) -> bool:
    return not (is_ppce(module or "") or _is_library(module))


@cache
def _is_library(module: str | None) -> bool:
    if not module or module == "__main__" or is_ppce(module):
        return False
    try:
        spec = find_spec(module.partition(".")[0])
    except ValueError:  # A module that was made in memory.
        return False
    if spec is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    return spec.origin in ("built-in", "frozen") or is_installed(place)


@cache
def _version(library: str) -> str:
    if library in sys.stdlib_module_names:
        return ""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    with suppress(ImportError):  # It may be installed under another name, as sklearn is.
        return str(getattr(import_module(library), "__version__", ""))
    return ""

"""A checksum of values, and of all the code that they lead to.

The user's code and ppce's count by what they do. An installed library counts by its version.
"""

import copyreg
import hashlib
import random
import sys
import sysconfig
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module, metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import psutil

from ppce.cache import store
from ppce.cache.arrays import array_checksum
from ppce.cache.bytecode import imports_of, read_code
from ppce.cache.results import PLAIN, table_parts, without_memos
from ppce.support.storage import DamagedFileError

# They decide no result, so an edit to them costs none.
_PLUMBING = ("ppce.cache", "ppce.support.progress", "ppce.cache.planning")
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

# A digest, and the names whose own digests complete it.
Description = tuple[str, list[str]]


class UnknownContentError(TypeError):
    """An object of which ppce can't tell whether it has changed."""


def fingerprint(*values: object) -> str:
    """A checksum of the values, the same in any process, kernel or folder.

    Data counts by its content, and a `Path` by its file's. A function or class counts by its code
    and by all that the code names, less comments and docstrings. Raises a TypeError for an object
    whose content can't be read, such as an open file.

    >>> fingerprint(lambda x: x + 1, [2.0]) == fingerprint(lambda x: x + 1, [2.0])
    True
    """
    try:
        digest, names = _describe(values)
        return _sha256([digest, _digests_of(names)])
    except RecursionError:
        raise UnknownContentError("it uses an object that is nested too deeply") from None


def _sha256(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _describe(value: object) -> Description:
    walk = _Walk()
    return walk.digest(value), sorted(walk.names)


def _digests_of(names: list[str]) -> list[tuple[str, str]]:
    """Of libraries ("torch"), of ppce's globals ("ppce.loading:load"), and of all they name."""
    found: dict[str, Description] = {}
    by_id: dict[int, tuple[object, Description]] = {}
    notes, waiting = _Notes(), list(names)
    while waiting:
        if (name := waiting.pop()) in found:
            continue
        module, _, path = name.partition(":")
        if not path:
            found[name] = (_version(module), [])
        elif module not in sys.modules and name in notes.earlier:
            found[name] = notes.earlier[name]
        else:
            value = _follow(_imported(module), path.split("."))
            if id(value) not in by_id:
                by_id[id(value)] = (value, _describe(value))
            digest, named = by_id[id(value)][1]
            found[name] = (digest, named + _origin(module, path))
        waiting += found[name][1]
    notes.add(found)
    return sorted((name, digest) for name, (digest, _) in found.items())


def _origin(module: str, path: str) -> list[str]:
    """The name that a global was imported from, where it may have been replaced in memory."""
    name, *attributes = path.split(".")
    home, *there = imports_of(sys.modules[module]).get(name, [""]) if _imported(module) else [""]
    return [_global_name(home, *there, *attributes)] if there and _is_ppce(home) else []


@cache
def _global_name(module: str, *path: str) -> str:
    """By the module that holds it, so that `from ppce.models import encoder` needs no import."""
    file = Path(__file__).parents[2].joinpath(*module.split("."), f"{path[0]}.py")
    if path[1:] and path[0].islower() and file.is_file():  # macOS would find Tags in tags.py.
        module, path = f"{module}.{path[0]}", path[1:]
    return f"{module}:{'.'.join(path)}"


class _Notes:
    """Importing a module of ppce may load torch, which takes seconds. So what a freshly imported
    one holds is noted on disk, and stands in for it while no file of the package changes."""

    @cached_property
    def earlier(self) -> dict[str, Any]:
        changes = {str(file): file.stat().st_ctime for file in store.package_files()}
        self._file = store.entry_path("checksums", [sys.version, changes])
        self._last_change, self._imported_before = max(changes.values()), set(sys.modules)
        try:
            return dict(store.read_json(self._file))
        except (DamagedFileError, OSError):
            return {}

    def add(self, found: dict[str, Description]) -> None:
        # A process that is older than an edit may hold code that the files no longer have.
        if "earlier" not in vars(self) or self._last_change > psutil.Process().create_time() - 1:
            return
        unnoted = (name for name in found.keys() - self.earlier.keys() if ":" in name)
        new = {n: found[n] for n in unnoted if n.partition(":")[0] not in self._imported_before}
        if new:
            with suppress(OSError):  # The cache may be another user's.
                store.write_json(self._file, self.earlier | new)


class _Walk:
    """Goes through one value. ppce's globals and libraries are only listed, in `names`."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        # With each object, so that its id is not given to another.
        self._seen: dict[int, tuple[object, str]] = {}
        self._depth = 0

    def digest(self, value: Any) -> str:
        kind = type(value)
        if kind in PLAIN or kind is bytes:
            return repr(value)
        if kind in (list, tuple) and PLAIN.issuperset(map(type, value)):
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
            if not _is_library(value.__name__):
                raise UnknownContentError(f"it uses the module {value.__name__} as a whole")
            return self._in_library(value.__name__, "")
        if kind in (np.ndarray, np.memmap):
            content = value.tolist() if value.dtype.hasobject else array_checksum(value)
            return ["array", str(value.dtype), value.shape, content]
        if kind in (pd.DataFrame, pd.Series):
            return [kind, *table_parts(value)]
        if torch and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().contiguous().reshape(-1)
            return [kind, str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy()]
        if isinstance(value, Path):
            if value.is_dir():
                return ["folder", sorted(value.iterdir())]
            return ["file", value.name, store.content_sha256(value) if value.is_file() else None]
        if callable(getattr(kind, "_fingerprint", None)) and not _is_library(kind.__module__):
            # A model says what its content is, whatever its name, its device and its layers.
            return [kind, value._fingerprint(), value.layers if "layers" in dir(value) else None]
        if kind is MethodType:
            return [kind, value.__func__, value.__self__]
        if isinstance(value, property):
            return [kind, value.fget, value.fset]
        if isinstance(value, cached_property):
            return [kind, value.func]
        if kind in (staticmethod, classmethod) or hasattr(kind, "cache_info"):
            return [kind, value.__wrapped__]
        return [kind] if isinstance(value, _WITHOUT_CONTENT) else self._object_parts(value)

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
            return self._in_library(getattr(value, "__module__", None) or kind.__module__, recipe)
        build, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
        if type(state) is dict:
            state = sorted(without_memos(value, state).items(), key=lambda pair: str(pair[0]))
        return [build, arguments, state or None, list(items or ()), list(pairs or ())]

    def _class_parts(self, kind: type) -> list[object]:
        if _is_library(kind.__module__):
            return self._in_library(kind.__module__, kind.__qualname__)
        members = sorted(vars(kind).keys() - _BOOKKEEPING)
        return [kind.__name__, kind.__bases__, {name: vars(kind)[name] for name in members}]

    def _function_parts(self, function: FunctionType) -> list[object]:
        if _is_library(function.__module__) and "<" not in function.__qualname__:
            return self._in_library(function.__module__, function.__qualname__)
        code, namespace = read_code(function.__code__), function.__globals__
        parts: list[object] = [code.digest, function.__defaults__, function.__kwdefaults__]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # The variable has no value yet.
                value = cell.cell_contents
                parts += [_follow(value, use[1:]) for use in code.local_uses if use[0] == name]
        home = namespace.get("__name__", "")
        if _is_library(home):  # A decorator's wrapper, for one.
            return [*parts, *self._in_library(home, "")]
        for name, *path in code.global_uses:
            if _is_ppce(home) and name in namespace:
                self.names.add(f"{home}:{'.'.join([name, *path])}")
            else:
                parts.append(_follow(namespace[name], path) if name in namespace else "built in")
        for relative, *path in code.imported_uses:
            module = resolve_name(relative, namespace.get("__package__"))
            if _is_library(module):
                parts += self._in_library(module, "")
            elif _is_ppce(module) and path:
                self.names.add(_global_name(module, *path))
            else:
                parts.append(_follow(_imported(module), path))
        return parts

    def _in_library(self, module: str, name: str) -> list[object]:
        if not _is_ppce(module):
            self.names.add(module.partition(".")[0])
        return ["library", module, name]


def _follow(value: Any, path: Sequence[str]) -> object:
    """As far as the attributes are stored ones: of `settings.seed`, the seed alone counts."""
    for name in path:
        if isinstance(value, ModuleType):
            if _is_library(value.__name__):
                break
            is_there = hasattr(value, name)
            value = getattr(value, name) if is_there else _imported(f"{value.__name__}.{name}")
        elif _is_stored(value, name):
            value = vars(value)[name]
        elif hasattr(type(value), "_is_a_view") and name in dir(value):
            value = getattr(value, name)
        else:
            break
    return value


def _is_stored(owner: object, name: str) -> bool:
    is_computed = hasattr(getattr(type(owner), name, None), "__get__")
    return name in getattr(owner, "__dict__", ()) and not (is_computed or isinstance(owner, type))


def _imported(module: str) -> ModuleType | None:
    try:
        return sys.modules.get(module) or import_module(module)
    except ImportError:  # The function meets the same error, if it gets that far.
        return None


def _is_ppce(module: str) -> bool:
    return module.partition(".")[0] == "ppce"


@cache
def _is_library(module: str | None) -> bool:
    """Whether it came with Python or was installed. An editable install is the user's own."""
    if not module or _is_ppce(module):
        return f"{module}.".startswith(tuple(f"{name}." for name in _PLUMBING))
    try:
        spec = None if module == "__main__" else find_spec(module.partition(".")[0])
    except ValueError:  # A module that was made in memory.
        return False
    if spec is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    return (
        spec.origin in ("built-in", "frozen")
        or place.is_relative_to(sysconfig.get_path("stdlib"))
        or not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
    )


@cache
def _version(library: str) -> str:
    if library in sys.stdlib_module_names:
        return ""
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # It is installed under another name, as sklearn is.
        return str(getattr(_imported(library), "__version__", ""))

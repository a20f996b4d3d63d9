"""ppce's own code in a key: the files of a module, and of all the modules that it imports."""

import ast
import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import psutil

from ppce.support.files import file_sha256, json_sha256

_ROOT = Path(__file__).parents[2]


def is_ppce(module: str) -> bool:
    return module.partition(".")[0] == "ppce"


def code_behind(names: Iterable[str]) -> tuple[dict[str, object], set[str]]:
    """For dotted names in ppce: a checksum by module, and the libraries that those import."""
    checksums: dict[str, object] = {}
    libraries, waiting = set(), list(names)
    while waiting:
        if not is_ppce(name := waiting.pop()):
            libraries.add(name.partition(".")[0])
            continue
        module, file = _home(name)
        if module not in checksums:
            changed_at = file.stat().st_ctime
            checksum, imported = _read(module, file, changed_at)
            checksums[module] = [checksum, _copy_in_memory(module, changed_at)]
            waiting += imported
    return checksums, libraries


@cache
def _home(name: str) -> tuple[str, Path]:
    """The module that holds a name, and its file. A lazy package's imports are in its stub."""
    place = _ROOT.joinpath(*name.split("."))
    for file in (place.with_suffix(".py"), place / "__init__.pyi", place / "__init__.py"):
        if name.islower() and file.is_file():  # macOS would find the class Tags in tags.py.
            return name, file
    return _home(name.rpartition(".")[0])


@cache
def _read(module: str, file: Path, _changed_at: float) -> tuple[str, set[str]]:
    imported = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            home = ".".join(filter(None, [module if node.level else "", node.module]))
            imported |= {f"{home}.{one.name}" for one in node.names if one.name[:2] != "__"}
    return file_sha256(file), imported


def _copy_in_memory(module: str, changed_at: float) -> object:
    """A process that is older than an edit may run either version, so it shares no result."""
    if changed_at < (started := _start_of(os.getpid())):
        return None
    return [os.getpid(), started, id(getattr(sys.modules.get(module), "__spec__", None))]


@cache
def _start_of(process: int) -> float:
    return psutil.Process(process).create_time()


@cache
def libraries_behind_results() -> set[str]:
    """All that the package imports, but for its command line and its timing of other tools."""
    files = (file.relative_to(_ROOT).with_suffix("") for file in _ROOT.glob("ppce/*/**/[!_]*.py"))
    modules = [".".join(file.parts) for file in files if file.parts[1] not in ("cli", "benchmark")]
    return code_behind(modules)[1]


@cache
def code_checksum() -> str:
    """Of the whole package's source, for the record of a run."""
    return json_sha256([file_sha256(file) for file in sorted((_ROOT / "ppce").rglob("*.py"))])

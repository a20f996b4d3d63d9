"""What a function's compiled code does, and which names outside it it uses."""

import dis
import hashlib
import inspect
from functools import cache, lru_cache
from itertools import takewhile
from types import CodeType, ModuleType
from typing import Any, NamedTuple

_SIGNATURE_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_NOTES_ON_A_CLASS = ("__doc__", "__firstlineno__")


class Reading(NamedTuple):
    """`digest` leaves out docstrings, line numbers and file names.

    A use is a name with the attributes that follow it, such as ("np", "linalg", "norm").
    That of an import starts with the module's name, which has leading dots if it is relative.
    """

    digest: str
    global_uses: list[tuple[str, ...]]
    local_uses: list[tuple[str, ...]]
    imported_uses: list[tuple[str, ...]]


@lru_cache(maxsize=4096)
def read_code(code: CodeType) -> Reading:
    steps = _steps(code)
    inner = [read_code(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    global_uses = {use for one in inner for use in one.global_uses}
    local_uses = {use for one in inner for use in one.local_uses}
    imported_uses = {use for one in inner for use in one.imported_uses}
    for place, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            global_uses.add((step.argval, *_attributes(steps[place + 1 :])))
        elif "LOAD_FAST" in step.opname or step.opname.endswith(("LOAD_DEREF", "CLASSDEREF")):
            # From Python 3.13 on, one instruction may load two variables.
            *others, name = step.argval if isinstance(step.argval, tuple) else [step.argval]
            local_uses |= {(name, *_attributes(steps[place + 1 :])), *((one,) for one in others)}
    for name, origin in _imports(steps):
        imported_uses |= {origin + use[1:] for use in local_uses if use[0] == name} or {origin}

    actions = [
        (step.opname, _constant(step.argval))
        for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True)
        if not (following.opname == "STORE_NAME" and following.argval in _NOTES_ON_A_CLASS)
    ]
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    signature = (counts, code.co_varnames, code.co_flags & _SIGNATURE_FLAGS)
    digest = hashlib.sha256(repr([signature, actions, code.co_exceptiontable]).encode())
    return Reading(digest.hexdigest(), *map(sorted, (global_uses, local_uses, imported_uses)))


def _attributes(steps: list[dis.Instruction]) -> list[str]:
    lookups = takewhile(lambda step: step.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps)
    return [step.argval for step in lookups]


@cache
def imports_of(module: ModuleType) -> dict[str, tuple[str, ...]]:
    """Where each name that a module imports at its top comes from."""
    loader: Any = module.__loader__
    return dict(_imports(_steps(loader.get_code(module.__name__))))


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _imports(steps: list[dis.Instruction]) -> list[tuple[str, tuple[str, ...]]]:
    """Each variable that an import sets, with the module and the attribute that it is given."""
    found: list[tuple[str, tuple[str, ...]]] = []
    for place, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = steps[place - 2].argval, steps[place - 1].argval
            module = "." * level + step.argval
        elif step.opname != "IMPORT_FROM":
            continue
        if steps[place + 1].opname.startswith("STORE_"):
            stored = steps[place + 1].argval
            name = stored[0] if isinstance(stored, tuple) else stored
            if step.opname == "IMPORT_NAME":  # import a.b
                found.append((name, (module.partition(".")[0],)))
            else:  # from a import b, or import a.b as c
                found.append((name, (module, step.argval) if names else (module,)))
    return found


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return read_code(value).digest
    # A set's order changes from one process to the next.
    return f"set {sorted(map(repr, value))}" if isinstance(value, frozenset) else repr(value)

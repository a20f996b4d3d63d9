"""What a function's compiled code does, and which names outside it it uses."""

import dis
import hashlib
import inspect
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

_SIGNATURE_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_NOTES_ON_A_CLASS = ("__doc__", "__firstlineno__")


class Reading(NamedTuple):
    """`digest` leaves out docstrings, line numbers and file names. `texts` are its strings.

    A use is a name with the attributes that follow it, such as ("np", "linalg", "norm").
    An import is the arguments of `__import__`: a module, the names taken from it, and a level.
    """

    digest: str
    global_uses: list[tuple[str, ...]]
    local_uses: list[tuple[str, ...]]
    imports: list[tuple[str, tuple[str, ...], int]]
    texts: set[str]


@lru_cache(maxsize=4096)
def read_code(code: CodeType) -> Reading:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    inner = [read_code(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    global_uses = {use for one in inner for use in one.global_uses}
    local_uses = {use for one in inner for use in one.local_uses}
    imports = {use for one in inner for use in one.imports}
    for place, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            global_uses.add((step.argval, *_attributes(steps[place + 1 :])))
        elif "LOAD_FAST" in step.opname or step.opname.endswith(("LOAD_DEREF", "CLASSDEREF")):
            # From Python 3.13 on, one instruction may load two variables.
            *others, name = step.argval if isinstance(step.argval, tuple) else [step.argval]
            local_uses |= {(name, *_attributes(steps[place + 1 :])), *((one,) for one in others)}
        elif step.opname == "IMPORT_NAME":
            imports.add((step.argval, steps[place - 1].argval or (), steps[place - 2].argval))

    actions = [
        (step.opname, _constant(step.argval))
        for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True)
        if not (following.opname == "STORE_NAME" and following.argval in _NOTES_ON_A_CLASS)
    ]
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    signature = (counts, code.co_varnames, code.co_flags & _SIGNATURE_FLAGS)
    digest = hashlib.sha256(repr([signature, actions, code.co_exceptiontable]).encode())
    texts = {text for one in inner for text in one.texts} | set(_strings_in(code.co_consts))
    uses = sorted(global_uses), sorted(local_uses), sorted(imports)
    return Reading(digest.hexdigest(), *uses, texts)


def _strings_in(constant: object) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return [text for one in constant for text in _strings_in(one)]
    return [constant] if isinstance(constant, str) else []


def _attributes(steps: list[dis.Instruction]) -> list[str]:
    lookups = takewhile(lambda step: step.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps)
    return [step.argval for step in lookups]


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return read_code(value).digest
    # A set's order changes from one process to the next.
    return f"set {sorted(map(repr, value))}" if isinstance(value, frozenset) else repr(value)

"""Arrays that can't be written to, so that their content needs checksumming only once."""

import hashlib
from typing import Any

import numpy as np

_BYTES_HASHED_AFRESH = 1 << 20


class _Seal:
    """Stands as the `base` of a sealed array and of all its views."""

    def __init__(self, array: np.ndarray, identity: str | None) -> None:
        self.array, self.identity = array, identity
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, True)}


def sealed(array: np.ndarray, *, identity: str | None = None) -> np.ndarray:
    """A view that can't be made writable. Nothing else may hold `array`.

    `identity` stands in for the checksum of a file that is too large to read for each key.
    """
    return np.asarray(_Seal(array, identity))


def array_checksum(array: np.ndarray) -> str:
    seal: Any = array
    while isinstance(seal, np.ndarray):
        seal = seal.base
    if not isinstance(seal, _Seal) or array.nbytes < _BYTES_HASHED_AFRESH:
        return _sha256(array)
    seal.identity = seal.identity or _sha256(seal.array)
    if array.nbytes == seal.array.nbytes and array.flags.c_contiguous:
        return seal.identity
    return f"{seal.identity} from {array.ctypes.data - seal.array.ctypes.data} by {array.strides}"


def as_bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _sha256(array: np.ndarray) -> str:
    return hashlib.sha256(as_bytes(array).data).hexdigest()

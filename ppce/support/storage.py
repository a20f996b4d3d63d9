"""The one file format: safetensors, with a JSON header under the metadata key "ppce"."""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ppce.support.errors import InputError, first_line
from ppce.support.files import PathLike, existing_file, replacing

# The newest that this release reads. A file has version 1 unless its header needs a later one.
FORMAT_VERSION = 3


class DamagedFileError(InputError):
    """A stored file that does not hold what was written to it."""


def checksum(header: Mapping[str, Any], tensors: Iterable[np.ndarray]) -> int:
    """In a file, the tensors count in the order of their names."""
    crc = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for tensor in tensors:
        crc = zlib.crc32(np.ascontiguousarray(tensor).reshape(-1).view(np.uint8).data, crc)
    return crc


def write(path: PathLike, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> None:
    # safetensors copies an array's memory as it lies, which scrambles a transposed view.
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    text = json.dumps({"format_version": 1, **header})
    crc = checksum(json.loads(text), (contiguous[name] for name in sorted(contiguous)))
    metadata = {"ppce": text, "crc32": str(crc)}
    with replacing(path) as temporary:
        try:
            save_file(contiguous, temporary, metadata=metadata)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {first_line(error)}.") from error


def read(
    path: PathLike, *, keep: Callable[[str], bool] = bool
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, and the tensors whose names pass `keep`. The whole file is checked."""
    file = existing_file(path)
    tensors: dict[str, np.ndarray] = {}

    def visit(name: str) -> np.ndarray:
        # Opened anew for each, or the whole mapped file would stay in memory beside its copy.
        with safe_open(file, framework="numpy") as stored:
            tensor = stored.get_tensor(name)
        return tensors.setdefault(name, tensor) if keep(name) else tensor

    advice = "Copy or make the file again."
    try:
        with safe_open(file, framework="numpy") as stored:
            metadata = stored.metadata() or {}
            header = json.loads(metadata["ppce"])
            version = int(header["format_version"])
            names = stored.keys() if version <= FORMAT_VERSION else []
        crc = checksum(header, map(visit, sorted(names)))
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFileError(
            f"{file} is damaged or was not saved by ppce ({first_line(error)}). {advice}"
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version}, and this ppce reads up to {FORMAT_VERSION}. "
            "Upgrade ppce."
        )
    if metadata.get("crc32") != str(crc):
        raise DamagedFileError(f"{file} is damaged: its checksum does not match. {advice}")
    return header, tensors


def write_json(path: PathLike, value: object, tensors: Mapping[str, np.ndarray]) -> None:
    """For the cache: JSON of any size, as one more tensor."""
    packed = zlib.compress(json.dumps(value).encode(), level=1)
    write(path, {"kind": "a cache entry"}, {**tensors, "json": np.frombuffer(packed, np.uint8)})


def read_json(path: PathLike) -> tuple[Any, dict[str, np.ndarray]]:
    tensors = read(path)[1]
    return json.loads(zlib.decompress(tensors.pop("json").data)), tensors

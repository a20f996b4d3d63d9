"""The one file format: safetensors, with a JSON header under the metadata key "ppce"."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ppce.errors import InputError, first_line
from ppce.files import PathLike, existing_file, replacing

FORMAT_VERSION = 1


class DamagedFileError(InputError):
    """A stored file that does not hold what was written to it."""


def checksum(header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> int:
    crc = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(np.ascontiguousarray(tensors[name]).reshape(-1).view(np.uint8).data, crc)
    return crc


def write(path: PathLike, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> None:
    # safetensors copies an array's memory as it lies, which scrambles a transposed view.
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    metadata = {"ppce": text, "crc32": str(checksum(json.loads(text), contiguous))}
    with replacing(path) as temporary:
        try:
            save_file(contiguous, temporary, metadata=metadata)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {first_line(error)}.") from error


def _read_tensor(file: Path, name: str) -> np.ndarray:
    # Opened anew for each, or the whole mapped file would stay in memory beside its copy.
    with safe_open(file, framework="numpy") as stored:
        return stored.get_tensor(name)


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    file = existing_file(path)
    advice = "Copy or make the file again."
    try:
        with safe_open(file, framework="numpy") as stored:
            metadata = stored.metadata() or {}
            header = json.loads(metadata["ppce"])
            version = int(header["format_version"])
            names = stored.keys() if version <= FORMAT_VERSION else []
        tensors = {name: _read_tensor(file, name) for name in names}
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFileError(
            f"{file} is damaged or was not saved by ppce ({first_line(error)}). {advice}"
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version}, and this ppce reads up to {FORMAT_VERSION}. "
            "Upgrade ppce."
        )
    if metadata.get("crc32") != str(checksum(header, tensors)):
        raise DamagedFileError(f"{file} is damaged: its checksum does not match. {advice}")
    return header, tensors

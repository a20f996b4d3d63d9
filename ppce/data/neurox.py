"""NeuroX's HDF5 activations: a data set (layers, words, dim) a sentence, and an index of them."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from ppce.support.errors import InputError, first_line
from ppce.support.files import PathLike, existing_file, replacing

_INDEX = "sentence_to_index"


def write_activations(
    path: PathLike,
    sentences: Iterable[Sequence[str]],
    states: Iterable[np.ndarray],
    *,
    layers: Sequence[int] | None = None,
) -> None:
    """Write each sentence's states, as `Encoder.iter_encode` yields them.

    Give `layers` if the states are of some layers only, so that they keep their numbers.
    """
    index: dict[str, str] = {}
    seen: Counter[str] = Counter()
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        for number, (words, array) in enumerate(zip(sentences, states, strict=True)):
            text = " ".join(words)
            seen[text] += 1
            # NeuroX reads one data set for each key, so a repeated sentence needs its own.
            index[text if seen[text] == 1 else f"{text} (Occurrence {seen[text]})"] = str(number)
            file.create_dataset(str(number), data=array)
        if layers is not None:
            file.attrs["layers"] = list(layers)
        file.create_dataset(_INDEX, data=[json.dumps(index)], dtype=h5py.string_dtype())


class ActivationFiles:
    """One or more files, such as one for each split. Sentences are found by their text.

    NeuroX does not record which layers it wrote, so those of its files are numbered from 0.
    """

    def __init__(self, files: PathLike | Iterable[PathLike]) -> None:
        listed = [files] if isinstance(files, str | os.PathLike) else files
        self.files = [existing_file(file) for file in listed]
        self._places: dict[str, dict[Path, str]] = defaultdict(dict)
        shapes = set()
        for path in self.files:
            try:
                with h5py.File(path) as file:
                    index = json.loads(file[_INDEX][0])
                    shape = file[next(iter(index.values()))].shape
                    layers = file.attrs.get("layers", range(shape[0] if len(shape) == 3 else 1))
            except (OSError, KeyError, ValueError, StopIteration) as error:
                raise InputError(
                    f"{path} is no whole NeuroX file ({first_line(error)}). Extract it again."
                ) from error
            shapes.add((tuple(map(int, layers)), shape[-1]))
            for text, name in index.items():
                self._places[" ".join(text.split())][path] = name
        if len(shapes) != 1:
            raise InputError("The activation files differ in layers or width. Use one model's.")
        ((layers, self.dim),) = shapes
        self.layers = list(layers)

    def states_of(self, sentences: Iterable[Sequence[str]]) -> Iterator[np.ndarray]:
        """For each sentence, a float32 array (layers, words, dim)."""
        with ExitStack() as stack:
            opened = {path: stack.enter_context(h5py.File(path)) for path in self.files}
            for words in sentences:
                text = " ".join(" ".join(words).split())
                copies = [
                    np.array(opened[path][name], dtype=np.float32, ndmin=3)
                    for path, name in self._places.get(text, {}).items()
                ]
                _check(copies, text, (len(self.layers), len(words), self.dim))
                yield copies[0]


def _check(copies: list[np.ndarray], text: str, shape: tuple[int, int, int]) -> None:
    if not copies:
        raise InputError(
            f"The activations lack the sentence {text[:60]!r}. Extract them from the treebank's "
            "words joined by spaces, and give the files of all splits."
        )
    for states in copies:
        if states.shape != shape or not np.isfinite(states).all():
            raise InputError(
                f"The activations of {text[:60]!r} must be finite and of shape {shape}, and have "
                f"shape {states.shape}. Extract them again."
            )
        if np.abs(states - copies[0]).max() > 0.01 * np.abs(states).max():
            raise InputError(f"The activation files disagree on {text[:60]!r}. Use one model's.")

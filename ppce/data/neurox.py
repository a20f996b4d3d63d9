"""NeuroX's HDF5 activations: a data set (layers, words, dim) a sentence, and an index of them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from ppce.errors import InputError, first_line
from ppce.files import PathLike, existing_file, replacing

_INDEX = "sentence_to_index"


def write_activations(
    path: PathLike, sentences: Iterable[Sequence[str]], states: Iterable[np.ndarray]
) -> None:
    """Write each sentence's states, as `Encoder.iter_encode` yields them."""
    index: dict[str, str] = {}
    seen: Counter[str] = Counter()
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        for number, (words, array) in enumerate(zip(sentences, states, strict=True)):
            text = " ".join(words)
            seen[text] += 1
            # NeuroX reads one data set for each key, so a repeated sentence needs its own.
            index[text if seen[text] == 1 else f"{text} (Occurrence {seen[text]})"] = str(number)
            file.create_dataset(str(number), data=array)
        file.create_dataset(_INDEX, data=[json.dumps(index)], dtype=h5py.string_dtype())


class ActivationFiles:
    """One or more files, such as one for each split. Sentences are found by their text."""

    def __init__(self, files: PathLike | Iterable[PathLike]) -> None:
        listed = [files] if isinstance(files, str | Path) else files
        self.files = [existing_file(file) for file in listed]  # type: ignore[union-attr]
        self._places: dict[str, tuple[Path, str]] = {}
        shapes = set()
        for path in self.files:
            try:
                with h5py.File(path) as file:
                    index = json.loads(file[_INDEX][0])
                    shape = file[next(iter(index.values()))].shape
            except (OSError, KeyError, ValueError, StopIteration) as error:
                raise InputError(
                    f"{path} is no whole NeuroX file ({first_line(error)}). Extract it again."
                ) from error
            shapes.add((shape[0] if len(shape) == 3 else 1, shape[-1]))
            self._places |= {" ".join(text.split()): (path, name) for text, name in index.items()}
        if len(shapes) != 1:
            raise InputError("The activation files differ in layers or width. Use one model's.")
        ((self.layers, self.dim),) = shapes

    def states_of(self, sentences: Iterable[Sequence[str]]) -> Iterator[np.ndarray]:
        """For each sentence, a float32 array (layers, words, dim)."""
        with ExitStack() as stack:
            opened = {path: stack.enter_context(h5py.File(path)) for path in self.files}
            for words in sentences:
                text = " ".join(" ".join(words).split())
                if text not in self._places:
                    raise InputError(
                        f"The activations lack the sentence {text[:60]!r}. Extract them from the "
                        "treebank's words joined by spaces, and give the files of all splits."
                    )
                path, name = self._places[text]
                states = np.array(opened[path][name], dtype=np.float32, ndmin=3)
                if (
                    states.shape != (self.layers, len(words), self.dim)
                    or not np.isfinite(states).all()
                ):
                    raise InputError(
                        f"{path} must have finite states for the {len(words)} words of "
                        f"{text[:60]!r}, and has shape {states.shape}. Extract it again."
                    )
                yield states

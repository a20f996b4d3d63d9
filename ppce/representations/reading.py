"""One pass over a corpus, in chunks, that can stop and go on."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ppce import storage
from ppce.checkpoint_timer import CheckpointTimer
from ppce.data.corpora import Corpus
from ppce.data.sentences import read_sentences
from ppce.errors import InputError
from ppce.progress import progress

SENTENCES_PER_CHUNK = 100_000
_OPENING_SENTENCES = 100_000


class Reading:
    """`resumed` is the caller's state at the checkpoint, or None. `count` is the sentences read.

    A checkpoint does not name its job, so the caller gives each job a file of its own.
    """

    def __init__(self, corpus: Corpus, language: str, checkpoint: Path | None) -> None:
        self._corpus, self._language, self._checkpoint = corpus, language, checkpoint
        self._file = self._within_file = self.count = 0
        self.resumed: Any = None
        self._opening: list[str] = []
        if checkpoint is not None and checkpoint.exists():
            header, self.resumed = storage.read_json(checkpoint)
            self._file, self._within_file, self.count = header["place"]

    def opening(self) -> list[str]:
        """The corpus's first sentences, once it has been read."""
        if self.resumed is None:
            return self._opening
        files = (read_sentences(file, self._language) for file in self._corpus.files)
        return list(islice(chain.from_iterable(files), _OPENING_SENTENCES))

    def chunks(self, state: Callable[[], object]) -> Iterator[list[str]]:
        """`state()` is what the caller has made of the chunks so far, as JSON."""
        timer = CheckpointTimer()
        with progress("Reading the corpus", unit="sentences") as advance:
            for file in self._corpus.files[self._file :]:
                sentences = islice(read_sentences(file, self._language), self._within_file, None)
                while chunk := list(islice(sentences, SENTENCES_PER_CHUNK)):
                    if self.count == len(self._opening):
                        self._opening += chunk[: _OPENING_SENTENCES - self.count]
                    yield chunk
                    self._within_file += len(chunk)
                    self.count += len(chunk)
                    advance(len(chunk))
                    if self._checkpoint is not None and timer.is_due:
                        place = [self._file, self._within_file, self.count]
                        header = {"kind": "an unfinished sample", "place": place}
                        storage.write_json(self._checkpoint, header, state())
                        timer.restart()
                self._file, self._within_file = self._file + 1, 0
        if not self.count:
            raise InputError(
                f"The corpus {self._corpus.name} is empty. Give a file with a sentence a line."
            )

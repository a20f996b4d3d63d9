"""One pass over a corpus, or over a share of its files, in chunks. It can stop and go on."""

from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ppce.data.corpora import Corpus
from ppce.data.formats.corpus_files import read_files, read_sentences
from ppce.support import storage
from ppce.support.checkpoint_timer import CheckpointTimer
from ppce.support.parallel import processes_for
from ppce.support.progress import progress

SENTENCES_PER_CHUNK = 100_000
BYTES_PER_PROCESS = 4_000_000
_OPENING_SENTENCES = 100_000


class Reading:
    """`resumed` is the caller's state at the checkpoint, or None. `count` is the sentences read.

    A checkpoint does not name its job, so the caller gives each job a file of its own.
    """

    def __init__(
        self, corpus: Corpus, language: str, checkpoint: Path | None, files: range | None = None
    ) -> None:
        self._corpus, self._language, self._checkpoint = corpus, language, checkpoint
        self._files = files or range(len(corpus.files))
        self._is_whole = len(self._files) == len(corpus.files)
        if checkpoint is not None and not self._is_whole:
            self._checkpoint = Path(f"{checkpoint}-{self._files.start}-{self._files.stop}")
        self._file, self._within_file, self.count = self._files.start, 0, 0
        self.resumed: Any = None
        self._opening: list[str] = []
        if self._checkpoint is not None and self._checkpoint.exists():
            header, self.resumed = storage.read_json(self._checkpoint)
            self._file, self._within_file, self.count = header["place"]

    def opening(self) -> list[str]:
        """The whole corpus's first sentences, once the first share has been read."""
        if self.resumed is None and (self._is_whole or len(self._opening) == _OPENING_SENTENCES):
            return self._opening
        return list(islice(read_files(self._corpus.files, self._language), _OPENING_SENTENCES))

    def chunks(self, state: Callable[[], object]) -> Iterator[list[str]]:
        """`state()` is what the caller has made of the chunks so far, as JSON."""
        timer = CheckpointTimer()
        share = f"files {self._files.start + 1} to {self._files.stop} of " * (not self._is_whole)
        with progress(f"Reading {share}the corpus", unit="sentences") as advance:
            for file in self._corpus.files[self._file : self._files.stop]:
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


def shared_readings(corpus: Corpus, language: str, checkpoint: Path | None) -> list[Reading]:
    """One for each process worth starting, of neighbouring files and about equal size."""
    if checkpoint is not None and checkpoint.exists():  # One process began it, and goes on.
        return [Reading(corpus, language, checkpoint)]
    ends = np.cumsum([0, *(file.stat().st_size for file in corpus.files)])
    count = processes_for(int(ends[-1]), least=BYTES_PER_PROCESS)
    # Ties go to the later cut: the first share is this process's, which needs no time to start.
    aims = ends[-1] * (np.arange(1, count) + 0.05) / count
    cuts = {0, len(corpus.files), *(int(np.abs(ends - aim).argmin()) for aim in aims)}
    return [Reading(corpus, language, checkpoint, range(*pair)) for pair in pairwise(sorted(cuts))]

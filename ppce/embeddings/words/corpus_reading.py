"""Fill reservoirs in one pass over a corpus. Processes share it, and it can stop and go on."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from ppce.data.corpora import Corpus
from ppce.data.formats.corpus_files import read_sentences
from ppce.embeddings.words.reservoirs import Keyed, Reservoirs
from ppce.support import storage
from ppce.support.checkpoint_timer import CheckpointTimer
from ppce.support.errors import InputError
from ppce.support.parallel import processes_for, share_out
from ppce.support.progress import progress

SENTENCES_PER_CHUNK = 100_000
BYTES_PER_PROCESS = 4_000_000


def fill_reservoirs(
    corpus: Corpus,
    offer: Callable[..., None],
    *,
    reservoirs: int,
    capacity: int,
    language: str,
    checkpoint: Path | None,
    in_parallel: bool = False,
) -> tuple[Reservoirs, int]:
    """The filled reservoirs, and the number of sentences in the corpus.

    Args:
        offer: One of the functions of `reservoirs.py`, with its seed. It gets each chunk.
        reservoirs: How many there are.
        checkpoint: It does not name its job, so the caller gives each job a file of its own.
        in_parallel: Whether several processes may share the files. The result is the same.
    """
    offer = partial(offer, capacity=capacity)
    read = partial(_read_share, corpus.files, language, offer, reservoirs, checkpoint)
    # What one process began, one process finishes.
    if not in_parallel or (checkpoint and checkpoint.exists()):
        parts = [read(range(len(corpus.files)))]
    else:
        parts = share_out(read, _shares(corpus))
    kept, counts = zip(*parts, strict=True)
    if not any(counts):
        raise InputError(f"The corpus {corpus.name} is empty. Give a file with a sentence a line.")
    return [sorted(set(chain(*own)))[:capacity] for own in zip(*kept, strict=True)], sum(counts)


def _shares(corpus: Corpus) -> list[range]:
    """For each process worth starting, the numbers of neighbouring files, of about equal size."""
    ends = np.cumsum([0, *(file.stat().st_size for file in corpus.files)])
    count = processes_for(int(ends[-1]), least=BYTES_PER_PROCESS)
    # Ties go to the later cut: the first share is this process's, which needs no time to start.
    aims = ends[-1] * (np.arange(1, count) + 0.05) / count
    cuts = {0, len(corpus.files), *(int(np.abs(ends - aim).argmin()) for aim in aims)}
    return [range(start, stop) for start, stop in pairwise(sorted(cuts))]


def _read_share(
    files: tuple[Path, ...],
    language: str,
    offer: Callable[[Reservoirs, list[str]], None],
    reservoirs: int,
    checkpoint: Path | None,
    share: range,
) -> tuple[Reservoirs, int]:
    title = "Reading the corpus"
    if len(share) < len(files):
        title = f"Reading files {share.start + 1} to {share.stop} of the corpus"
        checkpoint = checkpoint and Path(f"{checkpoint}-{share.start}-{share.stop}")
    # The sentences read so far of each file, of which the last may be unfinished.
    counts, kept = [0], [list[Keyed]() for _ in range(reservoirs)]
    if checkpoint and checkpoint.exists():
        (counts, stored), _ = storage.read_json(checkpoint)
        kept = [[(key, text) for key, text in own] for own in stored]
    timer = CheckpointTimer()
    with progress(title, unit="sentences") as advance:
        for number in share[len(counts) - 1 :]:
            sentences = islice(read_sentences(files[number], language), counts[-1], None)
            while chunk := list(islice(sentences, SENTENCES_PER_CHUNK)):
                offer(kept, chunk)
                counts[-1] += len(chunk)
                advance(len(chunk))
                if checkpoint and timer.is_due:
                    storage.write_json(checkpoint, [counts, kept], {})
                    timer.restart()
            counts.append(0)
    return kept, sum(counts)

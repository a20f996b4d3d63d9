"""The work that the speed benchmark gives every tool, and how much arithmetic it needs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ppce.data.corpora import CorpusLike, find_corpus
from ppce.data.formats.corpus_files import read_files
from ppce.embeddings.words.contexts import Contexts, Occurrence, Sentence
from ppce.models.encoder import Encoder


def _pieces(encoder: Encoder, words: Sequence[str]) -> int:
    text = encoder.source["prefix"] + " ".join(words)
    return len(encoder.tokenizer(text, verbose=False)["input_ids"])


def fits(encoders: Iterable[Encoder], words: Sequence[str]) -> bool:
    """The peers cut a sentence that is longer than a model's window, or fail on it."""
    return all(_pieces(encoder, words) <= encoder.network.width for encoder in encoders)


def operations(encoder: Encoder, sentences: Iterable[Sequence[str]]) -> float:
    """Those of the matrix products, as torch counts them for one more piece. Padding is no work."""

    def counted(length: int) -> int:
        # The counter does not know oneDNN's kernels.
        with (
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            FlopCounterMode(display=False) as counter,
        ):
            encoder.network.states([[5] * length], [encoder.depth])
        return int(counter.get_total_flops())

    return float((counted(2) - counted(1)) * sum(_pieces(encoder, words) for words in sentences))


def some_sentences(
    contexts: Contexts, count: int, encoders: Sequence[Encoder], *, seed: int
) -> Contexts:
    """A random few with their one-token occurrences, and so with the whole's rate of sharing."""
    usable = [
        Sentence(tokens, single)
        for tokens, occurrences in contexts.sentences
        if (single := [one for one in occurrences if one.end == one.start + 1])
    ]
    Random(seed).shuffle(usable)
    drawn = list(islice((one for one in usable if fits(encoders, one.tokens)), count))
    counts = Counter(one.word for _, occurrences in drawn for one in occurrences)
    numbers = {word: number for number, word in enumerate(counts)}
    return replace(
        contexts,
        words=[contexts.words[word] for word in counts],
        sentences=[
            Sentence(tokens, [one._replace(word=numbers[one.word]) for one in occurrences])
            for tokens, occurrences in drawn
        ],
        counts={contexts.words[word]: found for word, found in counts.items()},
        reasons={},
    )


def words_alone(contexts: Contexts) -> Contexts:
    """Each word as its own only context: real vectors, at a small part of the cost."""
    alone = [Sentence([word], [Occurrence(n, 0, 1)]) for n, word in enumerate(contexts.words)]
    return replace(contexts, sentences=alone, counts=dict.fromkeys(contexts.words, 1))


def write_tenths(corpus: CorpusLike, folder: Path, *, sentences: int) -> list[Path]:
    """The corpus's first English sentences, as ten text files of equal length."""
    lines = read_files(find_corpus(corpus).files, "en")
    files = [folder / f"{number}.txt" for number in range(10)]
    for file in files:
        file.write_text("\n".join(islice(lines, sentences // 10)), encoding="utf-8")
    return files


def difference(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> float:
    """The largest distance between two versions of a vector, as a share of its length."""
    largest = [
        (np.linalg.norm(a - b, axis=-1) / np.linalg.norm(a, axis=-1)).max()
        if a.shape == b.shape
        else np.inf
        for a, b in zip(ours, theirs, strict=True)
    ]
    return float(np.max(largest))

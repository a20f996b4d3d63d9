"""Choose each word's contexts in one pass over a corpus.

Every distinct sentence gets a pseudo-random key from the seed and its text, and a word keeps
the sentences with the smallest keys. So its sample is uniform and independent of file order, a
smaller sample lies inside a larger one, and words tend to choose the same sentences.
Dense sampling keeps many more in this way, as candidates for a cover.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from ppce.data.corpora import CorpusLike, find_corpus
from ppce.embeddings.words.contexts import Contexts, Occurrence, Sentence
from ppce.embeddings.words.corpus_reading import fill_reservoirs
from ppce.embeddings.words.dense_sampling import candidates_for, cover
from ppce.embeddings.words.matching import WordFinder
from ppce.embeddings.words.missing_words import ABSENT, reasons_for_absence
from ppce.embeddings.words.reservoirs import Keyed, key_of, offer_to_words
from ppce.embeddings.words.segmentation import SegmenterLike, language_code, make_segmenter
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.parallel import processes_for, share_out
from ppce.support.progress import each

SENTENCES_PER_PROCESS = 10_000
SAMPLINGS = ("uniform", "dense")


class NoContextsError(InputError):
    """The corpus has text, but too little of it for every word asked for."""

    def __init__(self, message: str, reasons: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = reasons or {}


def sample_contexts(
    corpus: CorpusLike,
    words: Iterable[str],
    *,
    min_contexts: int = 1,
    max_contexts: int = 200,
    sampling: str = "uniform",
    extra_contexts: int = 0,
    seed: int = 0,
    language: str = "en",
    case_sensitive: bool = False,
    segmenter: SegmenterLike = None,
    _checkpoint: Path | None = None,
) -> Contexts:
    """Sample up to `max_contexts` distinct sentences a word, with one occurrence in each.

    `corpus` is a path, folder, glob or name, or a list of them. `segmenter` is "moses",
    "characters", "whitespace" or a function from text to tokens; by default `language` decides.
    Words that differ only in case are one word, spelt as first given, unless `case_sensitive`.
    A corpus in several files is read on several cores, with the same result.

    With `sampling="uniform"`, each of a word's sentences is as likely to be drawn as any other.
    "dense" prefers short sentences that hold several of the words, so that a model has far less
    to read. A word then gets as many contexts as before and, if you allow `extra_contexts`, up to
    that many more from sentences that are read for other words anyway.
    """
    min_contexts = check_integer("min_contexts", min_contexts, minimum=1)
    max_contexts = check_integer("max_contexts", max_contexts, minimum=min_contexts)
    extra_contexts = check_integer("extra_contexts", extra_contexts, minimum=0)
    if sampling not in SAMPLINGS:
        raise unknown("sampling", sampling, SAMPLINGS)
    is_dense = sampling == "dense"
    if extra_contexts and not is_dense:
        raise InputError('extra_contexts needs sampling="dense".')
    seed = check_integer("seed", seed, minimum=0)
    language = language_code(language)
    finder = WordFinder(words, make_segmenter(segmenter, language), case_sensitive, language)
    found = find_corpus(corpus)

    chosen, sentences_read = fill_reservoirs(
        found,
        partial(offer_to_words, seed=seed, finder=finder),
        reservoirs=len(finder.words),
        capacity=candidates_for(max_contexts) if is_dense else max_contexts,
        language=language,
        checkpoint=_checkpoint,
        # A user's function may not survive the way to another process.
        in_parallel=not finder.is_users_own,
    )
    counts = dict(zip(finder.words, map(len, chosen), strict=True))
    chosen = [own if len(own) >= min_contexts else [] for own in chosen]
    if is_dense:
        chosen = cover(finder, chosen, contexts=max_contexts, extra=extra_contexts)
    kept = {word: own for word, own in enumerate(chosen) if own}
    sentences = _place_words(finder, kept, seed)

    counts |= {finder.words[word]: len(own) for word, own in kept.items()}
    absent = [word for word, count in counts.items() if not count]
    why_absent = reasons_for_absence(absent, found, case_sensitive, language)
    reasons = {
        word: why_absent.get(word, f"only {count} of the {min_contexts} contexts needed")
        for word, count in counts.items()
        if count < min_contexts
    }
    if not kept:
        word, reason = max(reasons.items(), key=lambda item: item[1] != ABSENT)
        raise NoContextsError(
            f"No word has {min_contexts} or more contexts in {found.name} ({word}: {reason}). "
            "Lower min_contexts, give a larger corpus, or check language, segmenter and "
            "case_sensitive.",
            reasons,
        )
    source = {
        "corpus": found.name,
        "corpus_sentences": sentences_read,
        "partial": found.partial,
        "language": language,
        "segmenter": finder.segmenter.name,
        "case_sensitive": bool(case_sensitive),
        "min_contexts": min_contexts,
        "max_contexts": max_contexts,
        "seed": seed,
        **({"sampling": sampling, "extra_contexts": extra_contexts} if is_dense else {}),
    }
    kept_words = [finder.words[index] for index in kept]
    return Contexts(kept_words, sentences, counts, reasons, finder.segmenter.spaced, source)


def _place_words(finder: WordFinder, chosen: dict[int, list[Keyed]], seed: int) -> list[Sentence]:
    """The chosen sentences in key order. Their occurrences number the words as `chosen` does."""
    choosers = defaultdict(list)
    for number, (word, entries) in enumerate(chosen.items()):
        for entry in entries:
            choosers[entry].append((number, word))
    items = sorted(choosers.items())
    count = 1 if finder.is_users_own else processes_for(len(items), least=SENTENCES_PER_PROCESS)
    shares = [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]
    return list(chain(*share_out(partial(_tokenised, finder=finder, seed=seed), shares)))


def _tokenised(
    items: list[tuple[Keyed, list[tuple[int, int]]]], *, finder: WordFinder, seed: int
) -> list[Sentence]:
    sentences = []
    for (key, text), words in each(items, "Tokenising", unit="sentences"):
        occurrences = []
        for number, word in words:
            spans = finder.spans(text, word)
            # Always taking the first of several occurrences would favour position 0.
            pick = key_of(seed, f"{key} {finder.keys[word]}") % len(spans)
            occurrences.append(Occurrence(number, *spans[pick]))
        sentences.append(Sentence(finder.segment(text)[0], occurrences))
    return sentences

"""The words of a lexical notebook: a fixed vocabulary, and any further ones on top."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ppce._compat import cache
from ppce._compat.presets import PRESETS
from ppce.data.benchmarks import Benchmark, load_benchmarks
from ppce.data.formats.text import lookup_key
from ppce.embeddings.contexts import Contexts
from ppce.embeddings.sampling import NoContextsError
from ppce.embeddings.stored import EncoderLike
from ppce.embeddings.words import Embeddings
from ppce.errors import InputError
from ppce.files import json_sha256
from ppce.loading import read_vectors
from ppce.notebook.settings import Settings

_FEWEST_WORDS = 200


class Lexicon(NamedTuple):
    """`vocabulary` gives the statistics and the analogy candidates. For English it is the
    preset's, so that no score depends on which other benchmarks were asked for.
    """

    benchmarks: list[Benchmark]
    vocabulary: list[str]
    further_words: list[str]

    @classmethod
    def of(cls, settings: Settings) -> "Lexicon":
        def load(names: Iterable[str]) -> list[Benchmark]:
            return [b.lowercased() if settings.lowercase else b for b in load_benchmarks(names)]

        def words_of(benchmarks: list[Benchmark]) -> set[str]:
            words = (word for benchmark in benchmarks for word in benchmark.words)
            return {lookup_key(word, case_sensitive=settings.case_sensitive) for word in words}

        asked = load(settings.benchmarks)
        fixed = load(PRESETS[settings.preset]["benchmarks"]) if settings.language == "en" else asked
        vocabulary = words_of(fixed)
        return cls(asked, sorted(vocabulary), sorted(words_of(asked) - vocabulary))

    def sample_contexts(self, settings: Settings) -> Contexts:
        """For the vocabulary. Results are marked partial if little of it is found."""
        contexts = cache.sample_contexts(settings.corpus, self.vocabulary, **settings.sampling)
        if len(contexts.words) < _FEWEST_WORDS:
            reason = f"the methods' statistics rest on only {len(contexts.words)} words"
            contexts.source.update(partial=True, partial_reason=reason)
        return contexts

    def further_contexts(self, settings: Settings) -> Contexts | None:
        if self.further_words:
            # If the corpus has none of them, the benchmarks' coverage says so.
            with suppress(NoContextsError):
                words = self.further_words
                return cache.sample_contexts(settings.corpus, words, **settings.sampling)
        return None

    def with_further_words(
        self, embeddings: Embeddings, encoder: EncoderLike, settings: Settings
    ) -> Embeddings:
        further = self.further_contexts(settings)
        return embeddings.extended(cache.extract(encoder, further)) if further else embeddings

    def static_vectors(self, file: str, like: Embeddings) -> Embeddings:
        """A file's vectors for the words of `like`, with statistics from the same vocabulary."""
        exact = like.source["case_sensitive"]
        found = read_vectors(file, words=like.words, case_sensitive=exact)
        rows, matrix = found.rows(like.words), found.vectors()
        own, further = (
            Embeddings.from_vectors(
                [like.words[place] for place in places],
                matrix[rows[places]],
                name=found.source["model"],
                case_sensitive=exact,
            )
            if len(places := part[rows[part] >= 0])
            else None
            for part in np.split(np.arange(len(rows)), [like.vocabulary_size])
        )
        if own is None:
            raise InputError(f"{file} has no word of the vocabulary. Check its language.")
        return own.extended(further) if further else own

    def dropped(self, settings: Settings) -> dict[str, str]:
        """The benchmarks' words that get no vector, as the files spell them, with the reasons."""
        reasons: dict[str, str] = {}
        for words in filter(None, [self.vocabulary, self.further_words]):
            try:
                found = cache.sample_contexts(settings.corpus, words, **settings.sampling)
                reasons |= found.reasons
            except NoContextsError as error:
                reasons |= error.reasons
        spellings = {
            lookup_key(word, case_sensitive=settings.case_sensitive): word
            for benchmark in self.benchmarks
            for word in benchmark.words
        }
        return {word: reasons[key] for key, word in sorted(spellings.items()) if key in reasons}

    def describe(self, contexts: Contexts) -> dict[str, Any]:
        """For run.json. The vocabulary recorded is the words that got a vector."""
        return {
            "vocabulary": {"size": len(contexts.words), "sha256": json_sha256(contexts.words)},
            "benchmarks": {benchmark.name: benchmark.checksum for benchmark in self.benchmarks},
        }

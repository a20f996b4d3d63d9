"""The words of a lexical notebook: a fixed vocabulary, and any further ones on top."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from ppce.data.benchmarks import Benchmark, load_benchmarks
from ppce.data.text import lookup_key
from ppce.files import json_sha256
from ppce.representations.contexts import Contexts
from ppce.representations.embeddings import Embeddings
from ppce.representations.sampling import NoContextsError
from ppce.runs import cache
from ppce.runs.extractions import EncoderLike
from ppce.runs.presets import PRESETS
from ppce.runs.settings import Settings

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

    def describe(self, contexts: Contexts) -> dict[str, Any]:
        """For run.json. The vocabulary recorded is the words that got a vector."""
        return {
            "vocabulary": {"size": len(contexts.words), "sha256": json_sha256(contexts.words)},
            "benchmarks": {benchmark.name: benchmark.checksum for benchmark in self.benchmarks},
        }

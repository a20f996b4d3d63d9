"""`ppce.runs.lexicon` of release 0.1, which read the corpus and the preset from the settings."""

from typing import Any, NamedTuple

from ppce._compat.presets import PRESETS
from ppce.data.benchmarks import Benchmark
from ppce.embeddings import lexicon
from ppce.embeddings.contexts import Contexts
from ppce.embeddings.stored import EncoderLike
from ppce.embeddings.words import Embeddings
from ppce.files import json_sha256
from ppce.notebook.settings import Settings


class Lexicon(NamedTuple):
    benchmarks: list[Benchmark]
    vocabulary: list[str]
    further_words: list[str]

    @classmethod
    def of(cls, settings: Settings) -> "Lexicon":
        fixed = PRESETS[settings.preset]["benchmarks"] if settings.language == "en" else None
        found = lexicon.Lexicon.for_benchmarks(
            settings.benchmarks,
            settings.corpus,
            vocabulary=fixed,
            lowercase=settings.lowercase,
            **settings.sampling,
        )
        return cls(found.benchmarks, found.vocabulary, found.further_words)

    def _in(self, corpus: Any, sampling: dict[str, Any]) -> lexicon.Lexicon:
        return lexicon.Lexicon(self.vocabulary, corpus, sampling, self.benchmarks)

    def sample_contexts(self, settings: Settings) -> Contexts:
        return self._in(settings.corpus, settings.sampling).contexts()

    def with_further_words(
        self, embeddings: Embeddings, encoder: EncoderLike, settings: Settings
    ) -> Embeddings:
        found, words = self._in(settings.corpus, settings.sampling), self.further_words
        return found._extended(embeddings, encoder, words) if words else embeddings

    def static_vectors(self, file: str, like: Embeddings) -> Embeddings:
        found = lexicon.Lexicon(like.words, [], like.source)
        return found.cut_down(found.read_vectors(file), like=like)

    def dropped(self, settings: Settings) -> dict[str, str]:
        return self._in(settings.corpus, settings.sampling).dropped()

    def describe(self, contexts: Contexts) -> dict[str, Any]:
        return {
            "vocabulary": {"size": len(contexts.words), "sha256": json_sha256(contexts.words)},
            "benchmarks": {benchmark.name: benchmark.checksum for benchmark in self.benchmarks},
        }

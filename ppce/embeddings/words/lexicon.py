"""The words that get an embedding: a fixed vocabulary, and any further ones on top."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ppce.cache import cached, planning
from ppce.data.benchmarks import Benchmark, BenchmarkLike, load_benchmarks
from ppce.data.corpora import CorpusLike
from ppce.data.formats.text import lookup_key
from ppce.embeddings import cached_passes
from ppce.embeddings.words.contexts import Contexts
from ppce.embeddings.words.extraction import one_layer
from ppce.embeddings.words.sampling import NoContextsError
from ppce.embeddings.words.segmentation import language_code
from ppce.embeddings.words.static_vectors import read_vectors
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.evaluation.lexical import evaluate_lexical
from ppce.models.encoder import LazyEncoder
from ppce.postprocess.methods import Method, check_follows_from_sums, named_methods
from ppce.support.errors import InputError
from ppce.support.files import PathLike, json_sha256

_FEWEST_WORDS = 200
_OF_DENSE = ("sampling", "extra_contexts")


@dataclass(frozen=True, repr=False)
class Lexicon:
    """Some words, and the corpus that gives their contexts. Its slow steps are cached.

    Attributes:
        vocabulary: The words from which the methods' statistics and analogy candidates come.
        corpus: A path or a name, or a list of them.
        sampling: The options of `ppce.sample_contexts`, such as `max_contexts` and `language`.
        benchmarks: What `evaluate` scores.

    Example:
        >>> lexicon = Lexicon(["bank", "river", "money"], "wikipedia", {"max_contexts": 10})
        >>> embeddings = lexicon.extract(LazyEncoder("bert-base-cased"))
        >>> embeddings.neighbours("bank", layer=8)
    """

    vocabulary: list[str]
    corpus: CorpusLike
    sampling: dict[str, Any] = field(default_factory=dict)
    benchmarks: list[Benchmark] = field(default_factory=list)

    @classmethod
    def for_benchmarks(
        cls,
        benchmarks: Iterable[BenchmarkLike] | None,
        corpus: CorpusLike,
        *,
        vocabulary: Iterable[BenchmarkLike] | None = None,
        lowercase: bool = False,
        **sampling: Any,
    ) -> "Lexicon":
        """Read some benchmarks, by name or from files, and list their words.

        Args:
            benchmarks: Those to score.
            corpus: A path or a name, or a list of them.
            vocabulary: The benchmarks whose words are the vocabulary; by default those to score.
                Keep it fixed, and no score depends on which other benchmarks are scored.
            lowercase: Whether to lower-case the benchmarks' words first.
            **sampling: The options of `ppce.sample_contexts`.

        Example:
            >>> lexicon = Lexicon.for_benchmarks(["ws353"], "wikipedia", max_contexts=10)
            >>> lexicon.evaluate(lexicon.extract(encoder), layer=8, methods=["raw", "zscore"])
        """
        language = _case_rules(sampling)["language"]
        if benchmarks is None:
            raise InputError(
                f"The built-in benchmarks are English. For language {language}, name your own "
                "files in benchmarks."
            )

        def load(names: Iterable[BenchmarkLike]) -> list[Benchmark]:
            return [b.lowercased(language) if lowercase else b for b in load_benchmarks(names)]

        asked = load(benchmarks)
        words = _spellings(asked if vocabulary is None else load(vocabulary), sampling)
        return cls(sorted(words), corpus, sampling, asked)

    def __repr__(self) -> str:
        names = "".join(f", {benchmark.name}" for benchmark in self.benchmarks)
        return f"<Lexicon: {len(self.vocabulary):,} words{names}>"

    @property
    def further_words(self) -> list[str]:
        """The benchmarks' words that the vocabulary lacks. They move no statistic."""
        return sorted(_spellings(self.benchmarks, self.sampling).keys() - self.vocabulary)

    @staticmethod
    def check_methods(methods: Mapping[str, Method], *, fit_on: str) -> None:
        """Refuse, before any work, a chain that can only be fitted with `fit_on="words"`."""
        for method in methods.values():
            if fit_on == "occurrences" and isinstance(method, str):
                check_follows_from_sums(method)

    def contexts(self) -> Contexts:
        """The sentences chosen for the vocabulary, marked partial if few words have any."""
        contexts = self._samplings()[0]()
        if len(contexts.words) < _FEWEST_WORDS:
            reason = f"the methods' statistics rest on only {len(contexts.words)} words"
            contexts.source.update(partial=True, partial_reason=reason)
        return contexts

    def _samplings(self, further_words: list[str] | None = None) -> list[partial[Contexts]]:
        """The calls that give the vocabulary's contexts and, if there are any, the further words'.

        The second is uniform: in a dense sample, a word's sentences depend on the other words.
        """
        words = self.further_words if further_words is None else further_words
        uniform = {name: one for name, one in self.sampling.items() if name not in _OF_DENSE}
        own = partial(cached_passes.cached_contexts, self.corpus, self.vocabulary, **self.sampling)
        further = partial(cached_passes.cached_contexts, self.corpus, words, **uniform)
        return [own, further] if words else [own]

    @planning.deferred
    def extract(
        self, encoder: LazyEncoder, *, further_words: list[str] | None = None
    ) -> Embeddings:
        """The embeddings of the vocabulary and of `further_words`, by default the benchmarks'.

        A word with too few contexts is left out, and `dropped` says why.
        """
        encoder.layers  # noqa: B018  A bad model or layer is refused before the corpus is read.
        embeddings = cached_passes.cached_embeddings(encoder, self.contexts())
        for sample in self._samplings(further_words)[1:]:
            with suppress(NoContextsError):  # The benchmarks' coverage says so.
                embeddings = embeddings.extended(cached_passes.cached_embeddings(encoder, sample()))
        return embeddings

    def dropped(self) -> dict[str, str]:
        """The benchmarks' words that get no vector, as the files spell them, with the reasons."""
        reasons: dict[str, str] = {}
        for sample in self._samplings():
            try:
                reasons |= sample().reasons
            except NoContextsError as error:
                reasons |= error.reasons
        spellings = sorted(_spellings(self.benchmarks, self.sampling).items())
        return {word: reasons[key] for key, word in spellings if key in reasons}

    def describe(self, embeddings: Embeddings) -> dict[str, Any]:
        """Checksums for `run.record`: of the benchmarks, and the vocabulary that got a vector."""
        words = embeddings.words[: embeddings.vocabulary_size]
        return {
            "vocabulary": {"size": len(words), "sha256": json_sha256(words)},
            "benchmarks": {benchmark.name: benchmark.checksum for benchmark in self.benchmarks},
        }

    def evaluate(
        self, embeddings: Embeddings, *, methods: Any, layer: int | None = None, **options: Any
    ) -> pd.DataFrame:
        """`ppce.evaluate_lexical` on the benchmarks, with its options, cached for each layer."""
        return cached(evaluate_lexical, kind="scores")(
            one_layer(embeddings, layer, facts=["model", "untrained", "seed", "partial"]),
            benchmarks=self.benchmarks,
            methods=named_methods(methods),
            **options,
        )

    def read_vectors(self, file: PathLike) -> Embeddings:
        """What a GloVe or word2vec file has of these words, for `cut_down`."""
        words = self.vocabulary + self.further_words
        return read_vectors(file, words=words, **_case_rules(self.sampling))

    def cut_down(self, static: Embeddings, *, like: Embeddings) -> Embeddings:
        """Static vectors for just the words of `like`, with statistics from its vocabulary."""
        rows, matrix, name = static.rows(like.words), static.vectors(), static.source["model"]

        def at(places: np.ndarray) -> Embeddings:
            words, rules = [like.words[place] for place in places], _case_rules(self.sampling)
            return Embeddings.from_vectors(words, matrix[rows[places]], name=name, **rules)

        found = np.flatnonzero(rows >= 0)
        own, further = found[found < like.vocabulary_size], found[found >= like.vocabulary_size]
        if not len(own):
            raise InputError(f"{name} has no word of the vocabulary. Check its language.")
        return at(own).extended(at(further)) if len(further) else at(own)


def _case_rules(sampling: Mapping[str, Any]) -> dict[str, Any]:
    exact, language = sampling.get("case_sensitive", False), sampling.get("language", "en")
    return {"case_sensitive": exact, "language": language_code(language)}


def _spellings(benchmarks: list[Benchmark], sampling: Mapping[str, Any]) -> dict[str, str]:
    """Each word as the files spell it, under the spelling by which it is looked up."""
    rules = _case_rules(sampling)
    return {lookup_key(word, **rules): word for one in benchmarks for word in one.words}

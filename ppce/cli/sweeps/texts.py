"""The kinds of text that the notebooks have a model read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ppce._compat import cache
from ppce.cache.store import content_sha256
from ppce.data.corpora import find_corpus
from ppce.data.formats.labelled import LabelledData, load_labelled
from ppce.data.glue import load_tasks
from ppce.data.span_tasks import SpanTask, load_span_task
from ppce.data.treebanks import load_treebank
from ppce.embeddings.contexts import Contexts, Sample
from ppce.embeddings.lexicon import Lexicon
from ppce.embeddings.segmentation import is_spaced
from ppce.files import json_sha256
from ppce.notebook.settings import Settings
from ppce.probes.glue import TokenisedTask

SAMPLING = ("min_contexts", "max_contexts", "seed", "language", "case_sensitive", "segmenter")
_WORDS_PER_WIKIPEDIA_SENTENCE = 25


@dataclass(frozen=True)
class Size:
    """`words` get a vector each; or, where there are none, `tokens` have their states kept.

    `read` is the words that the model reads for them, where a token is a whole text.
    """

    words: int = 0
    tokens: int = 0
    read: int = 0


class Text(ABC):
    """`deciding` names the settings that decide which text it is."""

    deciding: ClassVar[tuple[str, ...]]
    gives_word_vectors: ClassVar[bool] = True

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = {name: options.get(name) for name in self.deciding}
        self.settings = Settings(**self.options)

    @abstractmethod
    def sample(self) -> Contexts | Sample | None:
        """Exactly what the notebook will ask the cache for."""

    @abstractmethod
    def size(self) -> Size:
        """At most, and without reading the corpus."""

    @abstractmethod
    def checksums(self) -> list[Any]:
        """Of all the data behind it, which is downloaded if need be."""

    def _corpus_checksums(self) -> list[str]:
        files: Iterable[Path] = find_corpus(self.settings.corpus).files
        return [content_sha256(file) for file in files]


class Vocabulary(Text):
    deciding = ("preset", "corpus", "benchmarks", "lowercase", *SAMPLING)

    def sample(self) -> Contexts | None:
        return Lexicon.of(self.settings).sample_contexts(self.settings)

    def size(self) -> Size:
        return Size(words=len(Lexicon.of(self.settings).vocabulary))

    def checksums(self) -> list[Any]:
        benchmarks = Lexicon.of(self.settings).benchmarks
        return [self._corpus_checksums(), [benchmark.checksum for benchmark in benchmarks]]


class FurtherWords(Vocabulary):
    def sample(self) -> Contexts | None:
        return Lexicon.of(self.settings).further_contexts(self.settings)

    def size(self) -> Size:
        return Size(words=len(Lexicon.of(self.settings).further_words))


class TaskWords(Text):
    deciding = ("task", "corpus", "vocabulary_size", "max_length", *SAMPLING)

    def sample(self) -> Contexts:
        settings = self.settings
        data = TokenisedTask.of(
            load_tasks([settings.task])[0],
            vocabulary_size=settings.vocabulary_size,
            max_length=settings.max_length,
            case_sensitive=settings.case_sensitive,
        )
        return cache.sample_contexts(settings.corpus, data.vocabulary, **settings.sampling)

    def size(self) -> Size:
        """Its `tokens` are those of the task's own sentences."""
        (task,) = load_tasks([self.settings.task])
        texts = task.examples[task.text_columns].to_numpy().ravel()
        words = {word.strip(".,;:!?\"'()") for text in texts for word in text.lower().split()}
        tokens = sum(text.count(" ") + 2 for text in texts)
        return Size(min(len(words), self.settings.vocabulary_size), tokens)

    def checksums(self) -> list[Any]:
        return [self._corpus_checksums(), load_tasks([self.settings.task])[0].checksums]


class CorpusSentences(Text):
    deciding = ("corpus", "sentences", "seed", "language", "segmenter")
    gives_word_vectors = False

    def sample(self) -> Sample:
        options: dict[str, Any] = dict(self.options)
        return cache.sample_sentences(options.pop("corpus"), options.pop("sentences"), **options)

    def size(self) -> Size:
        return Size(tokens=self.settings.sentences * _WORDS_PER_WIKIPEDIA_SENTENCE)

    def checksums(self) -> list[Any]:
        return self._corpus_checksums()


class TreebankSentences(Text):
    deciding = ("treebank", "sentences", "seed")
    gives_word_vectors = False

    def sample(self) -> Sample:
        settings = self.settings
        bank = load_treebank(settings.treebank).sample(settings.sentences, seed=settings.seed)
        return Sample(bank.sentences, spaced=True, source={})

    def size(self) -> Size:
        return Size(tokens=sum(map(len, self.sample().sentences)))

    def checksums(self) -> list[Any]:
        return [load_treebank(self.settings.treebank).checksums]


class LabelledTexts(Text):
    deciding = ("data", "text_column", "label_column", "split_column", "target", "language")
    gives_word_vectors = False

    def _task(self) -> LabelledData:
        return load_labelled(self.settings.data, **self.settings.reading)

    def sample(self) -> Sample:
        task = self._task()
        spaced = task.unit == "text" or is_spaced(self.settings.language)
        return Sample(task.sentences, spaced, source={})

    def size(self) -> Size:
        units = [unit for sentence in self._task().sentences for unit in sentence]
        return Size(tokens=len(units), read=sum(unit.count(" ") + 1 for unit in units))

    def checksums(self) -> list[Any]:
        task = self._task()
        return [task.checksum, json_sha256(task.split.tolist())]


class SpanSentences(Text):
    deciding = ("task", "sentences", "seed")
    gives_word_vectors = False

    def _task(self) -> SpanTask:
        settings = self.settings
        return load_span_task(settings.task, sentences=settings.sentences, seed=settings.seed)

    def sample(self) -> Sample:
        return Sample(self._task().sentences, spaced=True, source={})

    def size(self) -> Size:
        return Size(tokens=sum(map(len, self._task().sentences)))

    def checksums(self) -> list[Any]:
        return self._task().checksums


KINDS: dict[str, type[Text]] = {
    "vocabulary": Vocabulary,
    "further-words": FurtherWords,
    "task-words": TaskWords,
    "sentences": CorpusSentences,
    "treebank": TreebankSentences,
    "labelled": LabelledTexts,
    "spans": SpanSentences,
}

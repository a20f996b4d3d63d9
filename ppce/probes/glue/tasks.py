"""A GLUE task as word numbers."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ppce.cache import cached
from ppce.data.formats.text import clean, lookup_key
from ppce.data.glue import read_task, why_partial
from ppce.data.labelled import LabelledData, checked
from ppce.embeddings.words.segmentation import Moses
from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.probes.training.task import Task
from ppce.support.errors import check_distinct_tasks, check_integer

_FEWEST_TRAINING_ROWS = 20  # A tenth of them is the dev split.


class TokenisedTask(Task):
    """A task with its texts as places in `vocabulary`; one past its end is any other word.

    `words` has all texts end to end, column after column, and `lengths` is (columns, examples).
    """

    def __init__(
        self,
        data: LabelledData,
        *,
        vocabulary_size: int = 30_000,
        max_length: int = 150,
        case_sensitive: bool = False,
    ) -> None:
        texts = [text for column in zip(*data.sentences, strict=True) for text in column]
        self.data = data
        self.vocabulary, self.words, lengths = cached(_tokenise, kind="contexts")(
            texts, vocabulary_size, max_length, case_sensitive
        )
        self.lengths = lengths.reshape(-1, len(data.sentences))
        self._starts = (np.cumsum(lengths) - lengths).reshape(self.lengths.shape)

    @property
    def examples(self) -> pd.DataFrame:
        """A table of text1, text2 (not in SST-2), label and split."""
        texts = pd.DataFrame(self.sentences, columns=["text1", "text2"][: len(self.lengths)])
        return texts.assign(label=self.targets, split=self.split)

    @property
    def first_copies(self) -> np.ndarray:
        """Places in the test split that count each example once, however often it is repeated."""
        return np.unique(self.test_groups, return_index=True)[1]

    @property
    def part(self) -> str:
        """How many of its examples a partial task has, in words."""
        return why_partial(self.data)

    def padded(self, column: int, examples: np.ndarray, *, marked: bool = False) -> np.ndarray:
        """(examples, the longest one's words), with -1 after a text's end.

        If `marked`, a text stands between a start and an end token: two and three past the
        vocabulary's end.
        """
        starts, lengths = self._starts[column, examples, None], self.lengths[column, examples, None]
        places = np.arange(-marked, lengths.max() + marked)
        words = np.where(places < lengths, self.words.take(starts + places, mode="clip"), -1)
        if marked:
            words[:, 0] = len(self.vocabulary) + 1
            words[places == lengths] = len(self.vocabulary) + 2
        return words

    def _rows_in(self, embeddings: Embeddings) -> np.ndarray:
        return np.append(embeddings.rows(self.vocabulary), -1)

    def input_vectors(self, embeddings: Embeddings, vectors: np.ndarray) -> np.ndarray:
        """(vocabulary + 1, dim). A word with no vector gets the mean of those with one."""
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        return np.vstack([vectors, mean])[self._rows_in(embeddings)]

    def jiant_vectors(self, embeddings: Embeddings, vectors: np.ndarray, seed: int) -> np.ndarray:
        """(vocabulary + 3, dim). Each word with no vector, and each mark, is drawn from N(0, 1)."""
        rows = np.append(self._rows_in(embeddings), [-1, -1])
        drawn = np.random.default_rng(seed).standard_normal((len(rows), embeddings.dim), np.float32)
        return np.where(rows[:, None] >= 0, vectors[rows], drawn)

    def coverage(self, embeddings: Embeddings) -> float:
        """The share of the task's tokens that have a vector."""
        return float(np.mean(self._rows_in(embeddings)[self.words] >= 0))


def _tokenise(
    texts: list[str], vocabulary_size: int, max_length: int, case_sensitive: bool
) -> tuple[list[str], np.ndarray, np.ndarray]:
    moses, tokens = Moses("en"), {}
    for text in set(texts):
        spaced = " ".join(moses.tokens(clean(text))[:max_length])
        tokens[text] = lookup_key(spaced, case_sensitive=case_sensitive).split()
    counts = Counter(word for text in texts for word in tokens[text])
    vocabulary = sorted(counts, key=lambda word: (-counts[word], word))[:vocabulary_size]
    row_of, other = {word: row for row, word in enumerate(vocabulary)}, len(vocabulary)
    numbered = [[row_of.get(word, other) for word in tokens[text]] or [other] for text in texts]
    return vocabulary, np.concatenate(numbered), np.array(list(map(len, numbered)))


def read_glue(
    tasks: Iterable[str],
    *,
    seed: int = 0,
    training_rows: int | None = None,
    vocabulary_size: int = 30_000,
    max_length: int = 150,
    case_sensitive: bool = False,
) -> list[TokenisedTask]:
    """Read GLUE tasks and split their texts into words. The splitting is cached.

    Args:
        tasks: Any of sst2, mnli, qnli, rte, mrpc and stsb, or folders that are named after them.
        seed: Draws the tenth of each training set that becomes its dev split.
        training_rows: A larger training set is cut to a random sample of this size, which `seed`
            draws too. The dev split is a tenth of the sample.
        vocabulary_size: How many of a task's commonest Moses tokens, over all its splits, to keep.
        max_length: The tokens kept of each text.
        case_sensitive: Whether "Bank" and "bank" are two words.

    Returns:
        For each task its `name`, `examples`, `classes` and `vocabulary`, for a `GlueClassifier`.

    Example:
        >>> (mrpc,) = read_glue(["mrpc"])
        >>> lexicon = Lexicon(mrpc.vocabulary, "wikipedia", {"max_contexts": 1})
        >>> embeddings = lexicon.extract(LazyEncoder("bert-base-cased", layers=[8]))
    """
    if training_rows is not None:
        check_integer("training_rows", training_rows, minimum=_FEWEST_TRAINING_ROWS)
    found = [checked(read_task(str(one), seed=seed, training_rows=training_rows)) for one in tasks]
    check_distinct_tasks(data.name for data in found)
    return [
        TokenisedTask(
            data,
            vocabulary_size=vocabulary_size,
            max_length=max_length,
            case_sensitive=case_sensitive,
        )
        for data in found
    ]

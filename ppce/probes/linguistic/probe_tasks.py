"""Probing tasks of words and of sentences, from a treebank or from SentEval's files."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ppce.data.formats import senteval
from ppce.data.labelled import LabelledData
from ppce.data.splits import SPLITS, sample_size
from ppce.data.treebanks import Token, Treebank, read_treebank
from ppce.data.trees import tree_of
from ppce.embeddings.states.token_states import TokenStates
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method
from ppce.postprocess.transformer import fit_method
from ppce.probes.linguistic.tags import Tags
from ppce.probes.training.task import Task
from ppce.support.errors import InputError, check_distinct_tasks, unknown
from ppce.support.files import existing_file

Sentence = list[Token]

_COLUMNS = {"pos": "upos", "morphology": "feats", "dependency-label": "deprel"}
_BINS = 6
_SENTENCES_PER_CONTENT_WORD = 50
_MOST_CONTENT_WORDS = 100


@dataclass(frozen=True, eq=False, repr=False)
class ProbeTask(Task):
    """A class for each word or for each sentence. `labels` are the classes' numbers.

    `rows` has each split's places in them. `changed` has the numbers of the treebank's sentences
    that the task has altered, and is None for a task from a file.
    """

    changed: tuple[int, ...] | None = ()

    @cached_property
    def tags(self) -> Tags:
        return Tags.of(self.data)

    @property
    def labels(self) -> np.ndarray:
        return self.tags.values

    @property
    def rows(self) -> dict[str, np.ndarray]:
        return self.tags.rows

    @property
    def majority(self) -> float:
        """The test accuracy of always guessing the commonest training class."""
        return self.tags.baseline

    @cached_property
    def words(self) -> np.ndarray | None:
        """Each row's word; None in a task of sentences."""
        words = [word for sentence in self.sentences for word in sentence]
        return np.array(words, object) if self.unit == "word" else None

    @property
    def is_cut(self) -> bool:
        """Whether it is a sample of a file."""
        return self.changed is None and self.partial

    def texts(self, bank: Treebank | None) -> list[list[list[str]]]:
        """The lists of sentences that a model must read. All tasks of a treebank share one."""
        if bank is None or self.changed is None:
            return [self.sentences]
        own = [self.sentences[number] for number in self.changed]
        return [bank.sentences, own] if own else [bank.sentences]

    def vectors(self, tokens: Sequence[TokenStates], *, layer: int, method: Method) -> np.ndarray:
        """(rows, dim), from the states of each of its `texts`. A sentence is its words' mean.

        The method is fitted on the training rows.
        """
        states, train = tokens[0].by_layer[layer], self.rows["train"]
        if self.unit == "sentence":
            states = tokens[0].sentence_means(layer)
        if self.changed:
            states[list(self.changed)] = tokens[1].sentence_means(layer)
        return applied(fit_method(method, states[train], self.labels[train]), states)


def _binned(measure: Callable[[Sentence], int]) -> Callable[[Treebank], list[str | None]]:
    def labels(bank: Treebank) -> list[str | None]:
        values = np.array([measure(sentence) for sentence in bank.annotated])
        train = values[: len(bank.splits["train"])]
        edges = np.unique(np.quantile(train, np.arange(1, _BINS) / _BINS, method="lower"))
        return [str(number) for number in np.searchsorted(edges, values)]

    return labels


def _content_words(bank: Treebank) -> list[str | None]:
    """Which of the commonest nouns, verbs and adjectives a sentence holds, if it is just one."""
    train = bank.splits["train"]
    counts = Counter(
        t.form.lower() for one in train for t in one if t.upos in ("NOUN", "VERB", "ADJ")
    )
    count = np.clip(len(train) // _SENTENCES_PER_CONTENT_WORD, 2, _MOST_CONTENT_WORDS)
    wanted = {word for word, _ in counts.most_common(count)}
    held = (wanted.intersection(t.form.lower() for t in one) for one in bank.annotated)
    return [words.pop() if len(words) == 1 else None for words in held]


def _of_main_clause(
    feature: str, relations: tuple[str, ...], holder: Callable[[Token], bool]
) -> Callable[[Treebank], list[str | None]]:
    """A feature of the first fitting word among the root and its dependents."""

    def label(sentence: Sentence) -> str | None:
        roots = [str(place) for place, t in enumerate(sentence, start=1) if t.head == "0"]
        for token in sentence:
            if token.head in ("0", *roots) and token.deprel.partition(":")[0] in relations:
                values = dict(pair.partition("=")[::2] for pair in token.feats.split("|"))
                if holder(token) and feature in values:
                    return values[feature]
        return None

    return lambda bank: list(map(label, bank.annotated))


_OF_SENTENCES = {
    "length": _binned(len),
    "word-content": _content_words,
    "tree-depth": _binned(lambda sentence: int(tree_of(sentence).depths.max())),
    "tense": _of_main_clause("Tense", ("root", "aux", "cop"), lambda t: "VerbForm=Fin" in t.feats),
    "subject-number": _of_main_clause("Number", ("nsubj",), lambda t: t.upos == "NOUN"),
    "object-number": _of_main_clause("Number", ("obj",), lambda t: t.upos == "NOUN"),
}
NAMES = (*_COLUMNS, *_OF_SENTENCES, "word-order")


def read_probe_tasks(
    tasks: Sequence[str], *, treebank: str = "ewt", sentences: int | None = None, seed: int = 0
) -> tuple[Treebank | None, list[ProbeTask]]:
    """Build probing tasks. Returns the treebank, or None if no task needs one, and the tasks.

    Args:
        tasks: Names such as "pos" or "tense", which docs/probes.md lists, or SentEval's files.
        treebank: "ewt", or a folder of CoNLL-U files.
        sentences: How many to train on; dev and test get a quarter as many. None is all.
        seed: Of that sample, and of the words that "word-order" swaps.

    Example:
        >>> bank, (tense,) = read_probe_tasks(["tense"], sentences=1000)
        >>> passes = [ppce.states("bert-base-cased", some) for some in tense.texts(bank)]
        >>> X, y = tense.vectors(passes, layer=8, method="zscore"), tense.labels
    """
    bank, found = None, []
    for task in tasks:
        if (name := task.lower().replace("_", "-")) in NAMES:
            bank = bank or read_treebank(treebank, sentences=sentences, seed=seed)
            found.append(task_of_treebank(name, bank, seed=seed))
        elif Path(task).suffix or "/" in task:
            found.append(_task_of_file(existing_file(task), sentences, seed))
        else:
            raise unknown("task", task, NAMES)
    check_distinct_tasks(task.name for task in found)
    for one in found:
        if len(one.classes) < 2 or not all(map(len, one.rows.values())):
            advice = f"Raise sentences, or choose other tasks. {one.left_out_note}".strip()
            raise InputError(f"Too few sentences suit {one.name}. {advice}")
    return bank, found


def tagged_words(name: str, bank: Treebank) -> LabelledData:
    """For "pos", "morphology" or "dependency-label"."""
    if name not in _COLUMNS:
        raise unknown("task", name, _COLUMNS)
    if name != "morphology":
        return replace(bank.labelled(_COLUMNS[name]), name=name)
    # In feats alone, "_" is an annotation: the word has no features.
    features = bank.column("feats")
    features[bank.column("upos") == "_"] = None
    return replace(bank.labelled("upos"), name=name, labels=features)


def task_of_treebank(name: str, bank: Treebank, *, seed: int = 0) -> ProbeTask:
    if name in _COLUMNS:
        return ProbeTask(tagged_words(name, bank))
    if name == "word-order":
        sentences, labels = _with_swaps(bank, seed)
    else:
        sentences, labels = bank.sentences, _OF_SENTENCES[name](bank)
    classes, split = np.array(labels, object), bank.split_of_sentences
    data = LabelledData(name, "sentence", sentences, classes, split, partial=bank.partial)
    return ProbeTask(data, tuple(np.flatnonzero(classes == "shifted").tolist()))


def _with_swaps(bank: Treebank, seed: int) -> tuple[list[list[str]], list[str | None]]:
    """Half of the sentences have two neighbours swapped. Not the first: its capital would tell."""
    rng, labels = random.Random(seed), list[str | None]()
    sentences = [list(words) for words in bank.sentences]
    for words in sentences:
        places = [
            n
            for n in range(1, len(words) - 1)
            if words[n] != words[n + 1] and words[n].isalnum() and words[n + 1].isalnum()
        ]
        labels.append(("shifted" if rng.random() < 0.5 else "original") if places else None)
        if labels[-1] == "shifted":
            n = rng.choice(places)
            words[n], words[n + 1] = words[n + 1], words[n]
    return sentences, labels


def _task_of_file(file: Path, sentences: int | None, seed: int) -> ProbeTask:
    whole, rng, drawn = senteval.read_task(file), random.Random(seed), []
    for split in SPLITS:
        own = np.flatnonzero(whole.split == split).tolist()
        drawn += rng.sample(own, min(len(own), sample_size(split, sentences) or len(own)))
    name = f"{file.stem} (file)" if file.stem.lower() in NAMES else file.stem
    return ProbeTask(replace(whole.take(drawn), name=name), changed=None)

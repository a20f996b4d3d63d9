"""Probing tasks of words and of sentences, from a treebank or from SentEval's files."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ppce.data.formats import senteval
from ppce.data.labelled import LabelledData
from ppce.data.sources import own_name, own_path
from ppce.data.splits import SPLITS, sample_size
from ppce.data.treebanks import Token, Treebank, read_treebank
from ppce.data.trees import tree_of
from ppce.embeddings.states.states import States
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


class ProbeTask(Task):
    """A class for each word or for each sentence.

    Attributes:
        labels: Places in `classes`; -1 where the task does not apply, or training lacks the class.
        rows: Each split's places in `labels`.
        majority: The test accuracy of always guessing the commonest training class.
        words: Each row's word; None in a task of sentences.
        changed: The numbers of the treebank's sentences that the task has altered; None for a task
            from a file.
        is_cut: Whether it is a sample of a file.
    """

    def __init__(self, data: LabelledData, changed: tuple[int, ...] | None = ()) -> None:
        if len(data.classes) < 2 or not all(len(data.rows(split)) for split in SPLITS):
            advice = f"Raise sentences, or choose other tasks. {data.left_out_note}".strip()
            raise InputError(f"Too few sentences suit {data.name}. {advice}")
        self.data, self.changed, self.tags = data, changed, Tags.of(data)
        self.labels, self.classes = self.tags.values, list(self.tags.classes)
        self.rows, self.majority = self.tags.rows, self.tags.baseline
        self.words = np.concatenate(data.sentences, dtype=object) if data.unit == "word" else None
        self.is_cut = changed is None and data.partial

    def texts(self, bank: Treebank | None) -> list[list[list[str]]]:
        """The lists of sentences that a model must read. All tasks of a treebank share one."""
        if bank is None or self.changed is None:
            return [self.sentences]
        own = [self.sentences[number] for number in self.changed]
        return [bank.sentences, own] if own else [bank.sentences]

    def vectors(self, tokens: Sequence[States], *, layer: int, method: Method) -> np.ndarray:
        """(rows, dim), from the states of each of its `texts`. A sentence is its words' mean.

        The method is fitted on the training rows.
        """
        states, train = tokens[0].by_layer[layer], self.rows["train"]
        if self.unit == "sentence":
            states = tokens[0].sentence_means(layer)
        if self.changed:
            states[list(self.changed)] = tokens[1].sentence_means(layer)
        return applied(fit_method(method, states[train], self.labels[train]), states)


def _binned(bank: Treebank, measure: Callable[[Sentence], int]) -> list[str | None]:
    values = np.array([measure(sentence) for sentence in bank.annotated])
    train = values[: len(bank.splits["train"])]
    edges = np.unique(np.quantile(train, np.arange(1, _BINS) / _BINS, method="lower"))
    return [str(number) for number in np.searchsorted(edges, values)]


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


def _of_main_clause(sentence: Sentence, feature: str, *relations: str) -> str | None:
    """A finite verb's Tense or a noun's Number: the first among the root and its dependents."""
    roots = [str(place) for place, t in enumerate(sentence, start=1) if t.head == "0"]
    for token in sentence:
        values = dict(pair.partition("=")[::2] for pair in token.feats.split("|"))
        fits = "VerbForm=Fin" in token.feats if feature == "Tense" else token.upos == "NOUN"
        is_in_clause = token.head in ("0", *roots) and token.deprel.partition(":")[0] in relations
        if is_in_clause and fits and feature in values:
            return values[feature]
    return None


_OF_SENTENCES: dict[str, Callable[[Treebank], list[str | None]]] = {
    "length": lambda bank: _binned(bank, len),
    "word-content": _content_words,
    "tree-depth": lambda bank: _binned(bank, lambda one: int(tree_of(one).depths.max())),
    "tense": lambda bank: [
        _of_main_clause(one, "Tense", "root", "aux", "cop") for one in bank.annotated
    ],
    "subject-number": lambda bank: [
        _of_main_clause(one, "Number", "nsubj") for one in bank.annotated
    ],
    "object-number": lambda bank: [_of_main_clause(one, "Number", "obj") for one in bank.annotated],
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
        else:
            file = existing_file(own_path(task, "task", NAMES))
            found.append(_task_of_file(file, sentences, seed))
    check_distinct_tasks(task.name for task in found)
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
    name = own_name(file.stem, NAMES)
    return ProbeTask(replace(whole.take(drawn), name=name), changed=None)

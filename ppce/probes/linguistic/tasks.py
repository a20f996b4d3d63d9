"""Probing tasks of words and of sentences, from a treebank or from SentEval's files."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppce.data.formats.labelled import LabelledData
from ppce.data.formats.senteval import read_senteval
from ppce.data.splits import SPLITS
from ppce.data.treebanks import Token, Treebank, read_treebank, sample_size
from ppce.data.trees import tree_of
from ppce.embeddings.states.token_states import TokenStates
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method
from ppce.postprocess.transformer import fit_method
from ppce.probes.linguistic.labels import number_labels
from ppce.support.errors import InputError, check_distinct_tasks, unknown
from ppce.support.files import existing_file, file_sha256

Sentence = list[Token]

_COLUMNS = {"pos": "upos", "morphology": "feats", "dependency-label": "deprel"}
_BINS = 6
_SENTENCES_PER_CONTENT_WORD = 50
_MOST_CONTENT_WORDS = 100


@dataclass(frozen=True, eq=False)
class ProbeTask:
    """`labels` are class numbers, and `rows` has each split's places in them.

    A task of words has their `words`. In one of sentences, `picks` has each row's sentence,
    counted through the treebank's and then the task's `own_sentences`. A task from a file has
    its own sentences alone, its `checksum`, and `is_cut` if it is a part of that file.
    """

    name: str
    classes: list[str]
    labels: np.ndarray
    rows: dict[str, np.ndarray]
    words: np.ndarray | None = None
    picks: np.ndarray | None = None
    own_sentences: list[list[str]] = field(default_factory=list)
    checksum: str | None = None
    is_cut: bool = False

    def __repr__(self) -> str:
        unit = "sentences" if self.words is None else "words"
        return f"<ProbeTask {self.name}: {len(self.labels):,} {unit}, {len(self.classes)} classes>"

    def texts(self, bank: Treebank | None) -> list[list[list[str]]]:
        """The lists of sentences that a model must read."""
        of_treebank = bank.sentences if bank and not self.checksum else []
        return [some for some in (of_treebank, self.own_sentences) if some]

    def states(self, tokens: Sequence[TokenStates], layer: int) -> np.ndarray:
        """(rows, dim), from the states of each of its `texts`. A sentence is its words' mean."""
        if self.picks is None:
            return tokens[0].by_layer[layer]
        return np.concatenate([some.sentence_means(layer) for some in tokens])[self.picks]

    def vectors(self, tokens: Sequence[TokenStates], *, layer: int, method: Method) -> np.ndarray:
        """Its `states` after a method that is fitted on the training rows."""
        states, train = self.states(tokens, layer), self.rows["train"]
        return applied(fit_method(method, states[train], self.labels[train]), states)

    @property
    def majority(self) -> float:
        """The test accuracy of always guessing the commonest training class."""
        commonest = np.bincount(self.labels[self.rows["train"]]).argmax()
        return float(np.mean(self.labels[self.rows["test"]] == commonest))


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


def _as_name(task: str) -> str:
    return task.lower().replace("_", "-")


def need_a_treebank(tasks: Iterable[str]) -> bool:
    return any(_as_name(task) in NAMES for task in tasks)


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
    drawn: dict[str, Any] = {"sentences": sentences, "seed": seed}
    bank = read_treebank(treebank, **drawn) if need_a_treebank(tasks) else None
    found = [load_probe_task(task, bank, **drawn) for task in tasks]
    check_distinct_tasks(task.name for task in found)
    return bank, found


def load_probe_task(
    task: str, bank: Treebank | None, *, sentences: int | None, seed: int
) -> ProbeTask:
    """By name, from the treebank; or from the path of a SentEval file, cut to `sentences`."""
    name = _as_name(task)
    if name not in NAMES:
        if not Path(task).suffix and "/" not in task:
            raise unknown("task", task, NAMES)
        return _senteval(existing_file(task), sentences, seed)
    if bank is None:
        raise InputError(f"The task {name} needs a treebank.")
    if name in _COLUMNS:
        # In feats alone, "_" is an annotation: the word has no features.
        rows = bank.rows("upos" if name == "morphology" else _COLUMNS[name])
        classes, labels = number_labels(bank.column(_COLUMNS[name]), rows["train"])
        return ProbeTask(name, classes, labels, rows, words=bank.column("form"))
    if name in _OF_SENTENCES:
        return _of_sentences(name, _OF_SENTENCES[name](bank), bank.split_of_sentences)
    return _word_order(bank, seed)


def held_out(bank: Treebank, task: str, *, seed: int) -> tuple[Treebank, LabelledData]:
    """The treebank with two thirds of its training sentences, and a task of words on the rest."""
    if task not in _COLUMNS:
        raise unknown("objective", task, _COLUMNS)
    train = random.Random(seed).sample(bank.splits["train"], len(bank.splits["train"]))
    first, second = (
        replace(bank, splits=bank.splits | {"train": part})
        for part in (train[: len(train) * 2 // 3], train[len(train) * 2 // 3 :])
    )
    labels = second.column(_COLUMNS[task])
    if task != "morphology":
        labels[labels == "_"] = None
    split = second.split_of_sentences
    return first, LabelledData(task, "word", second.sentences, labels, split, partial=bank.partial)


def _of_sentences(
    name: str,
    labels: Sequence[str | None],
    split: np.ndarray,
    picks: np.ndarray | None = None,
    own_sentences: Sequence[list[str]] = (),
) -> ProbeTask:
    kept = np.flatnonzero([label is not None for label in labels])
    rows = {one: np.flatnonzero(split[kept] == one) for one in SPLITS}
    names = np.array(labels, dtype=object)[kept]
    if not all(map(len, rows.values())) or len(set(names[rows["train"]])) < 2:
        raise InputError(f"Too few sentences suit {name}. Raise sentences, or choose other tasks.")
    classes, numbers = number_labels(names, rows["train"])
    picked = kept if picks is None else picks[kept]
    return ProbeTask(name, classes, numbers, rows, None, picked, list(own_sentences))


def _word_order(bank: Treebank, seed: int) -> ProbeTask:
    """Half of the sentences have two neighbours swapped. Not the first: its capital would tell."""
    rng, count = random.Random(seed), len(bank.annotated)
    labels: list[str | None] = [None] * count
    picks, shifted = np.arange(count), list[list[str]]()
    for number, words in enumerate(bank.sentences):
        places = [
            n
            for n in range(1, len(words) - 1)
            if words[n] != words[n + 1] and words[n].isalnum() and words[n + 1].isalnum()
        ]
        if places and rng.random() < 0.5:
            n = rng.choice(places)
            labels[number], picks[number] = "shifted", count + len(shifted)
            shifted.append([*words[:n], words[n + 1], words[n], *words[n + 2 :]])
        elif places:
            labels[number] = "original"
    return _of_sentences("word-order", labels, bank.split_of_sentences, picks, shifted)


def _senteval(file: Path, sentences: int | None, seed: int) -> ProbeTask:
    by_split = read_senteval(file)
    rng = random.Random(seed)
    rows = [
        (split, *row)
        for split, own in by_split.items()
        for row in rng.sample(own, min(len(own), sample_size(split, sentences) or len(own)))
    ]
    splits, labels, texts = ([row[n] for row in rows] for n in range(3))
    name = f"{file.stem} (file)" if file.stem.lower() in NAMES else file.stem
    task = _of_sentences(name, labels, np.array(splits), None, texts)  # type: ignore[arg-type]
    is_cut = len(rows) < sum(map(len, by_split.values()))
    return replace(task, checksum=file_sha256(file), is_cut=is_cut)

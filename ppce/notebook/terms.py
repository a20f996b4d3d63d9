"""What the field calls the methods and tasks that ppce names in short, and what each means."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd


class Term(NamedTuple):
    name: str
    meaning: str


_SIMILARITY = "word similarity: how well cosines rank word pairs that people rated"
_ANALOGY = "word analogy: a is to b as c is to what?"
_STS = "sentence similarity, as people rated it"
_TRUTH = "whether a statement is true"

METHODS = {
    "raw": Term("no post-processing", "the model's vectors as they come"),
    "zscore": Term("z-score", "each neuron is shifted and scaled to mean 0 and variance 1"),
    "minmax": Term("min-max", "each neuron is scaled to the range from 0 to 1"),
    "ulen": Term("unit length", "each vector is scaled to length 1"),
    "center": Term("centring", "the mean vector is subtracted"),
    "abtt": Term("all-but-the-top", "the mean and the top few principal components are removed"),
    "abtt-literal": Term("all-but-the-top as printed", "the paper's form, which leaves an offset"),
    "whiten": Term("whitening", "every direction is scaled to variance 1"),
    "pca": Term("PCA", "only the top principal components are kept"),
    "leace": Term("LEACE", "whatever a linear probe could read of a label is erased"),
    "sign": Term("signs", "one bit is kept of each value: whether it is above 0"),
    "int8": Term("rounding to 8 bits", "each value is kept as a whole number from -127 to 127"),
    "untrained": Term("the untrained model", "the same architecture with random weights"),
}
TASKS = {
    "men": Term("MEN", _SIMILARITY),
    "ws353": Term("WordSim-353", _SIMILARITY),
    "ws353-rel": Term("WordSim-353 (relatedness)", _SIMILARITY),
    "ws353-sim": Term("WordSim-353 (similarity)", _SIMILARITY),
    "simlex999": Term("SimLex-999", _SIMILARITY),
    "simverb3500": Term("SimVerb-3500", _SIMILARITY),
    "rw": Term("Rare Words", _SIMILARITY),
    "rg65": Term("RG-65", _SIMILARITY),
    "mturk287": Term("MTurk-287", _SIMILARITY),
    "mturk771": Term("MTurk-771", _SIMILARITY),
    "google": Term("Google analogies", _ANALOGY),
    "msr": Term("MSR analogies", _ANALOGY),
    "semeval2012": Term("SemEval-2012", "word analogy: how well a pair fits a relation"),
    "sst2": Term("SST-2", "the sentiment of film reviews"),
    "sst2-sample": Term("a sample of SST-2", "the sentiment of film reviews"),
    "mnli": Term("MNLI", "whether one sentence entails or contradicts another"),
    "qnli": Term("QNLI", "whether a sentence answers a question"),
    "rte": Term("RTE", "whether one text entails another"),
    "mrpc": Term("MRPC", "whether two sentences are paraphrases"),
    "stsb": Term("STS-B", _STS),
    **{f"sts{year}": Term(f"STS{year}", _STS) for year in range(12, 17)},
    "sickr": Term("SICK-R", _STS),
    "pos": Term("part-of-speech tagging", "each word's class, such as noun or verb"),
    "dependency-label": Term("dependency labels", "each word's role in the tree, such as subject"),
    "word-content": Term("word content", "which of some words a sentence has"),
    "word-order": Term("word order", "whether two words of a sentence were swapped"),
    "tree-depth": Term("tree depth", "how deep a sentence's syntax tree is"),
    "list-maximum": Term("list maximum", "which of several numbers is the largest"),
    "ewt": Term("the English Web Treebank", "sentences with their tags and syntax trees"),
    "ewt-upos": Term("the English Web Treebank's parts of speech", "each word's class"),
    "srl": Term("semantic roles", "what part a phrase plays for a verb, such as its agent"),
    "truth:cities": Term("statements about cities", _TRUTH),
    "truth:neg_cities": Term("negated statements about cities", _TRUTH),
    "truth:sp_en_trans": Term("statements about Spanish words", _TRUTH),
    "truth:neg_sp_en_trans": Term("negated statements about Spanish words", _TRUTH),
    "truth:larger_than": Term("statements about numbers", _TRUTH),
    "squad": Term("SQuAD", "questions on Wikipedia, asked as sentences with a blank"),
    "conceptnet": Term("ConceptNet", "common knowledge, asked as sentences with a blank"),
    "trex": Term("T-REx", "facts from Wikidata, asked as sentences with a blank"),
    "google-re": Term("Google-RE", "places and dates of birth and death, asked with a blank"),
}
_METRICS = {
    "rmse": "RMSE",
    "r2": "R²",
    "isoscore": "IsoScore",
    "uuas": "UUAS",
    "corr": "correlation",
    "spearman": "Spearman's correlation",
}
_IN_LABELS = {
    "raw": "raw",
    "raw-last-layer": "the raw last layer",
    "raw-deepest-layer": "the deepest raw layer",
    "language-model": "the language model",
    "linear-chain": "each word linked to the next",
    "untrained-cnn": "an untrained character CNN",
}
_GLUE = {"sst2", "mnli", "qnli", "rte", "mrpc", "stsb"}
_MOST_TASKS_NAMED = 3
_STEP = re.compile(r"(?P<name>.*?)(@(?P<power>[\d.]+))?(:(?P<components>\d+))?", re.DOTALL)


def method_in_words(method: str) -> str:
    """Such as "all-but-the-top + z-score". A method of the user's keeps its own name."""
    words = []
    for step in map(_STEP.fullmatch, method.split("+")):
        if not step or step["name"] not in METHODS:
            return method
        options = joined(
            step["power"] and f"power {step['power']}",
            step["components"] and f"top {step['components']}",
        )
        words.append(METHODS[step["name"]].name + f" ({options})" * bool(options))
    return " + ".join(words)


def in_words(label: str) -> str:
    """A label of short names, as a reader knows them: "stsb, zscore" is "STS-B, z-score"."""
    return ", ".join(
        TASKS[part].name if part in TASKS else _IN_LABELS.get(part) or method_in_words(part)
        for part in label.split(", ")
    )


def metric_in_words(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " ").replace("f1", "F1"))


def tasks_in_words(tasks: Sequence[str]) -> str:
    if len(tasks) <= _MOST_TASKS_NAMED:
        return listed(TASKS[task].name if task in TASKS else task for task in tasks)
    kinds = {TASKS[task].meaning.partition(":")[0] if task in TASKS else "" for task in tasks}
    if all(kind.startswith("word ") for kind in kinds):
        return f"{len(tasks)} benchmarks of {listed(sorted(kinds, reverse=True))}"
    if _GLUE.issuperset(tasks):
        return f"{len(tasks)} tasks of GLUE"
    return f"{len(tasks)} tasks, such as {tasks_in_words(tasks[:2])}"


def listed(names: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    *others, last = list(names) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def joined(*parts: str) -> str:
    """A label from those of its parts that are not empty."""
    return ", ".join(filter(None, parts))


def short_names(models: pd.Series) -> pd.Series:
    """Without the owner or the folders above, unless that would make two alike."""
    short = models.str.rstrip("/").str.replace(r".*/", "", regex=True)
    return short.where(models.groupby(short).transform("nunique") == 1, models)


def glossary(methods: Iterable[str], tasks: Iterable[str]) -> dict[str, Term]:
    """The terms among these methods, their steps included, and tasks."""
    steps = {s.partition(":")[0].partition("@")[0] for one in methods for s in one.split("+")}
    wanted = steps.union(tasks)
    return {name: term for name, term in (METHODS | TASKS).items() if name in wanted}

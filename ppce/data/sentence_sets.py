"""The named data sets of sentence similarity and retrieval, and the way to a user's own.

STS 2012 to 2016 are by Agirre et al., the STS Benchmark by Cer et al. (2017), SICK by Marelli et
al. (2014), and the Cranfield collection by Cleverdon. docs/sentences.md has their terms.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ppce.data.formats.pair_files import read_pairs
from ppce.data.formats.retrieval_files import read_retrieval
from ppce.data.formats.text import read_lines, read_text
from ppce.data.sentence_tasks import PairTask, RetrievalTask, SentenceTask
from ppce.data.sources import fetch, sources
from ppce.data.splits import split_in_name
from ppce.support.errors import InputError, check_distinct_tasks, unknown, unreadable
from ppce.support.files import PathLike, existing_file

_YEARS = ("sts12", "sts13", "sts14", "sts15", "sts16")
NAMES = (*_YEARS, "stsb", "sickr", "cranfield")
_FILES = {
    "stsb": {"dev": "stsb/sts-dev.csv", "test": "stsb/sts-test.csv"},
    "sickr": {"dev": "sick/SICK_trial.txt", "test": "sick/SICK_test_annotated.txt"},
}
_SHARED_PAIRS = "STS-B's dev set, which chooses the setting, shares pairs with STS12 to STS16."


def files_of(name: str) -> list[str]:
    folder = "sick" if name == "sickr" else name
    return [path for path in sources() if path.startswith(f"sentences/{folder}/")]


def read_tests(tasks: PathLike | Iterable[PathLike]) -> list[SentenceTask]:
    """The test split of each named task, and of each file; all of a file that has no splits."""
    listed = [tasks] if isinstance(tasks, str | os.PathLike) else list(tasks)
    if hasattr(tasks, "columns") or not all(
        isinstance(one, str | os.PathLike | SentenceTask) for one in listed
    ):
        raise InputError("tasks takes names and files. Save your pairs first, as with to_csv.")
    if not listed:
        raise InputError("No task was given. Name one, such as stsb, or give a file of pairs.")
    found = [one if isinstance(one, SentenceTask) else _read(one, "test") for one in listed]
    check_distinct_tasks(task.name for task in found)
    return found


def read_sentence_tasks(
    tasks: PathLike | Iterable[PathLike], *, seed: int = 0
) -> tuple[list[SentenceTask], list[SentenceTask]]:
    """Read tasks for sentence embeddings: the dev sets to choose a setting on, and the test sets.

    STS12 to STS16 have no dev set, so they take STS-B's. Any other task that has none gives up a
    third of its pairs or queries, drawn by `seed`.

    Args:
        tasks: Each is "sts12" to "sts16", "stsb", "sickr" or "cranfield"; a file with two texts and
            a score in each row; or a folder with a corpus, queries and judgements.

    Example:
        >>> (dev,), (test,) = read_sentence_tasks("stsb")
        >>> len(dev), len(test), test.metric
        (1500, 1379, 'spearman')
    """
    listed = [tasks] if isinstance(tasks, str | os.PathLike) else list(tasks)
    if {"dev", "test"} <= {split_in_name(Path(one).stem) for one in listed}:
        raise InputError(
            "Each file is a task of its own, but these seem to be the dev and test sets of one. "
            "Join them in one file, with a column named split."
        )
    devs, tests = dict[str, SentenceTask](), []
    for given, test in zip(listed, read_tests(listed), strict=True):
        name = _name(given)
        if name in (*_YEARS, *_FILES) or test.has_dev:
            dev = replace(_read("stsb" if name in _YEARS else given, "dev"), split="dev")
            if both := getattr(dev, "grades", {}).keys() & getattr(test, "grades", {}):
                raise InputError(
                    f"The query {min(both)!r} of {test.name} is in dev and in test. Keep it in one."
                )
        else:
            dev, test = test.dev_and_test(seed=seed)
        devs[dev.name] = dev
        tests.append(test)
    return list(devs.values()), tests


def _name(task: PathLike) -> str:
    return task.lower().replace("-", "") if isinstance(task, str) else ""


def _read(task: PathLike, split: str) -> SentenceTask:
    name, path = _name(task), Path(task).expanduser()
    if name in _YEARS:
        return _of_year(name)
    if name in _FILES:
        rows = _tabbed(fetch(f"sentences/{_FILES[name][split]}"))
        return _pairs(name, [(*r[5:7], r[4]) if name == "stsb" else r[1:4] for r in rows])
    if name == "cranfield":
        return _cranfield()
    if not (path.exists() or path.suffix or "/" in str(task)):
        raise unknown("task", str(task), NAMES)
    own = f"{path.resolve().stem}{' (file)' * (_name(path.resolve().stem) in NAMES)}"
    if path.is_dir():
        return read_retrieval(path, own, split)
    return read_pairs(existing_file(path), own, split)


def _tabbed(file: Path) -> list[list[str]]:
    """These files quote nothing, though their texts hold quotation marks."""
    return [line.rstrip("\n").split("\t") for line in read_lines(file) if line[:7] != "pair_ID"]


def _pairs(name: str, rows: list, notes: tuple[str, ...] = ()) -> PairTask:
    scores = np.array([float(score) for _, _, score in rows])
    return PairTask(
        name, [(first.strip(), second.strip()) for first, second, _ in rows], scores, notes
    )


def _of_year(name: str) -> PairTask:
    """All of the year's subsets joined. A pair with an empty line for its score was not rated."""
    rows = []
    for path in sorted(path for path in files_of(name) if ".input." in path):
        texts, scores = (_tabbed(fetch(one)) for one in (path, path.replace(".input.", ".gs.")))
        rows += [(*pair[:2], s) for pair, (s,) in zip(texts, scores, strict=True) if s.strip()]
    return _pairs(name, rows, (_SHARED_PAIRS,))


def _cranfield() -> RetrievalTask:
    def elements(name: str, tag: str) -> list[ElementTree.Element]:
        file = fetch(f"sentences/cranfield/{name}")
        try:  # The documents have no root element.
            root = ElementTree.fromstring(f"<all>{read_text(file).rpartition('?>')[2]}</all>")
        except ElementTree.ParseError as error:
            raise unreadable(file, error) from error
        return list(root.iter(tag))

    def text(element: ElementTree.Element, tag: str) -> str:
        return " ".join(element.findtext(tag, "").split())

    documents = {
        text(one, "docno"): text(one, "text") for one in elements("cran.all.1400.xml", "doc")
    }
    # The judgements number the queries by their position, and not by their <num>.
    queries = {
        str(n): text(one, "title") for n, one in enumerate(elements("cran.qry.xml", "top"), 1)
    }
    grades: dict[str, dict[str, float]] = {}
    for line in read_lines(fetch("sentences/cranfield/cranqrel.trec.txt")):
        query, _, document, grade = line.split()
        grades.setdefault(query, {})[document] = float(grade)
    return RetrievalTask("cranfield", documents, queries, grades)

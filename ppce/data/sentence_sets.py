"""The named data sets of sentence similarity and retrieval, and the way to a user's own.

STS 2012 to 2016 are by Agirre et al., the STS Benchmark by Cer et al. (2017), SICK by Marelli et
al. (2014), and the Cranfield collection by Cleverdon. docs/sentences.md has their terms.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

import pandas as pd

from ppce.data.catalogue import files_of
from ppce.data.formats import tables
from ppce.data.formats.pair_files import read_pairs
from ppce.data.formats.retrieval_files import read_retrieval
from ppce.data.formats.text import read_lines, read_text
from ppce.data.sentence_tasks import PairTask, RetrievalTask, SentenceTask, apart_from, dev_and_test
from ppce.data.sources import fetch, own_name, own_path
from ppce.data.splits import split_in_name, split_named
from ppce.support.errors import InputError, check_distinct_tasks, unreadable
from ppce.support.files import PathLike, existing_file

_YEARS = ("sts12", "sts13", "sts14", "sts15", "sts16")
NAMES = (*_YEARS, "stsb", "sickr", "cranfield")
_FILES = {
    "stsb": {"dev": "stsb/sts-dev.csv", "test": "stsb/sts-test.csv"},
    "sickr": {"dev": "sick/SICK_trial.txt", "test": "sick/SICK_test_annotated.txt"},
}
# The places of the two texts and of the score, in those files.
_COLUMNS = {"stsb": [5, 6, 4], "sickr": [1, 2, 3]}

TaskLike: TypeAlias = PathLike | pd.DataFrame | SentenceTask


def _listed(tasks: Any) -> list[TaskLike]:
    kinds = str | os.PathLike | pd.DataFrame | SentenceTask
    listed = [tasks] if isinstance(tasks, kinds) else list(tasks)
    if not listed or not all(isinstance(one, kinds) for one in listed):
        raise InputError("tasks takes names such as stsb, and files or DataFrames of pairs.")
    return listed


def read_tests(tasks: TaskLike | Iterable[TaskLike]) -> list[SentenceTask]:
    """The test split of each named task, and of each table; all of a table that has no splits."""
    found = [_read(one, "test") for one in _listed(tasks)]
    check_distinct_tasks(task.name for task in found)
    return found


def read_sentence_tasks(
    tasks: TaskLike | Iterable[TaskLike], *, seed: int = 0
) -> tuple[list[SentenceTask], list[SentenceTask]]:
    """Read tasks for sentence embeddings: the dev sets to choose a setting on, and the test sets.

    STS12 to STS16 have no dev set, so they take STS-B's. Any other task that has none gives up a
    third of its pairs or queries, drawn by `seed`. What is in any of the test sets is left out of
    every dev set, and counted in its `notes`.

    Args:
        tasks: Each is "sts12" to "sts16", "stsb", "sickr" or "cranfield"; a file or DataFrame with
            two texts and a score in each row; or a folder with a corpus, queries and judgements.

    Example:
        >>> (dev,), (test,) = read_sentence_tasks("stsb")
        >>> len(test), test.metric
        (1379, 'spearman')
    """
    listed = _listed(tasks)
    paths = (Path(one) for one in listed if isinstance(one, str | os.PathLike))
    if {"dev", "test"} <= {split_in_name(path.stem) for path in paths}:
        raise InputError(
            "Each file is a task of its own, but these seem to be the dev and test sets of one. "
            "Join them in one file, with a column named split."
        )
    devs, tests = dict[str, SentenceTask](), []
    for given, test in zip(listed, read_tests(listed), strict=True):
        name = _name(given)
        if name in (*_YEARS, *_FILES) or test.has_dev:
            dev = _read("stsb" if name in _YEARS else given, "dev")
        else:
            dev, test = dev_and_test(test, seed=seed)
        devs[dev.name] = replace(dev, split="dev")
        tests.append(test)
    return [apart_from(dev, tests) for dev in devs.values()], tests


def _name(task: TaskLike) -> str:
    return task.lower().replace("-", "") if isinstance(task, str) else ""


def _read(task: TaskLike, split: str) -> SentenceTask:
    if isinstance(task, SentenceTask):
        return task
    if isinstance(task, pd.DataFrame):
        return _own_pairs(task, "table", split)
    name = _name(task)
    if name in _YEARS:
        inputs = sorted(file for file in files_of(name) if ".input." in file)
        return _published(name, pd.concat(map(_rated, inputs)))
    if name in _FILES:
        grid = _tabbed(f"sentences/{_FILES[name][split]}")
        return _published(name, grid.loc[grid[0] != "pair_ID", _COLUMNS[name]])
    if name == "cranfield":
        return _cranfield()
    path = own_path(task, "task", NAMES)
    own = own_name(path.resolve().stem, NAMES)
    if path.is_dir():
        return read_retrieval(path, own, split)
    return _own_pairs(existing_file(path), own, split)


def _own_pairs(source: tables.Source, name: str, split: str) -> PairTask:
    """The whole table or, if it has a column named split, the rows of that split."""
    table, columns = read_pairs(source)
    if has_dev := "split" in table:
        named = table["split"].map(split_named)
        tables.refuse(table, named.isna(), "its split is not train, dev or test")
        # Nothing is trained, so the training rows serve as dev where there are no others.
        table = table[named == (split if split == "test" or "dev" in set(named) else "train")]
        if table.empty:
            raise InputError(f"{name} has no {split} rows. Mark some, or remove the column split.")
    if set(table["score"]) == {-1, 0, 1}:
        problem = "-1 among 0 and 1 marks an unlabelled pair; if it is a rating, add 1 to all"
        tables.refuse(table, table["score"] == -1, problem)
    note = "In {}, the texts are {} and {}, and the score is {}.".format(name, *columns)
    pairs = list(zip(table["first"], table["second"], strict=True))
    return PairTask(name, pairs, table["score"].to_numpy(), (note,), has_dev=has_dev)


def _tabbed(path: str) -> pd.DataFrame:
    return tables.read_grid(fetch(path), lambda cells: len(cells) > 1, "pairs", "published")


def _rated(path: str) -> pd.DataFrame:
    """One of a year's subsets. A pair with an empty line for its score was not rated."""
    scores = [line.strip() for line in read_lines(fetch(path.replace(".input.", ".gs.")))]
    return _tabbed(path)[[0, 1]].assign(score=scores).query("score != ''")


def _published(name: str, table: pd.DataFrame) -> PairTask:
    pairs = [(first.strip(), second.strip()) for first, second, _ in table.to_numpy()]
    return PairTask(name, pairs, table.iloc[:, 2].to_numpy(float))


def _cranfield() -> RetrievalTask:
    def elements(name: str, tag: str) -> Iterable[ElementTree.Element]:
        file = fetch(f"sentences/cranfield/{name}")
        try:  # The documents have no root element.
            return ElementTree.XML(f"<all>{read_text(file).rpartition('?>')[2]}</all>").iter(tag)
        except ElementTree.ParseError as error:
            raise unreadable(file, error) from error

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

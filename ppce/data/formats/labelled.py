"""A user's labelled texts or tagged words, split into train, dev and test."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from ppce.data import splits, truth
from ppce.data.formats import columns, tagged, targets
from ppce.data.formats.tables import Row, check_file, place
from ppce.data.formats.tagged import Tagged
from ppce.data.formats.targets import TARGETS
from ppce.data.formats.text import as_given, clean
from ppce.data.glue import load_tasks
from ppce.data.labelled import LabelledData, checked
from ppce.data.labelled import units_in_each as units_in_each
from ppce.support.errors import InputError, unknown
from ppce.support.files import PathLike

EXAMPLE = "sst2-sample"

_EXAMPLE_ROWS = 2_000
_NAMES_OF_WORDS = re.compile(r"(word|token|form)s?", re.IGNORECASE)
_ONE_WORD = re.compile("[!-~]+")


def read_labelled(
    path: PathLike | Sequence[PathLike],
    *,
    target: str = "auto",
    text_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    pair_column: str | None = None,
    group_column: str | None = None,
    seed: int = 0,
) -> LabelledData:
    """Read your labelled texts or tagged words, and draw the splits that they lack.

    Args:
        path: A table with a row for each text (CSV, TSV, xlsx, JSONL or parquet), or a CoNLL or
            CoNLL-U file with a tag for each word. For splits of your own, give a list with a file
            for each, or their folder. docs/files.md has the forms. "sst2-sample" and
            "truth:cities" are among the named sets in docs/data.md.
        target: "classes" or "numbers". "auto" takes labels with fractions for numbers, and up to 20
            different whole numbers for classes. With more of those, you must choose.
        text_column: The column of texts, "text" by default. In CoNLL, a number from 1 will do.
        label_column: The column of labels, "label" by default. In CoNLL it is the last by default,
            and in CoNLL-U "upos".
        split_column: The column that says train, dev or test; "split" by default, if there is one.
        pair_column: For a label on each pair of texts, the column of the second text.
        group_column: A column such as the author's. Rows that share its value stay in one split.
        seed: For the splits that are drawn: 15% each, stratified by label.

    Returns:
        The data, with its `texts`, `labels`, `classes` and `split`.

    Example:
        >>> reviews = ppce.read_labelled("reviews.csv", label_column="verdict")
        >>> states = ppce.states("bert-base-cased", reviews)
        >>> results = ppce.probe(states, reviews)
    """
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    data = [os.fspath(one) for one in ([path] if isinstance(path, str | os.PathLike) else path)]
    if data == [EXAMPLE]:
        found = _example()
    elif len(data) == 1 and data[0].lower().startswith(truth.PREFIX):
        found = _statements(data[0].lower())
    else:
        found = _from_files(data, text_column, label_column, split_column, target)
    if pair_column:
        if clean(pair_column).lower() == clean(text_column or "text").lower():
            raise InputError("pair_column names the second column of texts in a file of your own.")
        found = _paired(found, data, pair_column, label_column or "label")
    if group_column:
        found = replace(found, groups=_groups(found, data, group_column, text_column))
    return checked(found.with_all_splits(seed))


def _example() -> LabelledData:
    (task,) = load_tasks(["sst2"])
    is_test = task.examples["split"] == "test"
    pool = task.examples[~is_test]
    drawn = pool.sample(min(_EXAMPLE_ROWS, len(pool)), random_state=0).assign(split="train")
    rows = pd.concat([drawn, task.examples[is_test]])
    note = f"This is the example, {len(drawn):,} rows of SST-2; set data to your own file."
    labels = np.array(["negative", "positive"], dtype=object)[rows["label"].to_numpy()]
    texts = [[text.strip()] for text in rows["text1"]]
    return LabelledData(EXAMPLE, "text", texts, labels, rows["split"].to_numpy(), (note,), True)


def _statements(name: str) -> LabelledData:
    table = truth.read_statements(name)
    texts, split = [[text] for text in table["statement"]], np.full(len(table), "", object)
    labels, subjects = (table[column].to_numpy(object) for column in ("label", "subject"))
    note = "The label 1 marks a true statement. Those about one subject are a group."
    return LabelledData(name, "text", texts, labels, split, (note,), groups=subjects)


def _from_files(
    data: Sequence[str],
    text_column: str | None,
    label_column: str | None,
    split_column: str | None,
    target: str,
) -> LabelledData:
    given, notes = splits.files_and_splits(data)
    read = {file: _read(file, text_column, label_column, split_column, notes) for file in given}
    unit, *others = {unit for unit, _ in read.values()}
    if others:
        raise InputError("Some of the files hold texts and others tagged words. Give one kind.")
    sentences, split, rows = [], [], []
    for file, (_, own) in read.items():
        sentences += [[row.cells[0] for row in sentence] for sentence in own]
        split += _splits_of(file, [first for first, *_ in own], "" if split_column else given[file])
        rows += [(file, row) for sentence in own for row in sentence]

    def where(number: int) -> str:
        file, row = rows[number]
        is_treebank = file.suffix.lower() == ".conllu"
        return f"{file}, sentence {row.line}" if is_treebank else place(file, row.line)

    cells = [row.cells[1] or None for _, row in rows]
    labels, more = targets.read_targets(cells, target, where, are_tags=unit == "word")
    if unit == "text" and np.mean([bool(_ONE_WORD.fullmatch(text)) for (text,) in sentences]) > 0.9:
        more.append("Each text is one word, with no context; for tags in sentences, use CoNLL.")
    first = next(iter(given))
    name = first.stem if len(given) == 1 else first.resolve().parent.name
    notes = [*dict.fromkeys(notes), *more]
    return LabelledData(name, unit, sentences, labels, np.array(split, dtype=object), (*notes,))


def _own_files(data: Sequence[str], option: str) -> list[Path]:
    if data == [EXAMPLE] or data[0].lower() in truth.NAMES:
        raise InputError(f"{option} names a column in a file of your own, and {data[0]} is none.")
    return list(splits.files_and_splits(data)[0])


def _groups(
    found: LabelledData, data: Sequence[str], column: str, text_column: str | None
) -> np.ndarray:
    """By sentence. Names that differ only in letter case or spacing are one group."""
    groups = []
    for file in _own_files(data, "group_column"):
        names = [column, text_column or ("word" if found.unit == "word" else "text")]
        for row in columns.read_cells(file, names):
            if any(row.cells) and not clean(row.cells[0]):
                raise InputError(f"{place(file, row.line)}: the group is empty. Fill or remove it.")
            groups += [clean(row.cells[0]).casefold()] if any(row.cells) else []
    if len(groups) != len(found.labels):
        raise InputError(f"group_column needs a table with a header, as {found.name} is not.")
    return np.array(groups, dtype=object)[np.unique(found.sentence, return_index=True)[1]]


def _paired(
    firsts: LabelledData, data: Sequence[str], pair_column: str, label_column: str
) -> LabelledData:
    files = _own_files(data, "pair_column")
    read = [_of_table(file, [pair_column, label_column], []) for file in files]
    seconds = [row.cells[0] for _, own in read for sentence in own for row in sentence]
    if {firsts.unit, *(unit for unit, _ in read)} != {"text"} or len(seconds) != len(firsts.labels):
        raise InputError(
            f"pair_column needs a table with two texts in each row, as {firsts.name} is not."
        )
    pairs = [[first, second] for (first,), second in zip(firsts.sentences, seconds, strict=True)]
    return replace(firsts, unit="pair", sentences=pairs)


def _read(
    file: Path,
    text_column: str | None,
    label_column: str | None,
    split_column: str | None,
    notes: list[str],
) -> tuple[str, Tagged]:
    """The unit, and the sentences: a text is one of one row. Adds what it decided to `notes`."""
    check_file(file, columns.MAX_BYTES)
    suffix = file.suffix.lower()
    if suffix == ".conllu" and not split_column:
        return "word", tagged.read_tagged_conllu(file, label_column)
    choices = [(text_column or "text", label_column or "label")]
    if suffix in columns.SUFFIXES:
        choices.append((text_column or "word", label_column or "tag"))
    errors = []
    for names in choices:
        try:
            return _of_table(file, [*names, *filter(None, [split_column])], notes)
        except columns.NoSuchColumnError as error:
            errors.append(error)
    if suffix in columns.SUFFIXES or split_column:
        advice = "Set text_column and label_column; or, if it is CoNLL, name it *.conll"
        raise InputError(f"{errors[0]} {advice}{' and give no split_column' * bool(split_column)}.")
    sentences, note = tagged.read_conll(file, text_column, label_column)
    notes.append(note)
    return "word", sentences


def _of_table(file: Path, names: list[str], notes: list[str]) -> tuple[str, Tagged]:
    if len({name.lower() for name in names}) < len(names):
        raise InputError("text_column, label_column and split_column must be different columns.")
    optional = [] if names[2:] or "split" in map(str.lower, names) else ["split"]
    runs = groupby(columns.read_cells(file, names, optional), key=lambda row: bool(row.cells))
    groups = [list(run) for is_filled, run in runs if is_filled]
    if not (rows := [row for group in groups for row in group]):
        raise InputError(f"{file} has no row below its header. Check that it is whole.")
    are_sentences = tagged.may_be_sentences(groups)
    are_words = are_sentences and (
        _NAMES_OF_WORDS.fullmatch(names[0]) or tagged.are_words([clean(r.cells[0]) for r in rows])
    )
    for row in rows:
        text, *others = row.cells
        text = (clean(text) or text) if are_words else as_given(text) * bool(clean(text))
        row.cells[:] = [text, *map(clean, others)]
    for column, name in enumerate(["text", "label", "split"][: len(names)]):
        if empty := [row.line for row in rows if not row.cells[column]]:
            more = f", as in {len(empty) - 1:,} more rows" if len(empty) > 1 else ""
            raise InputError(
                f"{place(file, empty[0])}: the {name} is empty{more}. Fill or remove it."
            )
    if are_words:
        notes.append("Each row is taken for a word, and each empty row for a sentence's end.")
        return "word", groups
    if are_sentences:
        notes.append("Empty rows were passed over. If they end sentences, name the column word.")
    targets.refuse_a_total(file, rows)
    return "text", [[row] for row in rows]


def _splits_of(file: Path, rows: list[Row], of_file: str) -> list[str]:
    if not any(row.cell(2) for row in rows):
        return [of_file] * len(rows)
    named = [splits.split_named(row.cell(2)) or "" for row in rows]
    for row, split in zip(rows, named, strict=True):
        if not split or split != (of_file or split):
            expected = f"{of_file}, as the file is; or set split_column"
            raise InputError(
                f"{place(file, row.line)}: the split {row.cell(2)!r} must be "
                f"{expected if of_file else 'train, dev or test'}."
            )
    return named

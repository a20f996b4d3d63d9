"""A user's labelled texts or tagged words, split into train, dev and test."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from ppce.data import glue, splits, truth
from ppce.data.formats import tables, tagged, targets
from ppce.data.formats.tables import RUN, Source, refuse
from ppce.data.formats.text import as_given, clean
from ppce.data.labelled import LabelledData, checked
from ppce.support.errors import InputError, unknown
from ppce.support.files import PathLike

_NAMES_OF_WORDS = re.compile(r"(word|token|form)s?", re.IGNORECASE)
_ONE_WORD = re.compile("[!-~]+")
_CHINESE = re.compile("[\u3040-\u9fff]")
_LONGEST_USUAL_WORD = 15
_LONGEST_USUAL_SENTENCE = 200

# The names that the user gave, by role: text, label, split, pair or group.
Columns = dict[str, str]


def read_labelled(
    path: PathLike | Sequence[PathLike] | pd.DataFrame,
    *,
    target: str = "auto",
    text_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    pair_column: str | None = None,
    group_column: str | None = None,
    seed: int = 0,
    as_test: bool = False,
) -> LabelledData:
    """Read your labelled texts or tagged words, and draw the splits that they lack.

    Args:
        path: A table with a row for each text (CSV, TSV, xlsx, JSONL, parquet or a DataFrame), or
            a CoNLL or CoNLL-U file with a tag for each word. For splits of your own, give a list
            with a file for each, or their folder. docs/files.md has the forms. "sst2-sample" and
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
        as_test: Make all rows one test split, for the `test_sets` of `ppce.probe`. They may then
            be few, or of one class.

    Returns:
        The data, with its `texts`, `labels`, `classes` and `split`. A dev or test text that is in
        an earlier split too, or whose group is, is not scored: `left_out_note` counts those.

    Example:
        >>> reviews = ppce.read_labelled("reviews.csv", label_column="verdict")
        >>> states = ppce.states("bert-base-cased", reviews)
        >>> results = ppce.probe(states, reviews)
    """
    if target not in targets.TARGETS:
        raise unknown("target", target, targets.TARGETS)
    given = {"text": text_column, "label": label_column, "split": split_column}
    given |= {"pair": pair_column, "group": group_column}
    columns = {role: name for role, name in given.items() if name}
    if isinstance(path, pd.DataFrame):
        found = _joined("table", [_read(path, "", columns)], [], target)
    else:
        paths = [path] if isinstance(path, str | os.PathLike) else path
        found = _named_or_files([os.fspath(one) for one in paths], columns, target)
    if as_test:
        return replace(found, split=np.full(len(found.sentences), "test", object))
    return checked(found.with_all_splits(seed))


def _named_or_files(data: list[str], columns: Columns, target: str) -> LabelledData:
    if len(data) == 1 and (data[0] == glue.EXAMPLE or data[0].lower().startswith(truth.PREFIX)):
        if columns.keys() & {"pair", "group"}:
            raise InputError(f"pair_column and group_column are for your files, not for {data[0]}.")
        return glue.example() if data[0] == glue.EXAMPLE else truth.statements(data[0].lower())
    files, notes = splits.files_and_splits(data)
    first = next(iter(files))
    name = first.stem if len(files) == 1 else first.resolve().parent.name
    return _joined(name, [_read(*one, columns) for one in files.items()], notes, target)


def _joined(
    name: str, read: list[tuple[str, pd.DataFrame, list[str]]], notes: list[str], target: str
) -> LabelledData:
    units, parts, own_notes = zip(*read, strict=True)
    if len(set(units)) > 1:
        raise InputError("Some of the files hold texts and others tagged words. Give one kind.")
    unit, table = units[0], pd.concat(parts, keys=[part.index.name for part in parts])
    labels, more = targets.read_targets(
        [label or None for label in table["label"]],
        target,
        lambda row: "{} {}".format(*table.index[row]),
        are_tags=unit == "word",
    )
    starts = np.concatenate([part[RUN].diff().ne(0) | (unit != "word") for part in parts])
    if unit == "word":
        words = np.split(table["text"].to_numpy(object), np.flatnonzero(starts)[1:])
        sentences = [own.tolist() for own in words]
    else:
        sentences = table.filter(["text", "pair"]).to_numpy().tolist()
    if unit == "text" and np.mean([bool(_ONE_WORD.fullmatch(text)) for (text,) in sentences]) > 0.9:
        more.append("Each text is one word, with no context; for tags in sentences, use CoNLL.")
    first_rows = table[starts]
    # Names that differ only in letter case or spacing are one group.
    groups = first_rows["group"].map(str.casefold).to_numpy(object) if "group" in table else None
    said = dict.fromkeys([*notes, *(note for own in own_notes for note in own), *more])
    split = first_rows["split"].to_numpy(object)
    return LabelledData(name, unit, sentences, labels, split, tuple(said), groups=groups)


def _read(source: Source, split: str, columns: Columns) -> tuple[str, pd.DataFrame, list[str]]:
    """The unit, a table with a column for each role, and notes. `split` is the file's, or ""."""
    if not isinstance(source, Path) or source.suffix.lower() in tables.SUFFIXES:
        return _of_table(source, split, columns, {"text": "word", "label": "tag"})
    tables.check_file(source, tables.MOST_BYTES["saved"])
    needs_header = columns.keys() - {"text", "label"}
    if source.suffix.lower() == ".conllu" and not needs_header:
        table = tagged.read_tagged_conllu(source, columns.get("label"))
        return "word", table.assign(split=split), []
    try:
        return _of_table(source, split, columns, {})
    except tables.NoTableError:
        if needs_header:
            raise
    table, note = tagged.read_conll(source, columns.get("text"), columns.get("label"))
    return "word", table.assign(split=split), [note]


def _of_table(
    source: Source, split: str, columns: Columns, other_defaults: Columns
) -> tuple[str, pd.DataFrame, list[str]]:
    usual = {"text": "text", "label": "label"} | columns
    names = [name.lower() for name in usual.values()]
    if len(set(names)) < len(names):
        raise InputError(f"The columns for {' and '.join(usual)} must be different columns.")
    optional = [] if "split" in [*columns, *names] else ["split"]
    choices = [list(one.values()) for one in (usual, usual | other_defaults | columns)]
    try:
        table = tables.read_columns(source, *choices, optional=optional)
    except tables.NoTableError as error:
        advice = "Set text_column and label_column; or, if it is CoNLL, name it *.conll."
        raise tables.NoTableError(f"{error} {advice}") from None
    is_named_word = _NAMES_OF_WORDS.fullmatch(table.columns[0])
    table.columns = pd.Index([*usual, *table.columns[len(usual) :]])

    runs = table[RUN].nunique()
    are_sentences = runs > 2 and 1.5 < len(table) / runs < _LONGEST_USUAL_SENTENCE
    are_words = are_sentences and "pair" not in table and (is_named_word or _are_words(table))
    for role in table.columns.drop(RUN):
        if role == "text" and are_words:
            table[role] = [clean(word) or word for word in table[role]]
        elif role in ("text", "pair"):
            table[role] = [as_given(text) if clean(text) else "" for text in table[role]]
        else:
            table[role] = list(map(clean, table[role]))
    for role in usual:
        refuse(
            table, table[role] == "", f"the {'second text' if role == 'pair' else role} is empty"
        )
    table["split"] = _splits(table, "" if "split" in columns else split, are_words=bool(are_words))
    if are_words:
        return "word", table, ["Each row is taken for a word, and an empty row ends a sentence."]
    targets.refuse_a_total(table, "text", "label")
    note = "Empty rows were passed over. If they end sentences, name the column word."
    return "pair" if "pair" in table else "text", table, [note] if are_sentences else []


def _are_words(table: pd.DataFrame) -> bool:
    cells = list(map(clean, table["text"]))
    # No space shows where a Chinese or Japanese word ends, and a character is about four letters.
    letters = median(len(cell) + 3 * len(_CHINESE.findall(cell)) for cell in cells)
    return letters <= _LONGEST_USUAL_WORD and sum(" " in cell for cell in cells) < 0.02 * len(cells)


def _splits(table: pd.DataFrame, of_file: str, *, are_words: bool) -> pd.Series | str:
    """Each row's, from the column if there is one. A sentence need name it only once."""
    if "split" not in table:
        return of_file
    written = table["split"]
    if are_words:
        first = written.groupby(table[RUN].to_numpy()).transform("first")
        written = written.where(written != "", first)
        refuse(table, written != first, "this sentence has words in several splits")
    named = written.map(splits.split_named)
    refuse(table, named.isna(), "the split must be train, dev or test")
    problem = f"the split must be {of_file}, as the file is; or set split_column"
    refuse(table, named != of_file if of_file else [], problem)
    return named

"""A user's folder with a corpus, queries and judgements, as in BEIR."""

from collections.abc import Sequence
from pathlib import Path

from ppce.data.formats import columns
from ppce.data.formats.tables import Row, bad_row, parse_number
from ppce.data.formats.text import as_given, clean
from ppce.data.sentence_tasks import RetrievalTask
from ppce.support.errors import InputError

_OF_TEXTS = [("_id", "text"), ("id", "text")]
_OF_JUDGEMENTS = [
    ("query-id", "corpus-id", "score"),
    ("query_id", "corpus_id", "score"),
    ("query_id", "doc_id", "score"),
    ("query_id", "doc_id", "relevance"),
]


def read_retrieval(folder: Path, name: str, split: str) -> RetrievalTask:
    documents = _texts(_table_named(folder, "corpus"))
    queries = _texts(_table_named(folder, "queries"))
    is_beirs = (folder / "qrels").is_dir()
    file = _table_named(folder / "qrels", split) if is_beirs else _table_named(folder, "qrels")
    grades: dict[str, dict[str, float]] = {}
    for row in _rows(file, _OF_JUDGEMENTS):
        query, document, written = map(clean, row.cells)
        if (grade := parse_number(written)) is None:
            raise bad_row(file, row, "the grade is not a number")
        if query not in queries:
            raise bad_row(file, row, f"no query has the id {query!r}")
        if grades.setdefault(query, {}).setdefault(document, grade) != grade:
            raise bad_row(file, row, "an earlier row gives this query and document another grade")
    judged = {document for own in grades.values() for document in own}
    if 2 * len(absent := judged - documents.keys()) > len(judged):
        raise InputError(
            f"Most documents that {file} judges, such as {min(absent)!r}, are not in the corpus. "
            "Check that both files write the ids alike."
        )
    note = f"{len(absent):,} judged documents of {name} are not in its corpus, and count as missed."
    # BEIR keeps the queries of all splits in one file.
    asked = {query: queries[query] for query in sorted(grades)}
    grades, notes = {query: grades[query] for query in asked}, (note,) * bool(absent)
    has_dev = any(folder.glob("qrels/dev.*"))
    return RetrievalTask(name, documents, asked, grades, notes, has_dev=has_dev)


def _table_named(folder: Path, stem: str) -> Path:
    tables = (file for file in folder.iterdir() if file.suffix.lower() in columns.SUFFIXES)
    found = sorted(file for file in tables if file.stem.lower() == stem)
    if len(found) != 1:
        raise InputError(
            f"{folder} has {len(found) or 'no'} tables named {stem}. A retrieval task is a folder "
            "with one each of corpus, queries, and qrels or qrels/test, as JSONL, TSV or CSV."
        )
    return found[0]


def _rows(file: Path, choices: Sequence[Sequence[str]], optional: Sequence[str] = ()) -> list[Row]:
    errors = []
    for names in choices:
        try:
            return [row for row in columns.read_cells(file, names, optional) if any(row.cells)]
        except columns.NoSuchColumnError as error:
            errors.append(error)
    raise errors[0]


def _texts(file: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for row in _rows(file, _OF_TEXTS, ["title"]):
        key, text, title = row.cells
        whole = " ".join(filter(None, map(as_given, [title, text])))
        if not clean(key):
            raise bad_row(file, row, "the id is empty")
        if found.setdefault(clean(key), whole) != whole:
            raise bad_row(file, row, "an earlier row has the same id and another text")
    return found

"""A user's folder with a corpus, queries and judgements, as in BEIR."""

from pathlib import Path

import pandas as pd

from ppce.data.formats.tables import SUFFIXES, read_columns, refuse
from ppce.data.formats.text import as_given, clean, parse_number
from ppce.data.sentence_tasks import RetrievalTask
from ppce.support.errors import InputError

_OF_JUDGEMENTS = [
    ("query-id", "corpus-id", "score"),
    ("query_id", "corpus_id", "score"),
    ("query_id", "doc_id", "score"),
    ("query_id", "doc_id", "relevance"),
]


def read_retrieval(folder: Path, name: str, split: str) -> RetrievalTask:
    # Several of BEIR's corpora have a few empty documents, which no query finds.
    documents = _texts(_table_named(folder, "corpus"), share_empty=0.1)
    queries = _texts(_table_named(folder, "queries"), share_empty=0)
    is_beirs = (folder / "qrels").is_dir()
    file = _table_named(folder / "qrels", split) if is_beirs else _table_named(folder, "qrels")
    table = read_columns(file, *_OF_JUDGEMENTS).iloc[:, :3].map(clean)
    table = table.set_axis(["query", "document", "grade"], axis=1)
    refuse(table, table["document"] == "", "the document's id is empty")
    refuse(table, table["grade"].map(parse_number).isna(), "the grade is not a number")
    refuse(table, ~table["query"].isin(queries), "no query has this id")
    table = table.assign(grade=table["grade"].map(parse_number)).drop_duplicates()
    problem = "an earlier row gives this query and document another grade"
    refuse(table, table.duplicated(["query", "document"]), problem)
    judged = set(table["document"])
    if 2 * len(absent := judged - documents.keys()) > len(judged):
        raise InputError(
            f"Most documents that {file} judges, such as {min(absent)!r}, are not in the corpus. "
            "Check that both files write the ids alike."
        )
    note = f"{len(absent):,} judged documents of {name} are not in its corpus, and count as missed."
    grades: dict[str, dict[str, float]] = {query: {} for query in sorted(set(table["query"]))}
    for query, document, grade in table.itertuples(index=False):
        grades[query][document] = grade
    asked = {query: queries[query] for query in grades}  # BEIR has all splits' in one file.
    has_dev = any(folder.glob("qrels/dev.*"))
    return RetrievalTask(name, documents, asked, grades, (note,) if absent else (), has_dev=has_dev)


def _table_named(folder: Path, stem: str) -> Path:
    tables = (file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES)
    found = sorted(file for file in tables if file.stem.lower() == stem)
    if len(found) != 1:
        raise InputError(
            f"{folder} has {len(found) or 'no'} tables named {stem}. A retrieval task is a folder "
            "with one each of corpus, queries, and qrels or qrels/test, as JSONL, TSV or CSV."
        )
    return found[0]


def _texts(file: Path, *, share_empty: float) -> dict[str, str]:
    read = read_columns(file, ["_id", "text"], ["id", "text"], optional=["title"])
    parts = read.filter(["title", "text"]).map(as_given).to_numpy()
    texts = [" ".join(filter(None, own)) for own in parts]
    table = pd.DataFrame({"id": [*map(clean, read.iloc[:, 0])], "text": texts}, read.index)
    refuse(table, table["id"] == "", "the id is empty")
    if (is_empty := table["text"].map(clean) == "").mean() > share_empty:
        refuse(table, is_empty, "the text is empty")
    table = table.drop_duplicates()
    refuse(table, table.duplicated("id"), "an earlier row has the same id and another text")
    return dict(zip(table["id"], table["text"], strict=True))

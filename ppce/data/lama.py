"""LAMA's sets of facts (Petroni et al., 2019), and a user's own, as cloze queries."""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ppce.data.formats.tables import RUN, read_columns, refuse
from ppce.data.formats.targets import as_classes
from ppce.data.formats.text import clean, read_lines, read_text
from ppce.data.queries import BLANK, with_one_blank
from ppce.data.sources import data_root, fetch, find_local, is_under_data_root, sources
from ppce.support.errors import (
    InputError,
    MissingFileError,
    check_distinct_tasks,
    first_line,
    unknown,
)
from ppce.support.files import existing_file, json_sha256

NAMES = ("google-re", "trex", "squad", "conceptnet")
# The flaws of rows that are no facts of their own, and so do not count against coverage.
NOT_FACTS = ("judged false", "a repeat")
# Petroni et al.'s P@1 for bert-base-cased, by set and kind of relation. Their ConceptNet
# score pools all facts, and so is not ours.
PUBLISHED = {
    ("google-re", ""): 0.098,
    ("trex", ""): 0.311,
    ("trex", "1-1"): 0.680,
    ("trex", "N-1"): 0.324,
    ("trex", "N-M"): 0.247,
    ("squad", ""): 0.141,
}

_ARCHIVE = "https://dl.fbaipublicfiles.com/LAMA/data.zip"
_PUBLISHED_FACTS = {"google-re": 5_527, "trex": 34_039, "squad": 305, "conceptnet": 11_458}
_GOOGLE_TEMPLATES = {
    "place_of_birth": "[X] was born in [Y] .",
    "date_of_birth": "[X] (born [Y]).",
    "place_of_death": "[X] died in [Y] .",
}
_CANDIDATES = "lama/common_vocab_cased.txt"
_FILES = {
    "google-re": [f"lama/Google_RE/{name}_test.jsonl" for name in _GOOGLE_TEMPLATES],
    "trex": ["lama/relations.jsonl"],
    "squad": ["lama/Squad/test.jsonl"],
    "conceptnet": ["lama/ConceptNet/test_subset.jsonl"],
}


class Fact(NamedTuple):
    """`kind` is T-REx's 1-1, N-1 or N-M. `flaw` says why the fact is left out, if it is."""

    relation: str
    query: str
    answer: str
    kind: str = ""
    flaw: str = ""


@dataclass(frozen=True)
class FactSet:
    """`checksum` is of the facts before any draw; `partial` says how they fall short, if so."""

    name: str
    facts: list[Fact]
    checksum: str = ""
    partial: str = ""
    is_own: bool = False

    def __repr__(self) -> str:
        relations = len(self.by_relation)
        return f"<FactSet {self.name}: {len(self.facts):,} facts, {relations:,} relations>"

    @property
    def by_relation(self) -> dict[str, list[Fact]]:
        groups: dict[str, list[Fact]] = {}
        for fact in self.facts:
            groups.setdefault(fact.relation, []).append(fact)
        return groups


def files_of(name: str) -> list[str]:
    """A set's paths under PPCE_DATA. If that has some of T-REx's relations, they are all."""
    relations = [path for path in sources() if name == "trex" and path.startswith("lama/TREx/")]
    return [_CANDIDATES, *_FILES[name], *(list(filter(is_under_data_root, relations)) or relations)]


def candidates() -> list[str]:
    return read_text(fetch(_CANDIDATES)).split()


def load_sets(tasks: Iterable[str], **options: Any) -> list[FactSet]:
    """`load_facts` of each."""
    sets = [load_facts(task, **options) for task in tasks]
    check_distinct_tasks(one.name for one in sets)
    return sets


def load_facts(
    task: str, *, evidence: bool = False, most: int | None = None, seed: int = 0
) -> FactSet:
    """By name, with at most `most` facts a relation; or all those of a file of the user's.

    With `evidence`, T-REx and Google-RE ask a sentence that states the fact, not a template.
    """
    name = task.lower().replace("_", "-").replace("t-rex", "trex")
    if name not in NAMES:
        if not Path(task).suffix and "/" not in task:
            raise unknown("task", task, NAMES)
        file = existing_file(task)
        # Never a published set's name, or it would be compared with that set's scores.
        name, facts = file.name if file.suffix else f"./{file.name}", _own(file)
        return FactSet(name, facts, json_sha256(facts), is_own=True)
    readers = {"google-re": _google_re, "trex": _trex, "squad": _squad, "conceptnet": _conceptnet}
    facts, published = list(readers[name](evidence)), _PUBLISHED_FACTS[name]
    relations = FactSet(name, facts).by_relation.values()
    drawn = [fact for some in relations for fact in _sample(some, most, seed)]
    is_whole = len(drawn) == len(facts) >= published
    partial = "" if is_whole else f"{len(drawn):,} of {name}'s {published:,} facts"
    return FactSet(name, drawn, json_sha256(facts), partial)


def _sample(facts: list[Fact], most: int | None, seed: int) -> list[Fact]:
    if most is None or len(facts) <= most:
        return facts
    return [facts[n] for n in sorted(random.Random(seed).sample(range(len(facts)), most))]


def _records(file: Path, read: Callable[[Any], Any]) -> Iterator[Any]:
    for number, line in enumerate(read_lines(file), start=1):
        try:
            if line.strip():
                yield read(json.loads(line))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file}, line {number}: not one of LAMA's records ({first_line(error)}). "
                f"Take the file from {_ARCHIVE} again."
            ) from error


def _from_sentences(relation: str, record: Any, kind: str = "") -> Fact:
    """The first sentence that has one blank."""
    sentences = record.get("masked_sentences") or [
        one["masked_sentence"] for one in record.get("evidences", [])
    ]
    query = next((one for one in sentences if one.count(BLANK) == 1), "")
    flaw = "" if query else "no sentence with one blank"
    return Fact(relation, query, record["obj_label"], kind, flaw)


def _relation(file: Path, name: str, template: str | None, kind: str = "") -> Iterator[Fact]:
    seen = set()

    def read(record: Any) -> Fact:
        if "sub" in record and "sub_label" not in record:  # The keys of the downloaded T-REx.
            record = {"sub_label": record["sub"], "obj_label": record["obj"]}
        subject, answer = record["sub_label"].strip(), record["obj_label"]
        if template is None:
            fact = _from_sentences(name, record, kind)
        else:
            fact = Fact(name, template.replace("[Y]", BLANK).replace("[X]", subject), answer, kind)
        votes = Counter(one["judgment"] == "yes" for one in record.get("judgments", []))
        if votes[False] > votes[True]:
            return fact._replace(flaw="judged false")
        is_repeat = (subject, answer) in seen
        seen.add((subject, answer))
        return fact._replace(flaw="a repeat") if is_repeat else fact

    return _records(file, read)


def _google_re(evidence: bool) -> Iterator[Fact]:
    for (name, template), path in zip(_GOOGLE_TEMPLATES.items(), _FILES["google-re"], strict=True):
        yield from _relation(fetch(path), name, None if evidence else template)


def _trex(evidence: bool) -> Iterator[Fact]:
    relations = _records(
        fetch(*_FILES["trex"]), lambda r: (r["relation"], r["template"], r["type"])
    )
    paths, has_any = files_of("trex"), False
    for name, template, kind in relations:
        file = find_local(f"lama/TREx_with_evidence/{name}.jsonl") if evidence else None
        if not file and (path := f"lama/TREx/{name}.jsonl") in paths:
            # What is downloaded has no evidence, so it is not downloaded for that.
            file = find_local(path) if evidence else fetch(path)
        facts = list(_relation(file, name, None if evidence else template, kind)) if file else []
        if any(fact.query for fact in facts):
            has_any = True
            yield from facts
    if not has_any:
        raise MissingFileError(
            f"trex has no facts{' with evidence' * evidence} here. Unpack data/TREx from "
            f"{_ARCHIVE} as lama/TREx under {data_root() or 'the folder that PPCE_DATA names'}, "
            "or leave it out: -p tasks google-re,squad,conceptnet"
        )


def _squad(_: bool) -> Iterator[Fact]:
    return _records(fetch(*_FILES["squad"]), lambda record: _from_sentences("squad", record))


def _conceptnet(_: bool) -> Iterator[Fact]:
    file = find_local("lama/ConceptNet/test.jsonl") or fetch(*_FILES["conceptnet"])
    return _records(file, lambda record: _from_sentences(record["pred"], record))


def _own(file: Path) -> list[Fact]:
    table = read_columns(file, ["query", "answer"], optional=["relation", "relations"])
    table = table.drop(columns=RUN).map(clean)
    queries = list(map(with_one_blank, table["query"]))
    refuse(table, (table.iloc[:, :3] == "").any(axis=1), "a cell is empty")
    refuse(table, (not q for q in queries), f"a query needs one blank, written {BLANK} or ___")
    relations = as_classes([*table.iloc[:, 2]]) if table.shape[1] > 2 else [file.stem] * len(table)
    return list(map(Fact, relations, map(str, queries), table["answer"]))

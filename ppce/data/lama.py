"""LAMA's sets of facts (Petroni et al., 2019), and a user's own, as cloze queries."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ppce.data.blanks import BLANK, with_one_blank
from ppce.data.catalogue import CANDIDATES, files_of
from ppce.data.formats.tables import RUN, read_columns, read_json_objects, refuse
from ppce.data.formats.targets import as_classes
from ppce.data.formats.text import clean, read_text
from ppce.data.sources import data_root, fetch, find_local, own_path
from ppce.support.errors import (
    InputError,
    MissingFileError,
    check_distinct_tasks,
    first_line,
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
_TITLE_AND_SIZE = {
    "google-re": ("Google-RE", 5_527),
    "trex": ("T-REx", 34_039),
    "squad": ("SQuAD", 305),
    "conceptnet": ("ConceptNet", 11_458),
}
_GOOGLE_TEMPLATES = {
    "place_of_birth": "[X] was born in [Y] .",
    "date_of_birth": "[X] (born [Y]).",
    "place_of_death": "[X] died in [Y] .",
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
    facts: list[Fact] = field(repr=False)
    checksum: str = ""
    partial: str = ""
    is_own: bool = False

    @property
    def by_relation(self) -> dict[str, list[Fact]]:
        groups: dict[str, list[Fact]] = {}
        for fact in self.facts:
            groups.setdefault(fact.relation, []).append(fact)
        return groups


def candidates() -> list[str]:
    return read_text(fetch(CANDIDATES)).split()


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
        file = existing_file(own_path(task, "task", NAMES))
        # Never a published set's name, or it would be compared with that set's scores.
        name, facts = file.name if file.suffix else f"./{file.name}", _own(file)
        return FactSet(name, facts, json_sha256(facts), is_own=True)
    try:
        facts = _published(name, evidence)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"A file of {name} has a record that is not LAMA's ({first_line(error)}). Take the "
            f"files from {_ARCHIVE} again."
        ) from error
    relations = FactSet(name, facts).by_relation.values()
    drawn = [fact for some in relations for fact in _sample(some, most, seed)]
    title, published = _TITLE_AND_SIZE[name]
    is_whole = len(drawn) == len(facts) >= published
    partial = "" if is_whole else f"{len(drawn):,} of {title}'s {published:,} facts"
    return FactSet(name, drawn, json_sha256(facts), partial)


def _sample(facts: list[Fact], most: int | None, seed: int) -> list[Fact]:
    count = len(facts) if most is None else min(most, len(facts))
    return [facts[n] for n in sorted(random.Random(seed).sample(range(len(facts)), count))]


def _records(file: Path) -> Iterator[dict[str, Any]]:
    return (record for _, record in read_json_objects(file) if record)


def _from_sentences(relation: str, record: Any, kind: str = "") -> Fact:
    """The first sentence that has one blank."""
    sentences = record.get("masked_sentences") or [
        one["masked_sentence"] for one in record.get("evidences", [])
    ]
    query = next((one for one in sentences if one.count(BLANK) == 1), "")
    flaw = "" if query else "no sentence with one blank"
    return Fact(relation, query, record["obj_label"], kind, flaw)


def _relation(file: Path, name: str, template: str | None, kind: str = "") -> Iterator[Fact]:
    """Its facts, asked by the template or, for None, by a sentence that states each."""
    seen = set()
    for record in _records(file):
        if "sub" in record and "sub_label" not in record:  # The keys of the downloaded T-REx.
            record.update(sub_label=record["sub"], obj_label=record["obj"])
        subject, answer = record["sub_label"].strip(), record["obj_label"]
        if template is None:
            fact = _from_sentences(name, record, kind)
        else:
            fact = Fact(name, template.replace("[Y]", BLANK).replace("[X]", subject), answer, kind)
        votes = Counter(one["judgment"] == "yes" for one in record.get("judgments", []))
        if votes[False] > votes[True]:
            yield fact._replace(flaw="judged false")
        else:
            yield fact._replace(flaw="a repeat") if (subject, answer) in seen else fact
            seen.add((subject, answer))


def _published(name: str, evidence: bool) -> list[Fact]:
    if name == "trex":
        return _trex(evidence)
    if name == "google-re":
        facts: list[Fact] = []
        for relation, template in _GOOGLE_TEMPLATES.items():
            file = fetch(f"lama/Google_RE/{relation}_test.jsonl")
            facts += _relation(file, relation, None if evidence else template)
        return facts
    # SQuAD is one relation, and each of ConceptNet's records names its own.
    records = _records(fetch(files_of(name)[-1]))
    return [_from_sentences(name if name == "squad" else one["pred"], one) for one in records]


def _trex(evidence: bool) -> list[Fact]:
    paths, found = files_of("trex"), []
    for relation in _records(fetch("lama/relations.jsonl")):
        name, template, kind = relation["relation"], relation["template"], relation["type"]
        path = f"lama/TREx/{name}.jsonl"
        if evidence:  # What is downloaded has no evidence, so it is not downloaded for that.
            file = find_local(f"lama/TREx_with_evidence/{name}.jsonl") or find_local(path)
        else:
            file = fetch(path) if path in paths else None
        facts = list(_relation(file, name, None if evidence else template, kind)) if file else []
        if any(fact.query for fact in facts):
            found += facts
    if not found:
        raise MissingFileError(
            f"trex has no facts{' with evidence' if evidence else ''} here. Unpack data/TREx from "
            f"{_ARCHIVE} as lama/TREx under {data_root() or 'the folder that PPCE_DATA names'}, "
            "or leave it out: -p tasks google-re,squad,conceptnet"
        )
    return found


def _own(file: Path) -> list[Fact]:
    table = read_columns(file, ["query", "answer"], optional=["relation", "relations"])
    table = table.drop(columns=RUN).map(clean)
    queries = list(map(with_one_blank, table["query"]))
    refuse(table, (table.iloc[:, :3] == "").any(axis=1), "a cell is empty")
    refuse(table, (not q for q in queries), f"a query needs one blank, written {BLANK} or ___")
    relations = as_classes([*table.iloc[:, 2]]) if table.shape[1] > 2 else [file.stem] * len(table)
    return list(map(Fact, relations, map(str, queries), table["answer"]))

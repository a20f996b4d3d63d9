"""What the `source` of some states says: their name in results, and whether others match them."""

from collections.abc import Mapping
from typing import Any

Source = Mapping[str, Any]

_READING = ("site", "pooling", "template", "chat", "bos", "untrained")


def label_of(source: Source) -> str:
    """For the `model` column of results: an untrained or distilled copy, or a site, is marked."""
    marks = [*(mark for mark in ("untrained", "distilled") if source.get(mark)), source.get("site")]
    return str(source["model"]) + "".join(f" ({mark})" for mark in marks if mark)


def first_difference(ours: Source, theirs: Source, *also: str) -> str | None:
    """The first fact that differs, of `also` and of how the model read its input."""
    return next((fact for fact in (*also, *_READING) if ours.get(fact) != theirs.get(fact)), None)


def have_same_weights(ours: Source, theirs: Source) -> bool:
    """The files of 0.1 have only "weights", which an upgrade of transformers may change too."""
    are_new = "parameters" in ours and "parameters" in theirs
    proofs = ["parameters"] if are_new else ["weights", "revision"]
    return any(ours[proof] == theirs.get(proof) for proof in proofs if ours.get(proof))

"""Tags that mark spans, in a scheme such as BIO, BIOES, BILOU or BMES."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

SPAN_TAG = re.compile(r"O|[BIMESLU]([-_].+)?", re.IGNORECASE)


def marks_spans(tags: Collection[str]) -> bool:
    """Whether most of these distinct tags are of a scheme such as BIO or BMES."""
    fitting = [tag.upper() for tag in tags if SPAN_TAG.fullmatch(tag)]
    return (
        2 * len(fitting) > len(tags)
        and len({tag[0] for tag in fitting}) > 1
        and any(tag[0] in "BI" for tag in fitting)
    )


def spans_of(
    tags: Sequence[str], sentence: np.ndarray | None = None
) -> Iterator[tuple[int, int, str]]:
    """Each span's start, end and type. As in CoNLL's scorer, an I- tag may start one."""
    start, kind, last_mark = 0, "", "O"
    for place, tag in enumerate([*tags, "O"]):
        mark = tag[0].upper()
        goes_on = (
            last_mark in "BIM"
            and mark in "IMEL"
            and tag[2:].lower() == kind
            and (sentence is None or sentence[place] == sentence[place - 1])
        )
        if not goes_on:
            if last_mark != "O":
                yield start, place, kind
            start, kind = place, tag[2:].lower()
        last_mark = mark

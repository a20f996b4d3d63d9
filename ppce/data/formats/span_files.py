"""Labelled spans, from bracketed trees, PropBank's columns, coreference marks and BIO tags."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, groupby
from pathlib import Path
from typing import NamedTuple

from ppce.data.formats.span_tags import marks_spans, spans_of
from ppce.data.formats.tables import RUN
from ppce.data.formats.tagged import read_conll
from ppce.data.formats.text import read_lines, read_text
from ppce.data.treebanks import Token, read_conllu
from ppce.data.trees import tree_of
from ppce.support.errors import InputError

Span = tuple[int, int]

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_PART_OF_A_TREE = re.compile(r"\(([^\s()]+)\s+([^\s()]+)\s*\)|\(\s*([^\s()]*)|\S")
_FUNCTION_TAGS = re.compile(r"(?<=\w)[-=].*")
_ENTITY_MARK = re.compile(r"\(([^-()]+)[^()]*(\)?)|([^-()]+)\)")
_VERB = ("V", "C-V")
_PRONOUNS = {"he", "him", "his", "she", "her", "it", "its", "they", "them", "their"}


class Target(NamedTuple):
    spans: tuple[Span, ...]
    label: str


class Annotated(NamedTuple):
    words: list[str]
    targets: list[Target]


def parts_of_speech(file: Path) -> list[Annotated]:
    return [
        Annotated(
            [token.form for token in sentence],
            [Target(((n, n + 1),), t.upos) for n, t in enumerate(sentence) if t.upos != "_"],
        )
        for sentence in read_conllu(file)
    ]


def dependencies(file: Path) -> list[Annotated]:
    """Of a word and its head."""

    def arcs(sentence: list[Token]) -> Iterator[Target]:
        for word, head in enumerate(tree_of(sentence).heads.tolist()):
            if head >= 0 and sentence[word].deprel != "_":
                yield Target(((word, word + 1), (head, head + 1)), sentence[word].deprel)

    return [Annotated([t.form for t in one], list(arcs(one))) for one in read_conllu(file)]


def entities(file: Path) -> list[Annotated]:
    table = read_conll(file, None, None)[0]
    if not marks_spans(set(table["label"])):
        raise InputError(f"The last column of {file} must have tags such as O and B-PER.")
    return [
        Annotated(words, [Target(((a, b),), kind) for a, b, kind in spans_of(tags)])
        for words, tags in table.astype(object).groupby(RUN).agg(list).to_numpy()
    ]


def constituents(file: Path) -> list[Annotated]:
    """Phrases of Penn Treebank brackets, without function tags, empty elements and the root."""
    return [
        Annotated(words, [Target(spans, _FUNCTION_TAGS.sub("", label)) for spans, label in phrases])
        for words, phrases in _trees(read_text(file), file)
    ]


def _trees(text: str, file: Path) -> list[Annotated]:
    trees: list[Annotated] = []
    opened: list[tuple[str, int]] = []
    for part in _PART_OF_A_TREE.finditer(text):
        tag, word, label = part.groups()
        if not opened:
            trees.append(Annotated([], []))
        words, targets = trees[-1]
        if label is not None:
            opened.append((label, len(words)))
        elif not opened or (word is None and part[0] != ")"):
            raise InputError(
                f"{file}, tree {len(trees)}: its brackets do not pair up, or text stands outside "
                "them. Correct it."
            )
        elif word is None:
            label, start = opened.pop()
            if label not in ("", "ROOT", "TOP") and start < len(words):
                targets.append(Target(((start, len(words)),), label))
        elif tag != "-NONE-":
            words.append(re.sub("|".join(_BRACKETS), lambda name: _BRACKETS[name[0]], word))
    if opened or not trees:
        raise InputError(f"{file} does not end with a whole tree. Check that it is whole.")
    return trees


def semantic_roles(file: Path) -> list[Annotated]:
    """Of a predicate and an argument, from CoNLL-2012's columns: the word is the fourth."""
    sentences = []
    lines = ((n, line.split()) for n, line in enumerate(read_lines(file), 1) if line[0] != "#")
    for is_filled, group in groupby(lines, key=lambda line: bool(line[1])):
        if not is_filled:
            continue
        numbers, rows = zip(*group, strict=True)
        if "[WORD]" in rows[0]:
            raise InputError(f"{file} is a skeleton, with [WORD] for each word. Fill them in.")
        try:
            columns = list(zip(*rows, strict=True))
            predicates = [column for column in columns[4:] if "(V*" in " ".join(column)]
            targets = [target for column in predicates for target in _arguments(column, file)]
            sentences.append(Annotated(list(columns[3]), targets))
        except (ValueError, IndexError) as error:
            raise InputError(
                f"{file}, line {numbers[0]}: the sentence's columns or brackets do not line up. "
                "Correct it."
            ) from error
    return sentences


def _arguments(column: tuple[str, ...], file: Path) -> list[Target]:
    """A predicate's column is one tree in brackets, with * for each word."""
    (tree,) = _trees(f"(ROOT {' '.join(column).replace('*', ' (tag word)')})", file)
    if len(tree.words) != len(column):
        raise ValueError(column)
    predicate = min(span for (span,), label in tree.targets if label == "V")
    return [Target((predicate, span), role) for (span,), role in tree.targets if role not in _VERB]


def _mentions(file: Path) -> list[dict[Span, tuple[int, str]]]:
    """By sentence, the entity of each span that CoNLL-U's Entity= marks. Not singletons."""
    sentences: list[dict[Span, tuple[int, str]]] = []
    opened: dict[str, list[int]] = defaultdict(list)
    document, words, counts = 0, 0, Counter[tuple[int, str]]()
    for number, line in enumerate(read_lines(file), start=1):
        if line.startswith("# newdoc"):
            document += 1
        cells = line.strip().split("\t")
        if cells[0] == "1":
            sentences.append({})
        if cells[0].isdecimal() or not cells[0]:  # How many of the sentence's words have been read.
            words = int(cells[0] or 0)
        marks = re.search(r"(?:^|\|)Entity=([^|]*)", cells[-1]) if len(cells) == 10 else None
        for opens, closes_at_once, closes in _ENTITY_MARK.findall(marks[1] if marks else ""):
            if opens:  # One that opens at an empty node starts at the next word.
                opened[opens].append(words - cells[0].isdecimal())
            if entity := closes or (closes_at_once and opens):
                if not opened[entity]:
                    raise InputError(f"{file}, line {number}: entity {entity} was never opened.")
                counts[document, entity] += 1
                # CorefUD writes the parts of a mention with a gap as e1[1/2] and e1[2/2].
                if (start := opened[entity].pop()) < words and not entity.endswith("]"):
                    sentences[-1][start, words] = (document, entity)
    if not counts:
        raise InputError(f"{file} has no Entity= marks of coreference. Give one that has.")
    return [{span: e for span, e in one.items() if counts[e] > 1} for one in sentences]


def coreference(file: Path) -> list[Annotated]:
    """Of every two mentions in a sentence."""
    return [
        Annotated(
            [token.form for token in sentence],
            [
                Target((first, second), "same" if one == other else "different")
                for (first, one), (second, other) in combinations(sorted(mentions.items()), 2)
            ],
        )
        for sentence, mentions in zip(read_conllu(file), _mentions(file), strict=True)
    ]


def pronouns(file: Path) -> list[Annotated]:
    """Of a third-person pronoun and each noun before it, where one of them is its antecedent."""

    def pairs(sentence: list[Token], mentions: dict[Span, tuple[int, str]]) -> Iterator[Target]:
        depths = tree_of(sentence).depths
        by_head = {a + int(depths[a:b].argmin()): entity for (a, b), entity in mentions.items()}
        for place, token in enumerate(sentence):
            entity = mentions.get((place, place + 1))
            nouns = [n for n in range(place) if sentence[n].upos in ("NOUN", "PROPN")]
            if token.form.lower() in _PRONOUNS and entity and entity in map(by_head.get, nouns):
                for noun in nouns:
                    label = "same" if by_head.get(noun) == entity else "different"
                    yield Target(((place, place + 1), (noun, noun + 1)), label)

    return [
        Annotated([token.form for token in sentence], list(pairs(sentence, mentions)))
        for sentence, mentions in zip(read_conllu(file), _mentions(file), strict=True)
    ]

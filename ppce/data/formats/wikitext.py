"""Prose from a MediaWiki XML dump."""

import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import iterparse

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

# Stands where a template or formula would have put words: such a sentence is not whole.
GAP = "\ufffc"

_INLINE_TAGS = {"b", "i", "u", "em", "strong", "small", "big", "sub", "sup", "span", "abbr"}
_NOT_PROSE = re.compile(r"^[*#:;|!{ ].*$", re.MULTILINE)
_GAP_IN_BRACKETS = re.compile(rf" ?\([^()]*{GAP}[^()]*\)")
_GAP_BETWEEN_SENTENCES = re.compile(rf"(^|[.!?][\"”]?){GAP}+", re.MULTILINE)
_LEFTOVER_MARKUP = re.compile(rf"[{GAP}{{}}|<>]|\[\[|\]\]|==|https?:")
_QUOTE_MARKUP = re.compile(r"'{2,}")


def read_articles(dump: IO[bytes]) -> Iterator[str]:
    """The text of each article, a paragraph a line. Redirects and other namespaces are left out."""
    events = iterparse(dump, events=("start", "end"))
    _, root = next(events)
    for event, page in events:
        if event == "end" and page.tag.rpartition("}")[2] == "page":
            if page.findtext("{*}ns", "0") == "0" and page.find("{*}redirect") is None:
                yield plain_text(page.findtext("{*}revision/{*}text", ""))
            root.clear()


def plain_text(wikitext: str) -> str:
    text = _render(mwparserfromhell.parse(wikitext, skip_style_tags=True))
    text = _NOT_PROSE.sub("", _QUOTE_MARKUP.sub("", text))
    return _GAP_BETWEEN_SENTENCES.sub(r"\1", _GAP_IN_BRACKETS.sub("", text))


def is_whole_sentence(sentence: str) -> bool:
    ends_well = sentence.rstrip('"”’»)」').endswith(tuple(".!?。！？।؟"))
    return ends_well and not _LEFTOVER_MARKUP.search(sentence)


def _render(code: Wikicode) -> str:
    return "".join(map(_render_node, code.nodes))


def _render_node(node: nodes.Node) -> str:
    match node:
        case nodes.Text():
            return node.value
        case nodes.HTMLEntity():
            return node.normalize()
        case nodes.Wikilink():
            # "File:x" and "Category:x", in any language; a title's own colon precedes a space.
            if re.match(r"[^:\s]+:\S", str(node.title)) and (
                node.text is None or re.search(r"\.\w{3,4}\s*$", str(node.title))
            ):
                return ""
            return _render(node.text or node.title)
        case nodes.ExternalLink():
            return _render(node.title) if node.title else GAP
        case nodes.Tag():
            tag = str(node.tag).lower()
            if tag in _INLINE_TAGS:
                return _render(node.contents)
            if tag in ("li", "dd", "dt"):
                return "*"
            return "" if tag == "ref" else GAP
        case nodes.Template():
            return GAP
    return ""

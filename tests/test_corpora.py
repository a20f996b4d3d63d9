import bz2
import gzip
import lzma
from xml.sax.saxutils import escape

import pandas as pd
import pytest

import ppce
from ppce.data.corpora import find_corpus
from ppce.data.formats import corpus_files
from ppce.data.formats.corpus_files import read_sentences

LINES = ["The café stood by the river.", "Dr. Lee kept a cat."]
TEXT = "\n".join(LINES)


def read(file):
    return list(read_sentences(file, "en"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TEXT.encode()),
        ("a.TXT.GZ", gzip.compress(TEXT.encode(), mtime=0)),
        ("a.bz2", bz2.compress(TEXT.encode())),
        ("a.txt.xz", lzma.compress(TEXT.encode())),
        ("windows.txt", TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("a.csv", f"Sample\nid;Text\n1;{LINES[0]}\n;\n2;{LINES[1]}".encode()),
        ("a.jsonl", "".join(f'{{"text": "{line}"}}\n' for line in LINES).encode()),
        ("a.conllu", "".join(f"# text = {line}\n1\tx\n\n" for line in LINES).encode()),
        ("old-mac.txt", TEXT.replace("\n", " \r").encode()),
        ("decomposed.txt", TEXT.replace("é", "e\u0301").replace(" ", "\u00a0 ").encode()),
    ],
)
def test_text_however_it_was_saved(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == LINES


def test_parquet_articles_are_split(tmp_path):
    pd.DataFrame({"id": [1, 2], "Text": [" ".join(LINES), None]}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == LINES
    pd.DataFrame({"body": LINES}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="one column named text, and has body"):
        read(tmp_path / "a.parquet")


def test_long_lines_are_split_and_nothing_is_lost(tmp_path):
    (tmp_path / "a.txt").write_text(" ".join(LINES * 50) + "\n" + "word " * 1000)
    found = read(tmp_path / "a.txt")
    assert found[:100] == LINES * 50
    assert " ".join(found[100:]).split() == ["word"] * 1000
    assert max(map(len, found)) <= corpus_files.MAX_SENTENCE_CHARS


def test_a_dump_gives_whole_sentences_without_markup(tmp_path):
    article = """{{Infobox|name=x}}
[[File:A.jpg|thumb|A [[caption]] here.]]
The '''café''' ({{IPA|kafe}}) stood by the [[River Nile|river]].<ref>A {{cite}} note.</ref>{{cn}} \
It was {{convert|3|m}} wide. Dr.&nbsp;Lee kept a [[cat]].
== Heading ==
* A list item.
{| class="wikitable"
| A cell.
|}
[[Category:Cafés]]"""
    page = "<page><ns>{}</ns>{}<revision><text>{}</text></revision></page>"
    pages = [
        page.format(0, "", escape(article)),
        page.format(0, "<redirect/>", "Go elsewhere."),
        page.format(1, "", "Some talk."),
    ]
    xml = (
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">{"".join(pages)}</mediawiki>'
    )
    (tmp_path / "dump.xml-p1p9.bz2").write_bytes(bz2.compress(xml.encode()))
    assert read(tmp_path / "dump.xml-p1p9.bz2") == LINES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b" \n\n", "is empty"),
        ("a.txt", TEXT.encode("cp1252"), "Save it as UTF-8"),
        ("a.txt", TEXT.encode("utf-16"), "Save it as UTF-8"),
        ("a.gz", gzip.compress(TEXT.encode(), mtime=0)[:-9], "is whole"),
        ("a.xz", b"not xz at all", "is whole"),
        ("a.parquet", b"not parquet", "is whole"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "A cat."}', mtime=0), "one a line"),
        ("a.csv", b"id,body\n1,A cat.", "no header with text"),
        ("a.conllu", b"1\tcat", "line 1: the sentence has no"),
        ("a.txt", b"cat " * 500, "line of its own"),
        ("a.rtf", rb"{\rtf1 A cat.\par}", "its markup"),
        ("a.HTM", b"<p>A cat.</p>", "its markup"),
        ("a.xml.gz", gzip.compress(b"<s>A cat.</s>", mtime=0), "its markup"),
        ("page.txt", b"\n<!DOCTYPE html><p>A cat.</p>", "its markup"),
        ("a.xml", b"<mediawiki><page>", "is whole"),
    ],
    ids=range(15),
)
def test_bad_files_name_the_cause(name, content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_files, "MAX_LINE_CHARS", 1500)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        ppce.sample_contexts(tmp_path / name, ["cat"])


def test_folders_globs_and_names(tmp_path, monkeypatch):
    folder = tmp_path / "corpus"
    folder.mkdir()
    for name in ("a.txt", "b[1].txt", "SOURCES.md", ".hidden"):
        (folder / name).write_text(TEXT)
    both = (folder / "a.txt", folder / "b[1].txt")
    assert find_corpus(folder).files == find_corpus(f"{folder}/*.txt").files == both
    assert find_corpus([*both, both[0]]).files == both
    monkeypatch.setenv("PPCE_DATA", str(tmp_path))
    assert find_corpus("wikipedia").files == both
    assert find_corpus("wikipedia").partial
    with pytest.raises(FileNotFoundError, match=r"nothing\.txt"):
        find_corpus(folder / "nothing.txt")

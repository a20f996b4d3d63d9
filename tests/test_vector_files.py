import gzip
import tracemalloc

import numpy as np
import pytest
from gensim.models import KeyedVectors

import ppce

WORDS = ["the", "The", "null", "2010", "ice_cream", "café"]
MATRIX = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
GLOVE = "".join(f"{w} {' '.join(map(str, row))}\n" for w, row in zip(WORDS, MATRIX, strict=True))


@pytest.mark.parametrize(
    "name", ["a.txt", "a.vec.gz", "a.bin", "a.bin.gz", "a.bin.bz2", "a.bin.xz"]
)
def test_what_gensim_writes_comes_back(name, tmp_path):
    keyed = KeyedVectors(4)
    keyed.add_vectors(WORDS, MATRIX)
    keyed.save_word2vec_format(str(tmp_path / name), binary=".bin" in name)
    found = ppce.read_vectors(tmp_path / name)
    assert found.words == WORDS
    np.testing.assert_array_equal(found.vectors(), MATRIX)
    assert ppce.read_vectors(tmp_path / name, limit=2).words == WORDS[:2]
    some = ppce.read_vectors(tmp_path / name, words=["THE", "Ice cream", "absent"])
    assert (some.words, some.rows(["ice cream"]).tolist()) == (["the", "ice_cream"], [1])


@pytest.mark.parametrize("line_end", [b"", b"\n"])
def test_a_binary_file_is_streamed_when_few_words_are_wanted(line_end, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(20_000, 300)).astype("<f4")
    entries = (b"w%d %b%b" % (n, row.tobytes(), line_end) for n, row in enumerate(matrix))
    (file := tmp_path / "a.bin").write_bytes(b"20000 300\n" + b"".join(entries))
    expected = KeyedVectors.load_word2vec_format(str(file), binary=True)
    np.testing.assert_array_equal(ppce.read_vectors(file).vectors(), expected.vectors)
    tracemalloc.start()
    some = ppce.read_vectors(file, words=["w7", "w19999"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(some.vectors(), matrix[[7, -1]])
    assert peak < file.stat().st_size / 4


@pytest.mark.parametrize(
    "text",
    [GLOVE, GLOVE.replace(" ", "\t"), "\ufeff" + GLOVE.replace("\n", " \r\n\r\n"), GLOVE * 2],
)
def test_glove_however_it_was_saved(text, tmp_path):
    (tmp_path / "a.txt").write_bytes(text.encode())
    np.testing.assert_array_equal(ppce.read_vectors(tmp_path / "a.txt").vectors(), MATRIX)


def test_a_word_may_hold_spaces(tmp_path):
    (tmp_path / "a.txt").write_text("a 1 2\n. . . 3 4\n\u00a0 5 6", encoding="utf-8")
    assert ppce.read_vectors(tmp_path / "a.txt").words == ["a", ". . .", "\u00a0"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"a 1.0 2.0\nb 1.0", "line 2"),
        ("a.txt", b"a 1.0 2.0\nb 1.0 2.0 3.0", "line 2"),
        ("a.txt", b"a 1.0 2.0\nb nan 1.0", "line 2"),
        ("a.txt", b"a,1.0,2.0\nb,1.0,2.0", "line 1"),
        ("a.txt", b"a 1,5 2,5", "decimal points"),
        ("a.txt", b"", "line 1"),
        ("a.txt", b"3 2\na 1 2\nb 3 4", "promises 3 words"),
        ("a.txt", b"1 1\na \xff\xfe\x80\x00", "name it"),
        ("a.bin", b"2 2\na 12345678b 123", "promises 2 words"),
        ("a.bin", b"\xba\x16O/", "fastText"),
        ("a.bin", b"2 2\na 0.25 0.125\nb 0.50 0.750\n", "Name a text file"),
        ("a.gz", gzip.compress(GLOVE.encode(), mtime=0)[:-9], "is whole"),
    ],
    ids=range(12),
)
def test_bad_files_name_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        ppce.read_vectors(tmp_path / name)

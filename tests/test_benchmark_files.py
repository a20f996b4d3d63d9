import csv

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppce
from ppce.data.benchmarks import load_benchmarks
from ppce.data.formats import tables
from ppce.data.formats.benchmark_files import read_benchmark_file

PAIRS = [["Hund", "Katze", 7.5], ["null", "NA", 9.0], ["nan", "None", -0.25], ["cup", "café", 1.0]]


def lines(template, decimal="."):
    return "".join(
        template.format(a=a, b=b, score=str(score).replace(".", decimal), index=index) + "\n"
        for index, (a, b, score) in enumerate(PAIRS)
    )


def saved(folder, text):
    (folder / "mine.csv").write_bytes(text.encode())
    return folder / "mine.csv"


SAME_PAIRS = {
    "tabs": lines("{a}\t{b}\t{score}"),
    "spaces": lines(" {a}   {b} {score} "),
    "semicolons and decimal commas": lines("{a};{b};{score}", ","),
    "spaces and decimal commas": lines("{a} {b} {score}", ","),
    "quoted decimal commas": lines('"{a}","{b}","{score}"', ","),
    "a space after each comma": lines("{a}, {b}, {score}"),
    "BOM, header and CRLF": ("\ufeffWord 1,Word 2,Score\n" + lines("{a},{b},{score}")).replace(
        "\n", "\r\n"
    ),
    "a title and empty rows": "My ratings, spring 2024\n\nword1;word2;score\n;;\n"
    + lines("{a};{b};{score}\n"),
    "a title and no header": "Ratings from 2024\n" + lines("{a}\t{b}\t{score}"),
    "a title with a year": "Ratings, 2024\n" + lines("{a},{b},{score}"),
    "a title padded by a spreadsheet": "Ratings,,\n,,\n" + lines("{a},{b},{score},,"),
    "a spaced header": "Word 1 Word 2 Human (mean)\n" + lines("{a} {b} {score}"),
    "comments": "# Word 1\tWord 2\t3\n" + lines("{a}\t{b}\t{score}"),
    "an index": ",word1,word2,score\n" + lines("{index},{a},{b},{score}"),
    "an index with no header": lines("{index},{a},{b},{score}"),
    "R's row names": '"word1" "word2" "score"\n' + lines('"{index}" "{a}" "{b}" {score}'),
    "extra columns": "ID,WORD1,WORD2,POS,SD,Similarity\n" + lines("p{index},{a},{b},N,0.3,{score}"),
    "tags with no header": lines("{a}\t{b}\tV\t{score}\tSYNONYMS"),
    "raters' columns": "Word 1,Word 2,Human (mean),1,2\n" + lines("{a},{b},{score},3,4"),
    "Chinese commas": lines("{a}，{b}，{score}"),
    "the score first": "score,word1,word2\n" + lines("{score},{a},{b}"),
    "columns out of order": "word2,word1,score\n" + lines("{b},{a},{score}"),
}


@pytest.mark.parametrize("text", SAME_PAIRS.values(), ids=SAME_PAIRS)
def test_a_file_as_people_save_it_gives_the_clean_pairs(text, tmp_path):
    assert ppce.read_similarity(saved(tmp_path, text)).to_numpy().tolist() == PAIRS
    assert read_benchmark_file(saved(tmp_path, text)).to_numpy().tolist() == PAIRS


@pytest.mark.parametrize("header", ["Mot 1;Mot 2;Note", "x1;x2;x3", "links;rechts;Rating", "0;1;2"])
def test_an_unfamiliar_header_is_skipped_where_it_cannot_be_a_pair(header, tmp_path):
    file = saved(tmp_path, f"{header}\n" + lines("{a};{b};{score}"))
    assert ppce.read_similarity(file).to_numpy().tolist() == PAIRS


def test_a_dataframe():
    for names in [None, ["left", "right", "value"]]:
        assert ppce.read_similarity(pd.DataFrame(PAIRS, columns=names)).values.tolist() == PAIRS


def test_a_pair_that_pandas_took_for_the_header_is_not_lost(tmp_path):
    with pytest.raises(ValueError, match="header=None"):
        ppce.read_similarity(pd.read_csv(saved(tmp_path, "cat,dog,7.5\ncup,mug,9\ncar,sea,1\n")))


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Ratings"],
        [],
        [None, "word1", "word2", "score"],
        *([None, *pair] for pair in PAIRS),
    ]:
        book.active.append(row)
    book.save(tmp_path / "mine.xlsx")
    assert ppce.read_similarity(tmp_path / "mine.xlsx").to_numpy().tolist() == PAIRS


words = st.sampled_from(
    ["ice cream", "city's", "a, b", 'the "cat"', "x;y", "null", "Größe", "#tag", "2"]
)


@given(
    st.lists(st.tuples(words, words, st.integers(-9, 9)), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, rows, separator):
    file = tmp_path_factory.getbasetemp() / "written.csv"
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([("word1", "word2", "score"), *rows])
    assert list(ppce.read_similarity(file).itertuples(index=False, name=None)) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,1\nc,d,high\ne,f,3\n", "line 2: the score is not a number"),
        ("a,b,1\nc,d,nan\ne,f,3\n", "line 2: the score is not a number"),
        ("a,b,1\nc,d,2\n\ne,f\n", "line 4: a text or the score is empty"),
        ("cat,dog,high\nc,d,2\ne,f,3\n", "line 1: this may be a pair with no score"),
        ("0,cat,dog,high\n1,c,d,2\n2,e,f,3\n", "line 1: this may be a pair with no score"),
        ("Ratings from 2024\nc d 2\ne f 3\n", "line 1: this may be a title"),
        ("a,b,n/a\nc,d,2\ne,f,3\n", "line 1"),
        ("a,b\nc,d,2\ne,f,3\n", "line 1"),
        ("word1,word2,score\na,b,high\nc,d,2\ne,f,3\n", "line 2"),
        ("a,b,1\n,d,2\ne,f,3\n", "line 2: a text or the score is empty"),
        ("a,b,7,5\nc,d,2,5\n", "decimal comma"),
        ("word1,word2,score,sd\ncat,dog,7,5\ncup,mug,4\n", "line 2: .*decimal comma"),
        ("a,b,7\nc,d,2,5\ne,f,3\n", "line 2: over 3 cells"),
        ("word1,word2,score\na,b,7,5\nc,d,2,5\n", "line 2: over 3 cells"),
        ("a b 1\nice cream cone 2\ne f 3\n", "line 2: .*needs quotes"),
        ("ice cream cone 2\na b 1\ne f 3\n", "line 1"),
        ("p1,a,b,1\np2,c,d,2\np3,e,f,3\n", "word1, word2 and score"),
        ("word1;word2;similarity;sd\ncup;mug;75%;1.2\n", "line 2: the score is not a number"),
        ("cup,mug,1\nword1,word2,score\ncat,dog,2\n", "line 1: an item above the header"),
        ("N,cup,mug,1\nN,cat,mug,2\nN,car,mug,3\n", "word1, word2 and score"),
        ("cup,mug,about 9.25\nc,d,2\ne,f,3\n", "line 1"),
        ('"ice\ncream",mug,1\nc,d,2\n', "line 1: a quotation mark"),
        ("a,b,1\nc,#N/A,2\n", "line 2: a spreadsheet's error"),
        ("a,b,1\nc,d,2\nTotal,,3\n", "line 3: a text or the score is empty"),
        ("", "no word pairs"),
        ("Just some prose.\n", "0 of numbers"),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_line(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ppce.read_similarity(saved(tmp_path, text))


def test_other_encodings_and_huge_files_are_refused(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_bytes(lines("{a},{b},{score}").encode("cp1252"))
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        ppce.read_similarity(tmp_path / "a.csv")
    monkeypatch.setitem(tables.MOST_BYTES, "words", 10)
    with pytest.raises(ValueError, match="the limit for a table"):
        ppce.read_similarity(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "text",
    [
        "man king woman queen\nbig bigger old older\n",
        "My own analogies\n: royal\nman king woman queen\n\n: size\nbig bigger old older\n",
        ",type,word1,word2,word3,target\n0,x,man,king,woman,queen\n1,y,big,bigger,old,older\n",
        "Analogies;;;\nA;B;C;D\nman;king;woman;queen\nbig;bigger;old;older\n",
        "1\tman\tking\twoman\tqueen\n2\tbig\tbigger\told\tolder\n",
        "a,a*,b,b*\nman,king,woman,queen\nbig,bigger,old,older\n",
        "target,word1,word2,word3\nqueen,man,king,woman\nolder,big,bigger,old\n",
    ],
)
def test_analogy_files(text, tmp_path):
    found = read_benchmark_file(saved(tmp_path, text))[list("abcd")].to_numpy().tolist()
    assert found == [["man", "king", "woman", "queen"], ["big", "bigger", "old", "older"]]


def test_a_first_line_is_left_out_only_if_it_cannot_be_an_analogy(tmp_path):
    for start in ["x1 y1 x2 y2\n", "My own analogies of the year\n: royal\n"]:
        assert len(read_benchmark_file(saved(tmp_path, start + "man king woman queen\n"))) == 1
    with pytest.raises(ValueError, match="line 1: this may be a title or an analogy"):
        read_benchmark_file(saved(tmp_path, "boy king girl queen\n: royal\nman king woman queen"))


def test_a_short_analogy_names_its_line(tmp_path):
    with pytest.raises(ValueError, match="line 3: a word is missing"):
        read_benchmark_file(saved(tmp_path, ": x\na b c e\nf g h\ni j k l\n"))


@pytest.mark.parametrize(
    "text",
    [
        "A man plays a flute,A man plays music,3.5\nThe cat sat on it,A dog ran far away,0\n",
        "word1\tword2\tscore\nCats purr.\tDogs bark.\t2\nIt rained.\tIt poured.\t4\n",
        "news\t2012\t1\t4.5\tA plane is taking off.\tA jet leaves the ground.\n" * 3,
        "我今天去银行取钱,他明天去商店买菜,1\n" * 3,
    ],
)
def test_sentence_pairs_are_no_lexical_benchmark(text, tmp_path):
    with pytest.raises(ValueError, match="pairs of sentences"):
        load_benchmarks([saved(tmp_path, text)])


def test_phrases_and_examples_beside_the_words_are_no_sentence_pairs(tmp_path):
    row = "New York City,Washington D.C.,5,It is a big city.,It is the capital.\n"
    file = saved(tmp_path, "word1,word2,score,example1,example2\n" + row * 3)
    assert load_benchmarks([file])[0].words == ["New York City", "Washington D.C."]


def test_lower_case_follows_the_language(tmp_path):
    (benchmark,) = load_benchmarks([saved(tmp_path, "İnsan,Irmak,1\n")])
    assert benchmark.lowercased("tr").words == ["insan", "\u0131rmak"]


def test_a_users_file_never_takes_a_published_name(tmp_path):
    (tmp_path / "men.csv").write_text(lines("{a},{b},{score}"))
    assert load_benchmarks([tmp_path / "men.csv"])[0].name == "men (file)"
    with pytest.raises(ValueError, match="Did you mean 'simlex999'"):
        load_benchmarks(["simlex"])

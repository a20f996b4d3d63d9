"""Reading and scoring pairs and retrieval tasks."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import ppce
from ppce.data import read_sentence_tasks
from ppce.data.sentence_sets import NAMES, read_tests
from ppce.data.sentence_tasks import PairTask
from tests import tiny

ROWS = [
    ("A man, tired, sleeps; 3 dogs bark.", 'He said "no", twice.', 4.5),
    ("# 1 is a hit, they say", "No", 0.25),
    ("Two lines\nin one text.", "Café au lait.", 3.0),
    *tiny.pairs(12),
]
NAMED = ["sentence1", "sentence2", "score"]


def frame(names=NAMED):
    return pd.DataFrame(ROWS, columns=names)


def with_title(file):
    body = frame(["Satz A", "Satz B", "Wert"]).to_csv(sep=";", decimal=",", index=False)
    file.write_text(f"\ufeffRatings, round 1;;\r\n;;\r\n{body};;\n")


SAVED = {
    "plain.csv": lambda f: frame().to_csv(f, index=False),
    "bare.csv": lambda f: frame().to_csv(f, index=False, header=False),
    "bare.tsv": lambda f: frame().to_csv(f, sep="\t", index=False, header=False),
    "bare.txt": lambda f: frame().iloc[:, [2, 0, 1]].to_csv(f, sep="\t", header=False),
    "indexed.csv": lambda f: frame([0, 1, 2]).to_csv(f),
    "quoted.csv": lambda f: frame(["A", "B", "Gold"]).to_csv(f, quoting=csv.QUOTE_ALL),
    "nli.csv": lambda f: frame(["premise", "hypothesis", "agreement"]).to_csv(f, index=False),
    "lettered.csv": lambda f: frame(["Satz_A", "Satz_B", "Note"]).to_csv(f, index=False),
    "german.csv": with_title,
    "dated.csv": lambda f: f.write_text("Pairs, rated twice, 2024\n" + frame().to_csv(index=False)),
    "half-named.csv": lambda f: frame(["text", "text2", "score"]).to_csv(f, index=False),
    "wide.csv": lambda f: frame(["Text 1", "Text 2", "SCORE"]).assign(genre="x", n=3).to_csv(f),
    "mrpc.tsv": lambda f: (
        frame(["#1 String", "#2 String", "Quality"])
        .assign(**{"#1 ID": range(15)})
        .to_csv(f, sep="\t", index=False)
    ),
    "plain.xlsx": lambda f: frame().to_excel(f, startrow=2, startcol=1, index=False),
    "bare.xlsx": lambda f: frame().to_excel(f, index=False, header=False),
    "plain.jsonl": lambda f: (
        frame().assign(more=[[1]] * 15).to_json(f, orient="records", lines=True)
    ),
    "other.parquet": lambda f: frame(["left", "right", "gold"]).to_parquet(f),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_of_pairs_reads_the_same_however_it_was_saved(name, tmp_path):
    SAVED[name](tmp_path / name)
    (task,) = read_tests(tmp_path / name)
    assert [(*pair, score) for pair, score in zip(task.pairs, task.scores, strict=True)] == ROWS


def test_a_first_text_of_two_lines_is_no_title(tmp_path):
    frame()[2:].to_csv(tmp_path / "a.tsv", sep="\t", index=False, header=False)
    assert read_tests(tmp_path / "a.tsv")[0].pairs == [row[:2] for row in ROWS[2:]]


def test_quotation_marks_in_a_tabbed_file_are_the_texts_own(tmp_path):
    rows = [('"Well, he said', "a b", 1.0), ("c d", 'it is 12"', 2.0), ("e f", "g h", 3.0)]
    (tmp_path / "a.tsv").write_text("".join(f"{a}\t{b}\t{score}\n" for a, b, score in rows))
    assert read_tests(tmp_path / "a.tsv")[0].pairs == [row[:2] for row in rows]


GOOD = "a b,c d,1\ne f,g h,2\ni j,k l,3\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "m n,o p,n/a\n", "line 4: the score is not a number"),
        (GOOD + "m n,,4\n", "line 4: a text or the score is empty"),
        (GOOD + "m, n,o p,4\n", "line 4: over 3 cells"),
        ("the first text here,the second text here,\n" + GOOD, "line 1: this may be a pair"),
        ("Hi,Hello,\n" + GOOD, "line 1: this may be a pair"),
        ("Hi,Hello,high\n" + GOOD, "line 1: this may be a pair"),
        ("Hi\tHello\tfive\n" + GOOD.replace(",", "\t"), "line 1: this may be a pair"),
        ("high,Hi,Hello\n1,a b,c d\n2,e f,g h\n3,i j,k l\n", "line 1: this may be a pair"),
        ("m n,o p,high\n" + GOOD, "line 1: this may be a pair"),
        ("s1,s2,score\nm,o,\n" + GOOD, "line 2: a text or the score is empty"),
        (GOOD.replace("\n", ",7\n"), "2 columns of text and 2 of numbers"),
        ("a b,c d\ne f,g h\n", "no row near its top with two texts and a score"),
        ("a,b,1\nc,d,1\ne,f,1\n", "too few to rank"),
        ("", "no row near its top with two texts"),
        (
            "s1,s2,score,id\n"
            + GOOD.replace("d,", "d,,").replace("h,", "h,,").replace("l,", "l,,"),
            "line 2: a text or the score is empty",
        ),
        ("s1,s2,pair_id\n" + GOOD, "2 columns of text and 0 of numbers"),
        ("s1,s2,gold,similarity\n" + GOOD.replace("\n", ",7\n"), "and 2 of numbers"),
        ("a b,c d,1\ne f,g h,0\ni j,k l,-1\n", "line 3: -1 among 0 and 1"),
        (GOOD + "Total,3 pairs,6\n", "line 4: a summary of the rows"),
        ("s1,s2,score,split\n" + GOOD.replace("\n", ",dev\n"), "has no test rows"),
    ],
)
def test_a_bad_file_of_pairs_names_the_cause(content, message, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(ppce.InputError, match=message):
        read_tests(tmp_path / "a.csv")


def test_dev_is_a_third_whatever_the_order_and_shares_no_pair_with_test(tmp_path):
    lines = tiny.save_pairs(tmp_path / "a.csv").read_text().splitlines()
    swapped = ["{1},{0},{2}".format(*line.split(",")) for line in lines]
    (tmp_path / "b.csv").write_text("\n".join(swapped[::-1] + lines))
    (dev, doubled), (test, _) = read_sentence_tasks([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert (len(dev), len(test), dev.split, test.split) == (30, 60, "dev", "test")
    assert set(doubled.pairs) == {*dev.pairs, *(pair[::-1] for pair in dev.pairs)}
    assert not set(dev.pairs) & set(test.pairs)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("first", ["Validation", "train"])
def test_a_users_own_splits_are_kept(first, suffix, tmp_path):
    file = tmp_path / f"a.{suffix}"
    getattr(frame().assign(Split=[first] * 6 + ["test"] * 9), f"to_{suffix}")(file, index=False)
    (dev,), (test,) = read_sentence_tasks(file)
    assert [*dev.pairs, *test.pairs] == [row[:2] for row in ROWS]
    assert len(test) == len(read_tests(file)[0]) == 9


def test_no_test_item_helps_to_choose(tmp_path):
    files = [tiny.save_pairs(tmp_path / name) for name in ("sts-dev.csv", "sts-test.csv")]
    with pytest.raises(ppce.InputError, match="a column named split"):
        read_sentence_tasks(files)
    folder = tiny.save_retrieval(tmp_path / "beir")
    (folder / "qrels/dev.tsv").write_text((folder / "qrels/test.tsv").read_text())
    with pytest.raises(ppce.InputError, match="20 of the 20 dev queries"):
        read_sentence_tasks(folder)


def test_no_pair_of_any_test_set_is_in_a_dev_set():
    own = frame().assign(split=["dev"] * 8 + ["test"] * 7)
    retyped = [(b.upper().replace(".", " ."), a, score) for a, b, score in ROWS[:3]]
    own = pd.concat([own, pd.DataFrame(retyped[:1], columns=NAMED).assign(split="test")])
    other = PairTask("other", [row[:2] for row in retyped[1:] + tiny.pairs(60)[30:]], np.arange(32))
    (dev, _), (test, _) = read_sentence_tasks([own, other])
    in_other = set(map(frozenset, read_sentence_tasks(other)[1][0].pairs))
    kept = [
        row[:2]
        for row, again in zip(ROWS[1:3], retyped[1:], strict=True)
        if frozenset(again[:2]) not in in_other
    ]
    assert dev.pairs == kept + [row[:2] for row in ROWS[3:8]]
    assert (len(test), dev.notes[-1][0]) == (8, str(3 - len(kept)))


@pytest.mark.parametrize("ids", ["pairID", "pair id", "row"])
def test_the_label_is_the_score_and_an_id_never_is(ids):
    table = frame().drop(columns="score").assign(**{ids: range(15), "label": [*"YNN"] * 5})
    assert read_tests(table)[0].scores.tolist() == [1, 0, 0] * 5
    words = table.assign(label=["same", "other", "other"] * 5)
    for unclear in [words, words.rename(columns={"label": "verdict", ids: "serial"})]:
        with pytest.raises(ppce.InputError, match="row 1"):
            read_tests(unclear)


@pytest.mark.parametrize(
    "record", [{"_id": "1"}, {"_id": "1", "text": " "}, {"_id": "1", "q": "A"}]
)
def test_a_query_with_no_text_names_its_line(record, tmp_path):
    file = tiny.save_retrieval(tmp_path) / "queries.jsonl"
    first, _, *others = file.read_text().splitlines()
    file.write_text("\n".join([first, json.dumps(record), *others]))
    with pytest.raises(ppce.InputError, match="jsonl, line 2: the text is empty"):
        read_tests(tmp_path)


def test_judged_documents_that_are_missing_are_counted(tmp_path):
    corpus = tiny.save_retrieval(tmp_path) / "corpus.jsonl"
    corpus.write_text("\n".join(corpus.read_text().splitlines()[3:]))
    assert "3 judged documents" in read_tests(tmp_path)[0].notes[0]


def test_a_retrieval_folder_reads_the_same_from_beirs_layout_and_from_csv(tmp_path):
    beir, own = tiny.save_retrieval(tmp_path / "beir"), tmp_path / "own"
    own.mkdir()
    for name in ("corpus", "queries"):
        records = map(json.loads, (beir / f"{name}.jsonl").read_text().splitlines())
        table = pd.DataFrame(records).rename(columns={"_id": "ID"})
        table.to_csv(own / f"{name.title()}.csv", sep=";", index=False)
    grades = pd.read_csv(beir / "qrels/test.tsv", sep="\t")
    grades.set_axis(["query_id", "doc_id", "relevance"], axis=1).to_excel(own / "qrels.xlsx")
    first, second = read_tests([beir, own])
    assert (first.checksum, len(first), len(first.documents)) == (second.checksum, 20, 40)
    assert first.grades["3"] == {"3": 2, "10": 1}

    (beir / "qrels/dev.tsv").write_text("query-id\tcorpus-id\tscore\n1\t2\t1\n")
    (beir / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n2\t2\t1\n3\t2\t1\n")
    assert [len(task) for (task,) in read_sentence_tasks(beir)] == [1, 2]
    for row, message in [
        ("99\t1\t1", "no query has this id"),
        ("1\tD1\t1", "not in the corpus"),
    ]:
        (beir / "qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{row}\n")
        with pytest.raises(ppce.InputError, match=message):
            read_tests(beir)


def test_the_named_tasks_have_their_published_sizes(real_data):
    devs, tests = read_sentence_tasks(NAMES)
    assert {task.name: len(task) for task in devs} == {"stsb": 363, "sickr": 486, "cranfield": 75}
    assert list(map(len, tests)) == [3108, 1500, 3750, 3000, 1186, 1379, 4927, 150]
    tested = {frozenset(pair) for task in tests[:-1] for pair in task.pairs}
    assert not any(frozenset(pair) in tested for task in devs[:-1] for pair in task.pairs)
    assert "1,137 of the 1,500" in devs[0].notes[0]
    (cranfield,) = read_tests("cranfield")
    assert (len(cranfield.documents), sum(map(len, cranfield.grades.values()))) == (1400, 1837)
    assert cranfield.queries.keys() == cranfield.grades.keys()

import csv
import json
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppce
from ppce.data.formats import tables
from ppce.data.formats.labelled_files import read_labelled
from ppce.data.labelled import LabelledData
from tests import tiny

ODD = ['She said "no", twice', "#1; really", "null", "NA", "Größe", "007"]
TEXTS = [*ODD, *tiny.sentences(34)]
LABELS = ["None", "good"] * 20
TABLE = pd.DataFrame({"text": TEXTS, "label": LABELS})


def load(*files, **options):
    return read_labelled(files, **options)


def saved(folder, text, name="data.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def examples(task):
    return list(zip(task.sentences, task.labels, task.split, strict=True))


def test_one_path_gives_texts_labels_and_a_card(tmp_path):
    task = read_labelled(saved(tmp_path, TABLE.replace("good", "<b>").to_csv()))
    assert (task.texts, task.classes) == (TEXTS, ["<b>", "None"])
    assert repr(task) == "LabelledData('data', 40 texts, 2 classes)"
    assert "2: &lt;b&gt;, None" in task._repr_html_()
    with pytest.raises(ValueError, match="Did you mean 'numbers'"):
        read_labelled(tmp_path / "data.csv", target="number")


SAME = {
    "semicolons.csv": TABLE.to_csv(sep=";", index=False),
    "quoted.tsv": TABLE.to_csv(sep="\t", index=False, quoting=csv.QUOTE_ALL),
    "unquoted.tsv": "text\tlabel\n" + "".join(f"{t}\t{y}\n" for t, y in TABLE.to_numpy()),
    "windows.csv": "\ufeff" + TABLE.to_csv(lineterminator="\r\n", header=[" Text", "LABEL"]),
    "title.csv": "Reviews, 2024\n\n,\n" + TABLE.to_csv(index=False, lineterminator="\n\n"),
    "joined.csv": TABLE[:9].to_csv(index=False) + TABLE[9:].to_csv(index=False),
    "from-r.txt": TABLE.to_csv(sep="\t", index_label=False),
    "typed.csv": TABLE.assign(label=["none. ", "Ｇood", *LABELS[2:]])[["label", "text"]].to_csv(),
    "pasted.csv": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL)
    .replace(" ", "\xa0")
    .replace('"\n', '" \n'),
    "array.json": TABLE.to_json(orient="records", indent=2),
    "lines.jsonl": "\n\n".join(
        json.dumps({"id": [1], "Text": t, "label": y}) for t, y in TABLE.values
    ),
}


@pytest.mark.parametrize("name", [*SAME, "book.xlsx", "table.parquet"])
def test_a_table_as_people_save_it_gives_the_clean_examples(name, tmp_path):
    clean = load(saved(tmp_path, TABLE.to_csv(index=False)))
    assert (clean.sentences, clean.labels.tolist()) == ([[text] for text in TEXTS], LABELS)
    if name in SAME:
        saved(tmp_path, SAME[name], name)
    elif name == "book.xlsx":
        TABLE.to_excel(tmp_path / name, startrow=2, startcol=1)
    else:
        TABLE.astype({"label": "category"}).to_parquet(tmp_path / name)
    assert examples(load(tmp_path / name)) == examples(clean)


cells = st.text(st.sampled_from('ab ,;\t"\n#'), max_size=8).map(lambda text: f"{text}x")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;"))
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, rows, separator):
    file = tmp_path_factory.getbasetemp() / "columns.csv"
    with file.open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([("text", "label"), *rows])
    written = tables.read_columns(file, ["text", "label"])[["text", "label"]].to_numpy()
    assert [[cell.lstrip(" ") for cell in row] for row in written] == [
        [cell.lstrip(" ") for cell in row] for row in rows
    ]


def saved_table(file, table):
    write = {
        ".csv": lambda: table.to_csv(file, index=False, lineterminator="\r\n"),
        ".tsv": lambda: table.to_csv(file, index=False, sep="\t"),
        ".jsonl": lambda: table.to_json(file, orient="records", lines=True),
        ".xlsx": lambda: table.to_excel(file, index=False),
        ".parquet": lambda: table.to_parquet(file),
    }
    write[file.suffix]()
    return file


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".xlsx", ".parquet"])
def test_a_text_is_kept_as_given(suffix, tmp_path):
    odd = ["Dear all,\n\nthanks, Ann\n", "def f():  \n\treturn  1", "Hello, world\nBye", "A  gap"]
    table = TABLE.assign(text=odd + TEXTS[4:])
    assert load(saved_table(tmp_path / f"a{suffix}", table)).texts == odd + TEXTS[4:]


def test_excels_carriage_return_is_a_line_break(tmp_path):
    table = TABLE.assign(text=["One_x000D_\ntwo", "One_x000D_two", *TEXTS[2:]])
    assert load(saved_table(tmp_path / "a.xlsx", table)).texts[:2] == ["One\ntwo"] * 2


@pytest.mark.parametrize(("suffix", "place"), [(".xlsx", "row 42"), (".csv", "line 42")])
@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        ("Total", 7, "a summary"),
        ("Yhteensä", 20, "a summary"),
        ("A cat", "#N/A", "a spreadsheet's error .*#N/A"),
        ("#REF!", 1, "a spreadsheet's error .*#REF!"),
    ],
)
def test_what_a_spreadsheet_adds_is_no_example(text, label, message, suffix, place, tmp_path):
    table = pd.DataFrame({"text": [*TEXTS, text], "label": [*[0, 1] * 20, label]})
    with pytest.raises(ValueError, match=f"{place}: .*{message}"):
        load(saved_table(tmp_path / f"a{suffix}", table))


@pytest.mark.parametrize("odd", ['"好看\n{}",a\n', "很好看的书{},a\n\n"])
def test_short_chinese_texts_are_no_tagged_words(odd, tmp_path):
    rows = [f"这本书不好{n},b\n" if n % 20 else odd.format(n) for n in range(200)]
    task = load(saved(tmp_path, "text,label\n" + "".join(rows)))
    assert (task.unit, len(task.texts)) == ("text", 200)


@pytest.mark.parametrize("options", [{}, {"text_column": "word", "label_column": "tag"}])
@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.tsv", "\t"), ("a.conll", "\t")])
def test_a_column_named_word_may_hold_phrases_and_spaces(name, mark, options, tmp_path):
    sentences = [["học sinh", " ", "đi học", f"lớp {n}"] for n in range(20)]
    text = "\n".join("{},N\n{},X\n{},V\n{},N\n".format(*words) for words in sentences)
    task = load(saved(tmp_path, f"word,tag\n{text}".replace(",", mark), name), **options)
    assert (task.unit, task.texts, task.classes) == ("word", sentences, ["N", "V", "X"])


@pytest.mark.parametrize("labels", [["pos", "neg"], ["0.25", "3.75", "1.50"]])
@pytest.mark.parametrize(("line", "last"), [("{0},{1}", 158), ("{1},{0}", 158), ("{0};{1}", 3)])
def test_two_stray_quotation_marks_name_their_line(line, last, labels, tmp_path):
    texts = [f"Review number {n}" for n in range(200)]
    texts[2], texts[last] = '"Great', 'It is 12"'
    rows = [("text", "label"), *zip(texts, labels * 100, strict=False)]
    with pytest.raises(ValueError, match=f"line 4: a quotation mark joins {last - 1} lines"):
        load(saved(tmp_path, "\n".join(line.format(*row) for row in rows)))


@pytest.mark.parametrize("texts", [['"Open', "plain", 'shut"'], ['"Never shut', "a", "b"]])
def test_a_lone_quotation_mark_swallows_no_row(texts, tmp_path):
    file = saved(
        tmp_path, "text\tlabel\tnote\n" + "".join(f"{text}\t1\n" for text in texts), "a.tsv"
    )
    assert tables.read_columns(file, ["text"])["text"].tolist() == texts


def with_labels(folder, labels, **options):
    table = pd.DataFrame({"text": tiny.sentences(len(labels)), "label": labels})
    return load(saved(folder, table.to_csv(sep=";", index=False)), **options)


def test_classes_and_numbers(tmp_path):
    assert with_labels(tmp_path, ["1", "2", "3", "1.0"] * 10).classes == ["1", "2", "3"]
    assert with_labels(tmp_path, ["1", "2"] * 20, target="numbers").labels.sum() == 60
    assert with_labels(tmp_path, ["1,5", "2,125"] * 20).labels[:2].tolist() == [1.5, 2.125]
    for ids in (["001", "01", "1"], [str(10**18 + n) for n in range(3)]):
        assert with_labels(tmp_path, ids * 15, target="classes").classes == ids


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "", "b"] * 10, "line 3: the label is empty, as in 9 more"),
        ([*np.arange(30) / 2, "n/a"], "line 32: the label 'n/a' is not a plain number"),
        ([*range(30), "1,200"], "line 32: the mark in 1,200"),
        ([*range(30), "1.200"], "line 32: the mark in 1.200"),
        ([f"{n}%" for n in range(40)], "not a plain number"),
        (["a"] * 40, "Every training label"),
        ([f"id{n}" for n in range(40)], "Check label_column"),
        (["a", "b"] * 2, "Give more"),
    ],
)
def test_bad_labels_name_the_cause(labels, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        with_labels(tmp_path, labels)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "Title\nreview,label\nx,y", "no header with text .*review,label"),
        ("a.csv", "text,label\nGood, really,yes", "line 2: over 2 cells"),
        ("a.csv", 'text,label\na,1\n"Open,1\n"b, c",0', "line 3: its quotation marks"),
        ("a.csv", "text,label,Label\na,1,2", "several columns named label"),
        ("a.csv", "text,label,split\na,1,train\nb,1,spare", "line 3: the split .*spare"),
        ("a.csv", "", "It is empty"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": "b",', "line 2: each example"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"body": "b"}', "line 2: the text is empty"),
        ("a.jsonl", '{"text": "a", "label": [1, 2]}', "line 1: a cell holds a list"),
        ("a.parquet", "text,label", "is whole"),
        ("a.txt", "A good film\tyes\nA bad one\tno", "no header"),
        ("a.txt", "A good film\tyes\n\nA bad one\tno", "no header"),
        ("a.csv.gz", "", "Unpack it"),
        ("a.conll", "a B-X\nb I-X\n\nc 0\nd O", "'0' does not"),
        ("a.conll", "The O\ncat O\nNew York B-LOC", "line 3: 3 cells where the other lines have 2"),
    ],
)
def test_bad_files_name_the_cause(name, text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(saved(tmp_path, text, name))


def test_a_drawn_split_is_stratified_seeded_and_blind_to_order(tmp_path):
    rows = [(f"text {n}", "rare" if n < 100 else "common") for n in range(1000)]
    rows += [("Text 5", "rare"), ("text 5", "rare"), ("alone", "single")]

    def splits(rows, **options):
        table = pd.DataFrame(rows, columns=["text", "label"])
        return table.assign(split=load(saved(tmp_path, table.to_csv()), **options).split)

    table = splits(rows)
    counts = table[:1000].value_counts(["label", "split"])
    assert [counts["rare", split] for split in ("train", "dev", "test")] == [70, 15, 15]
    assert [counts["common", split] for split in ("train", "dev", "test")] == [630, 135, 135]
    assert table["split"][[5, 1000, 1001]].nunique() == 1
    assert table["split"][1002] == "train"
    shuffled = splits(random.Random(0).sample(rows, len(rows)))
    assert set(map(tuple, shuffled.values)) == set(map(tuple, table.values))
    assert (splits(rows, seed=1)["split"] != table["split"]).mean() > 0.3


def test_a_much_repeated_text_stays_in_train(tmp_path):
    table = pd.DataFrame(
        {"text": ["The same"] * 300 + tiny.sentences(100), "label": ["a", "b"] * 200}
    )
    file = saved(tmp_path, table.to_csv())
    assert all(len(load(file, seed=seed).rows("test")) < 20 for seed in range(10))


@pytest.mark.parametrize("name", ["{}/data.csv", "{}Data.csv", "my{}set.csv", "{}ing.csv"])
def test_files_are_known_by_their_names_whatever_their_order(name, tmp_path):
    files = [tmp_path / name.format(split).replace("my", "my_") for split in ("test", "train")]
    for file, rows in zip(files, (TABLE[:8], TABLE[8:]), strict=True):
        file.parent.mkdir(exist_ok=True)
        rows.to_csv(file)
    assert len(load(*files).rows("test")) == 8


def test_a_split_column_that_contradicts_its_file_needs_the_users_word(tmp_path):
    rows = TABLE.assign(split=np.repeat(["train", "dev", "test"], [20, 10, 10]))
    files = [
        saved(tmp_path, rows[:30].to_csv(), "train.csv"),
        saved(tmp_path, rows[30:].to_csv(), "test.csv"),
    ]
    with pytest.raises(ValueError, match="line 22: the split must be train"):
        load(*files)
    assert load(*files, split_column="split").split.tolist() == rows["split"].tolist()


def test_a_large_table_takes_a_few_times_its_size(tmp_path):
    file = saved(tmp_path, "text,label\n" + f"{'some words ' * 20},1\n" * 10_000)
    tracemalloc.start()
    tables.read_columns(file, ["text", "label"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * file.stat().st_size


def test_the_users_splits_are_kept(tmp_path):
    given = np.repeat(["train", "dev", "test"], [20, 10, 10])
    files = {
        split: saved(tmp_path, TABLE[given == split].to_csv(), f"x_{split}.csv")
        for split in ("test", "dev", "train")
    }
    in_a_column = TABLE.assign(Split=np.repeat(["Train", "validation", "TEST"], [20, 10, 10]))
    expected = sorted(zip([[text] for text in TEXTS], LABELS, given, strict=True))
    for data in ([tmp_path], files.values(), [saved(tmp_path, in_a_column.to_csv())]):
        assert sorted(examples(load(*data))) == expected
    two = load(files["train"], files["dev"])
    assert [two.sentences[row][0] for row in two.rows("test")] == TEXTS[20:30]
    assert len(two.rows("dev")) in (2, 3, 4)
    saved(tmp_path, TABLE[30:].assign(label=-1).to_csv(), "x_test.csv")
    with pytest.raises(ValueError, match="labels are hidden"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("start", "line", "gap"),
    [
        ("", "{word}\t{tag}\n", "\t\n"),
        ("-DOCSTART- -X- -X- O\n\n", "{word} NN I-NP {tag}\n", "\n\n"),
        ("", "7 {number} {word} {tag}\n", "\n"),
        ("", "{number}\t{word}\t_\t{tag}\t_\t_\t0\troot\t_\tSpaceAfter=No\n", "\n"),
        ("text\tlabel\n", "{word}\t{tag}\n", "\n"),
        ("label,text\n", "{tag},{word}\n", ",\n"),
        ("Token\tLabel\n", "{word}\t{tag}\r\n", "\r\n"),
        ("# sent_id = 1\n", "{number}\t{word}\t{tag}\n", "\n# A comment\n"),
    ],
)
def test_conll(start, line, gap, tmp_path):
    sentences = [["#", "#tag", f"word{n}", "_"] for n in range(20)]
    tags = ["O", "B-X", "I-X", "O"]
    text = gap.join(
        "".join(line.format(number=n + 1, word=words[n], tag=tags[n]) for n in range(4))
        for words in sentences
    )
    task = load(saved(tmp_path, start + text, "a.conll"))
    assert (task.sentences, task.labels.tolist()) == (sentences, tags * 20)


@pytest.mark.parametrize("line", ["{1}\t{2}", "{1} {2}", "{0}\t{1}\t{2}", "{0} {1} {2}"])
def test_a_conll_word_may_be_a_space(line, tmp_path):
    sentences = [[f"w{n}", " ", "\u00a0", "\u3000"] for n in range(20)]
    text = "\n\n".join(
        "\n".join(map(line.format, range(1, 5), words, "NXXY")) for words in sentences
    )
    assert load(saved(tmp_path, text, "a.conll")).texts == sentences


@pytest.mark.parametrize(
    ("name", "line", "column", "place"),
    [
        ("a.conll", "{1}\t{2}", None, "line 2"),
        ("a.conllu", "{0}\t{1}\t_\tX\t{2}\t_\t0\troot\t_\t_", "xpos", "sentence 1"),
    ],
)
def test_tags_may_be_numbers(name, line, column, place, tmp_path):
    def with_tags(tags, **options):
        lines = (
            "\n".join(map(line.format, (1, 2, 3), ["a", "b", f"w{n}"], own))
            for n, own in enumerate(tags)
        )
        return load(saved(tmp_path, "\n\n".join(lines), name), label_column=column, **options)

    task = with_tags([(n / 4, -1.5, "_") for n in range(40)])
    np.testing.assert_array_equal(
        task.labels, [[n / 4, -1.5, np.nan][k] for n in range(40) for k in range(3)]
    )
    assert [len(task.rows(split)) for split in ("train", "dev", "test")] == [56, 12, 12]
    numbered = [(n % 25, 1, n // 25) for n in range(200)]
    with pytest.raises(ValueError, match="Set target"):
        with_tags(numbered)
    assert len(with_tags(numbered, target="classes").classes) == 25
    assert with_tags(numbered, target="numbers").labels.tolist() == np.ravel(numbered).tolist()
    with pytest.raises(ValueError, match=f"{place}: the label 'n/a'"):
        with_tags([(n / 4, "n/a", 1) for n in range(40)])


def test_real_conll_and_conllu(real_data):
    wnut = load(real_data / "edge/ner_wnut17")
    assert pd.Series(wnut.split).value_counts().to_dict() == {
        "train": 3394,
        "test": 1287,
        "dev": 1009,
    }
    french = load(real_data / "ud/UD_French-ParTUT", label_column="UPOS")
    words = pd.Series(french.split[french.sentence]).value_counts()
    assert words.to_dict() == {"train": 24107, "dev": 1870, "test": 2603}


def test_whole_numbers_that_may_be_ids_or_quantities_need_target(tmp_path):
    ids = np.arange(462) % 77
    with pytest.raises(ValueError, match=r"77 different whole numbers.*Set target"):
        with_labels(tmp_path, ids)
    assert len(with_labels(tmp_path, ids, target="classes").classes) == 77
    assert with_labels(tmp_path, ids, target="numbers").labels.tolist() == ids.tolist()
    assert with_labels(tmp_path, range(1001)).is_numeric  # Too many to be classes.
    states = ppce.States.of({0: np.random.default_rng(0).normal(size=(462, 2))})
    with pytest.raises(ValueError, match=r"77 different whole numbers.*Set target"):
        ppce.probe(states, ids)


def test_a_test_set_may_have_one_class():
    task = ppce.read_labelled(TABLE.assign(label="good"), as_test=True)
    assert task.rows("test").tolist() == list(range(40))


def test_a_dataframe_reads_as_its_file_does(tmp_path):
    table = TABLE.assign(
        author=np.arange(40) // 2, other=TEXTS[1:] + TEXTS[:1], vector=[[1, 2]] * 40
    )
    file = saved(tmp_path, table.to_csv())
    for options in [{}, {"group_column": "Author"}, {"pair_column": "other"}]:
        own = ppce.read_labelled(table.set_index(table["author"]), **options)
        assert examples(own) == examples(load(file, **options))
    with pytest.raises(ValueError, match="DataFrame, row 3: the label is empty"):
        ppce.read_labelled(TABLE.assign(label=["a", "b", None, *LABELS[3:]]))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 2)), min_size=1))
def test_no_row_is_scored_whose_text_or_group_is_in_an_earlier_split(rows):
    order = np.array(["train", "dev", "test"])
    texts = [[f"Text  {text}" if split else f"text {text}"] for text, _, split in rows]
    _, groups, splits = np.array(rows).T
    labels = np.array(["a"] * len(rows), object)
    data = LabelledData("toy", "text", texts, labels, order[splits], groups=groups)
    for number, name in enumerate(order):
        earlier = [row for row in rows if row[2] < number]
        expected = [
            place
            for place, (text, group, split) in enumerate(rows)
            if split == number and all(text != t and group != g for t, g, _ in earlier)
        ]
        assert data.rows(name).tolist() == expected
        assert data.left_out(name) == (splits == number).sum() - len(expected)


def test_a_repeated_sentence_is_counted_and_a_repeated_word_is_scored(tmp_path):
    def conll(numbers):
        return "\n".join(f"the\tD\ncat{n}\tN\n" for n in numbers)

    files = {"train": range(9), "dev": [10, 11, 12], "test": [0, 10, 20, 21]}
    task = load(*(saved(tmp_path, conll(own), f"{name}.conll") for name, own in files.items()))
    assert task.sentence[task.rows("test")].tolist() == [14, 14, 15, 15]
    assert task.left_out_note.startswith("2 test sentences")
    saved(tmp_path, conll(range(5)), "test.conll")
    with pytest.raises(ValueError, match="5 test sentences are not scored"):
        load(tmp_path)

import pandas as pd
import pytest

from ppce.data.formats.senteval import read_task

TEXTS = ['He said " go " .', '" Stop , " she says', "It rained , then", "Cats purr ."]
ROWS = [
    (split, label, "went", text)
    for split in ("tr", "va", "te")
    for label, text in zip(["PAST", "PRES"] * 2, TEXTS, strict=True)
]


def written(folder, rows):
    (folder / "task.txt").write_text("\n".join("\t".join(row) for row in rows))
    return folder / "task.txt"


def read_senteval(file):
    task = read_task(file)
    return list(zip(task.split, task.labels, task.sentences, strict=True))


def test_files_as_people_save_them_read_alike(tmp_path):
    expected = read_senteval(written(tmp_path, ROWS))
    assert expected[8:] == [("test", row[1], row[3].split()) for row in ROWS[8:]]
    pd.DataFrame(ROWS).to_csv(tmp_path / "quoted.tsv", sep="\t", header=False, index=False)
    assert read_senteval(tmp_path / "quoted.tsv") == expected
    retyped = [*ROWS[:8], ("", "", ""), *(("TEST", b.lower(), d, "") for _, b, _, d in ROWS[8:])]
    assert read_senteval(written(tmp_path, retyped)) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "It is empty"),
        (ROWS[:4] + ROWS[8:], "no line for dev"),
        ([*ROWS, ("te", "", "went", "A b .")], "line 13"),
        ([(a, f"{d} {a}", b) for a, b, _, d in ROWS], "a class that train lacks"),
        ([(*row, "wiki") for row in ROWS], "keeps repeating 'wiki'"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(rows, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_senteval(written(tmp_path, rows))

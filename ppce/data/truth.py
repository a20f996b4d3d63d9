"""True and false statements, by Marks and Tegmark (2023), "The Geometry of Truth"."""

import numpy as np

from ppce.data.catalogue import fetch_data_set
from ppce.data.formats.tables import read_columns
from ppce.data.formats.text import clean
from ppce.data.labelled import LabelledData
from ppce.support.errors import unknown

PREFIX = "truth:"
# What a statement is about. Those about one city, word or pair of numbers belong in one split.
_SUBJECTS = {
    "cities": r"^The city of (.+?) is ",
    "neg_cities": r"^The city of (.+?) is ",
    "sp_en_trans": r"^The Spanish word '(.+?)' ",
    "neg_sp_en_trans": r"^The Spanish word '(.+?)' ",
    "larger_than": r"^(.+) is larger than (.+)\.",
}
NAMES = tuple(PREFIX + name for name in _SUBJECTS)


def statements(name: str) -> LabelledData:
    """With no splits yet."""
    if name not in NAMES:
        raise unknown("data set", name, NAMES)
    table = read_columns(fetch_data_set(name)[0], ["statement", "label"]).iloc[:, :2].map(clean)
    parts = table["statement"].str.extract(_SUBJECTS[name.removeprefix(PREFIX)]).astype(str)
    return LabelledData(
        name,
        "text",
        [[text] for text in table["statement"]],
        table["label"].to_numpy(object),
        np.full(len(table), "", object),
        ("The label 1 marks a true statement. Those about one subject are a group.",),
        groups=np.array([" and ".join(sorted(map(str.lower, p))) for p in parts.values], object),
    )

"""True and false statements, by Marks and Tegmark (2023), "The Geometry of Truth"."""

import pandas as pd

from ppce.data.formats.columns import read_columns
from ppce.data.sources import fetch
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


def files_of(name: str) -> list[str]:
    return [f"sentences/truth/{name.removeprefix(PREFIX)}.csv"]


def read_statements(name: str) -> pd.DataFrame:
    """Each `statement`, its `label`, which is "1" if it is true and else "0", and its `subject`."""
    if name not in NAMES:
        raise unknown("data set", name, NAMES)
    table = read_columns(fetch(files_of(name)[0]), ["statement", "label"])
    parts = table["statement"].str.extract(_SUBJECTS[name.removeprefix(PREFIX)]).astype(str)
    return table.assign(subject=[" and ".join(sorted(map(str.lower, p))) for p in parts.values])

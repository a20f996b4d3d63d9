"""Which runs' numbers may be averaged. Such a group of runs is a setup."""

import json
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ppce.notebook import folders
from ppce.notebook.terms import joined

_MOST_WORDS_SHOWN = 3


def setups_of(records: Mapping[str, dict[str, Any]]) -> pd.DataFrame:
    """For each run, by name, its `setup`, and its `setting`: what parts it from like notebooks'.

    A setup's name has its notebook and preset, the parameters in which such runs differ, and the
    version of whatever else still differs.
    """
    by_age = sorted(records, key=lambda name: records[name]["finished"])
    runs = [records[name] for name in by_age]
    kinds = pd.DataFrame(map(_kind, by_age, runs), by_age)
    parameters = pd.DataFrame(map(_parameters, runs), by_age)
    traits = kinds.join(varied(parameters, labels(kinds)).add_prefix("given "))
    conditions = pd.DataFrame(map(_conditions, by_age, runs), by_age)
    for name in conditions.columns[conditions.nunique() > 1]:
        alike = conditions[name].groupby(labels(traits))
        # A run to which it does not apply, such as one of another model, joins the oldest.
        number = alike.transform(lambda values: values.factorize()[0].clip(0) + 1)
        versions = "version " + number.astype("str") + f" of {name}"
        traits[f"version of {name}"] = versions.where(alike.transform("nunique") > 1, "")
    # Renamed copies of one of ppce's numbered notebooks are shown together.
    families = [run["chapter" if run["chapter"][0].isdigit() else "notebook"] for run in runs]
    settings = labels(varied(traits, pd.Series(families, by_age)))
    table = pd.DataFrame({"setup": labels(traits), "setting": settings})
    return table.sort_index().sort_values(
        "setup", key=lambda names: names.map(_in_order), kind="stable"
    )


def varied(texts: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Blank wherever the runs of a group agree."""
    return texts.where(texts.groupby(groups).transform("nunique") > 1).fillna("")


def labels(texts: pd.DataFrame) -> pd.Series:
    return pd.Series([joined(*row) for row in texts.to_numpy()], texts.index)


def _kind(name: str, record: dict[str, Any]) -> dict[str, str]:
    return {
        "notebook": record["notebook"],
        "preset": record["parameters"].get("preset") or "",
        # There, any cell may have changed what the notebook's own cells made.
        "made in": "in JupyterLab" if name.startswith(f"{folders.INTERACTIVE}/") else "",
    }


def _parameters(record: dict[str, Any]) -> dict[str, str]:
    """Those that change a score, as they are shown."""
    return {
        name: "" if _may_be_a_text(value) else as_typed(name, value)
        for name, value in record["parameters"].items()
        if name not in record["axes"]
    }


def _conditions(name: str, record: dict[str, Any]) -> dict[str, str]:
    """What two runs must agree on, wherever both have it."""
    conditions = {key: record["parameters"][key] for key in _parameters(record)}
    conditions |= {f"the {key}": value for key, value in record.get("conditions", {}).items()}
    # The label of an own method says nothing of its code.
    if "notebook_sha256" in record or record.get("own_code"):
        conditions["the notebook"] = record.get("notebook_sha256", name)
    vocabulary = record.get("vocabulary", {})
    by_task = {"all tasks": vocabulary} if "sha256" in vocabulary else vocabulary
    conditions |= {
        "the data": record.get("data"),
        "the corpus": record.get("source", {}).get("corpus_sha256"),
        "the treebank": record.get("treebank"),
        **{f"the words of {task}": words["sha256"] for task, words in by_task.items()},
        **{f"the data of {task}": data for task, data in record.get("benchmarks", {}).items()},
        **{f"the data of {task}": data for task, data in record.get("tasks", {}).items()},
        **{
            f"the weights of {model}": source.get("weights", source.get("identity"))
            for model, source in record["sources"].items()
        },
    }
    return {key: json.dumps(value, sort_keys=True) for key, value in conditions.items()}


def _may_be_a_text(value: Any) -> bool:
    """A sentence of the user's stays out of the report. A template is a setting, and is shown."""
    texts = [str(one) for one in (value if isinstance(value, list) else [value])]
    return any(len(text.split()) > _MOST_WORDS_SHOWN and "{text}" not in text for text in texts)


def as_typed(parameter: str, value: Any) -> str:
    """Such as "layers=0,6". A template is quoted, to show where it ends."""
    if value in (None, []):
        return f"no {parameter}"
    items = ",".join(map(str, value if isinstance(value, list) else [value]))
    return f"{parameter} “{items}”" if "{text}" in items else f"{parameter}={items}"


def _in_order(setup: str) -> tuple[Any, ...]:
    """So that rank=8 comes before rank=16."""
    pieces = re.split(r"(-?\d+\.?\d*(?:e-\d+)?)", setup)
    return tuple(float(piece) if place % 2 else piece for place, piece in enumerate(pieces))

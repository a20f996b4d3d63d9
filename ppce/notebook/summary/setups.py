"""Which runs' numbers may be averaged. Such a group of runs is a setup."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ppce.notebook import folders

Conditions = dict[str, Any]

_KIND = ("notebook", "preset", "made in")
_MOST_WORDS_SHOWN = 3


def setups_of(records: Mapping[str, dict[str, Any]]) -> pd.DataFrame:
    """For each run, by name, its `setup`, and its `setting`: what parts it from like notebooks'."""
    setups: list[Conditions] = []  # The oldest first.
    runs = []
    for name in sorted(records, key=lambda name: records[name]["finished"]):
        own = _conditions(name, records[name])
        if (setup := next((one for one in setups if not _differing(own, [one])), own)) is own:
            setups.append(own)
        setup.update(own)
        runs.append({"run": name, "number": setups.index(setup), "family": own["family"]})
    table = pd.DataFrame(runs).set_index("run").sort_index()
    traits = table["number"].map(dict(enumerate(_traits(one, setups) for one in setups)))
    shared = traits.groupby(table["family"]).agg(lambda all_: set.intersection(*map(set, all_)))
    table["setup"] = traits.str.join(", ")
    table["setting"] = [
        ", ".join(trait for trait in own_traits if trait not in shared[family])
        for own_traits, family in zip(traits, table["family"], strict=True)
    ]
    return table.loc[
        sorted(table.index, key=table["setup"].map(_in_order).get), ["setup", "setting"]
    ]


def _differing(own: Conditions, others: list[Conditions]) -> list[str]:
    """The conditions for which one of the `others` has another value."""
    return [key for key in own if any(other.get(key, own[key]) != own[key] for other in others)]


def _conditions(name: str, record: dict[str, Any]) -> Conditions:
    """What two runs must agree on, wherever both have it. Only a parameter's name has no space."""
    parameters = record["parameters"]
    conditions = {key: value for key, value in parameters.items() if key not in record["axes"]}
    conditions |= {
        "notebook": record["notebook"],
        "preset": parameters.get("preset"),
        # Renamed copies of one of ppce's numbered notebooks are shown together.
        "family": record["chapter" if record["chapter"][0].isdigit() else "notebook"],
        # There, any cell may have changed what the notebook's own cells made.
        "made in": "in JupyterLab" if name.startswith(f"{folders.INTERACTIVE}/") else "",
        **{f"the {key}": value for key, value in record.get("conditions", {}).items()},
    }
    # The label of an own method says nothing of its code.
    if "notebook_sha256" in record or record.get("own_code"):
        conditions["the notebook"] = record.get("notebook_sha256", name)
    vocabulary = record.get("vocabulary", {})
    by_task = {"all tasks": vocabulary} if "sha256" in vocabulary else vocabulary
    return conditions | {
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


def _traits(own: Conditions, everyones: list[Conditions]) -> list[str]:
    """The notebook and preset, and whatever tells this setup from others with the same."""
    alike = [other for other in everyones if all(other[key] == own[key] for key in _KIND)]
    shown = [
        key for key in _differing(own, alike) if " " not in key and not _may_be_a_text(own[key])
    ]
    parts = [own[key] for key in _KIND] + [as_typed(key, own[key]) for key in shown]
    twins = [other for other in alike if all(other.get(key) == own[key] for key in shown)]
    if causes := _differing(own, twins):
        parts.append(f"version {twins.index(own) + 1} of {causes[0]}")
    return [str(part) for part in parts if part]


def _may_be_a_text(value: Any) -> bool:
    """A sentence of the user's stays out of the report. A template is a setting, and is shown."""
    texts = [str(one) for one in (value if isinstance(value, list) else [value])]
    return any(len(text.split()) > _MOST_WORDS_SHOWN and "{text}" not in text for text in texts)


def as_typed(parameter: str, value: Any) -> str:
    """Such as "layers=0,6"."""
    items = ",".join(map(str, value if isinstance(value, list) else [value]))
    return f"no {parameter}" if value in (None, []) else f"{parameter}={items}"


def _in_order(setup: str) -> list[Any]:
    """So that rank=8 comes before rank=16."""
    pieces = re.split(r"(-?\d+\.?\d*(?:e-\d+)?)", setup)
    return [float(piece) if place % 2 else piece for place, piece in enumerate(pieces)]

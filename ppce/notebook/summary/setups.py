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
    groups: list[tuple[Conditions, list[str]]] = []
    for name, record in records.items():
        conditions = _conditions(name, record)
        for shared, members in groups:
            if all(shared.get(key, value) == value for key, value in conditions.items()):
                shared.update(conditions)
                members.append(name)
                break
        else:
            groups.append((conditions, [name]))
    groups.sort(key=lambda group: min(records[name]["finished"] for name in group[1]))
    traits = [_traits(own, [other for other, _ in groups]) for own, _ in groups]
    rows = []
    for own, (conditions, members) in sorted(zip(traits, groups, strict=True), key=_in_order):
        alike = [
            t
            for t, (c, _) in zip(traits, groups, strict=True)
            if c["family"] == conditions["family"]
        ]
        setting = [trait for trait in own if not all(trait in other for other in alike)]
        rows += [(name, ", ".join(own), ", ".join(setting)) for name in members]
    return pd.DataFrame(rows, columns=["run", "setup", "setting"]).set_index("run")


def _conditions(name: str, record: dict[str, Any]) -> Conditions:
    """What two runs must agree on, wherever both have it. Only a parameter's name has no space."""
    parameters = record["parameters"]
    conditions = {key: value for key, value in parameters.items() if key not in record["axes"]}
    conditions |= {"notebook": record["notebook"], "preset": parameters.get("preset")}
    # Renamed copies of one of ppce's numbered notebooks are shown together.
    conditions["family"] = record["chapter" if record["chapter"][0].isdigit() else "notebook"]
    # There, any cell may have changed what the notebook's own cells made.
    conditions["made in"] = "in JupyterLab" * name.startswith(f"{folders.INTERACTIVE}/")
    conditions |= {f"the {key}": value for key, value in record.get("conditions", {}).items()}
    # The label of an own method says nothing of its code.
    if "notebook_sha256" in record or record.get("own_code"):
        conditions["the notebook"] = record.get("notebook_sha256", name)
    conditions["the data"] = record.get("data")
    conditions["the corpus"] = record.get("source", {}).get("corpus_sha256")
    conditions["the treebank"] = record.get("treebank")
    vocabulary = record.get("vocabulary", {})
    by_task = {"all tasks": vocabulary} if "sha256" in vocabulary else vocabulary
    conditions |= {f"the words of {task}": words["sha256"] for task, words in by_task.items()}
    for kind in ("benchmarks", "tasks"):
        conditions |= {f"the data of {task}": data for task, data in record.get(kind, {}).items()}
    for model, source in record["sources"].items():
        conditions[f"the weights of {model}"] = source.get("weights", source.get("identity"))
    return conditions


def _traits(own: Conditions, everyones: list[Conditions]) -> list[str]:
    """The notebook and preset, and whatever tells this setup from others with the same."""
    alike = [other for other in everyones if all(other[key] == own[key] for key in _KIND)]
    differing = [key for key in own if any(o.get(key, own[key]) != own[key] for o in alike)]
    shown = [key for key in differing if " " not in key and not _may_be_a_text(own[key])]
    parts = [own[key] for key in _KIND] + [as_typed(key, own[key]) for key in shown]
    twins = [other for other in alike if all(other.get(key) == own[key] for key in shown)]
    if causes := [key for key in own if any(o.get(key, own[key]) != own[key] for o in twins)]:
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


def _in_order(setup: tuple[list[str], Any]) -> list[Any]:
    """So that rank=8 comes before rank=16."""
    pieces = re.split(r"(-?\d+\.?\d*(?:e-\d+)?)", ", ".join(setup[0]))
    return [float(piece) if place % 2 else piece for place, piece in enumerate(pieces)]

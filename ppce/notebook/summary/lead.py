"""What some runs found, most important first. A page, the report and the terminal all show it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from ppce.notebook.summary.choices import Choice
from ppce.notebook.terms import listed, tasks_in_words

if TYPE_CHECKING:
    from ppce.notebook.summary.collection import Collection

_MOST_MODELS_NAMED = 6
_MOST_REASONS = 2
# Runs that differ in one of these answer different questions, so neither can be the better.
_OF_THE_QUESTION = ("preset", "data", "label_column", "target", "treebank", "tags", "language")


class Point(NamedTuple):
    """`choices` has, best first, one for each setting of a sweep; or none, for a stated finding."""

    notebook: str
    topic: str
    text: str
    partial: list[str]
    choices: list[Choice]


@dataclass(frozen=True)
class Lead:
    """Which models were `studied`, the `points` that were found, and their `caveat`."""

    studied: str
    points: list[Point]

    @property
    def paragraphs(self) -> list[tuple[str, str]]:
        """Topics and texts, the caveat last. Points that follow on one topic share a paragraph."""
        by_topic = groupby(self.points, key=lambda point: point.topic)
        found = [(topic, " ".join(point.text for point in own)) for topic, own in by_topic]
        return found + [("Caveat", self.caveat)] * bool(self.caveat)

    @property
    def caveat(self) -> str:
        reasons = list(dict.fromkeys(why for point in self.points for why in point.partial))
        shown = reasons[:_MOST_REASONS] + ["and more"] * (len(reasons) > _MOST_REASONS)
        on_test = [not point.choices[0].on_dev for point in self.points if point.choices]
        which = "The layers and methods were" if all(on_test) else "Some layers and methods were"
        sentences = [
            f"The data is partial: {'; '.join(shown)}." * bool(reasons),
            f"{which} chosen on the items that score them, which flatters them a little."
            * any(on_test),
        ]
        return " ".join(filter(None, sentences))


def lead_of(found: "Collection", most: int | None) -> Lead:
    """The user's own notebooks come first, and then those with the most models and settings."""
    main: list[Point] = []
    others: list[Point] = []
    for notebook, own in sorted(found.by_notebook().items(), key=_importance):
        points = list(_points(notebook, own))
        # Each choice or, if there is none, each run's first finding.
        has_choices = any(point.choices for _, point in points)
        for is_first, point in points:
            is_main = bool(point.choices) if has_choices else is_first
            (main if is_main or len(found.setups) == 1 else others).append(point)
    names, runs = sorted(filter(None, found.names.values())), len(found.runs)
    more = len(names) - _MOST_MODELS_NAMED
    models = listed(names if more < 2 else [*names[:_MOST_MODELS_NAMED], f"{more} other models"])
    studied = f"We studied {models}" + (f", in {runs:,} runs." if runs > 1 else ".")
    return Lead(studied * bool(names), [*main, *others][:most])


def _importance(item: tuple[str, "Collection"]) -> tuple[Any, ...]:
    notebook, own = item
    is_numbered = bool(re.match(r"\d\d_", notebook))
    # Not the number of runs, which depends on how a grid's tasks and layers were cut up.
    varied = {
        (one, str(run.record["parameters"].get("model"))) for one in own.setups for run in one.runs
    }
    return is_numbered, -len(varied), not any(setup.choices for setup in own.setups), notebook


def _points(notebook: str, own: "Collection") -> Iterator[tuple[bool, Point]]:
    """In the notebook's order, each with whether it opens a run's findings.

    A choice takes the place of the finding that says the same. Any other comes first.
    """
    rivals = defaultdict(list)
    for setup in own.setups:
        given = setup.runs[0].record["parameters"]
        asked = str([given.get(name) for name in _OF_THE_QUESTION])
        for choice in setup.choices:
            rivals[choice.model, asked, choice.metric, *choice.tasks].append(choice)
    waiting = [_of_choices(notebook, own, choices) for choices in rivals.values()]
    waiting.sort(key=lambda point: (point.topic, own.names[point.choices[0].model]))
    stated: list[tuple[bool, Point]] = []
    for setup in own.setups:
        for run in setup.runs:
            for place, finding in enumerate(run.record.get("findings", [])):
                same = [point for point in waiting if _says_the_same(finding, point.choices[0])]
                if same and len(own.runs) == 1:
                    waiting.remove(same[0])
                    stated.append((not place, same[0]))
                elif not any(_says_the_same(finding, choice) for choice in setup.choices):
                    topic = ", ".join(filter(None, [finding["topic"], own.setting_of(setup)]))
                    point = Point(notebook, topic, finding["text"], run.partial, [])
                    stated.append((not place, point))
    yield from ((True, point) for point in waiting)
    yield from stated


def _says_the_same(finding: dict[str, Any], choice: Choice) -> bool:
    facts = [finding.get(name) for name in ("model", "layer", "method")]
    is_the_score = abs((finding.get("value") or 0) - choice.score[0]) < 1e-6
    return facts == [choice.model, choice.layer, choice.method] and is_the_score


def _of_choices(notebook: str, own: "Collection", choices: list[Choice]) -> Point:
    best, *others = choices = sorted(choices, key=lambda choice: -choice.merit)
    name, setting = own.names[best.model] or notebook, own.setting_of(best.setup)
    text = best.in_words(f"{name} with {setting}" if setting else name)
    if others:
        second = others[0]
        are_apart = best.score[1] > second.score[2] or best.score[2] < second.score[1]
        is_noise = best.is_clear is not None and not are_apart
        place = "ties for first place" if best.merit == second.merit else "is best"
        text = (
            f"Of {len(choices)} settings of {name}, {setting} {place}"
            f"{' on dev' * best.on_dev}. {text} The next setting, "
            f"{own.setting_of(second.setup)}, has {second.score[0]:.3f}"
            f"{', which is within noise of that' * is_noise}."
        )
    return Point(notebook, f"On {tasks_in_words(best.tasks)}", text, best.setup.partial, choices)

"""The judging of claims, which notebook 90 imported in release 0.1 and now holds itself."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from ppce.notebook.summary import profiles
from ppce.notebook.summary.setups import Setup, short_names


class Profile(profiles.Profile):
    def thirds(self, series: pd.Series, *thirds: str) -> pd.Series:
        """Its "lower", "middle" or "higher" layers: 0 to 4, 5 to 8 and 9 to 12 of a base model."""
        place = 3 * series.index.to_numpy(float) / self.setup.depth(self.model)
        masks = {"lower": place <= 1, "middle": (place > 1) & (place <= 2), "higher": place > 2}
        return series[sum(masks[third] for third in thirds) > 0]


class Claim(NamedTuple):
    """It holds for a model if `measure` gives a number between `above` and `below`."""

    chapter: str
    text: str
    test: str
    measure: Callable[[Profile], float]
    above: float = float("-inf")
    below: float = float("inf")


def judge(claims: Iterable[Claim], setups: list[Setup]) -> pd.DataFrame:
    """A row for each claim and each setup that can test it."""
    rows = []
    for claim in claims:
        bound = f"> {claim.above:g}" if claim.above > float("-inf") else f"< {claim.below:g}"
        start = {"claim": claim.text, "test": f"{claim.test} {bound}"}
        tested = [
            start | found
            for setup in setups
            if setup.chapter == claim.chapter and (found := _judge_one(claim, setup))
        ]
        rows += tested or [start | {"verdict": "not tested"}]
    return pd.DataFrame(rows, columns=["claim", "verdict", "test", "measured", "setup"]).fillna("")


def _judge_one(claim: Claim, setup: Setup) -> dict[str, str]:
    measures = {model: claim.measure(Profile(setup, model)) for model in setup.models}
    values = {model: value for model, value in measures.items() if pd.notna(value)}
    if not values:
        return {}
    held = {model: claim.above < value < claim.below for model, value in values.items()}
    verdict = "holds" if all(held.values()) else "mixed" if any(held.values()) else "does not hold"
    names = short_names(setup.models)
    return {
        "verdict": verdict,
        "measured": "; ".join(
            f"{names[model]} {value:z,.3f}{'' if held[model] else ' (no)'}"
            for model, value in values.items()
        ),
        "setup": setup.label + (" (partial)" if setup.partial else ""),
    }

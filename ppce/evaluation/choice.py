"""The choice of a layer and method. It is made once, here, and pages only show it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ppce.evaluation.estimate import Estimate
from ppce.evaluation.results import SEEDS
from ppce.support.cards import layers_text
from ppce.support.errors import InputError

_LEVEL = 0.05
# A method that changes no prediction must not win, or lose, by rounding.
_ROUNDING = 1e-6


class Choice(NamedTuple):
    """What `choose` returns. A setting is one of the keys that it was given.

    Attributes:
        best: The setting with the best score on dev.
        tied: Those that can't be told from the best, in order of score and with the best first.
        leads: The best setting's lead over each of `tied`, as `gain` gives it.
        tried: How many settings had a score.
        usual: The setting that one would take without a search.
        score: The best setting's `value`, `ci_low` and `ci_high`, on test.
        usual_score: The same for the usual setting.
        gain: How much better the best is than the usual: `value`, `ci_low`, `ci_high` and `p`.
        on_dev: False if the same items made the choice and scored it. The interval and `p` of
            `gain` then allow for that, but `score` is a little too high.
        beaten: The settings that are clearly worse than the best.
        is_nested: Whether `score` and `gain` are not those of `best` but of the whole search, which
            was made again without each fold and may have chosen otherwise there.
    """

    best: Any
    tied: list[Any]
    leads: list[dict[str, float]]
    tried: int
    usual: Any
    score: dict[str, float]
    usual_score: dict[str, float]
    gain: dict[str, float]
    on_dev: bool
    beaten: list[Any]
    is_nested: bool = False

    @property
    def is_better(self) -> bool:
        """Whether the best setting beats the usual one by more than noise."""
        return is_clear(self.gain)

    @property
    def is_compared(self) -> bool:
        """False with too few groups or no resamples. `tied` then has all settings, untested."""
        return not np.isnan(self.leads[0]["p"])

    @property
    def layers_differ(self) -> bool:
        """Whether some layer has no setting that ties with the best. Settings need a `layer`."""
        return bool(_layers_of(self.beaten) - _layers_of(self.tied))

    def tested(self, best: Estimate, usual: Estimate) -> "Choice":
        """With the scores of the choice and of the usual setting on items that made no choice."""
        gain = best.gain_over(usual)
        return self._replace(score=best.row(), usual_score=usual.row(), gain=gain, on_dev=True)

    def verdict(self, usual: str = "the usual setting") -> str:
        """A sentence on the gain and one on the ties. `usual` is the usual setting in words."""
        gain = f"That is {usual}." if self.best == self.usual else verdict(self.gain, usual)
        if self.is_nested:
            gain = f"The whole search is scored, by an outer loop. {verdict(self.gain, usual)}"
        where, others = " on dev" if self.on_dev else "", len(self.tied) - 1
        if self.tried == 1:
            return gain
        if not self.is_compared:
            return f"{gain} There are too few groups or resamples to compare the settings."
        layers = sorted(_layers_of(self.tied))
        if not self.beaten:
            ties = f"The {self.tried} settings can't be told apart{where}."
        elif not others:
            ties = f"It is clearly the best of the {self.tried} settings{where}."
        else:
            at = f" (layer {layers_text(layers)})" if self.layers_differ else ""
            ties = f"Of the other settings, {others} of {self.tried - 1} tie with it{where}{at}."
        if len(layers) > 1 and not self.layers_differ:
            ties += " The layers don't differ here by more than noise."
        return f"{gain} {ties}"

    def rows(
        self, metric: str, *, usual: str, columns: Sequence[str] = ("layer", "method")
    ) -> Iterator[dict[str, Any]]:
        """For the results table, from which the report shows the choice.

        `columns` names the parts of a setting, and `usual` is the usual setting's `variant`, such
        as "raw-last-layer".
        """

        def row(setting: Any, variant: str) -> dict[str, Any]:
            place = dict(zip(columns, setting, strict=True))
            return place | {"variant": variant, "metric": metric, "split": "test"}

        yield row(self.best, "chosen") | self.score
        yield row(self.usual, usual) | self.usual_score
        yield from (row(self.best, f"over-{usual}") | one for one in gain_rows(self.gain))
        # Settings that differ only in their own variant share a row, which is the better one's.
        listed = [row(self.best, "tied")]
        for setting, lead in zip(self.tied, self.leads, strict=True):
            if row(setting, "tied") in listed or not self.is_compared:
                continue
            listed.append(row(setting, "tied"))
            yield row(setting, "tied") | {
                "metric": "gain",
                "split": "",
                "value": -lead["value"],
                "ci_low": -lead["ci_high"],
                "ci_high": -lead["ci_low"],
            }


def _layers_of(settings: list[Any]) -> set[int]:
    return {setting.layer for setting in settings if hasattr(setting, "layer")}


def is_chosen(table: pd.DataFrame) -> pd.Series:
    """Which rows of a results table hold the score of a setting that a search chose.

    `Choice.rows` calls that row "chosen". `ppce.probe` leaves it with no variant, as its one main
    score beside that of the raw last layer.
    """
    is_main = table["variant"] == ""
    is_usual = table["variant"].isin(["raw-last-layer", "raw-deepest-layer"])
    search = [
        table[name] for name in ["model", "task", "split", "metric", *SEEDS, "run"] if name in table
    ]
    surplus = (is_main.astype(int) - is_usual).groupby(search, dropna=False).transform("sum")
    return (is_main & (surplus == 0)) | (table["variant"] == "chosen")


def is_clear(gain: Mapping[str, float]) -> bool:
    """Whether what `Estimate.gain_over` returns is a gain, and more than noise."""
    return gain["p"] < _LEVEL and gain["value"] > 0


def gain_rows(gain: Mapping[str, float]) -> list[dict[str, Any]]:
    """A results table has no column for a p-value, so it is a row of its own."""
    size = {part: gain[part] for part in ("value", "ci_low", "ci_high")}
    return [{"metric": "gain", **size}, {"metric": "p", "value": gain["p"]}]


def verdict(gain: Mapping[str, float], rival: str) -> str:
    """One sentence that reads what `Estimate.gain_over` returns. `rival` is in words."""
    value, low, high, p = (gain[part] for part in ("value", "ci_low", "ci_high", "p"))
    if np.isnan(p):
        return f"Its gain over {rival}, {value:+z.3f}, was not tested."
    interval = f"interval {low:+z.3f} to {high:+z.3f}, " if low <= high else ""
    size = f"({value:+z.3f}, {interval}p = {p:.2g})"
    if p < _LEVEL:
        return f"It is clearly {'better' if value > 0 else 'worse'} than {rival} {size}."
    if interval:
        return f"Its gain over {rival} is within noise {size}."
    return f"There are too few examples or groups to tell whether it beats {rival} {size}."


def ranked(scores: Mapping[Any, Estimate]) -> list[Any]:
    """The settings that have a score, from the best down. Of equal bests, the first listed wins."""
    merit = {
        key: one.direction * one.value for key, one in scores.items() if not np.isnan(one.value)
    }
    if not merit:
        raise InputError("No setting has a score to choose by. Give more data, with varied labels.")
    enough = max(merit.values()) - _ROUNDING * abs(max(merit.values()))
    return sorted(merit, key=lambda key: -min(merit[key], enough))


def choose(
    scores: Mapping[Any, Estimate], *, usual: Any, test: Callable[[Any], Estimate] | None = None
) -> Choice:
    """Find the best setting, those that can't be told from it, and its gain over the usual one.

    The best of many settings leads partly by luck. So a lead counts only if it is larger, in
    standard errors, than the largest difference between any two settings in 95% of the resamples.
    If all settings are equally good, they then all tie 95% of the time.

    Args:
        scores: Each setting's score on dev, all on the same resamples. A key may be anything,
            such as (layer, method). Without draws, all settings tie.
        usual: The setting to compare with, such as (12, "raw").
        test: Gives a setting's score on test. It is asked only for the best and the usual one.
            Without it `scores` serve for both, and the gain must clear the same bar as any lead.

    Example:
        >>> choice = choose(dev_scores, usual=(12, "raw"), test=test_scores.get)
        >>> layer, method = choice.best
        >>> choice.verdict("the raw last layer")
    """
    order = ranked(scores)
    leads = dict(zip(order, _leads([scores[key] for key in order]), strict=True))
    tied = [key for key in order if not leads[key]["p"] < _LEVEL]
    unknown = dict.fromkeys(("value", "ci_low", "ci_high", "p"), np.nan)
    choice = Choice(
        best=order[0],
        tied=tied,
        leads=[leads[key] for key in tied],
        tried=len(order),
        usual=usual,
        score=scores[order[0]].row(),
        usual_score=scores.get(usual, Estimate(np.nan)).row(),
        gain=leads.get(usual, unknown),
        on_dev=False,
        beaten=[key for key in order if key not in tied],
    )
    return choice.tested(test(choice.best), test(usual)) if test else choice


def _leads(estimates: list[Estimate]) -> list[dict[str, float]]:
    """The first one's lead over each. The intervals and p-values hold for all pairs at once."""
    best = estimates[0]
    leads = best.direction * (best.value - np.array([one.value for one in estimates]))
    margins = p = np.full(len(leads), np.nan)
    if len(best.draws) and best.units > 1 and best.has_interval:
        noise = np.nan_to_num([one.draws - one.value for one in estimates])
        least_error, luck = _ROUNDING * (abs(best.value) or 1), np.zeros(len(best.draws))
        for place in reversed(range(len(noise))):  # The best comes last, and leaves its `errors`.
            gaps = noise[place:] - noise[place]
            errors = gaps.std(axis=1).clip(least_error)
            luck = np.maximum(luck, np.abs(gaps / errors[:, None]).max(axis=0))
        # Few units make the errors too small and uncertain, which Student's t allows for. With all
        # its degrees of freedom, 10 groups still gave 9% false leads in a simulation: hence half.
        luck = stats.t.isf(stats.norm.sf(luck.clip(max=8)), (best.units - 1) / 2)
        luck /= np.sqrt(1 - 1 / best.units)
        margins = errors * np.quantile(luck, 1 - _LEVEL)
        p = (1 + np.sum(luck >= (leads / errors)[:, None], axis=1)) / (1 + len(luck))
    return [
        {"value": lead, "ci_low": lead - margin, "ci_high": lead + margin, "p": own_p}
        for lead, margin, own_p in zip(leads.tolist(), margins.tolist(), p.tolist(), strict=True)
    ]

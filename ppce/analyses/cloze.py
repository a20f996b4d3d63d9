"""Ask language models to fill blanks, and rank the true answers as LAMA does."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppce.cache import cached
from ppce.data import lama
from ppce.data.blanks import BLANK, typed_query
from ppce.evaluation.results import write_results
from ppce.models.language_model import LazyModel
from ppce.support.errors import InputError
from ppce.support.files import json_sha256
from ppce.support.private_paths import without_paths
from ppce.support.progress import each

_GUESSES = 5


class Quiz:
    """Facts as sentences with a blank, to put to one model or to several on equal terms.

    Args:
        tasks: Any of "google-re", "trex", "squad" and "conceptnet", or files with the columns
            query and answer.
        most: At most so many facts of each of LAMA's relations, drawn by `seed`.
        evidence: Also ask Google-RE and T-REx with sentences that state the fact.

    Attributes:
        words: LAMA's candidate answers; none if all tasks are files.
        partial: A phrase for each set that is not whole.
        published: Petroni et al.'s P@1 for bert-base-cased, by set and kind of relation.

    Example:
        >>> outcomes = Quiz(["squad"]).ask([LazyModel("bert-base-cased")])
        >>> (outcomes["rank"] == 1).mean()
    """

    published = lama.PUBLISHED

    def __init__(
        self,
        tasks: Iterable[str],
        *,
        most: int | None = None,
        evidence: bool = False,
        seed: int = 0,
    ) -> None:
        plain = lama.load_sets(tasks, most=most, seed=seed)
        names = [one.name for one in plain if evidence and one.name in ("google-re", "trex")]
        stated = lama.load_sets(names, evidence=True, most=most, seed=seed)
        self._sets = [("", one) for one in plain] + [("evidence", one) for one in stated]
        self.words = [] if all(one.is_own for one in plain) else lama.candidates()
        self.partial = [one.partial for one in plain if one.partial]
        self.partial += [f"{one.partial} with evidence" for one in stated if one.partial]

    def source(self, models: Sequence[LazyModel]) -> dict[str, Any]:
        """For `run.record`: the models, the facts' checksums, and the candidates that are kept."""
        kept = _known_to_all(models, self.words)
        return {
            "models": [model.source for model in models],
            "tasks": {one.name: one.checksum for asked, one in self._sets if not asked},
            "vocabulary": {"size": len(kept), "sha256": json_sha256(kept)},
        }

    def ask(self, models: Sequence[LazyModel], *, file: Path | None = None) -> pd.DataFrame:
        """A row for each model and fact, also written to the CSV `file`. Answers are cached.

        A row has the answer's `rank` and the top `guesses`, or the `flaw` for which it has no rank.
        `is_fact` is false of a repeat and of one judged false, `partial` true in a set that is not
        whole, and `is_own` in a file. All models rank the same candidates, for the same facts.
        """
        common, for_files = _known_to_all(models, self.words), None
        own = [fact.answer for _, one in self._sets if one.is_own for fact in one.facts]
        if own and len(models) > 1:
            for_files = _known_to_all(models, cached(models[0].vocabulary)() + own)
        relations = [(a, one, some) for a, one in self._sets for some in one.by_relation.values()]
        parts = []
        for model in _in_turn(models):
            for asked, one, facts in each(relations, f"Asking {model.name}", unit="relations"):
                found = cached(answer)(model, facts, for_files if one.is_own else common)
                part = pd.DataFrame(facts).drop(columns="flaw").join(pd.DataFrame(found))
                about = {"model": model.name, "task": one.name, "asked": asked}
                parts.append(part.assign(**about, partial=bool(one.partial), is_own=one.is_own))
        outcomes = pd.concat(parts, ignore_index=True).astype({"rank": "Int64"})
        lacking, fact = outcomes["rank"].isna(), outcomes.groupby("model").cumcount()
        unshared = ~lacking & lacking.groupby(fact).transform("any")
        outcomes.loc[unshared, ["rank", "flaw"]] = [pd.NA, "another model can't answer it"]
        if outcomes["rank"].isna().all():
            raise InputError(
                f"No fact could be scored ({outcomes['flaw'][lacking].mode()[0]}). Give answers "
                "that are one piece of every model."
            )
        if file is not None:
            table = outcomes.drop(columns=["partial", "is_own"])
            write_results(table.assign(model=without_paths(table["model"].tolist())), file)
        return outcomes.assign(is_fact=~outcomes["flaw"].isin(lama.NOT_FACTS))

    @staticmethod
    def guesses(models: Sequence[LazyModel], text: str) -> dict[str, str]:
        """Each model's top guesses at the blank in a text, with their log-probabilities."""
        asked = [lama.Fact("", typed_query(text), "")]
        found = {model.name: cached(answer)(model, asked, None)[0] for model in _in_turn(models)}
        return {name: one["guesses"] or one["flaw"] for name, one in found.items()}


def _in_turn(models: Sequence[LazyModel]) -> Iterator[LazyModel]:
    """So that several models never fill the memory."""
    for model in models:
        for other in set(models) - {model}:
            other.unload()
        yield model


def _known_to_all(models: Sequence[LazyModel], words: list[str]) -> list[str]:
    for model in _in_turn(models):
        words = list(cached(model.piece_of)(words))
    return words


def answer(
    model: LazyModel, facts: Sequence[lama.Fact], candidates: Iterable[str] | None
) -> list[dict[str, Any]]:
    """Each fact's `rank` and top `guesses`, or the `flaw` for which it is left out.

    Without `candidates`, every piece but the special ones competes. A tie counts as a loss.
    """
    piece_of = model.piece_of([fact.answer for fact in facts] if candidates is None else candidates)
    pieces = np.unique(model.ordinary_pieces() if candidates is None else list(piece_of.values()))
    asked = {n: model.cloze(fact.query) for n, fact in enumerate(facts) if not fact.flaw}
    flaws = [fact.flaw or model.obstacle(asked[n]) for n, fact in enumerate(facts)]
    found: list[dict[str, Any]] = [{"flaw": flaw, "rank": None, "guesses": ""} for flaw in flaws]
    numbers = [n for n, flaw in enumerate(flaws) if not flaw]
    for place, of_all in model.guesses([asked[n] for n in numbers]):
        outcome, fact, row = found[numbers[place]], facts[numbers[place]], of_all[pieces]
        wanted, left = piece_of.get(fact.answer), fact.query.partition(BLANK)[0]
        top = row.topk(min(_GUESSES, len(pieces))).indices.tolist()
        guesses = (f"{model.spelling(int(pieces[n]))} [{row[n]:.1f}]" for n in top)
        outcome["guesses"] = ", ".join(guesses)
        if wanted is None:
            outcome["flaw"] = "its answer is no candidate of one piece"
        elif not left.endswith(" ") and not model.is_next_piece(wanted, fact.answer, after=left):
            outcome["flaw"] = "its answer needs a space before the blank"
        else:
            outcome["rank"] = int((row >= of_all[wanted]).sum())
    return found

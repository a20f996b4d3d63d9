"""Ask a language model to fill blanks, and score its answers as LAMA does."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppce.data.lama import Fact
from ppce.data.queries import BLANK
from ppce.evaluation.bootstrap import Bootstrap, interval
from ppce.models.batching import by_length

if TYPE_CHECKING:
    from ppce.models.language_model import LanguageModel

METRICS = {
    "p@1": lambda ranks: ranks <= 1,
    "p@10": lambda ranks: ranks <= 10,
    "mrr": lambda ranks: 1 / ranks,
}

_GUESSES = 5
_RESAMPLES = 1000


def answer(
    model: "LanguageModel", facts: Sequence[Fact], candidates: Iterable[str] | None
) -> list[dict[str, Any]]:
    """Each fact's `rank` and top `guesses`, or the `flaw` for which it is left out.

    Without `candidates`, every piece but the special ones competes. A tie counts as a loss.
    """
    import torch

    if candidates is None:
        piece_of = model.piece_of(fact.answer for fact in facts)
        pieces = np.setdiff1d(np.arange(len(model.tokenizer)), model.tokenizer.all_special_ids)
    else:
        piece_of = model.piece_of(candidates)
        pieces = np.unique(list(piece_of.values()))
    found: list[dict[str, Any]] = [
        {"flaw": fact.flaw, "rank": None, "guesses": ""} for fact in facts
    ]
    asked = {n: model.cloze(fact.query) for n, fact in enumerate(facts) if not fact.flaw}
    for n, blanks in asked.items():
        found[n]["flaw"] = model.obstacle(blanks)
    numbers = [n for n in asked if not found[n]["flaw"]]
    for batch in by_length([len(asked[n].ids) for n in numbers], model.device.type):
        with torch.no_grad():
            logits, _ = model.outputs([asked[numbers[place]] for place in batch])
        scores = logits.log_softmax(dim=1)[:, pieces].cpu()
        best = scores.topk(min(_GUESSES, len(pieces))).indices.tolist()
        for place, row, top in zip(batch, scores.numpy(), best, strict=True):
            outcome, fact = found[numbers[place]], facts[numbers[place]]
            wanted, left = piece_of.get(fact.answer), fact.query.partition(BLANK)[0]
            guesses = (f"{model.spelling(int(pieces[n]))} [{row[n]:.1f}]" for n in top)
            outcome["guesses"] = ", ".join(guesses)
            if wanted is None:
                outcome["flaw"] = "its answer is no candidate of one piece"
            elif not left.endswith(" ") and not model.is_next_piece(
                wanted, fact.answer, after=left
            ):
                outcome["flaw"] = "its answer needs a space before the blank"
            else:
                outcome["rank"] = int((row >= row[np.searchsorted(pieces, wanted)]).sum())
    return found


def frequency_ranks(facts: pd.DataFrame) -> pd.Series:
    """The ranks of a guesser that gives each relation's commonest answers, whatever is asked."""

    def ranks(answers: pd.Series) -> pd.Series:
        order = answers.value_counts().index
        return pd.Series(order.get_indexer(answers) + 1, answers.index)

    return facts.groupby("relation")["answer"].transform(ranks).astype(int)


def scores(ranks: pd.Series, relations: pd.Series) -> list[dict[str, Any]]:
    """Each metric within a relation, then unweighted over them. Facts are resampled in each."""
    groups = [some.to_numpy(float) for _, some in ranks.groupby(relations)]
    # A seed each, or relations of one size would be resampled in step.
    resampling = [Bootstrap(len(some), _RESAMPLES, seed=n) for n, some in enumerate(groups)]
    rows = []
    for metric, measure in METRICS.items():
        values = [measure(some) for some in groups]
        draws = [one.means(some) for one, some in zip(resampling, values, strict=True)]
        mean = np.mean([some.mean() for some in values])
        rows.append(
            {"metric": metric, "value": mean, "n": len(ranks)} | interval(np.mean(draws, 0))
        )
    return rows

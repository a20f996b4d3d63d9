"""What each head attends to, and whether that is syntax. Maps are those of `word_maps`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppce.analyses.attention_maps import attention_layers, word_maps
from ppce.data.treebanks import Treebank
from ppce.data.trees import tree_of
from ppce.embeddings.words.segmentation import make_segmenter
from ppce.evaluation.estimate import ratio_by_group
from ppce.evaluation.significance import holm, paired_p_value
from ppce.models.encoder import LazyEncoder
from ppce.support.errors import InputError
from ppce.support.files import PathLike

DIRECTIONS = ("dependent to head", "head to dependent")

_OFFSETS = np.array([sign * size for size in range(1, 11) for sign in (1, -1)])
_FEWEST_TO_CHOOSE_ON = 50
_FEWEST_TO_SCORE = 10
_RESAMPLES_PER_TEST = 200  # Enough for a p of 0.01 after Holm's adjustment.


class Survey(NamedTuple):
    """What `AttentionHeads.survey` returns.

    Attributes:
        heads: A row for each layer and head, with each statistic's mean over the test words.
        words: How many test words there are.
        syntax: A row for each relation, with the head and the fixed offset that guess it best on
            train. `value` and `baseline` are their accuracy on test, and `p` compares the two.
    """

    heads: pd.DataFrame
    words: int
    syntax: pd.DataFrame


class AttentionHeads:
    """A model's attention between words. It takes the arguments of `ppce.Encoder`.

    A head's map is (words, words + 2): what each word gives to the special tokens before the
    sentence, to each word, and to those after. Layers go by their numbers in the model, and a
    hybrid's layers that have no attention are left out. The model is loaded for each call.

    Example:
        >>> words, maps = cached(AttentionHeads("bert-base-cased").in_text)("The river rose.")
        >>> maps[8][10]  # Head 10 of layer 8.
    """

    def __init__(self, model: PathLike, **options: Any) -> None:
        self.encoder = LazyEncoder(model, **options)

    def in_text(
        self, text: str, *, language: str = "en"
    ) -> tuple[list[str], dict[int, np.ndarray]]:
        """A text's words, and for each layer its heads' maps."""
        encoder, words = self.encoder.with_options(), make_segmenter(None, language).tokens(text)
        ((_, maps),) = word_maps(encoder, [words])
        return words, dict(zip(attention_layers(encoder), maps, strict=True))

    def survey(self, bank: Treebank, statistics: Callable[..., Mapping[str, Any]]) -> Survey:
        """Read a treebank's train and test sentences, and describe each head.

        `statistics(maps, is_punctuation)` gets a sentence's (layers, heads, words, words + 2) and a
        flag for each word. It returns, by name, (layers, heads) summed over the attending words.
        """
        encoder = self.encoder.with_options()  # The weights go with this copy.
        layers = np.array(attention_layers(encoder))
        read = [(split, tokens) for split in ("train", "test") for tokens in bank.splits[split]]
        totals: dict[str, Any] = {}
        guesses, words = [], []
        for number, maps in word_maps(encoder, [[t.form for t in one] for _, one in read]):
            split, tokens = read[number]
            tree = tree_of(tokens)
            guesses.append(guessed_heads(maps))
            words += [(number, split, n, tree.heads[n], t.deprel) for n, t in enumerate(tokens)]
            if split == "test":
                for name, sums in statistics(maps, tree.is_punctuation).items():
                    totals[name] = totals.get(name, 0) + np.ravel(sums).astype(float)
        table = pd.DataFrame(words, columns=["sentence", "split", "position", "head", "relation"])
        syntax = best_heads(np.concatenate(guesses), table)
        syntax["layer"] = layers[syntax["layer"] - 1]
        index = pd.MultiIndex.from_product([layers, range(maps.shape[1])], names=["layer", "head"])
        test_words = int((table["split"] == "test").sum())
        return Survey(pd.DataFrame(totals, index) / test_words, test_words, syntax)


def guessed_heads(attention: np.ndarray) -> np.ndarray:
    """(words, DIRECTIONS, layers, heads): the word that it attends to most, or that most attends
    to it; itself and special tokens aside. It is -1 where there is none."""
    others = attention[..., 1:-1] * (1 - np.eye(attention.shape[2], dtype=np.float32))
    guesses = [np.where(others.max(axis) > 0, others.argmax(axis), -1) for axis in (3, 2)]
    return np.stack(guesses).transpose(3, 0, 1, 2).astype(np.int16)


def best_heads(guesses: np.ndarray, words: pd.DataFrame) -> pd.DataFrame:
    """By relation, the head and the fixed offset that are best on train, each scored on test.

    `words` has each guess's `sentence`, `split`, `relation`, `position` and `head`, which is
    -1 at a root. The interval and the test of the head against the offset resample sentences.
    """
    right = guesses == words["head"].to_numpy()[:, None, None, None]
    by_offset = (words["head"] - words["position"]).to_numpy()[:, None] == _OFFSETS
    counted = words[(words["head"] >= 0) & (words["relation"] != "punct")]
    groups = sorted(counted.groupby("relation"), key=lambda group: -len(group[1]))
    resamples = _RESAMPLES_PER_TEST * max(10, 1 + len(groups))
    rows: dict[Any, dict[str, Any]] = {}
    for relation, own in [("all", counted), *groups]:
        train, test = (own.index[own["split"] == split] for split in ("train", "test"))
        if len(train) < _FEWEST_TO_CHOOSE_ON or len(test) < _FEWEST_TO_SCORE:
            continue
        best = np.unravel_index(right[train].sum(axis=0).argmax(), right.shape[1:])
        offset = by_offset[train].sum(axis=0).argmax()
        hits, baseline = right[test][:, *best], by_offset[test, offset]
        sentences = words.loc[test, "sentence"].to_numpy()
        rows[relation] = {
            "layer": best[1] + 1,
            "head": best[2],
            "direction": DIRECTIONS[best[0]],
            **ratio_by_group(hits, np.ones(len(test)), sentences),
            "offset": _OFFSETS[offset],
            "baseline": baseline.mean(),
            "p": paired_p_value(hits, baseline, sentences, resamples=resamples),
        }
    if not rows:
        raise InputError("Too few words have a head to choose attention heads. Raise sentences.")
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.assign(p=holm(table["p"]))

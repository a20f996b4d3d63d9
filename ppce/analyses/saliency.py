"""Which words a guess rests on, by Captum's gradients, and whether deleting them shows it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from captum.attr import InputXGradient, IntegratedGradients, NoiseTunnel

from ppce.data.blanks import BLANK, typed_query
from ppce.embeddings.words.segmentation import is_spaced, make_segmenter
from ppce.models.batching import PIECES_PER_BATCH
from ppce.models.language_model import LazyModel
from ppce.support.errors import InputError

KINDS = ("gradient", "integrated", "smoothgrad")

_STEPS_OF_A_STRETCH = 4
_FIRST_STRETCHES, _MOST_STRETCHES = 4, 40
_TOLERANCE = 0.02
_NOISY_COPIES = 16
_NOISE = 0.15
_RANDOM_ORDERS = 5
_GUESSES = 5


class Explanation(NamedTuple):
    """What `explain` returns.

    Attributes:
        answer: The word that is explained, which has that `probability` at the blank.
        guesses: The top words' probabilities.
        maps: For each kind of map, a value for each of the `words` but the blank. "integrated" is
            positive where a word raises the probability. "gradient" and "smoothgrad" are sizes
            that sum to 1, and say nothing of the direction.
        change: The answer's log-probability less that with every word's embedding at zero. If the
            map "integrated" sums to it, then `has_converged`.
        words: Those that the model reads, with the blank. A causal model reads none after it.
    """

    answer: str
    probability: float
    guesses: dict[str, float]
    maps: dict[str, list[float]]
    change: float
    words: list[str]

    @property
    def has_converged(self) -> bool:
        return _is_close(sum(self.maps["integrated"]), self.change)


def _is_close(total: float, change: float) -> bool:
    return abs(total - change) <= _TOLERANCE * max(1, abs(change))


def _piece_of(model: LazyModel, answer: str, joined_to: str) -> int:
    """In "$5" the answer is another piece than in "$ 5", for some tokenizers."""
    if joined_to:
        before, both = (
            model.pieces.of_words([word]).ids for word in (joined_to, joined_to + answer)
        )
        if both[:-1] == before and both[-1] not in model.tokenizer.all_special_ids:
            return both[-1]
    elif found := model.piece_of([answer]):
        return found[answer]
    raise InputError(f"{answer!r} is not one piece of {model.name} there. Choose another answer.")


def _integrate(
    score: Callable[[torch.Tensor], torch.Tensor], baseline: torch.Tensor, inputs: torch.Tensor
) -> tuple[torch.Tensor, float]:
    """Each piece's integrated gradient, and the score's change.

    A guess flips within a tiny part of the path, which even steps miss. So the path is cut into
    stretches, and the one whose sum is furthest from its own change is halved.
    """

    def point(share: float) -> torch.Tensor:
        return torch.lerp(baseline, inputs, share)

    @cache
    @torch.no_grad()
    def height(share: float) -> float:
        return float(score(point(share)))

    @cache
    def by_piece(start: float, end: float) -> torch.Tensor:
        found = IntegratedGradients(score).attribute(
            point(end), point(start), n_steps=_STEPS_OF_A_STRETCH
        )
        return found.detach()[0].float().sum(dim=1)

    cuts, change = np.linspace(0, 1, _FIRST_STRETCHES + 1).tolist(), height(1) - height(0)
    while True:
        errors = [
            abs(float(by_piece(a, b).sum()) - height(b) + height(a)) for a, b in pairwise(cuts)
        ]
        # By the sum of sizes, so that two errors can't cancel.
        if _is_close(change + sum(errors), change) or len(errors) == _MOST_STRETCHES:
            return torch.stack([by_piece(a, b) for a, b in pairwise(cuts)]).sum(dim=0), change
        worst = int(np.argmax(errors))
        cuts.insert(worst + 1, (cuts[worst] + cuts[worst + 1]) / 2)


def _typed_words(text: str, language: str) -> tuple[list[str], list[bool]]:
    """Cut at spaces alone: GPT-2 would read "can 't" as other pieces than "can't"."""
    segmenter = make_segmenter("whitespace" if is_spaced(language) else None, language)
    left, right = typed_query(text).split(BLANK)
    joined = [segmenter.spaced and bool(beside.strip()) for beside in (left[-1:], right[:1])]
    return [*segmenter.tokens(left), BLANK, *segmenter.tokens(right)], joined


def explain(
    model: LazyModel,
    words: str | Sequence[str],
    *,
    answer: str | None = None,
    language: str = "en",
    joined: Sequence[bool] = (False, False),
    seed: int = 0,
) -> Explanation:
    """Make three saliency maps of a model's guess at a blank, and return their `Explanation`.

    Args:
        model: A `LazyModel`.
        words: A text with one blank, written [MASK] or ___, or a list of words with one "[MASK]".
        answer: The word whose log-probability is explained; by default the top guess.
        language: Of a text. One such as "zh" is cut into characters, and others at spaces.
        joined: For a list, whether the blank touches the word before it, and the one after.
        seed: Of SmoothGrad's noise.

    Example:
        >>> found = cached(explain)(LazyModel("bert-base-cased"), "She plays the ___ well.")
        >>> found.answer, found.maps["integrated"]
    """
    if isinstance(words, str):
        words, joined = _typed_words(words, language)
    blanks, spans = model.cloze_of_words(words, joined_right=joined[1])
    joined_to = words[words.index(BLANK) - 1] if joined[0] else ""
    if obstacle := model.obstacle(blanks) or ("" if spans else "no word to go by"):
        raise InputError(f"{model.name} can't fill “{' '.join(words)[:60]}”: {obstacle}.")
    probabilities, offset = next(model.guesses([blanks]))[1].exp(), model.network.offset
    target = int(probabilities.argmax()) if answer is None else _piece_of(model, answer, joined_to)
    inputs = model.model.get_input_embeddings()(model.network.inputs([blanks.ids])["input_ids"])
    members = torch.zeros(len(spans), inputs.shape[1], device=model.device)
    for row, (start, end) in zip(members, spans, strict=True):
        row[offset + start : offset + end] = 1
    is_word = members.any(dim=0)[None, :, None]
    baseline = inputs * ~is_word
    at_once = max(1, PIECES_PER_BATCH[model.device.type] // inputs.shape[1])

    def score(embeddings: torch.Tensor) -> torch.Tensor:
        batch = [blanks] * len(embeddings)
        logits, _ = model.outputs(batch, inputs_embeds=embeddings.to(inputs.dtype))
        return logits.log_softmax(dim=1)[:, target]

    def shares(attributions: torch.Tensor) -> list[float]:
        sizes = members @ attributions.detach()[0].float().sum(dim=1).abs()
        return (sizes / sizes.sum().clamp(min=1e-30)).tolist()

    by_piece, change = _integrate(score, baseline, inputs)
    integrated = (members @ by_piece).tolist()
    inputs = inputs.detach().requires_grad_()
    with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(seed)
        smooth = NoiseTunnel(InputXGradient(score)).attribute(
            inputs,
            nt_samples=_NOISY_COPIES,
            nt_samples_batch_size=at_once,
            stdevs=_NOISE * float(inputs.detach().std()),
        )
    maps = [shares(InputXGradient(score).attribute(inputs)), integrated, shares(smooth)]
    top = probabilities.topk(_GUESSES).indices.tolist()
    return Explanation(
        model.spelling(target),
        float(probabilities[target]),
        {model.spelling(piece): float(probabilities[piece]) for piece in reversed(top)},
        dict(zip(KINDS, maps, strict=True)),
        change,
        list(words[: len(spans) + 1]),
    )


def deletion_test(
    model: LazyModel,
    words: Sequence[str],
    maps: Mapping[str, Sequence[float]],
    *,
    most: int,
    seed: int = 0,
) -> dict[str, Any]:
    """Delete the words that each map ranks highest, and see what becomes of the top guess.

    Args:
        model: A `LazyModel`.
        words: A list of words with one "[MASK]".
        maps: By name, a value for each word that the model reads, as in `Explanation.maps`.
        most: How many words to delete in the end.
        seed: Of the five random orders.

    Returns:
        For each map, and for "random", the guess's probability with 0 to `most` words deleted.

    Example:
        >>> words = ["She", "plays", "the", "[MASK]", "well"]
        >>> deletion_test(model, words, explain(model, words).maps, most=2)["integrated"]
    """
    blanks, spans = model.cloze_of_words(words)
    read = np.flatnonzero(np.array(words) != BLANK)[: len(spans)]
    rng = np.random.default_rng([seed, *blanks.ids])
    orders = [read[np.argsort(-np.array(values), kind="stable")] for values in maps.values()]
    orders += [rng.permutation(read) for _ in range(_RANDOM_ORDERS)]
    shortened = [
        model.cloze_of_words([word for n, word in enumerate(words) if n not in order[:count]])[0]
        for order in orders
        for count in range(1, most + 1)
    ]
    found = dict(model.guesses([blanks, *shortened]))
    whole, *rest = (float(found[n][found[0].argmax()].exp()) for n in sorted(found))
    curves = np.insert(np.reshape(rest, (len(orders), most)), 0, whole, axis=1)
    by_map = dict(zip(maps, curves.tolist(), strict=False))
    return by_map | {"random": curves[len(maps) :].mean(axis=0).tolist()}

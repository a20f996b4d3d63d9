"""A model with its language-model head, masked or causal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from ppce.cache import planning
from ppce.data.blanks import BLANK
from ppce.models.model import Model
from ppce.models.pieces import Pieces
from ppce.support.errors import InputError

_SHARE_MASKED = 0.15


class Blanks(NamedTuple):
    """A sentence's ids, and the `places` among them whose outputs should guess the `answers`."""

    ids: list[int]
    places: list[int]
    answers: list[int]


class LazyModel(Model):
    """A masked or causal model with its language-model head, loaded when it is first used.

    A masked model fills a blank from both sides, and a causal one from the left alone. A cached
    function that is given one loads the model only if it has to compute. Inside such a function,
    `model.model` and `model.tokenizer` are the objects of transformers.

    Args:
        model: As for `ppce.Encoder`. One in memory must have its head.
        instead: Advice to add to the error if the model has no language-model head.
        **options: `tokenizer`, `revision`, `device`, `dtype`, `bos` and `trust_remote_code`, as
            for `ppce.Encoder`.

    Example:
        >>> model = LazyModel("bert-base-cased")
        >>> cached(explain)(model, "The river burst its ___ .")
    """

    has_head, _instead = True, ""

    def __init__(self, model: Any, *, instead: str = "", **options: Any) -> None:
        super().__init__(model, **options)
        self._instead = instead

    @planning.deferred
    def check(self) -> None:
        """Refuse a model with no head now, before other slow work."""
        self.causal  # noqa: B018

    def _read_from_files(self) -> Any:
        from ppce.models.checkpoints import NoHeadError

        try:
            return super()._read_from_files()
        except NoHeadError as error:
            raise InputError(f"{error} Or {self._instead}." if self._instead else error) from None

    def piece_of(self, words: Iterable[str]) -> dict[str, int]:
        """For those words that are one ordinary piece in the middle of a sentence."""
        listed, special = list(words), set(self.tokenizer.all_special_ids)
        ids, spans = self.pieces.of_words(listed)
        return {
            word: ids[start]
            for word, (start, end) in zip(listed, spans, strict=True)
            if end - start == 1 and ids[start] not in special
        }

    def is_next_piece(self, piece: int, word: str, *, after: str) -> bool:
        """With no space before it, as in "$5", a word may be another piece than `piece_of`'s."""
        return self.pieces.ids([after + word])[0][-1:] == [piece]

    def vocabulary(self) -> list[str]:
        """Every word that is one piece."""
        spellings = map(self.spelling, self.ordinary_pieces())
        return list(self.piece_of(dict.fromkeys(filter(None, spellings))))

    def ordinary_pieces(self) -> list[int]:
        """The ids that the model has a score for, less the special ones."""
        count = min(len(self.tokenizer), self.pieces.rows)
        return sorted(set(range(count)) - set(self.tokenizer.all_special_ids))

    def spelling(self, piece: int) -> str:
        return self.tokenizer.decode([piece]).strip() or self.tokenizer.convert_ids_to_tokens(piece)

    def cloze(self, query: str) -> Blanks:
        """Of raw text with one `BLANK`."""
        left, right = query.split(BLANK)
        # The space before the blank belongs to its answer's piece.
        return self._around(*self.pieces.ids([left.strip(), right.rstrip()]))

    def cloze_of_words(
        self, words: Sequence[str], *, joined_right: bool = False
    ) -> tuple[Blanks, list[tuple[int, int]]]:
        """Of words among which one is `BLANK`, with the range of ids that each shown word has.

        `joined_right` says that no space follows the blank.
        """
        place = words.index(BLANK)
        left, right = self.pieces.of_words(words[:place]), self.pieces.of_words(words[place + 1 :])
        if joined_right and right.spans:
            (first,), cut = self.pieces.ids([words[place + 1]]), right.spans[0][1]
            bounds = [0, *(end - cut + len(first) for _, end in right.spans)]
            right = Pieces(first + right.ids[cut:], list(pairwise(bounds)))
        after = len(left.ids) + 1
        later = [] if self.causal else [(after + a, after + b) for a, b in right.spans]
        return self._around(left.ids, right.ids), [*left.spans, *later]

    def _around(self, left: list[int], right: list[int]) -> Blanks:
        if self.causal:
            return Blanks(left, [len(left) - 1], [])
        return Blanks([*left, self.tokenizer.mask_token_id, *right], [len(left)], [])

    def obstacle(self, blanks: Blanks) -> str:
        """Why a cloze can't be asked, if it can't."""
        if len(blanks.ids) > self.network.width:
            return "longer than the model's window"
        return "nothing before the blank" if blanks.places[0] + self.network.offset < 0 else ""

    def exercise(
        self, ids: list[int], rng: np.random.Generator, *, spared: Sequence[int] = ()
    ) -> Blanks:
        """The model's own task: each next piece, or 15% of them masked. It is cut to the window.

        No mask is drawn at the places that are `spared`.
        """
        ids = ids[: self.network.width]
        if self.causal:
            first = 0 if self.network.offset else 1
            return Blanks(ids, list(range(first - 1, len(ids) - 1)), ids[first:])
        free = [place for place in range(len(ids)) if place not in spared]
        count = min(len(free), max(1, round(_SHARE_MASKED * len(free))))
        places = sorted(rng.choice(free, count, replace=False).tolist())
        masked = [self.tokenizer.mask_token_id if n in places else id for n, id in enumerate(ids)]
        return Blanks(masked, places, [ids[place] for place in places])

    def guesses(self, blanks: Sequence[Blanks]) -> Iterator[tuple[int, torch.Tensor]]:
        """For sentences with one blank: each one's number, and every piece's log-probability."""
        for batch in self.network.batches([one.ids for one in blanks]):
            with torch.no_grad():
                logits, _ = self.outputs([blanks[number] for number in batch])
            yield from zip(batch, logits.log_softmax(dim=1).cpu(), strict=True)

    def outputs(
        self, batch: Sequence[Blanks], *, layer: int | None = None, **more: Any
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The logits at the blanks, (blanks, vocabulary), and each sentence's states at `layer`.

        Those are (pieces, dim), without special tokens. Both carry gradients. `more` goes to the
        model, with `inputs_embeds` taking the place of the ids.
        """
        runs = groupby(batch, lambda one: len(one.ids) if self.network.minds_padding else 0)
        found = [self._pass(list(run), layer, more) for _, run in runs]
        logits = torch.cat([own for own, _ in found])
        if not logits.isfinite().all():
            raise InputError(f"{self.name} gave scores that are not finite. Use dtype float32.")
        return logits, [sentence for _, states in found for sentence in states]

    def losses(
        self, batch: Sequence[Blanks], *, layer: int | None = None
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """As `outputs`, with each blank's cross-entropy in nats in the place of its logits."""
        logits, states = self.outputs(batch, layer=layer)
        answers = [answer for one in batch for answer in one.answers]
        gold = torch.tensor(answers, dtype=torch.long, device=logits.device)
        return torch.nn.functional.cross_entropy(logits, gold, reduction="none"), states

    def _pass(
        self, batch: list[Blanks], layer: int | None, more: dict[str, Any]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        network, offset, narrowed = self.network, self.network.offset, []
        inputs = network.inputs([one.ids for one in batch]) | more
        if "inputs_embeds" in more:
            del inputs["input_ids"]
        rows = [row for row, one in enumerate(batch) for _ in one.places]
        places = [place + offset for one in batch for place in one.places]

        def keep_blanks(_: Any, __: Any, output: Any) -> None:
            # The head costs a quarter of the pass, and only the blanks need it.
            output.last_hidden_state = output.last_hidden_state[rows, places][None]
            narrowed.append(True)

        wanted = {"output_hidden_states": layer is not None, "return_dict": True}
        with network.model.register_forward_hook(keep_blanks):
            output = network.whole(**inputs, **network.options, **wanted)
        # OPT's head, for one, goes round its base model.
        logits = (output.logits[0] if narrowed else output.logits[rows, places]).float()
        if layer is None:
            return logits, []
        states = network.by_layer(output.hidden_states, inputs)[layer].to(self.device)
        return logits, [states[n, offset : offset + len(one.ids)] for n, one in enumerate(batch)]

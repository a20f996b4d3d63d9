"""A model with its language-model head, masked or causal."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ppce.data.model_names import canonical_model
from ppce.data.queries import BLANK
from ppce.models import checkpoints
from ppce.models.network import Network
from ppce.models.pieces import Pieces, PieceTokenizer, each_word
from ppce.support.devices import choose_device, device_map
from ppce.support.errors import InputError
from ppce.support.files import PathLike

_SHARE_MASKED = 0.15


class Blanks(NamedTuple):
    """A sentence's ids, and the `places` among them whose outputs should guess the `answers`."""

    ids: list[int]
    places: list[int]
    answers: list[int]


class LanguageModel:
    """A masked model fills a blank from both sides, and a causal one from the left alone."""

    def __init__(
        self,
        model: PathLike,
        *,
        tokenizer: PathLike | None = None,
        revision: str | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype = "float32",
        bos: bool = False,
        trust_remote_code: bool = False,
    ) -> None:
        self.name = canonical_model(model)
        self.device = choose_device(device)
        hub: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
        config = checkpoints.load_config(self.name, **hub)
        self.tokenizer = checkpoints.tokenizer_for(self.name, tokenizer, **hub)
        self.model = checkpoints.load_with_head(
            self.name, config, checkpoints.choose_dtype(dtype), device_map(device), **hub
        )
        checkpoints.check_tokenizer_fits(self.name, self.model, self.tokenizer)
        self.pieces = PieceTokenizer(self.tokenizer, bos=bos)
        self.network = Network(
            self.name,
            self.model.base_model,
            self.pieces,
            max_length=self.tokenizer.model_max_length,
        )
        self.causal = self.network.causal
        if self.causal == checkpoints.fills_masks(config):
            raise checkpoints.no_head(self.name, "it reads neither as a masked nor a causal model")
        if not self.causal and self.tokenizer.mask_token_id is None:
            raise InputError(f"The tokenizer of {self.name} has no mask token. Name its own.")

    def piece_of(self, words: Iterable[str]) -> dict[str, int]:
        """For those words that are one ordinary piece in the middle of a sentence."""
        listed, special = list(words), set(self.tokenizer.all_special_ids)
        ids, spans = self.of_words(listed)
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
        spellings = map(self.spelling, range(len(self.tokenizer)))
        return list(self.piece_of(dict.fromkeys(filter(None, spellings))))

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
        left, right = self.of_words(words[:place]), self.of_words(words[place + 1 :])
        if joined_right and right.spans:
            (first,), cut = self.pieces.ids([words[place + 1]]), right.spans[0][1]
            bounds = [0, *(end - cut + len(first) for _, end in right.spans)]
            right = Pieces(first + right.ids[cut:], list(pairwise(bounds)))
        after = len(left.ids) + 1
        later = [] if self.causal else [(after + a, after + b) for a, b in right.spans]
        return self._around(left.ids, right.ids), [*left.spans, *later]

    def of_words(self, words: Sequence[str]) -> Pieces:
        return self.pieces.of_words(words, each_word(len(words)))

    def _around(self, left: list[int], right: list[int]) -> Blanks:
        if self.causal:
            return Blanks(left, [len(left) - 1], [])
        return Blanks([*left, self.tokenizer.mask_token_id, *right], [len(left)], [])

    def obstacle(self, blanks: Blanks) -> str:
        """Why a cloze can't be asked, if it can't."""
        if len(blanks.ids) > self.network.width:
            return "longer than the model's window"
        return "nothing before the blank" * (blanks.places[0] + self.network.offset < 0)

    def exercise(self, ids: list[int], rng: np.random.Generator) -> Blanks:
        """The model's own task: each next piece, or 15% of them masked. It is cut to the window."""
        ids = ids[: self.network.width]
        if self.causal:
            first = 0 if self.network.offset else 1
            return Blanks(ids, list(range(first - 1, len(ids) - 1)), ids[first:])
        count = max(1, round(_SHARE_MASKED * len(ids)))
        places = sorted(rng.choice(len(ids), count, replace=False).tolist())
        masked = [self.tokenizer.mask_token_id if n in places else id for n, id in enumerate(ids)]
        return Blanks(masked, places, [ids[place] for place in places])

    def outputs(self, batch: Sequence[Blanks], **more: Any) -> tuple[torch.Tensor, Any]:
        """The logits at all the blanks, (blanks, vocabulary), and the model's whole output.

        `more` goes to the model, with `inputs_embeds` taking the place of the ids.
        """
        inputs = self.network.inputs([one.ids for one in batch]) | more
        if "inputs_embeds" in more:
            del inputs["input_ids"]
        rows = [row for row, one in enumerate(batch) for _ in one.places]
        places = [place + self.network.offset for one in batch for place in one.places]
        logits, output = self._pass(inputs, rows, places)
        if self.network.minds_padding:
            lengths = inputs["attention_mask"].sum(dim=1)
            # Each shorter length gets a pass with no padding. The other rows are cut and run
            # along, as a caller's hooks, such as gates on heads, may count on the batch's rows.
            for length in lengths.unique().tolist()[:-1]:
                cut = {k: v[:, :length] if torch.is_tensor(v) else v for k, v in inputs.items()}
                again, shorter = self._pass(cut, rows, [min(p, length - 1) for p in places])
                is_own = lengths == length
                logits = torch.where(is_own[rows, None], again, logits)
                for layer, states in enumerate(shorter.hidden_states or ()):
                    output.hidden_states[layer][is_own, :length] = states[is_own]
        if not logits.isfinite().all():
            raise InputError(f"{self.name} gave scores that are not finite. Use dtype float32.")
        return logits, output

    def _pass(
        self, inputs: dict[str, Any], rows: list[int], places: list[int]
    ) -> tuple[torch.Tensor, Any]:
        narrowed = []

        def keep_blanks(_: Any, __: Any, output: Any) -> None:
            # The head costs a quarter of the pass, and only the blanks need it.
            output.last_hidden_state = output.last_hidden_state[rows, places][None]
            narrowed.append(True)

        with self.model.base_model.register_forward_hook(keep_blanks):
            output = self.model(**inputs, **self.network.options, return_dict=True)
        if output.hidden_states:  # Copies, which `outputs` may write to.
            by_layer = self.network.by_layer(output.hidden_states, inputs)
            output.hidden_states = tuple(states.clone() for states in by_layer)
        # OPT's head, for one, goes round its base model.
        return (output.logits[0] if narrowed else output.logits[rows, places]).float(), output

    def losses(self, batch: Sequence[Blanks], **more: Any) -> tuple[torch.Tensor, Any]:
        """Each blank's cross-entropy in nats, and the model's whole output."""
        logits, output = self.outputs(batch, **more)
        answers = [answer for one in batch for answer in one.answers]
        gold = torch.tensor(answers, dtype=torch.long, device=self.device)
        return functional.cross_entropy(logits, gold, reduction="none"), output

    def head_projections(self) -> list[Any]:
        """By layer, the module that takes the heads' outputs side by side."""
        name = r"(attention|attn)(\.\w+)?\.(dense|out_lin|c_proj|o_proj|out_proj|Wo|o)$"
        modules = (self.network.blocks or self.model).named_modules()
        found = {path: one for path, one in modules if re.search(name, path)}
        # Of one kind, since a layer of linear attention has other heads than the config counts.
        kinds = {re.sub(r"\d+", "", path) for path in found}
        if len(found) != self.network.depth or len(kinds) > 1:
            raise InputError(f"The heads of {self.name} can't be gated. Set pruning to false.")
        return list(found.values())

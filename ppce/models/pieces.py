"""From words to a model's word pieces, keeping track of which pieces are whose."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from ppce.support.errors import InputError

Span = tuple[int, int]


class Pieces(NamedTuple):
    """A sentence's ids without special tokens, and the range of them that each result pools."""

    ids: list[int]
    spans: list[Span]


class Frame(NamedTuple):
    """What a tokenizer puts around a sentence, and the value that it gives the pieces between."""

    before: list[int]
    inside: int
    after: list[int]


class PieceTokenizer:
    """`rows` is how many ids the model has embeddings for. Tokens added later may have none."""

    def __init__(self, tokenizer: Any, *, bos: bool, rows: int | None) -> None:
        if tokenizer.vocab_size > (rows or tokenizer.vocab_size):
            raise InputError(
                f"The tokenizer has {tokenizer.vocab_size:,} pieces and the model only {rows:,}. "
                "Name the model's own in the tokenizer option."
            )
        self.tokenizer, self.rows = tokenizer, rows or sys.maxsize
        # Byte-level vocabularies mark a word's start by its space; the others add their own mark.
        once, twice, spaced = self.ids(["a", "a a", " a"])
        self.space = " " if twice != once * 2 and twice == once + spaced else ""
        unknown, pad, end = tokenizer.unk_token_id, tokenizer.pad_token_id, tokenizer.eos_token_id
        known = [one for one in (unknown, pad, end, 0) if one is not None and one < self.rows]
        self.unknown_id: int = known[0]
        self.pad_id: int = pad if pad in known else known[0]
        self.frames = self._frames(once, bos)

    @cached_property
    def _known(self) -> dict[str, list[int]]:
        """The ids of the words met so far. As a cached property, it is no part of a cache key."""
        return {}

    def ids(self, texts: list[str]) -> list[list[int]]:
        found = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        return list(map(self._checked, found))

    def _checked(self, ids: list[int]) -> list[int]:
        if max(ids, default=0) >= self.rows:
            raise InputError(
                f"A text holds {self.tokenizer.convert_ids_to_tokens(max(ids))}, a token that the "
                "model has no embedding for. Remove it, or call resize_token_embeddings."
            )
        return ids

    def framed(self, ids: list[int]) -> list[int]:
        """With the special tokens around them."""
        return [*self.frames["input_ids"].before, *ids, *self.frames["input_ids"].after]

    def _frames(self, word: list[int], bos: bool) -> dict[str, Frame]:
        """By model input. Read off an example: XLNet, for one, puts its special tokens last."""
        example = self.tokenizer("a", return_special_tokens_mask=True)
        start = example["special_tokens_mask"].index(0)
        frames = {
            name: Frame(values[:start], values[start], values[start + len(word) :])
            for name in ("input_ids", "token_type_ids")
            if (values := example.get(name))
        }
        if bos and start == 0:
            if self.tokenizer.bos_token_id is None:
                raise InputError("This tokenizer has no BOS token. Leave bos off.")
            for name, frame in frames.items():
                frame.before.append(
                    self.tokenizer.bos_token_id if name == "input_ids" else frame.inside
                )
        return frames

    def of_words(self, words: Sequence[str], spans: Sequence[Span] = ()) -> Pieces:
        """Each word is tokenised alone, so no count can slip.

        `spans` are ranges of words; by default each word alone.
        """
        if new := [word for word in set(words) if word not in self._known]:
            for word, ids in zip(new, self.ids([self.space + word for word in new]), strict=True):
                # A blank word, or one that the tokenizer deletes, still gets its row.
                self._known[word] = ids if ids and word.strip() else [self.unknown_id]
        by_word = [self._known[word] for word in words]
        bounds = [0, *accumulate(map(len, by_word))]
        return Pieces(list(chain(*by_word)), _between(bounds, spans))

    def of_unspaced(self, tokens: Sequence[str], spans: Sequence[Span] = ()) -> Pieces:
        """The text is tokenised whole, and a span gets the pieces that overlap its characters."""
        if not self.tokenizer.is_fast:
            raise InputError("Text without spaces needs a fast tokenizer, for character offsets.")
        encoded = self.tokenizer(
            "".join(tokens), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        ids, offsets = self._checked(encoded["input_ids"]), encoded["offset_mapping"]
        starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
        bounds = [0, *accumulate(map(len, tokens))]
        ranges = [
            (bisect_right(ends, a), bisect_left(starts, b)) for a, b in _between(bounds, spans)
        ]
        if any(first >= last for first, last in ranges):
            # The tokenizer deleted a wanted word: one unknown token at the end stands in.
            ranges = [(a, b) if a < b else (len(ids), len(ids) + 1) for a, b in ranges]
            ids = [*ids, self.unknown_id]
        return Pieces(ids, ranges)


def _between(bounds: list[int], spans: Sequence[Span]) -> list[Span]:
    return [(bounds[a], bounds[b]) for a, b in spans] or list(pairwise(bounds))

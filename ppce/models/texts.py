"""Whole texts: put into a template or a chat, cut to length, and pooled in several ways at once."""

import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from datetime import datetime
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from ppce.models.batching import Request, Room
from ppce.models.identity import CHAT_DATE
from ppce.models.model import Model
from ppce.support.errors import InputError, first_line, unknown

POOLINGS = ("mean", "first", "last", "max", "cls", "mask")
MASK = "[MASK]"

_TEXT = "{text}"
_CLOCK = re.compile(r"""strftime_now\s*\(\s*(['"])(?P<format>[^'"]*)\1\s*\)""")
_TOKENISED_AT_ONCE = 256


class Reading(NamedTuple):
    """What the model reads: `before` + text + `after`. With `chat`, that is the user's turn.

    A text that passes `max_length` pieces in all is cut or, `in_windows`, read in overlapping
    parts. Either way the template stays whole around it.
    """

    before: str = ""
    after: str = ""
    max_length: int | None = None
    lower_case: bool = False
    pools_before: bool = True
    chat: bool = False
    in_windows: bool = False


class View(NamedTuple):
    """One way to pool a text's states. `idf` has a weight for each piece of the vocabulary.

    `special_tokens` are those that the tokenizer puts around a text, and none that is typed in it.
    """

    pooling: str
    special_tokens: bool
    idf: np.ndarray | None = None


def template_parts(template: object) -> tuple[str, str]:
    """What stands before and after {text}. Any other braces are plain text."""
    if template is None:
        return "", ""
    if not isinstance(template, str) or template.count(_TEXT) != 1:
        raise InputError(
            f'A template holds {_TEXT} once, as in "query: {_TEXT}", not {template!r}.'
        )
    before, _, after = template.partition(_TEXT)
    return before, after


def text_blocks(texts: Iterable[str], size: int = _TOKENISED_AT_ONCE) -> Iterator[list[str]]:
    """Up to `size` texts at a time. One that is not a string is refused."""
    remaining = iter(texts)
    while block := list(islice(remaining, size)):
        if odd := [str(text)[:60] for text in block if not isinstance(text, str)]:
            raise InputError(f"Each text must be a string, and one is {odd[0]!r}.")
        yield block


def check_pooling(encoder: Model, name: str, known: Sequence[str] = POOLINGS) -> None:
    if name not in known:
        raise unknown("pooling", name, known)
    if name == "cls" and encoder.causal:
        raise InputError(
            f'{encoder.name} reads left to right, so it has no "cls" token that sees the text. '
            'Use pooling "last" or "mean".'
        )


class TextReader:
    """Turns texts into requests to an encoder, which it loads.

    `before` and `after` are all that stands around a text, and `frame` has the special tokens.
    """

    def __init__(self, encoder: Model, reading: Reading) -> None:
        encoder.refresh()
        _check_prompt(encoder, reading)
        self.encoder, self._reading = encoder, reading
        network = encoder.network.at(encoder.site)
        # A chat template writes the special tokens itself.
        self.network = network.without_frames() if reading.chat else network
        self.pieces, self.frame = self.network.pieces, self.network.pieces.frames["input_ids"]
        self.specials = self.pieces.framed([])
        marker = "\ue000"  # For private use, so no template holds it.
        self.before, _, self.after = self._prompt(marker).partition(marker)
        self.max_length = reading.max_length or self.network.width + len(self.specials)
        # A space before the text may become part of the text's first piece.
        around = [self.before, self.before.rstrip(" "), self.after]
        prompt, head, tail = map(len, self.pieces.ids(around))
        self._room = Room(self.max_length - len(self.specials), head, tail)
        if prompt + tail >= self._room.width:
            raise InputError(
                f"{self.max_length} pieces leave no room for a text beside the template and the "
                "special tokens. Shorten the template, or raise any max_length."
            )
        self._unpooled = 0 if reading.pools_before or not prompt else self.network.offset + prompt

    def pooled(
        self, texts: Iterable[str], layers: Sequence[int], views: Sequence[View]
    ) -> Iterator[np.ndarray]:
        """For one chunk of texts after another, a float32 array (texts, layers, views, dim)."""
        from ppce.models.passes import stream

        requests = (self._request(ids, views) for ids in self.ids(texts))
        total = len(texts) if isinstance(texts, Sized) else None
        for chunk, states in stream(self.network, requests, layers, total=total):
            yield states.reshape(len(layers), len(chunk), len(views), -1).swapaxes(0, 1).copy()

    def idf(self, texts: Iterable[str]) -> np.ndarray:
        """For each piece of the vocabulary: log((texts + 1) / (texts that hold it + 0.5))."""
        holding, count = np.zeros(len(self.pieces.tokenizer)), 0
        for ids in self.ids(texts):
            holding[self.pieces.framed(ids)] += 1  # Once, however often an id is listed.
            count += 1
        return np.log((count + 1) / (holding + 0.5))

    def _prompt(self, text: str) -> str:
        """The string to tokenise, with the model's own mask token for the template's [MASK]."""
        tokenizer, reading = self.pieces.tokenizer, self._reading
        cased = str.lower if reading.lower_case else str
        mask = tokenizer.mask_token or ""
        before, after = (mask.join(map(cased, part.split(MASK))) for part in reading[:2])
        filled = before + cased(text) + after
        if not reading.chat:
            return filled
        try:
            return str(
                tokenizer.apply_chat_template(
                    [{"role": "user", "content": filled}],
                    add_generation_prompt=True,
                    tokenize=False,
                    chat_template=_on_a_fixed_day(tokenizer.get_chat_template()),
                )
            )
        except Exception as error:  # A template may raise anything.
            raise InputError(
                f"The model's chat template can't be used ({first_line(error)}). Leave "
                "chat off, and write the prompt out in template."
            ) from error

    def ids(self, texts: Iterable[str]) -> Iterator[list[int]]:
        """Without special tokens."""
        for some in text_blocks(texts):
            yield from map(self._fitted, self.pieces.ids(list(map(self._prompt, some))))

    def _fitted(self, ids: list[int]) -> list[int]:
        (width, head, tail), reading = self._room, self._reading
        # sentence-transformers doubles such a token, and a sentence model is read as it reads it.
        if reading.in_windows and ids and ids[0] in self.frame.before:
            raise InputError(
                "A text or its template starts with a special token that the tokenizer would add "
                "again. Leave it out. For a chat, give the user's turn alone, with chat=True."
            )
        if not ids and (reading.in_windows or not self.specials):
            return [self.pieces.unknown_id]
        if reading.in_windows or len(ids) <= width:
            return ids
        if self.pieces.tokenizer.truncation_side == "left":
            # sentence-transformers cuts a prompt too. It has no templates that enclose a text.
            kept = head if self.after else 0
            return ids[:kept] + ids[len(ids) - width + kept :]
        return ids[: width - tail] + ids[len(ids) - tail :]

    def _request(self, ids: list[int], views: Sequence[View]) -> Request:
        framed = np.array(self.pieces.framed(ids))
        places, weights = zip(*(self._pooled_pieces(framed, view) for view in views), strict=True)
        maxima = [n for n, view in enumerate(views) if view.pooling == "max" and len(places[n])]
        from_first = [own - self.network.offset for own in places]
        return Request(ids, from_first, np.concatenate(weights), maxima, self._room)

    def with_pieces(self, ids: list[int], view: View | None) -> tuple[Request, list[int]]:
        """A request for each of the text's own pieces and then any `view`; and those pieces."""
        own = range(self._room.head, len(ids) - self._room.tail)
        whole = self._request(ids, [view]) if view else Request(ids, [], np.empty(0))
        places = [*([place] for place in own), *whole.places]
        weights = np.append(np.ones(len(own)), whole.weights)  # type: ignore[arg-type]
        maxima = [len(own) + number for number in whole.maxima]
        return Request(ids, places, weights, maxima, self._room), ids[own.start : own.stop]

    def _pooled_pieces(self, framed: np.ndarray, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The places in `framed` that a view takes, and their weights, which sum to 1."""
        if view.pooling == "mask":  # The template's, and not one that the text happens to hold.
            masks = np.flatnonzero(framed == self.pieces.tokenizer.mask_token_id)
            return masks[-1:] if MASK in self._reading.after else masks[:1], np.ones(1)
        left, right = (0, 0) if view.special_tokens else map(len, self.frame[::2])
        places = np.arange(max(left, self._unpooled), len(framed) - right)
        ends = {"cls": np.array([self._unpooled]), "first": places[:1], "last": places[-1:]}
        places = ends.get(view.pooling, places)
        weights = np.ones(len(places)) if view.idf is None else view.idf[framed[places]]
        return places, weights / weights.sum()


@cache
def _on_a_fixed_day(chat_template: str) -> str:
    """With a literal for each reading of the clock, as a template can't be given a function."""
    day = datetime.fromisoformat(CHAT_DATE)
    fixed = _CLOCK.sub(lambda call: repr(day.strftime(call["format"])), chat_template)
    if re.search(r"strftime_now\s*\(", fixed):
        raise InputError("it reads the clock in a way that ppce can't fix")
    return fixed


def _check_prompt(encoder: Model, reading: Reading) -> None:
    if MASK in reading.before + reading.after and encoder.tokenizer.mask_token is None:
        raise InputError(f"{encoder.name} has no mask token. Use a template without {MASK}.")
    if reading.chat and not encoder.tokenizer.chat_template:
        raise InputError(
            f"{encoder.name} has no chat template. Leave chat off, or choose an instruction-"
            "tuned model such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    if reading.chat and encoder.options["bos"]:
        raise InputError("A chat template brings its own special tokens. Leave bos off.")
    if (reading.max_length or 0) > encoder.longest:
        raise InputError(
            f"{encoder.name} has positions for {encoder.longest:,} pieces, so max_length can't be "
            f"{reading.max_length:,}."
        )

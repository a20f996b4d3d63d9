"""One pass of a model over whole texts, pooled in several ways at once."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppce.models.batching import Window
from ppce.models.prompts import MASK, Prompt
from ppce.support.errors import InputError
from ppce.support.progress import progress

if TYPE_CHECKING:
    from torch import Tensor

    from ppce.models.encoder import Encoder

POOLINGS = ("mean", "first", "last", "max", "cls", "mask")

_TEXTS_PER_CHUNK = 2048
_BYTES_PER_CHUNK = 1 << 27


class Reading(NamedTuple):
    """What the model reads: `before` + text + `after`, cut to `max_length` pieces in all.

    With `chat`, that is the user's turn of a chat.
    """

    before: str
    after: str
    max_length: int | None
    lower_case: bool
    pools_before: bool
    chat: bool


class View(NamedTuple):
    """One way to pool a text's states. `idf` has a weight for each piece of the vocabulary."""

    pooling: str
    special_tokens: bool
    idf: np.ndarray | None = None


class TextReader:
    """Turns texts into the ids that an encoder reads."""

    def __init__(self, encoder: "Encoder", reading: Reading) -> None:
        self._lower_case = reading.lower_case
        cased = (self._cased(part).replace(self._cased(MASK), MASK) for part in reading[:2])
        self._prompt = Prompt.of(encoder, *cased, chat=reading.chat)
        self.encoder = encoder = encoder._without_special_tokens() if reading.chat else encoder
        tokenizer, self.frame = encoder.tokenizer, encoder._pieces.frames["input_ids"]
        self.before, self.after = self._prompt.around()
        self.specials = [*self.frame.before, *self.frame.after]
        window = encoder._network.width + len(self.specials)
        self.max_length = min(reading.max_length or window, window)
        self._room = self.max_length - len(self.specials)
        head, self._tail = map(len, encoder._pieces.ids([self.before, self.after]))
        if head + self._tail >= self._room:
            raise InputError(
                f"{self.max_length} pieces leave no room for a text beside the template and the "
                "special tokens. Shorten the template, or raise max_length."
            )
        self._unpooled = 0 if reading.pools_before or not head else len(self.frame.before) + head
        self.vocabulary_size = len(tokenizer)

    def _cased(self, text: str) -> str:
        return text.lower() if self._lower_case else text

    def ids(self, texts: list[str]) -> list[list[int]]:
        """Without special tokens. A long text loses its end, but the template keeps its own."""
        for text in texts:
            if not isinstance(text, str):
                raise InputError(f"Each text must be a string, and one is {str(text)[:60]!r}.")
        pieces, kept = self.encoder._pieces, self._room - self._tail
        found = pieces.ids([self._prompt(self._cased(text)) for text in texts])
        cut = (i[:kept] + i[len(i) - self._tail :] if len(i) > self._room else i for i in found)
        return [ids if ids or self.specials else [pieces.unknown_id] for ids in cut]

    def framed(self, ids: list[int]) -> np.ndarray:
        return np.array([*self.frame.before, *ids, *self.frame.after])

    def weight_of_each_id(self, view: View) -> np.ndarray:
        weights = np.ones(self.vocabulary_size) if view.idf is None else np.array(view.idf)
        if not view.special_tokens:
            weights[self.specials] = 0
        return weights

    def pooled_pieces(
        self, framed: np.ndarray, pooling: str, weight_of_each_id: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places of the pieces that a pooling takes, and their weights, which sum to 1."""
        weights = weight_of_each_id[framed]
        weights[: self._unpooled] = 0
        if pooling == "mask":  # The template's, and not one that the text happens to hold.
            masks = np.flatnonzero(framed == self.encoder.tokenizer.mask_token_id)
            is_after = self.encoder.tokenizer.mask_token in self.after
            return masks[-1:] if is_after else masks[:1], np.ones(1)
        places = np.flatnonzero(weights)
        ends = {"cls": np.array([self._unpooled]), "first": places[:1], "last": places[-1:]}
        if pooling in ends:
            return ends[pooling], np.ones(len(ends[pooling]))
        return places, weights[places] / weights.sum()


def _chunks(texts: Iterable[str], size: int) -> Iterator[list[str]]:
    remaining = iter(texts)
    while chunk := list(islice(remaining, size)):
        yield chunk


def inverse_document_frequency(reader: TextReader, texts: Iterable[str]) -> np.ndarray:
    """For each piece of the vocabulary: log((texts + 1) / (texts that hold it + 0.5))."""
    holding, count = np.zeros(reader.vocabulary_size), 0
    for chunk in _chunks(texts, _TEXTS_PER_CHUNK):
        pieces = [piece for ids in reader.ids(chunk) for piece in {*ids, *reader.specials}]
        holding += np.bincount(pieces, minlength=len(holding))
        count += len(chunk)
    return np.log((count + 1) / (holding + 0.5))


def pooled_texts(
    reader: TextReader, texts: Iterable[str], layers: Sequence[int], views: Sequence[View]
) -> Iterator[np.ndarray]:
    """For one chunk of texts after another, a float32 array (texts, layers, views, dim)."""
    per_text = 4 * len(layers) * len(views) * reader.encoder.dim
    size = int(np.clip(_BYTES_PER_CHUNK // per_text, 16, _TEXTS_PER_CHUNK))
    poolings = [(view.pooling, reader.weight_of_each_id(view)) for view in views]
    total, unused = len(texts) if isinstance(texts, Sized) else None, np.empty(0)
    with progress("Encoding", unit="texts", total=total) as advance:
        for chunk in _chunks(texts, size):
            result = np.empty((len(chunk), len(layers), len(views), reader.encoder.dim), np.float32)
            inputs = [
                Window(i, unused, np.array(n), unused) for n, i in enumerate(reader.ids(chunk))
            ]
            for batch, states, starts in reader.encoder._passes(inputs, layers):
                rows, ids = [int(one.rows) for one in batch], [one.ids for one in batch]
                result[rows] = _pooled_batch(reader, ids, states, starts, poolings)
                states.clear()  # Before the next pass makes its own.
                advance(len(batch))
            reader.encoder._check_finite(result)
            yield result


def _pooled_batch(
    reader: TextReader,
    batch: list[list[int]],
    states: list["Tensor"],
    starts: list[int],
    poolings: list[tuple[str, np.ndarray]],
) -> np.ndarray:
    import torch

    network, device = reader.encoder._network, reader.encoder.device
    framed, by_view = list(map(reader.framed, batch)), []
    with torch.inference_mode():
        for pooling in poolings:
            places, weights = zip(
                *(reader.pooled_pieces(ids, *pooling) for ids in framed), strict=True
            )
            sizes = np.array(list(map(len, places)))
            rows = np.concatenate(places) + np.repeat(starts, sizes) - network.offset
            bags = {"input": rows, "offsets": np.cumsum(sizes) - sizes}
            if pooling[0] != "max":
                bags["per_sample_weights"] = np.concatenate(weights, dtype=np.float32)
            options = {name: torch.from_numpy(one).to(device) for name, one in bags.items()}
            options["mode"] = "max" if pooling[0] == "max" else "sum"
            pool = torch.nn.functional.embedding_bag
            by_view.append(torch.stack([pool(weight=s.float(), **options) for s in states], dim=1))
        return torch.stack(by_view, dim=2).cpu().numpy()

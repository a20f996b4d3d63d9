"""A Hugging Face text model as a function from words to their states at each layer."""

import copy
import hashlib
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ppce.data.model_names import canonical_model
from ppce.models import checkpoints
from ppce.models.batching import (
    PIECES_PER_BATCH,
    PIECES_PER_ROW,
    Window,
    batches,
    unpadded_batches,
    windows,
)
from ppce.models.network import Network
from ppce.models.pieces import Pieces, PieceTokenizer, each_word
from ppce.models.prompts import Prompt, template_parts
from ppce.support.cards import card, layers_text
from ppce.support.devices import choose_device, device_map, out_of_memory
from ppce.support.errors import InputError, unknown
from ppce.support.files import PathLike, json_sha256
from ppce.support.layers import choose_layers
from ppce.support.progress import progress

_POOLINGS = ("mean", "first", "last")
TEXT_POOLINGS = (*_POOLINGS, "max", "cls")
# Enough sentences to sort into even batches, and 160 MB of states for a base-size model.
_PIECES_PER_CHUNK = 4096
_TEXTS_WANTED = 'embed takes a list of strings, as in embed(["The river bank."])'


class Encoder:
    """Word and text vectors from every layer of a model, named by hub id or folder.

    Layer 0 is the embedding layer. The last layer is the model's output, so for GPT-2, T5 and
    Llama it has been through the final normalisation. T5 and BART give their encoder's states.

    `pooling` ("mean", "first" or "last") joins a word's pieces. `layers` is a number, a list,
    "all" (the default), "few" or "last", and the pass stops at the deepest.
    `tokenizer` names another model's, for a checkpoint without one.
    `bos` starts each sentence with the BOS token, for tokenizers that, like GPT-2's, add none.
    `untrained` builds the model from its config, with seeded random weights, as a baseline.

    An encoder has its `layers`, their width `dim`, the last layer's number `depth`, and `causal`,
    which is true if a piece's state depends only on the text up to that piece, as in GPT-2.

        encoder = ppce.Encoder("bert-base-cased", layers=[0, 8])
        encoder.encode([["The", "river", "bank"]])[0].shape  # (2, 3, 768)
        encoder.embed(["The river bank."]).shape  # (1, 2, 768)
    """

    def __init__(
        self,
        model: PathLike,
        *,
        pooling: str = "mean",
        layers: int | str | Iterable[int | str] | None = None,
        tokenizer: PathLike | None = None,
        revision: str | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype = "float32",
        bos: bool = False,
        untrained: bool = False,
        trust_remote_code: bool = False,
    ) -> None:
        if pooling not in _POOLINGS:
            raise unknown("pooling", pooling, _POOLINGS)
        self.name = canonical_model(model)
        self.pooling = pooling
        self.bos = bos
        self.untrained = untrained
        self.device = choose_device(device)
        self.dtype = checkpoints.choose_dtype(dtype)

        hub: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
        config = checkpoints.load_config(self.name, **hub)
        self.revision: str | None = checkpoints.commit_of(self.name, revision)
        self.tokenizer = checkpoints.tokenizer_for(self.name, tokenizer, **hub)
        load = checkpoints.build_untrained if untrained else checkpoints.load_model
        self.model = load(self.name, config, self.dtype, device_map(device), **hub)
        checkpoints.check_tokenizer_fits(self.name, self.model, self.tokenizer)

        self._pieces = PieceTokenizer(self.tokenizer, bos=bos)
        self._network = Network(
            self.name, self.model, self._pieces, max_length=self.tokenizer.model_max_length
        )
        is_one_row = self._network.needs_no_padding
        self._pack = unpadded_batches if is_one_row else batches
        self._budget = PIECES_PER_ROW if is_one_row else PIECES_PER_BATCH[self.device.type]
        self.dim = self._network.dim
        self.depth = self._network.depth
        self.causal: bool = self._network.causal
        self.layers = choose_layers(layers, range(self.depth + 1))

    def __repr__(self) -> str:
        return (
            f"<Encoder: {self.name}, {len(self.layers)} layers of {self.dim}, "
            f"{self.pooling} pooling, {self.source['dtype']} on {self.device}>"
        )

    def _repr_html_(self) -> str:
        reading = "left to right" if self.causal else "in both directions"
        facts = {
            "Model": f"{self.name} ({self.model.config.model_type}, reads {reading})",
            "Revision": "untrained" if self.untrained else self.revision,
            "Layers": f"{layers_text(self.layers)}, of {self.dim} neurons (0 is the embeddings)",
            "Weights": f"{self.model.num_parameters():,}, {self.source['dtype']} on {self.device}",
            "Pooling": f"{self.pooling} of a word's pieces" + ", after a BOS token" * self.bos,
            "Window": f"{self._network.width:,} pieces",
        }
        return card("Encoder", facts)

    def encode(
        self, sentences: Iterable[Sequence[str]], *, spaced: bool = True
    ) -> list[np.ndarray]:
        """For each sentence, given as its words, a float32 array (layers, words, dim).

        `spaced=False` is for words that are written with no spaces between them, as in Chinese.
        """
        return list(self.iter_encode(sentences, spaced=spaced))

    def iter_encode(
        self, sentences: Iterable[Sequence[str]], *, spaced: bool = True
    ) -> Iterator[np.ndarray]:
        """As `encode`, in the same order, holding only a chunk of sentences at a time."""
        tokenise = self._pieces.of_words if spaced else self._pieces.of_unspaced
        pieces = (tokenise(words, each_word(len(words))) for words in map(_check_words, sentences))
        total = len(sentences) if isinstance(sentences, Sequence) else None
        return self._stream(pieces, self.pooling, total)

    def embed(
        self,
        texts: Iterable[str],
        *,
        pooling: str = "mean",
        template: str | None = None,
        chat: bool = False,
    ) -> np.ndarray:
        """A float32 array (texts, layers, dim). Each text is read as given, line breaks included.

        `pooling` is the "mean", "first", "last" or "max" of the text's own pieces, without the
        special tokens; or "cls", the state of the special token before the text. The encoder's
        own `pooling` is for words, and plays no part here. `template` and `chat` are as for
        `ppce.states`.
        """
        vectors = self.iter_embed(texts, pooling=pooling, template=template, chat=chat)
        return np.fromiter(vectors, np.dtype((np.float32, (len(self.layers), self.dim))))

    def iter_embed(
        self,
        texts: Iterable[str],
        *,
        pooling: str = "mean",
        template: str | None = None,
        chat: bool = False,
    ) -> Iterator[np.ndarray]:
        """As `embed`, one array (layers, dim) a text, holding only a chunk of texts at a time."""
        prompt = Prompt.of(self, *template_parts(template), chat=chat)
        reader = self._without_special_tokens() if chat else self
        if isinstance(texts, str):
            raise InputError(f"{_TEXTS_WANTED}.")
        if pooling not in TEXT_POOLINGS:
            raise unknown("pooling", pooling, TEXT_POOLINGS)
        if pooling == "cls" and self.causal:
            raise InputError(
                f'{self.name} reads left to right, so it has no "cls" token that sees the text. '
                'Use pooling "last" or "mean".'
            )
        if pooling == "cls" and not reader._network.offset:
            raise InputError(
                f'{self.name} puts no special token before a text, so it has no "cls" state. '
                'Use pooling "mean".'
            )
        pieces = (self._pieces.of_text(prompt(_check_text(text))) for text in texts)
        total = len(texts) if isinstance(texts, Sized) else None
        return (states[:, 0] for states in reader._stream(pieces, pooling, total))

    def _without_special_tokens(self) -> "Encoder":
        """For a chat, whose template writes them itself. The model is shared."""
        bare = copy.copy(self)
        bare._network = self._network.without_frames()
        bare._pieces = bare._network._pieces
        return bare

    @property
    def _chat_template(self) -> object:
        """For a cache key. It is no part of the fingerprint, as only chats depend on it."""
        return self.tokenizer.chat_template

    def _stream(
        self, sentences: Iterable[Pieces], pooling: str, total: int | None
    ) -> Iterator[np.ndarray]:
        size = max(_PIECES_PER_CHUNK, 4 * PIECES_PER_BATCH[self.device.type])
        with progress("Encoding", unit="sentences", total=total) as advance:
            for chunk in _chunks(sentences, size):
                states = self._pool(chunk, pooling).cpu().numpy()
                advance(len(chunk))
                ends = np.cumsum([len(sentence.spans) for sentence in chunk])
                yield from (part.copy() for part in np.split(states, ends[:-1], axis=1))

    @torch.inference_mode()
    def _pool(
        self, sentences: Sequence[Pieces], pooling: str, on_spans: Callable[[int], Any] = int
    ) -> torch.Tensor:
        """(layers, spans, dim) on the device, for all the sentences' spans in order."""
        network = self._network
        spans = sum(len(sentence.spans) for sentence in sentences)
        shape = (len(self.layers), spans, self.dim)
        if self.device.type == "cpu":  # NumPy asks for huge pages, which are quicker to touch.
            pooled = torch.from_numpy(np.zeros(shape, np.float32))
        else:
            pooled = torch.zeros(shape, dtype=torch.float32, device=self.device)
        if pooling == "max":
            pooled.fill_(-torch.inf)
        shift = network.offset if pooling == "cls" else 0  # From the first piece back to [CLS].
        inputs = windows(sentences, pooling=pooling, width=network.width, causal=network.causal)
        reported, done = 0, 0.0
        for batch, states, starts in self._passes(inputs, self.layers):
            _, positions, rows, weights = zip(*batch, strict=True)
            places = [start + own - shift for start, own in zip(starts, positions, strict=True)]
            place, row, weight = map(np.concatenate, (places, rows, weights))
            _add_pieces(pooled, states, place, row, weight, pooling)
            states.clear()  # Before the next pass makes its own.
            done += sum(float(part.sum()) for part in weights)  # A span's weights add up to one.
            on_spans(round(done) - reported)
            reported = round(done)
        self._check_finite(pooled)
        return pooled

    def _passes(
        self, inputs: list[Window], layers: Sequence[int]
    ) -> Iterator[tuple[list[Window], list[torch.Tensor], list[int]]]:
        """Each batch with its `piece_states`. If the GPU's memory runs out, batches are halved."""
        waiting = deque(self._pack(inputs, self._budget))
        while waiting:
            batch = waiting[0]
            try:
                found = self._network.piece_states([window.ids for window in batch], layers)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    work = f"{self.name} reads a text of {len(batch[0].ids):,} pieces"
                    raise out_of_memory(work) from error
                self._budget = max(1, sum(len(window.ids) for window in batch) // 2)
                waiting = deque(self._pack(list(chain(*waiting)), self._budget))
            else:
                yield waiting.popleft(), *found

    def _check_finite(self, states: np.ndarray | torch.Tensor) -> None:
        if not torch.as_tensor(states).mean(dim=-1).isfinite().all():
            raise InputError(
                f"{self.name} gave states that are NaN or infinite. Use dtype float32, and check "
                "that the checkpoint's training did not diverge."
            )

    @property
    def source(self) -> dict[str, Any]:
        """What is recorded with results."""
        return {
            "model": self.name,
            "revision": self.revision,
            "pooling": self.pooling,
            "bos": self.bos,
            "prefix": self._pieces.space,
            "dtype": str(self.dtype).removeprefix("torch."),
            **({"untrained": True} if self.untrained else {}),
        }

    def _fingerprint(self) -> str:
        """Of the content that decides the states, whatever it is called. Layers are left out."""
        digest = hashlib.sha256()
        for name, tensor in self.model.state_dict().items():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
        if type(self.model).__module__.startswith("transformers_modules"):  # Its own code.
            for file in sorted(Path(inspect.getfile(type(self.model))).parent.glob("*.py")):
                digest.update(file.read_bytes())
        config = self.model.config.to_dict()
        for key in ("_name_or_path", "transformers_version"):
            config.pop(key, None)
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        vocabulary = backend.to_str() if backend else self.tokenizer.get_vocab()
        settings = [self.pooling, self._pieces.frames, self._network.width]
        return json_sha256([digest.hexdigest(), repr(sorted(config.items())), vocabulary, settings])


def _add_pieces(
    pooled: torch.Tensor,
    states: list[torch.Tensor],
    places: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    pooling: str,
) -> None:
    """At each layer, pool state `places[i]` into row `rows[i]`, in the same order on any device."""
    order = np.argsort(rows, kind="stable")
    distinct, starts = np.unique(rows[order], return_index=True)
    place, weight, row, offsets = (
        torch.from_numpy(one).to(pooled.device)
        for one in (places[order], weights[order], distinct, starts)
    )
    for total, layer in zip(pooled, states, strict=True):
        if pooling == "max":
            largest = embedding_bag(place, layer.float(), offsets, mode="max")
            total[row] = total[row].maximum(largest)
        else:
            sums = embedding_bag(
                place, layer.float(), offsets, mode="sum", per_sample_weights=weight
            )
            total[row] += sums


def _check_words(sentence: Iterable[str]) -> list[str]:
    is_list = isinstance(sentence, Iterable) and not isinstance(sentence, str)
    words = list(sentence) if is_list else []
    if not is_list or not all(isinstance(word, str) for word in words):
        raise InputError(
            'Each sentence must be a list of words, as in encode([["The", "river", "bank"]]); '
            f"found {str(sentence)[:60]!r}. For raw text, use embed."
        )
    return words


def _check_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"{_TEXTS_WANTED}; found {str(text)[:60]!r} among them.")
    return text


def _chunks(sentences: Iterable[Pieces], size: int) -> Iterator[list[Pieces]]:
    chunk: list[Pieces] = []
    pieces = 0
    for sentence in sentences:
        chunk.append(sentence)
        # Unwanted pieces cost no memory, so raw texts come in larger chunks, which sort better.
        pieces += max(len(sentence.spans), len(sentence.ids) // 8, 1)
        if pieces >= size:
            yield chunk
            chunk, pieces = [], 0
    if chunk:
        yield chunk

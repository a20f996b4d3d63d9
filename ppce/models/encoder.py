"""A Hugging Face text model as a function from words or texts to their states at each layer."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from ppce.models.batching import of_spans
from ppce.models.model import OPTIONS, Model
from ppce.models.texts import POOLINGS, Reading, TextReader, View, check_pooling, template_parts
from ppce.support.cards import card, layers_text
from ppce.support.errors import InputError, unknown
from ppce.support.layers import choose_layers


class LazyEncoder(Model):
    """A `ppce.Encoder` that is loaded only when the cache lacks the states that are asked of it.

    It takes `Encoder`'s arguments. Making one reads nothing. The first use of `dim`, `depth`,
    `layers`, `causal` or `source` loads the model once, and the cache remembers them from then on.

        encoder = LazyEncoder("bert-base-cased", layers="few")
        states = ppce.states(encoder, [["The", "river", "bank"]])
    """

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
        from ppce.models.passes import stream

        self.refresh()
        tokenise = self.pieces.of_words if spaced else self.pieces.of_unspaced
        requests = (of_spans(tokenise(_checked(words)), self.pooling) for words in sentences)
        total = len(sentences) if isinstance(sentences, Sized) else None
        for chunk, states in stream(self.network.at(self.site), requests, self.layers, total=total):
            ends = np.cumsum([len(sentence.places) for sentence in chunk])
            yield from (part.copy() for part in np.split(states, ends[:-1], axis=1))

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
        special tokens around them; or "cls", the state of the special token before the text. The
        encoder's own `pooling` is for words, and plays no part here. `template` and `chat` are as
        for `ppce.states`.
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
        if isinstance(texts, str):
            raise InputError('embed takes a list of strings, as in embed(["The river bank."]).')
        check_pooling(self, pooling, [name for name in POOLINGS if name != "mask"])
        before, after = template_parts(template)
        reader = TextReader(self, Reading(before, after, chat=chat, in_windows=True))
        if pooling == "cls" and not reader.frame.before:
            raise InputError(
                f'{self.name} puts no special token before a text, so it has no "cls" state. '
                'Use pooling "mean".'
            )
        blocks = reader.pooled(texts, self.layers, [View(pooling, special_tokens=False)])
        return (states[:, 0].copy() for block in blocks for states in block)


class Encoder(LazyEncoder):
    """Word and text vectors from every layer of a model, named by hub id or folder.

    The folder may be a LoRA adapter's. A model of transformers or peft in memory will do too, with
    its `tokenizer`. It is left as it is, and the encoder follows it as it is trained.

    Layer 0 is the embedding layer. The last layer is the model's output, so for GPT-2, T5 and
    Llama it has been through the final normalisation. T5 and BART give their encoder's states.

    Args:
        pooling: How a word's pieces are joined: "mean", "first" or "last".
        layers: A number, a list, a text such as "0,4-8", "all" (the default), "few" or "last".
            The pass stops at the deepest.
        tokenizer: Another model's, for a checkpoint without one; or that of a model in memory.
        revision: A branch, tag or commit on the hub.
        device: "cpu", "cuda", "cuda:1", "cuda:all" or "mps"; by default the best one present, or
            where a model in memory is.
        dtype: "float32" (the default), "bfloat16" or "float16".
        bos: Start each sentence with the BOS token, for tokenizers that, like GPT-2's, add none.
        untrained: Build the model from its config, with seeded random weights, as a baseline.
        trust_remote_code: True runs the code that comes with a model. False reads such a model
            with transformers' own class, if it has one.

    An encoder has its `layers`, their width `dim`, the last layer's number `depth`, and `causal`,
    which is true if a piece's state depends only on the text up to that piece, as in GPT-2.

        encoder = ppce.Encoder("bert-base-cased", layers=[0, 8])
        encoder.encode([["The", "river", "bank"]])[0].shape  # (2, 3, 768)
        encoder.embed(["The river bank."]).shape  # (1, 2, 768)
    """

    def __init__(self, model: Any, **options: Any) -> None:
        super().__init__(model, **options)
        self.layers = choose_layers(self.layers_asked, range(self.network.depth + 1))

    def _repr_html_(self) -> str:
        reading = "left to right" if self.causal else "in both directions"
        dtype, bos, untrained = (self.options[name] for name in ("dtype", "bos", "untrained"))
        facts = {
            "Model": f"{self.name} ({self.model.config.model_type}, reads {reading})",
            "Revision": "untrained" if untrained else self.commit,
            "Layers": f"{layers_text(self.layers)}, of {self.dim} neurons (0 is the embeddings)",
            "Weights": f"{self.model.num_parameters():,}, {dtype} on {self.device}",
            "Pooling": f"{self.pooling} of a word's pieces" + ", after a BOS token" * bos,
            "Window": f"{self.network.width:,} pieces",
        }
        return card("Encoder", facts)


def encoder_of(model: Any, **options: Any) -> LazyEncoder:
    """For what a user gives as a model: an encoder, or what one is made from, with its options."""
    if strangers := sorted(options.keys() - OPTIONS):
        raise unknown("option", strangers[0], ["layers", "pooling", "template", "chat", *OPTIONS])
    if not isinstance(model, LazyEncoder):
        return LazyEncoder(model, **options)
    if options:
        raise InputError(f"This Encoder is already built. Give {min(options)} to ppce.Encoder.")
    return model


def _checked(sentence: Iterable[str]) -> list[str]:
    is_list = isinstance(sentence, Iterable) and not isinstance(sentence, str)
    words = list(sentence) if is_list else []
    if not is_list or not all(isinstance(word, str) for word in words):
        raise InputError(
            'Each sentence must be a list of words, as in encode([["The", "river", "bank"]]); '
            f"found {str(sentence)[:60]!r}. For raw text, use embed."
        )
    return words

"""A vector for each text, or for each word, at each layer of a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ppce.cache import fingerprint, planning
from ppce.data.labelled import units_in_each
from ppce.data.neurox import ActivationFiles
from ppce.data.splits import SPLITS
from ppce.embeddings import cached_passes
from ppce.embeddings.words.segmentation import is_spaced
from ppce.models.encoder import encoder_of
from ppce.models.sources import label_of
from ppce.models.texts import template_parts
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import Method
from ppce.postprocess.transformer import make_transformer
from ppce.support.cards import card, layers_text
from ppce.support.errors import InputError
from ppce.support.files import PathLike
from ppce.support.layers import choose_layers, choose_one_layer


@dataclass(frozen=True, eq=False, repr=False)
class States:
    """What `ppce.states` returns: at each layer, a row for each text or for each word.

    Attributes:
        by_layer: For each layer, a read-only array (rows, dim), sentence after sentence.
        lengths: The rows of each sentence.
        layers: The numbers of the layers that it holds. 0 is the embedding layer.
        depth: The number of the model's last layer.
        dim: The neurons in a layer.
        unit: What a row stands for: "text", "word" or "pair". A pair's row is its two texts'
            vectors side by side.
        sentences: Lists of units: a sentence's words, or one whole text alone.
        sentence: For each row, the number of its sentence.
        split: Each sentence's split, if the texts came from a data set that has splits.
        given_splits: The names of those that came with the data set, and were not drawn.
        partial: Whether the texts are only a sample of their data set.
        source: The model, revision, site, pooling and other settings, to record with results.
    """

    by_layer: dict[int, np.ndarray]
    lengths: np.ndarray
    unit: str
    sentences: list[list[str]]
    source: dict[str, Any]
    split: np.ndarray | None = None
    given_splits: Iterable[str] = SPLITS
    partial: bool = False

    @classmethod
    def of(cls, states: Any, texts: Any = None, *, name: str = "arrays") -> "States":
        """Wrap arrays of your own, for `ppce.probe` and `ppce.geometry`.

        Args:
            states: A dict from layer numbers to (rows, dim) arrays, or one (rows, layers, dim)
                array, whose layers are numbered from 0.
            texts: What the rows stand for, as for `ppce.states`. With it, a sentence's words and a
                text's copies stay in one split. Without it, rows that are equal at every layer
                count as copies.
            name: For the `model` column of results.

        Example:
            >>> halves = {layer: states.vectors(layer=layer)[:, :384] for layer in states.layers}
            >>> ppce.probe(ppce.States.of(halves, texts, name="half the neurons"), labels)
        """
        by_layer = _by_layer(states)
        rows = len(by_layer[max(by_layer)])
        unit, sentences = units_of(first_copies(by_layer) if texts is None else texts)
        lengths = units_in_each(unit, sentences)
        if lengths.sum() != rows:
            raise InputError(f"The arrays have {rows:,} rows for {lengths.sum():,} {unit}s.")
        source = {"model": name, "depth": max(by_layer), "own_arrays": True}
        source["has_texts"] = texts is not None
        return cls(by_layer, lengths, unit=unit, sentences=sentences, source=source, **_of(texts))

    @property
    def name(self) -> str:
        """For the `model` column of results: an untrained copy or a site is a line of its own."""
        return label_of(self.source)

    @property
    def depth(self) -> int:
        return int(self.source["depth"])

    @property
    def identity(self) -> str:
        """A checksum of what it holds now."""
        return fingerprint(self.by_layer, self.lengths)

    @property
    def layers(self) -> list[int]:
        return list(self.by_layer)

    @property
    def dim(self) -> int:
        return int(self.by_layer[self.layers[0]].shape[1])

    def __len__(self) -> int:
        return len(self.by_layer[self.layers[0]])

    def only(self, layers: Any) -> "States":
        kept = choose_layers(layers, self.layers, self.depth)
        return replace(self, by_layer={layer: self.by_layer[layer] for layer in kept})

    def by_sentence(self) -> Iterator[np.ndarray]:
        """Each sentence's (layers, words, dim), as the encoder gave it."""
        for start, length in zip(self.starts, self.lengths, strict=True):
            yield np.stack([states[start : start + length] for states in self.by_layer.values()])

    def sentence_means(self, layer: int) -> np.ndarray:
        """(sentences, dim)."""
        sums = np.add.reduceat(self.by_layer[layer], self.starts)
        return sums / self.lengths[:, None].astype(np.float32)

    @property
    def starts(self) -> np.ndarray:
        """Each sentence's first row."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def sentence(self) -> np.ndarray:
        """Each row's sentence number."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def position(self) -> np.ndarray:
        """Each row's place in its sentence."""
        return np.arange(len(self)) - self.starts[self.sentence]

    def vectors(
        self,
        *,
        layer: int | None = None,
        method: Method = "raw",
        fit_on: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> np.ndarray:
        """One layer after post-processing: a new float32 array, (rows, dim).

        Args:
            layer: Its number. It may be left out where there is only one.
            method: A name such as "zscore" or "abtt+zscore", or a scikit-learn transformer.
            fit_on: The rows that the method is fitted on, as numbers or a mask; all by default.
                Give the training rows if you will score the others.
            labels: One for each row, for a method that learns from labels, such as "leace".

        Example:
            >>> X = states.vectors(layer=8, method="zscore", fit_on=range(1000))
        """
        rows = self.by_layer[self.one_layer(layer)]
        try:
            taken = np.arange(len(self))[slice(None) if fit_on is None else np.asarray(fit_on)]
        except IndexError as error:
            raise InputError(
                f"fit_on must be numbers of rows, below {len(self):,}, or a mask of that length."
            ) from error
        if labels is not None and np.shape(labels)[:1] != (len(self),):
            raise InputError(f"labels must be a list with one for each of the {len(self):,} rows.")
        transform, texts = make_transformer(method), 2 if self.unit == "pair" else 1
        width = self.dim // texts
        given = [] if labels is None else [np.asarray(labels)[taken].repeat(texts, axis=0)]
        transform.fit(rows[taken].reshape(-1, width), *given)
        return applied(transform, rows.reshape(-1, width)).reshape(len(rows), -1)

    def one_layer(self, layer: int | None) -> int:
        """`layer` if it is held here; for None, the only one."""
        return choose_one_layer(layer, self.layers, self.depth)

    def __repr__(self) -> str:
        return (
            f"<States: {len(self):,} {self.unit}s, {len(self.layers)} layers of {self.dim}, "
            f"{self.name}>"
        )

    def _repr_html_(self) -> str:
        in_sentences = f", of {len(self.sentences):,} sentences" if self.unit == "word" else ""
        facts = {
            "Model": self.name,
            "Revision": self.source.get("revision"),
            "Rows": f"{len(self):,} {self.unit}s{in_sentences}",
            "Layers": f"{layers_text(self.layers)}, of {self.dim} neurons",
            "Pooling": self.source.get("pooling"),
            "Try": f"vectors(layer={self.layers[-1]}, method='zscore')",
        }
        return card("States", facts)


@planning.deferred
def states(
    model: Any,
    texts: Any,
    *,
    layers: Any = None,
    site: str = "residual",
    pooling: str | None = None,
    template: str | None = None,
    chat: bool = False,
    language: str = "en",
    spaced: bool | None = None,
    pairs: bool = False,
    **encoder_options: Any,
) -> States:
    """Run a model over texts, and keep a vector for each text or word at each layer.

    The result is cached on disk, and the model is loaded only if the cache lacks it.

    Args:
        model: A Hugging Face id, a model's or a LoRA adapter's folder, or a `ppce.Encoder`; or a
            model of transformers or peft in memory, with `tokenizer`.
        texts: Strings give a vector for each text, which is read as given. Lists of words give a
            vector for each word. A pandas column will do, and so will what `read_labelled` and
            `read_treebank` return.
        layers: A number, a list, a text such as "0,4-8", "last" or "few". 0 is the embedding
            layer. All by default.
        site: Where in a layer to read. "residual" is the state that a block hands on. "mlp" has the
            MLP's neurons, after the activation and any gate. "attention_out" and "mlp_out" are what
            those parts add to the residual stream. These three have no layer 0, so it is left out.
        pooling: How a text's or a word's pieces become one vector: "mean", "first" or "last", and
            for texts also "max" or "cls". By default the mean, or an Encoder's own pooling.
        template: A prompt with {text} in it, which the model reads in each text's place. Its
            pieces are pooled with the text's.
        chat: Make each text, in its template, the user's turn in the model's chat template, with
            the generation prompt after it. With `pooling="last"`, a text's vector is then the
            state from which the model would begin its answer.
        language: Words of a language such as "zh" are joined without spaces.
        spaced: Whether words are joined with spaces, if `language` should not decide.
        pairs: Each item of `texts` is two texts, which are read apart, and not a list of words.
        **encoder_options: Those of `ppce.Encoder`, such as `device`, `dtype` or `untrained`.

    Returns:
        A `States`, for `ppce.probe` and `ppce.geometry`. Its `vectors` gives a layer as an array.

    Example:
        >>> states = ppce.states("bert-base-cased", ["A fine film.", "A dull one."])
        >>> states.vectors(layer=8).shape
        (2, 768)
    """
    unit, sentences = units_of(texts)
    if pairs and {len(one) for one in sentences} != {2}:
        raise InputError(
            'With pairs=True, give two texts in each item, as in [("A cat.", "A dog.")].'
        )
    unit = "pair" if pairs else unit
    prompting: dict[str, Any] = {"template": template} if template is not None else {}
    prompting |= {"chat": True} if chat else {}
    if unit == "word" and prompting:
        raise InputError(f"{min(prompting)} is for whole texts, and these are lists of words.")
    template_parts(template)  # A bad one is refused before the model is loaded.
    encoder = encoder_of(model, **encoder_options)
    pooling, chosen = pooling or encoder.pooling, {} if layers is None else {"layers": layers}
    # An encoder's own pooling is that of words. A text's is asked for apart from it.
    encoder = encoder.with_options(pooling=pooling if unit == "word" else "mean", **chosen)
    encoder = encoder.at_site(site)
    source = {**getattr(texts, "source", {}), **encoder.source, "pooling": pooling, **prompting}
    if unit == "word":
        spaced = getattr(texts, "spaced", is_spaced(language)) if spaced is None else spaced
        by_layer = cached_passes.word_states(encoder, sentences, spaced=spaced)
        source["spaced"] = spaced
    else:
        each_text = [text for one in sentences for text in one]
        found = cached_passes.text_states(encoder, each_text, pooling=pooling, **prompting)
        # A pair's two vectors come to lie side by side.
        by_layer = {n: rows.reshape(len(sentences), -1) for n, rows in found.items()}
        # Only a word is given the space that would precede it.
        source |= {"prefix": "", **({"pairs": True} if unit == "pair" else {})}
    lengths = units_in_each(unit, sentences)
    return States(by_layer, lengths, unit=unit, sentences=sentences, source=source, **_of(texts))


def imported_token_states(
    files: Sequence[PathLike], sentences: Any, *, layers: Any = None
) -> States:
    """Each word's states, read from NeuroX's HDF5 files in place of running a model.

    They are named after the first file.
    """
    activations, words = ActivationFiles(files), units_of(sentences)[1]

    def states_of(some: list[list[str]], its_layers: list[int]) -> Iterable[np.ndarray]:
        places = list(map(activations.layers.index, its_layers))
        return (states[places] for states in activations.states_of(some))

    lengths = units_in_each("word", words)
    by_layer = cached_passes.stored_states(
        states_of,
        words,
        imported_token_states,
        activations.files,
        layers=choose_layers(layers, activations.layers),
        shape=(int(lengths.sum()), activations.dim),
    )
    name, depth = activations.files[0].name, max(activations.layers)
    source = {"model": name, "depth": depth, "own_arrays": True}
    return States(by_layer, lengths, "word", words, source, **_of(sentences))


def units_of(texts: Any) -> tuple[str, list[list[str]]]:
    """Whether rows are texts or words, and each sentence as its list of those."""
    if isinstance(texts, pd.DataFrame | Mapping):
        raise InputError('texts must be one column of a table, as in table["text"].')
    if hasattr(texts, "sentences") and not isinstance(texts, pd.Series):
        unit = getattr(texts, "unit", "word")
        # A task that labels spans or sentences has them as words.
        return unit if unit in ("text", "pair") else "word", texts.sentences
    if not is_list(texts):
        raise InputError(
            f'texts must be a list, as in ["A fine film."], not {str(texts)[:60]!r}. '
            "For a file, use ppce.read_labelled."
        )
    listed = list(texts)
    if not listed:
        raise InputError("texts is empty. Give at least one.")
    unit = "word" if is_list(listed[0]) else "text"
    sentences = [list(one) if is_list(one) else [one] for one in listed]
    for number, (given, units) in enumerate(zip(listed, sentences, strict=True)):
        all_strings = units and all(isinstance(one, str) for one in units)
        if not all_strings or is_list(given) != (unit == "word"):
            raise InputError(
                f"Item {number} of texts is {repr(given)[:60]}. Give only strings, or only lists "
                "of words, with none missing."
            )
    return unit, sentences


def first_copies(*parts: Mapping[int, np.ndarray]) -> list[str]:
    """Names for rows that have no texts: the number of the first that is equal at every layer.

    The rows of several `parts`, which have the layers of the first, are numbered through.
    """
    first: dict[int, int] = {}
    rows = (row for part in parts for row in zip(*map(part.__getitem__, parts[0]), strict=True))
    contents = (hash(np.stack(row).tobytes()) for row in rows)
    return [str(first.setdefault(content, number)) for number, content in enumerate(contents)]


def is_list(value: Any) -> bool:
    """Whether it has items in an order of its own, as a string and a set do not."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | set | Mapping)


def _of(texts: Any) -> dict[str, Any]:
    """What a data set knows of its texts."""
    if isinstance(texts, pd.Series):  # Its index's labels pass for attributes.
        return {}
    split = getattr(texts, "split_of_sentences", getattr(texts, "split", None))
    given, partial = getattr(texts, "given_splits", SPLITS), bool(getattr(texts, "partial", False))
    return {"split": split, "given_splits": given, "partial": partial}


def _by_layer(arrays: Any) -> dict[int, np.ndarray]:
    if not isinstance(arrays, Mapping):
        arrays = dict(enumerate(np.swapaxes(arrays, 0, 1))) if np.ndim(arrays) == 3 else {0: arrays}
    if not all(isinstance(layer, int | np.integer) for layer in arrays):
        raise InputError("The keys of states must be layer numbers, as in {0: first, 12: last}.")
    by_layer = {int(layer): np.asarray(arrays[layer], np.float32) for layer in sorted(arrays)}
    shapes = sorted({rows.shape for rows in by_layer.values()})
    if len(shapes) != 1 or len(shapes[0]) != 2:
        raise InputError(f"All layers must have one shape, (rows, dim). These have {shapes}.")
    if not all(np.isfinite(rows).all() for rows in by_layer.values()):
        raise InputError("The arrays hold NaN or infinite values. Remove those rows.")
    return by_layer

"""From a contextual model to a static one: the paper's mean over contexts, for every piece."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import ortho_group
from sklearn.utils import gen_batches
from tokenizers import Tokenizer, normalizers

from ppce.cache import cached, fingerprint
from ppce.cache.store import remembered
from ppce.embeddings.cached_passes import cached_piece_sums, model_key
from ppce.embeddings.sentences.embedder import Embedder
from ppce.embeddings.sentences.plan import idf_of
from ppce.embeddings.static.corpus import sentences_of
from ppce.embeddings.static.embedder import StaticEmbedder, piece_counts
from ppce.embeddings.static.refit import main_directions, refitted
from ppce.models.encoder import LazyEncoder, encoder_of
from ppce.models.model import OPTIONS
from ppce.postprocess.estimators import applied
from ppce.postprocess.methods import (
    Method,
    named_methods,
    needs_labels,
    parse_method,
    without_rounding,
)
from ppce.postprocess.stages import unit_rows
from ppce.postprocess.transformer import fit_in_blocks
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.layers import choose_layers, choose_one_layer
from ppce.support.progress import tell

_ROWS_AT_ONCE = 8192


def distill(
    model: Any,
    *,
    corpus: Any = "wikipedia",
    sentences: int = 100_000,
    dim: int = 256,
    layer: int | None = None,
    method: Method | None = None,
    seed: int = 0,
    language: str = "en",
    **options: Any,
) -> StaticEmbedder:
    """Make a text embedder with no transformer in it, from one pass of a model over a corpus.

    The pass is cached, and goes on after an interruption. Another `method` or `dim` needs none.

    Args:
        model: A `ppce.Encoder`, or what one is made from: a hub id, a folder, or a model in memory.
        corpus: A name such as "wikipedia", text files, or a list of your own texts.
        sentences: The most that are drawn from it, by `seed`. Short ones are preferred.
        dim: Of the vectors. It is never more than the model's own.
        layer: Its number; by default the last.
        method: A name such as "abtt" or "center+sign", or a scikit-learn transformer. By default
            "raw" for a sentence-transformers model, and "zscore" for any other.
        language: The corpus's, by which paragraphs are split into sentences.
        **options: Those of `ppce.Encoder`, such as `dtype` and `device`.

    Returns:
        A scikit-learn transformer over strings, with `encode` and `export`.

    Example:
        >>> static = ppce.distill("sentence-transformers/all-MiniLM-L6-v2")
        >>> static.encode(["A fine film.", "A dull one."]).shape
        (2, 256)
        >>> static.export("my-model", scores=ppce.evaluate_sts(static, tasks=["stsb"]))
    """
    encoder = _encoder(model, options)
    layer = choose_one_layer("last" if layer is None else layer, range(encoder.depth + 1))
    check_integer("dim", dim, minimum=1)
    _labelled("raw" if method is None else method)
    drawing: dict[str, Any] = {"sentences": sentences, "seed": seed, "language": language}
    static = Teacher(encoder, corpus, layers=layer, **drawing).distill(method=method, dim=dim)
    unseen, pieces = static.source["unseen_pieces"], len(static.rows)
    tell(f"{unseen:,} of {pieces:,} pieces were in no sentence, and have their state alone.")
    return static


class Teacher:
    """One cached pass of a model over a corpus, from which many static models are distilled.

    The arguments are those of `ppce.distill`, with any number of `layers`. A static model learns
    its corpus by heart, so `exclude` takes the texts that it will be scored on.

    Attributes:
        embedder: Its sentence vectors are what the static models imitate: a sentence-transformers
            model's own, and else the mean of the pieces' states, weighted by idf.
        layers: Those that were read.
        default_method: What `ppce.distill` takes for this model.

    Example:
        >>> teacher = Teacher("gpt2", "wikipedia", sentences=20_000, layers="few")
        >>> static = teacher.distill(layer=7, method="abtt")
    """

    def __init__(
        self,
        model: Any,
        corpus: Any,
        *,
        sentences: int = 100_000,
        layers: Any = "last",
        seed: int = 0,
        language: str = "en",
        exclude: Iterable[str] = (),
        **options: Any,
    ) -> None:
        encoder = _encoder(model, options)
        texts, self._about = sentences_of(corpus, sentences, seed, language, exclude)
        self.layers = choose_layers(layers, range(encoder.depth + 1))
        self.embedder, self.default_method = Embedder(encoder, layers=self.layers), "raw"
        if not self.embedder._plan.recipe.is_sentence_model:
            self.embedder.set_params(weights="idf", special_tokens=False)
            self.default_method = "zscore"
        self._plan = plan = self.embedder._plan
        reading, encoder = plan.readings["text"], encoder.with_options(layers=self.layers)
        self._tokenizer, self._is_special, is_framed = _vocabulary(encoder, reading.lower_case)
        if encoder.causal and not (is_framed or plan.recipe.is_sentence_model):
            # A decoder's first piece has massive values, so a line break takes that place.
            reading = reading._replace(before="\n" + reading.before, pools_before=False)
            self._about["template"] = "\n{text}"
        idf = cached(idf_of)(encoder, {"": reading}, texts) if plan.is_weighted else None
        _, self._sums = cached_piece_sums(encoder, reading, plan.poolings[0].view(idf), texts)
        self._weights = (1 if idf is None else idf.astype(np.float32)) * ~self._is_special
        counts = piece_counts(self._tokenizer, texts)
        self._counts = counts @ sparse.diags_array(~self._is_special, dtype=np.float32)

    def distill(
        self, *, layer: int | None = None, method: Method | None = None, dim: int = 256
    ) -> StaticEmbedder:
        """The static model of one of its `layers`, by default the last of them."""
        layer = choose_one_layer("last" if layer is None else layer, self.layers)
        label, chain = _labelled(self.default_method if method is None else method)
        unrounded, rounding = without_rounding(chain)
        means, targets = self._post_processed(layer, unrounded)
        rows = means * self._weights[:, None]
        directions = main_directions(targets, rows, check_integer("dim", dim, minimum=1))
        if rounding and directions.shape[1] > 1:
            # Each column gets the same bits, so a rotation gives each the same share of variance.
            directions @= ortho_group.rvs(directions.shape[1], random_state=0)
        targets = targets @ directions
        rows = refitted(rows @ directions, self._counts, unit_rows(targets))
        unseen = (self._counts.sum(axis=0) == 0) & ~self._is_special
        source = self.embedder.source | self._about | {"distilled": True, "similarity": "cosine"}
        source |= {"layers": [layer], "method": label, "dim": rows.shape[1]}
        source["unseen_pieces"] = int(unseen.sum())
        return StaticEmbedder(rows, self._tokenizer, source, rounding)

    def _post_processed(self, layer: int, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's mean state, and each text's unit vector, after a method fitted on texts."""
        sums, pieces = self._sums[f"{layer}.sums"], len(self._weights)
        means = sums[:pieces] / self._sums["counts"][:pieces, None].clip(1).astype(np.float32)
        # A piece's length is its weight, so the model's normalisation is left out.
        plan = replace(
            self._plan, layers=(layer,), recipe=replace(self._plan.recipe, normalises=False)
        )

        def blocks(states: np.ndarray = sums[pieces:]) -> Iterable[np.ndarray]:
            return (plan.mixed(states[n, None]) for n in gen_batches(len(states), _ROWS_AT_ONCE))

        transform = fit_in_blocks(method, blocks)
        rows = np.concatenate([applied(transform, block) for block in blocks(means)])
        # Row by row into the result, as joining the blocks would hold every vector twice.
        targets = (row for block in blocks() for row in unit_rows(applied(transform, block)))
        return rows, np.fromiter(
            targets, np.dtype((np.float32, rows.shape[1:])), len(sums) - pieces
        )


def _encoder(model: Any, options: dict[str, Any]) -> LazyEncoder:
    if strangers := sorted(options.keys() - OPTIONS):
        raise unknown("option", strangers[0], ["layer", "method", "sentences", "dim", *OPTIONS])
    return encoder_of(model, **options)


def _labelled(method: Method) -> tuple[str, Method]:
    ((label, checked),) = named_methods([method]).items()
    if isinstance(checked, str) and needs_labels(parse_method(checked)):
        raise InputError("leace erases a label, and a corpus has none. Choose another method.")
    return label, checked


def _vocabulary(encoder: LazyEncoder, lower_case: bool) -> tuple[Tokenizer, np.ndarray, bool]:
    """The static model's tokenizer, which of its pieces mean nothing, and whether the model's
    own puts a special token before a text.
    """

    def read() -> tuple[str, np.ndarray, bool]:
        own = encoder.tokenizer
        if not own.is_fast or max(own.get_vocab().values()) + 1 != len(own):
            raise InputError(
                f"A static model needs a tokenizer.json with no gaps in its ids, and "
                f"{encoder.name} has none. Choose another model."
            )
        ids = np.arange(len(own))
        added = [number for number, one in own.added_tokens_decoder.items() if one.special]
        is_special = np.isin(ids, [*own.all_special_ids, *added]) | (ids >= encoder.pieces.rows)
        return own.backend_tokenizer.to_str(), is_special, bool(encoder.network.offset)

    text, is_special, is_framed = remembered(
        "encoders", fingerprint(Teacher, model_key(encoder)), read
    )
    tokenizer = Tokenizer.from_str(text)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if lower_case:
        steps = filter(None, [normalizers.Lowercase(), tokenizer.normalizer])
        tokenizer.normalizer = normalizers.Sequence(list(steps))
    return tokenizer, is_special, is_framed

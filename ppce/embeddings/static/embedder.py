"""A static model: a tokenizer, and a row for each of its pieces."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import gen_batches
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from ppce.embeddings.sentences.embedder import checked_texts
from ppce.embeddings.static import export
from ppce.models.texts import text_blocks
from ppce.postprocess.stages import ROUNDINGS, unit_rows
from ppce.support.errors import unknown
from ppce.support.files import PathLike

_ROLES = ("text", "query", "document")
_TEXTS_AT_ONCE = 32768
_IN_THE_PROCESSORS_CACHE = 1024  # Texts' vectors.
# The tokenizer's own records of a text take a hundred times its bytes.
_TOKENISED_AT_ONCE = 1024


class StaticEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What `ppce.distill` returns: a scikit-learn transformer over strings that learns no more.

    A text's vector is the mean of its pieces' rows, scaled to length 1. Unknown pieces and special
    tokens have rows of zeros, and a text with no other piece gets zeros.

    Attributes:
        rows: (pieces, dim), in float32.
        tokenizer: A `tokenizers.Tokenizer`, whose ids number the rows.
        source: How it was made. `unseen_pieces` counts those that no sentence had.
        rounding: The method's last step, if that is "sign" or "int8".
    """

    def __init__(
        self,
        rows: np.ndarray,
        tokenizer: Tokenizer,
        source: dict[str, Any],
        rounding: str | None = None,
    ) -> None:
        self.rows, self.tokenizer, self.source, self.rounding = rows, tokenizer, source, rounding

    def encode(self, texts: Iterable[str], *, role: str = "text") -> np.ndarray:
        """A float32 array (texts, dim). No text is cut, and every `role` is read alike."""
        if role not in _ROLES:
            raise unknown("role", role, _ROLES)
        counts = piece_counts(self.tokenizer, texts)
        vectors = np.empty((counts.shape[0], self.rows.shape[1]), np.float32)
        for start in range(0, len(vectors), _IN_THE_PROCESSORS_CACHE):
            some = slice(start, start + _IN_THE_PROCESSORS_CACHE)
            units = unit_rows(counts[some] @ self.rows)
            vectors[some] = ROUNDINGS[self.rounding](units) if self.rounding else units
        return vectors

    def fit(self, texts: object = None, y: object = None) -> Self:
        """Does nothing, so that a pipeline leaves the model as it was distilled."""
        return self

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        """scikit-learn's name for `encode`."""
        return self.encode(texts)

    def export(self, folder: PathLike, *, scores: pd.DataFrame | None = None) -> None:
        """Write a folder that Model2Vec's `StaticModel` and `SentenceTransformer` both load.

        Its card says how the model was made, and has any `scores` from `ppce.evaluate_sts`. The
        folder must be new, empty, or an earlier export.
        """
        export.write(self, folder, scores)

    @property
    def _n_features_out(self) -> int:
        return int(self.rows.shape[1])

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        source = self.source
        return (
            f"<StaticEmbedder: {source['model']}, layer {source['layers'][0]}, {source['method']}, "
            f"{source['dim']} dimensions; {source['unseen_pieces']:,} of its {len(self.rows):,} "
            f"pieces were in none of the {source['sentences']:,} sentences>"
        )

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self)}


def piece_counts(tokenizer: Tokenizer, texts: Iterable[str]) -> sparse.csr_array:
    """(texts, pieces): how often each text has each piece."""
    added = tokenizer.get_added_tokens_decoder().values()
    parts_at_spaces = isinstance(tokenizer.pre_tokenizer, BertPreTokenizer) and not any(
        " " in token.content for token in added
    )
    blocks = [_ones([], [0], tokenizer.get_vocab_size())]
    for block in text_blocks(checked_texts(texts), _TEXTS_AT_ONCE):
        if parts_at_spaces:  # Then each distinct word is tokenised once, which is much faster.
            words = pc.split_pattern(pa.array(block, pa.large_string()), " ")
            coded = words.flatten().dictionary_encode()
            by_word = _tokenised(tokenizer, coded.dictionary.to_pylist())
            blocks.append(_ones(coded.indices, words.offsets, by_word.shape[0]) @ by_word)
        else:
            blocks.append(_tokenised(tokenizer, block))
    return sparse.vstack(blocks, format="csr")


def _tokenised(tokenizer: Tokenizer, texts: list[str]) -> sparse.csr_array:
    ids, ends = list[int](), [0]
    for some in gen_batches(len(texts), _TOKENISED_AT_ONCE):
        for one in tokenizer.encode_batch_fast(texts[some], add_special_tokens=False):
            ids += one.ids
            ends.append(len(ids))
    return _ones(ids, ends, tokenizer.get_vocab_size())


def _ones(columns: Any, starts: Any, width: int) -> sparse.csr_array:
    parts = (
        np.ones(len(columns), np.float32),
        np.array(columns, np.int32),
        np.array(starts, np.int32),
    )
    return sparse.csr_array(parts, shape=(len(starts) - 1, width))

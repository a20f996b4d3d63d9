"""How alike two models' layers are, by linear centred kernel alignment (Kornblith et al., 2019)."""

import warnings

import numpy as np
import pandas as pd

from ppce.embeddings.states.states import States
from ppce.postprocess.methods import Method
from ppce.support.errors import InputError
from ppce.support.progress import progress
from ppce.support.resources import require_memory


def compare(states: States, other_states: States, *, method: Method = "raw") -> pd.DataFrame:
    """Linear CKA between each layer of one model and each layer of another, on the same texts.

    For centred X and Y, it is |Y'X|^2 / (|X'X| |Y'Y|) in Frobenius norms: 1 if Y is X rotated and
    rescaled, and near 0 if the two are unrelated and have far more rows than neurons. A few loud
    neurons can decide it, so look at `method="zscore"` too.

    Args:
        states, other_states: From `ppce.states`, for the same texts or words in the same order.
            The models may differ in width and depth.
        method: Is fitted to each layer and applied to it first.

    Returns:
        A DataFrame with a row for each layer of `states`, and a column for each of
        `other_states`. A layer whose rows are all the same has NaN.

    Example:
        >>> cka = ppce.compare(ppce.states("gpt2", texts), ppce.states("distilgpt2", texts))
        >>> cka.loc[12, 6]
    """
    _check_same_rows(states, other_states)
    rows, width = len(states), max(states.dim, other_states.dim)
    if rows < width:
        warnings.warn(
            f"With {rows:,} rows for {width:,} neurons, even unrelated layers can have a high CKA. "
            "Give a few thousand texts.",
            stacklevel=2,
        )
    require_memory(
        4 * rows * min(rows, other_states.dim) * len(other_states.layers),
        f"Comparing {rows:,} rows at {len(other_states.layers)} layers",
        "Give fewer texts or layers; a few thousand rows are enough.",
    )
    table = []
    total = len(states.layers) + len(other_states.layers)
    with progress("Comparing", unit="layers", total=total) as advance:

        def prepared(one: States, layer: int) -> np.ndarray:
            advance(1)
            return _prepared(one.vectors(layer=layer, method=method))

        others = [prepared(other_states, layer) for layer in other_states.layers]
        for layer in states.layers:
            X = prepared(states, layer)
            table.append([np.square(Y.T @ X).sum(dtype=np.float64) for Y in others])
    return pd.DataFrame(
        np.clip(table, 0, 1),
        index=pd.Index(states.layers, name=states.name),
        columns=pd.Index(other_states.layers, name=other_states.name),
    )


def _check_same_rows(states: States, others: States) -> None:
    if not (isinstance(states, States) and isinstance(others, States)):
        raise InputError("compare takes two results of ppce.states, or of ppce.States.of(arrays).")
    have_texts = all(one.source.get("has_texts", True) for one in (states, others))
    if len(states) != len(others) or (have_texts and states.sentences != others.sentences):
        raise InputError(
            f"{states.name} and {others.name} have not read the same texts ({len(states):,} and "
            f"{len(others):,} rows). Give ppce.states the same ones, in the same order."
        )
    if len(states) < 3:
        raise InputError("CKA is 1 for any two rows. Give more texts; thousands are best.")


def _prepared(vectors: np.ndarray) -> np.ndarray:
    """Centred, with no more columns than rows, and scaled so that |X'X| is 1."""
    X = vectors - vectors.mean(axis=0, dtype=np.float64)
    # Copies of one vector may differ by rounding, which is no likeness to measure.
    if np.abs(X).max() <= 1e-5 * np.abs(vectors).max():
        return np.full((len(X), 1), np.nan, np.float32)
    if len(X) < X.shape[1]:  # CKA depends on XX' alone, which this keeps.
        X = np.transpose(np.linalg.qr(X.T, mode="r"))
    return (X / np.linalg.norm(X.T @ X) ** 0.5).astype(np.float32)

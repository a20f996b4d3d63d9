"""How alike two models' layers are, by linear centred kernel alignment (Kornblith et al., 2019)."""

import numpy as np
import pandas as pd

from ppce.embeddings.states.states import States
from ppce.postprocess.methods import Method
from ppce.support.errors import InputError
from ppce.support.progress import each
from ppce.support.resources import require_memory


def compare(states: States, other_states: States, *, method: Method = "raw") -> pd.DataFrame:
    """Linear CKA between each layer of one model and each layer of another, on the same texts.

    It is 1 if one layer is the other rotated and rescaled. It is computed by the unbiased
    estimator (Song et al., 2012), so that unrelated layers get about 0, or a little below, even
    with fewer rows than neurons. A few loud neurons can decide it, so look at "zscore" too.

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
        >>> ppce.plot(cka)
    """
    _check_same_rows(states, other_states)
    rows = len(states)
    require_memory(
        4 * rows * min(rows, other_states.dim) * len(other_states.layers),
        f"Comparing {rows:,} rows at {len(other_states.layers)} layers",
        "Give fewer texts or layers; a few thousand rows are enough.",
    )
    others = [_prepared(other_states.vectors(layer=n, method=method)) for n in other_states.layers]
    table = []
    for layer in each(states.layers, "Comparing", unit="layers"):
        own = _prepared(states.vectors(layer=layer, method=method))
        table.append([_hsic(own, other) for other in others])
    cka = pd.DataFrame(
        np.clip(table, -1, 1),
        index=pd.Index(states.layers, name=states.name),
        columns=pd.Index(other_states.layers, name=other_states.name),
    )
    cka.attrs["likeness"] = "Linear CKA"  # So that ppce.plot draws it as a map.
    return cka


def _check_same_rows(states: States, others: States) -> None:
    if not (isinstance(states, States) and isinstance(others, States)):
        raise InputError("compare takes two results of ppce.states, or of ppce.States.of(arrays).")
    have_texts = all(one.source.get("has_texts", True) for one in (states, others))
    if len(states) != len(others) or (have_texts and states.sentences != others.sentences):
        raise InputError(
            f"{states.name} and {others.name} have not read the same texts ({len(states):,} and "
            f"{len(others):,} rows). Give ppce.states the same ones, in the same order."
        )
    if len(states) < 4:
        raise InputError("CKA needs at least four rows. Give more texts; thousands are best.")


def _prepared(vectors: np.ndarray) -> np.ndarray:
    """Centred, with no more columns than rows, and scaled so that its HSIC with itself is 1."""
    X = vectors - vectors.mean(axis=0, dtype=np.float64)
    # Copies of one vector may differ by rounding, which is no likeness to measure.
    varies = np.abs(X).max() > 1e-5 * np.abs(vectors).max()
    if len(X) < X.shape[1]:  # CKA depends on XX' alone, which this keeps.
        X = np.transpose(np.linalg.qr(X.T, mode="r"))
    own = _hsic(X, X)
    # Rows that are all equally far apart have no shape either.
    has_shape = varies and own > 1e-6 * np.sum(np.vecdot(X, X) ** 2)
    return (X * (own**-0.25 if has_shape else np.nan)).astype(np.float32)


def _hsic(X: np.ndarray, Y: np.ndarray) -> float:
    """n (n - 3) times the unbiased HSIC: |Y'X|^2, less what each row's product with itself adds."""
    n, biased = len(X), np.square(Y.T @ X).sum(dtype=np.float64)
    x, y = (np.vecdot(rows, rows).astype(np.float64) for rows in (X, Y))
    return float(biased - n / (n - 2) * x @ y + x.sum() * y.sum() / ((n - 1) * (n - 2)))

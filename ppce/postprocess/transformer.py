"""A chain of methods as a scikit-learn transformer, and its file."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from statistics import median_low
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from ppce.postprocess.estimators import fresh_copy
from ppce.postprocess.fitting import fit_chain
from ppce.postprocess.methods import (
    Method,
    Step,
    named_methods,
    needs_covariance,
    needs_labels,
    parse_method,
)
from ppce.postprocess.moments import Moments
from ppce.postprocess.stages import ROUNDINGS, ROW_BY_ROW, Affine, Stage, through
from ppce.support import storage
from ppce.support.errors import InputError
from ppce.support.files import PathLike
from ppce.support.private_paths import without_paths

_FLOATS = [np.float64, np.float32]
_AFFINE_PARTS = [part.name for part in fields(Affine)]
_BLOCK_ROWS = 256  # A block's float64 copies stay in the processor's cache.
_ROWS_FOR_A_SPREAD = 10
_ROWS_TO_ERASE = 30  # Of each class, for each dimension.


class Postprocessor(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """What `postprocessor` returns. Arithmetic is in float64; float32 input comes back float32.

    After fitting, `source_` says where the statistics came from, and is saved with them.
    """

    stages_: list[Stage]
    source_: dict[str, Any]

    def __init__(self, method: str = "zscore") -> None:
        self.method = method

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to the rows of X, (n, dim). Only leace reads `y`, the labels that it erases.

        They are classes or, if they are floats, numbers. Several columns are erased together.
        leace refuses rows that are too few to erase the labels from other rows too.
        """
        self._moments = self._fit_rows(X, y, for_new_rows=True)
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to the rows of X and of all earlier calls together."""
        if not hasattr(self, "stages_"):
            return self.fit(X, y)
        if not hasattr(self, "_moments"):
            raise InputError(f"This {self.method!r} can't take more rows. Call fit on all of them.")
        rows = validate_data(self, X, dtype=_FLOATS, reset=False)
        added = Moments.of(rows, covariance=needs_covariance(parse_method(self.method)))
        self._fit_moments(moments := self._moments + added, rows.dtype)
        self._moments = moments
        return self

    def _fit_rows(self, X: ArrayLike, y: Any, *, for_new_rows: bool) -> Moments:
        steps, rows = parse_method(self.method), validate_data(self, X, dtype=_FLOATS)
        moments = Moments.of(rows, covariance=needs_covariance(steps))
        concept = _concept(y, len(rows)) if needs_labels(steps) and y is not None else None
        if concept is not None and for_new_rows:
            _check_enough_to_erase(concept, steps, rows.shape[1])
        self._fit_moments(moments, rows.dtype, lambda: [rows], concept)
        return moments

    def _fit_moments(
        self,
        moments: Moments,
        dtype: np.dtype,
        blocks: Callable[[], Iterable[np.ndarray]] | None = None,
        concept: np.ndarray | None = None,
    ) -> Self:
        """Every way of fitting ends here. The arguments are those of `fit_chain`."""
        self.stages_ = fit_chain(parse_method(self.method), moments, dtype, blocks, concept)
        self.n_features_in_, self.source_ = len(moments.mean), {"rows": moments.count}
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """(n, dim) to (n, dim), or to (n, k) for pca:k and whiten:k."""
        check_is_fitted(self, "stages_")
        rows = validate_data(self, X, dtype=_FLOATS, reset=False)
        if hasattr(self, "_moments"):  # Only now is it known that no more rows will come.
            _check_enough_to_scale(rows, parse_method(self.method), self._moments)
        result = np.empty((len(rows), self._n_features_out), rows.dtype)
        for block in gen_batches(len(rows), _BLOCK_ROWS):
            result[block] = through(self.stages_, rows[block])
        return result

    @property
    def _n_features_out(self) -> int:
        widths = (len(stage.offset) for stage in self.stages_[::-1] if isinstance(stage, Affine))
        return next(widths, self.n_features_in_)

    @property
    def _reduces(self) -> bool:
        return any(isinstance(stage, Affine) and stage.reduces for stage in self.stages_)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        names = super().get_feature_names_out(input_features)
        components = [f"component{number}" for number in range(self._n_features_out)]
        return np.array(components, dtype=object) if self._reduces else names

    def save(self, path: PathLike, *, source: Mapping[str, Any] | None = None) -> None:
        """Write one safetensors file, which `ppce.load` or NumPy alone can apply.

        `source` has facts to record with it, such as the model and layer that it is for.
        Absolute paths among them are hidden.
        """
        check_is_fitted(self, "stages_")
        names = {stage: name for name, stage in ROW_BY_ROW.items()}
        kinds = [names.get(stage, "affine") for stage in self.stages_]
        header = {
            # The oldest that holds it, so that earlier releases open whatever they can apply.
            "format_version": 3 if ROUNDINGS.keys() & kinds else 2 if self._reduces else 1,
            "kind": "postprocessor",
            "method": self.method,
            "dim": self.n_features_in_,
            "stages": kinds,
            "source": without_paths({**self.source_, **(source or {})}),
        }
        tensors = {
            f"{index}.{part}": getattr(stage, part)
            for index, stage in enumerate(self.stages_)
            if isinstance(stage, Affine)
            for part in _AFFINE_PARTS
        }
        storage.write(path, header, tensors)

    @classmethod
    def _from_stored(cls, header: dict[str, Any], tensors: dict[str, np.ndarray]) -> Self:
        fitted = cls(header["method"])
        fitted.n_features_in_, fitted.source_ = header["dim"], header["source"]
        fitted.stages_ = [
            Affine(*(tensors[f"{index}.{part}"] for part in _AFFINE_PARTS))
            if kind == "affine"
            else ROW_BY_ROW[kind]
            for index, kind in enumerate(header["stages"])
        ]
        return fitted


def _check_enough_to_scale(rows: np.ndarray, steps: list[Step], fitted: Moments) -> None:
    """Among a handful of vectors some neuron barely varies by chance. Those vectors themselves
    are scaled rightly, but in one outside their range that neuron would be magnified hugely.
    """
    if (
        fitted.count < min(len(fitted.mean), _ROWS_FOR_A_SPREAD)
        and any(step.name in ("zscore", "minmax") for step in steps)
        and ((rows < fitted.minimum) | (rows > fitted.maximum)).any()
    ):
        raise InputError(
            f"zscore or minmax is fitted on only {fitted.count} vectors, too few to tell how much "
            f"each dimension varies in others. Fit it on at least {_ROWS_FOR_A_SPREAD} vectors."
        )


def _check_enough_to_erase(concept: np.ndarray, steps: list[Step], dim: int) -> None:
    """leace removes the measured difference of the classes' means, so its error stays in new rows.

    In whitened units, a class's mean is off by the root of dimensions over rows. At the limit,
    the best linear probe gets 55% of two even classes right.
    """
    before = steps[: steps.index(Step("leace"))]
    dim = min([dim, *(s.components or dim for s in before if s.name in ("pca", "whiten"))])
    is_class = np.isin(concept, (0, 1)).all(axis=0)
    size = median_low(np.where(is_class, concept.sum(axis=0), len(concept) / 2))
    if size < _ROWS_TO_ERASE * dim:
        fewer = int(size // _ROWS_TO_ERASE)
        raise InputError(
            f"With {len(concept):,} vectors of {dim:,} dimensions, leace would leave the label "
            f"readable in other vectors. It needs {_ROWS_TO_ERASE * dim:,} of each class, or twice "
            "that in all for numbers. Give more"
            + (f", or keep fewer dimensions, as in pca:{fewer}+leace." if fewer else ".")
        )


def _concept(labels: Any, rows: int) -> np.ndarray:
    """(rows, k): a column for each class, or a column of numbers as it is."""
    table = pd.DataFrame(labels).infer_objects() if np.ndim(labels) in (1, 2) else pd.DataFrame()
    if len(table) != rows or (table.isna() | table.isin([-np.inf, np.inf])).any(axis=None):
        raise InputError(f"leace needs a label for each of the {rows:,} vectors, none missing.")
    table = table.loc[:, table.nunique() > 1].set_axis(range(sum(table.nunique() > 1)), axis=1)
    if table.empty:
        raise InputError("All the labels are the same, so leace has nothing to erase.")
    classes = list(table.select_dtypes(exclude="floating"))
    if (count := table[classes].nunique().sum()) > max(20, min(1000, 0.7 * rows)):
        raise InputError(
            f"leace would take these labels for {count:,} classes. If they are numbers, give them "
            "as floats."
        )
    return pd.get_dummies(table, columns=classes).to_numpy(np.float64)


def postprocessor(method: str) -> Postprocessor:
    """An unfitted scikit-learn transformer for a method, or a chain such as "abtt+zscore".

    >>> postprocessor("zscore").fit_transform([[1.0], [3.0]]).tolist()
    [[-1.0], [1.0]]
    """
    parse_method(method)
    return Postprocessor(method)


def make_transformer(method: Method) -> Any:
    """An unfitted transformer for a method's name, or a fresh copy of the user's own."""
    (checked,) = named_methods([method]).values()
    return Postprocessor(checked) if isinstance(checked, str) else fresh_copy(checked)


def fit_method(method: Method, rows: np.ndarray, labels: Any) -> Any:
    """A transformer for a probe that is then trained on the same rows, however few they are.

    `labels` are for leace, which hides them from such a probe exactly. A transformer of the
    user's own gets the rows alone.
    """
    transform = make_transformer(method)
    if isinstance(method, str):
        transform._fit_rows(rows, labels, for_new_rows=False)
    else:
        transform.fit(rows)
    return transform


def fit_in_blocks(
    method: Method, blocks: Callable[[], Iterable[np.ndarray]], labels: Any = None
) -> Any:
    """A fitted transformer, from one block of float32 rows at a time. `blocks()` gives them all.

    A transformer of the user's own gets all rows at once, and so does leace, with their `labels`.
    """
    if not isinstance(method, str):
        return fit_method(method, np.concatenate(list(blocks())), None)
    if needs_labels(steps := parse_method(method)):
        return Postprocessor(method).fit(np.concatenate(list(blocks())), labels)
    moments = Moments.of_blocks(blocks(), covariance=needs_covariance(steps))
    return Postprocessor(method)._fit_moments(moments, np.dtype(np.float32), blocks)

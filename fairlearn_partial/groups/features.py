"""Turn any X into numbers on one scale, for the group models."""

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from fairlearn_partial._inputs import Floats, as_frame

Matrix: TypeAlias = Any  # a two-dimensional ndarray or a CSR array

_MAX_LEVELS = 1000
_MIN_LEVEL_ROWS = 3
_CLIP = 6.0


class FeatureEncoder:
    """One-hot encode text, and put numbers on a robust scale that keeps zeros zero.

    A number is centred on its median and divided by its mean distance from there, among the rows
    that differ from it. An indicator therefore comes out as 0 and 1 however it was coded or
    scaled, and sparse data stays sparse. A missing number becomes the median, with an indicator.
    """

    def fit_transform(self, X: Any) -> Matrix:
        """Learn the categories and scales of X, and return it encoded."""
        numbers, text = self._find_text(X)._split(X)
        self.levels_ = [_common_levels(column) for column in text]
        if sparse.issparse(numbers):
            # Only a column that is mostly non-zero can have a non-zero median.
            self.centre_ = np.zeros(numbers.shape[1])
            full = 2 * np.diff(numbers.indptr) >= numbers.shape[0]
            for j in np.flatnonzero(full):
                self.centre_[j] = np.median(_dense_column(numbers, j))
            self.holes_ = np.array([], dtype=int)
        else:
            finite = np.isfinite(numbers)
            self.centre_ = np.array(
                [
                    np.median(c[f]) if f.any() else 0.0
                    for c, f in zip(numbers.T, finite.T, strict=True)
                ]
            )
            self.holes_ = np.flatnonzero(~finite.all(axis=0))
        centred = self._centre(numbers)
        distance = abs(centred).sum(axis=0, dtype=float)
        self.scale_ = np.where(
            distance > 0, distance / np.maximum((centred != 0).sum(axis=0), 1), 1
        )
        return self._assemble(numbers, centred, text)

    def transform(self, X: Any) -> Matrix:
        """Return X encoded as in `fit_transform`; unseen categories are all zeros."""
        numbers, text = self._split(X)
        return self._assemble(numbers, self._centre(numbers), text)

    def _find_text(self, X: Any) -> Self:
        self.is_text_ = None
        if not (sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")):
            self.is_text_ = [_as_numbers(column) is None for _, column in _table(X).items()]
        return self

    def _split(self, X: Any) -> tuple[Matrix, list[pd.Series]]:
        """Return the numeric columns as one matrix, and the others."""
        if self.is_text_ is None or sparse.issparse(X):
            X = X if sparse.issparse(X) else np.asarray(X).reshape(len(X), -1)
            dtype = np.float32 if X.dtype == np.float32 else np.float64
            if not sparse.issparse(X):
                return np.asfortranarray(X, dtype=dtype), []
            numbers = sparse.csc_array(X, dtype=dtype, copy=True)
            numbers.data[~np.isfinite(numbers.data)] = 0
            return numbers, []
        frame = _table(X)
        columns, text = [], []
        for (label, column), is_text in zip(frame.items(), self.is_text_, strict=True):
            if is_text:
                text.append(column)
            elif (values := _as_numbers(column)) is not None:
                columns.append(values)
            else:
                raise ValueError(f"X column {label!r} held numbers in fit. Pass numbers again.")
        return np.array(columns).reshape(len(columns), len(frame)).T, text

    def _centre(self, numbers: Matrix) -> Matrix:
        centre = self.centre_.astype(numbers.dtype)
        if sparse.issparse(numbers):
            ones = sparse.csc_array(np.ones((numbers.shape[0], 1), dtype=numbers.dtype))
            return numbers - ones @ sparse.csc_array(centre[None])
        return np.where(np.isfinite(numbers), numbers - centre, 0)

    def _assemble(self, numbers: Matrix, centred: Matrix, text: list[pd.Series]) -> Matrix:
        if sparse.issparse(centred):
            centred = centred.tocsr()
            centred.data = np.clip(centred.data / self.scale_[centred.indices], -_CLIP, _CLIP)
            holes = sparse.csr_array((numbers.shape[0], len(self.holes_)), dtype=bool)
        else:
            centred /= self.scale_
            centred.clip(-_CLIP, _CLIP, out=centred)
            holes = ~np.isfinite(numbers[:, self.holes_])
        categories = [
            one_hot(levels.get_indexer(_as_text(column)), len(levels))
            for column, levels in zip(text, self.levels_, strict=True)
        ]
        return side_by_side([centred, holes, *categories])


def one_hot(codes: Any, width: int) -> Matrix:
    """Return a sparse indicator matrix, with an empty row where the code is -1."""
    present = codes >= 0
    pointers = np.r_[0, np.cumsum(present)]
    return sparse.csr_array(
        (np.ones(pointers[-1], dtype=bool), codes[present], pointers), shape=(len(codes), width)
    )


def standardise(columns: Floats) -> Floats:
    """Return columns with mean 0 and standard deviation 1; constant ones become 0."""
    return (columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-6)


def side_by_side(blocks: Sequence[Matrix]) -> Matrix:
    """Join blocks of columns; the result is sparse if any of them is."""
    blocks = [blocks[0], *(block for block in blocks[1:] if block.shape[1])]
    if not any(map(sparse.issparse, blocks)):
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]
    joined = sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    # scikit-learn's trees take 32-bit indices only.
    indices = joined.indices.astype(np.int32), joined.indptr.astype(np.int32)
    return sparse.csr_array((joined.data, *indices), shape=joined.shape)


def for_model(features: Matrix, X: Any) -> Matrix:
    """Return encoded features as a user's classifier gets them: sparse only if X is."""
    return features.toarray() if sparse.issparse(features) and not sparse.issparse(X) else features


def prepares_own_input(model: Any) -> bool:
    """Return whether a model is or holds a Pipeline, and so expects X as the user gave it."""
    return any(isinstance(part, Pipeline) for part in [model, *model.get_params().values()])


def _table(X: Any) -> pd.DataFrame:
    frame = as_frame(X, "X")
    if np.ndim(X) == 1 and _as_numbers(frame.iloc[:, 0]) is None:
        raise ValueError(
            "X is a single column of text, which the default group model cannot read. Pass a "
            "table, or a Pipeline that starts with a vectorizer as group_model."
        )
    return frame


def _as_numbers(column: pd.Series) -> Floats | None:
    """Return a column of numbers, booleans or times as floats, and None for categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    column = column.infer_objects()
    if column.dtype.kind in "mM":
        return (
            (column - pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else column)
            .dt.total_seconds()
            .to_numpy(float, na_value=np.nan)
        )
    try:
        return column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)
    except (TypeError, ValueError):
        return None


def _as_text(column: pd.Series) -> pd.Series:
    """Return a column in which every kind of missing value is the same category."""
    return column.astype(object).where(column.notna(), "")


def _common_levels(column: pd.Series) -> pd.Index:
    """Return the commonest values, in an order that does not depend on the order of the rows."""
    counts = _as_text(column).value_counts()
    counts = counts[counts >= _MIN_LEVEL_ROWS].sort_index(key=lambda index: index.astype(str))
    return counts.sort_values(ascending=False, kind="stable").index[:_MAX_LEVELS]


def _dense_column(numbers: Matrix, j: int) -> Floats:
    """Return the values of one column of a CSC array, in any order."""
    stored = numbers.data[numbers.indptr[j] : numbers.indptr[j + 1]]
    return np.pad(stored, (0, numbers.shape[0] - len(stored)))

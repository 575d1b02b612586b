"""Turn any X into numbers on one scale, for the group models."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from fairlearn_partial._inputs import Floats, Ints, as_frame, is_documents

Matrix: TypeAlias = Any  # a two-dimensional ndarray or sparse array

_MAX_LEVELS = 1000
_MIN_LEVEL_ROWS = 3
_FEW_ROWS = 50
_BATCH_ROWS = 10_000
_CLIP = 6.0
_NUMBERS = {"": "nan", "False": "0", "True": "1"}


class FeatureEncoder:
    """One-hot encode text, and put numbers on a robust scale that keeps zeros zero.

    A number is centred on its median and divided by its mean distance from there, among the rows
    that differ from it. An indicator therefore comes out as 0 and 1 however it was coded or
    scaled, and sparse data stays sparse. A missing number becomes the median, with an indicator.
    """

    def fit_transform(self, X: Any) -> Matrix:
        """Learn the categories and scales of X, and return it encoded."""
        if is_documents(X):
            raise ValueError(
                "X is a single column of text, which the default group model cannot read. Pass a "
                "table, or a Pipeline that starts with a vectorizer as group_model."
            )
        self.is_text_: list[bool] | None = None
        self.dtype_: Any = None  # of a frame that converts in one step
        if not (sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")):
            frame = as_frame(X, "X")
            kinds = [dtype.kind in "biuf" for dtype in frame.dtypes]
            self.is_text_ = [
                not numeric and _as_numbers(column) is None
                for numeric, (_, column) in zip(kinds, frame.items(), strict=True)
            ]
            if hasattr(X, "columns") and all(kinds):
                self.dtype_ = _precision(frame.dtypes)
        numbers, text = self._split(X)
        self.levels_ = [_common_levels(column) for column in text]
        self.centre_ = _medians(numbers)
        centred, holes = self._centre(numbers)
        self.has_holes_ = np.flatnonzero(holes.sum(axis=0))
        distance, n_apart = column_sums(centred, abs), count_filled(centred)
        self.scale_ = np.where(n_apart > 0, distance / np.maximum(n_apart, 1), 1)
        return self._assemble(centred, holes, text)

    def transform(self, X: Any) -> Matrix:
        """Return X encoded as in `fit_transform`; unseen categories are all zeros."""
        numbers, text = self._split(X)
        return self._assemble(*self._centre(numbers), text)

    def _split(self, X: Any) -> tuple[Matrix, list[pd.Series]]:
        """Return the numeric columns as one matrix, sparse if mostly zero, and the others."""
        text, is_table = [], self.is_text_ is not None and not sparse.issparse(X)
        if is_table and self.dtype_ is not None:
            with suppress(TypeError, ValueError):  # the columns then say what is wrong
                X, is_table = _as_array(X, self.dtype_), False
        if is_table and self.is_text_ is not None:
            frame, columns = as_frame(X, "X"), []
            for (label, column), is_text in zip(frame.items(), self.is_text_, strict=True):
                if is_text:
                    text.append(column)
                elif (values := _as_numbers(column)) is not None:
                    columns.append(values)
                else:
                    raise ValueError(f"X column {label!r} held numbers in fit. Pass numbers again.")
            X = np.array(columns, _precision(frame.dtypes)).reshape(len(columns), len(frame)).T
        elif not sparse.issparse(X):
            X = np.asarray(X).reshape(len(X), -1)
        dtype = _precision([X.dtype])
        if sparse.issparse(X):
            return sparse.csr_array(X, dtype=dtype), text
        if len(X) <= _FEW_ROWS or 4 * np.count_nonzero(X != 0) >= X.size:
            return X.astype(dtype, copy=False), text
        return _compress(X, dtype), text

    def _centre(self, numbers: Matrix) -> tuple[Matrix, Matrix]:
        """Return the distances from the medians, 0 where missing, and where that is."""
        centred = minus_row(numbers, self.centre_)
        if not sparse.issparse(centred):
            holes = np.isfinite(centred)
            np.logical_not(holes, out=holes)
            centred[holes] = 0
            return centred, holes
        holes = centred.astype(bool)
        holes.data = ~np.isfinite(centred.data)
        centred.data[holes.data] = 0
        holes.eliminate_zeros()
        return centred, holes

    def _assemble(self, centred: Matrix, holes: Matrix, text: list[pd.Series]) -> Matrix:
        values = centred.data if sparse.issparse(centred) else centred
        scale = self.scale_.astype(values.dtype)
        values /= scale[centred.indices] if sparse.issparse(centred) else scale
        values.clip(-_CLIP, _CLIP, out=values)
        categories = [
            one_hot(_codes(column, levels), len(levels))
            for column, levels in zip(text, self.levels_, strict=True)
        ]
        others = [holes[:, self.has_holes_], *categories] if len(self.has_holes_) else categories
        return side_by_side([centred, *others]) if others else centred


def batches(n_rows: int) -> list[slice]:
    """Split the rows into parts whose temporaries stay small."""
    return [slice(start, start + _BATCH_ROWS) for start in range(0, n_rows, _BATCH_ROWS)]


def column_sums(matrix: Matrix, of: Callable[[Matrix], Matrix]) -> Floats:
    """Return the sum in each column of a function of the entries, which keeps zeros zero."""
    sums = np.zeros(matrix.shape[1])
    for rows in batches(matrix.shape[0]):
        sums += of(matrix[rows]).sum(axis=0, dtype=float)
    return sums


def count_filled(matrix: Matrix) -> Floats:
    """Return the number of entries in each column that are not zero."""
    return column_sums(matrix, lambda block: block != 0)


def fingerprints(matrix: Matrix) -> Floats:
    """Return a number for each row, which only equal rows share."""
    mix = np.random.default_rng(0).normal(size=matrix.shape[1])
    blocks = (matrix[rows] for rows in batches(matrix.shape[0]))
    # BLAS would round equal rows differently, by their place in the block.
    return np.concatenate([b @ mix if sparse.issparse(b) else (b * mix).sum(1) for b in blocks])


def one_hot(codes: Ints, width: int) -> Matrix:
    """Return a sparse indicator matrix, with an empty row where the code is -1."""
    present = codes >= 0
    pointers = np.r_[0, np.cumsum(present)]
    return sparse.csr_array(
        (np.ones(pointers[-1], dtype=bool), codes[present], pointers), shape=(len(codes), width)
    )


def minus_row(matrix: Matrix, row: Matrix) -> Matrix:
    """Subtract one row from all rows; the result is sparse if the matrix is."""
    row = row.reshape(1, -1).astype(matrix.dtype)
    if not sparse.issparse(matrix):
        return matrix - row
    row, n_rows = row.toarray()[0] if sparse.issparse(row) else row[0], matrix.shape[0]
    places = np.flatnonzero(row).astype(matrix.indices.dtype)
    pointers = np.arange(n_rows + 1, dtype=places.dtype) * len(places)
    repeated = np.tile(row[places], n_rows), np.tile(places, n_rows), pointers
    return matrix - sparse.csr_array(repeated, shape=matrix.shape)


def standardise(columns: Floats) -> Floats:
    """Return columns with mean 0 and standard deviation 1; constant ones become 0."""
    return (columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-6)


def side_by_side(blocks: Sequence[Matrix]) -> Matrix:
    """Join blocks of columns; the result is sparse if any of them is."""
    if not any(map(sparse.issparse, blocks)):
        return np.hstack(blocks)
    joined = sparse.hstack(
        [b.tocsr() if sparse.issparse(b) else _compress(b, b.dtype) for b in blocks], format="csr"
    )
    # scikit-learn's trees take 32-bit indices only.
    indices = (part.astype(np.int32, copy=False) for part in (joined.indices, joined.indptr))
    return sparse.csr_array((joined.data, *indices), shape=joined.shape)


def _precision(dtypes: Iterable[Any]) -> str:
    """Return float32 where any column is, since the user then finds it precise enough."""
    is_narrow = any(dtype.kind == "f" and getattr(dtype, "itemsize", 8) <= 4 for dtype in dtypes)
    return "float32" if is_narrow else "float64"


def _as_array(frame: Any, dtype: Any) -> Floats:
    """Convert a frame. Mixed columns pass through float64, so they go a batch at a time."""
    if len(frame) <= _BATCH_ROWS or len(set(getattr(frame, "dtypes", ()))) == 1:
        return np.asarray(frame, dtype=dtype)
    array = np.empty(frame.shape, dtype)
    for rows in batches(len(frame)):
        array[rows] = _safe_indexing(frame, rows)
    return array


def _compress(X: Matrix, dtype: Any) -> Matrix:
    """Return `csr_array(X)`, in a fraction of its time and memory."""
    parts = []
    for batch in batches(len(X)):
        block = np.ascontiguousarray(X[batch], dtype)
        places = np.flatnonzero(block != 0)
        rows, columns = np.divmod(places, X.shape[1])
        counts = np.bincount(rows, minlength=len(block))
        parts.append((block.take(places), columns.astype(np.int32), counts))
    values, columns, counts = map(np.concatenate, zip(*parts, strict=True))
    pointers = np.r_[0, counts.cumsum()].astype(np.int32 if len(values) < 2**31 else np.int64)
    return sparse.csr_array((values, columns, pointers), shape=X.shape)


def _as_numbers(column: pd.Series) -> Floats | None:
    """Return a column of numbers, booleans or times as floats, and None for categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    column = column.infer_objects()
    if column.dtype.kind in "mM":
        present, times = column.notna().to_numpy(), np.full(len(column), np.nan)
        times[present] = column[present].to_numpy(f"{column.dtype.kind}8[us]").astype(np.int64)
        return times
    if column.dtype.kind in "biuf":
        return column.to_numpy(_precision([column.dtype]), na_value=np.nan)
    codes, texts = _distinct(column)
    try:
        return np.array([float(_NUMBERS.get(text, text)) for text in texts])[codes]
    except ValueError:
        return None


def _distinct(column: pd.Series) -> tuple[Ints, list[str]]:
    """Return each row's position among the values, as text without padding; missing is blank."""
    codes, values = pd.factorize(
        column.astype(str).where(column.notna()) if column.dtype == object else column
    )
    texts = [str(value).strip() for value in values.tolist()]
    return codes, ["" if text == "?" else text for text in texts] + [""]


def _codes(column: pd.Series, levels: list[str]) -> Ints:
    """Return each row's position in `levels`, or -1."""
    codes, texts = _distinct(column)
    position = {level: i for i, level in enumerate(levels)}
    return np.array([position.get(text, -1) for text in texts])[codes]


def _common_levels(column: pd.Series) -> list[str]:
    """Return the commonest values, in an order that does not depend on the order of the rows."""
    codes, texts = _distinct(column)
    counts = pd.Series(np.bincount(codes % len(texts), minlength=len(texts))).groupby(texts).sum()
    counts = counts[counts >= _MIN_LEVEL_ROWS]
    return counts.sort_values(ascending=False, kind="stable").index[:_MAX_LEVELS].tolist()


def _medians(numbers: Matrix) -> Floats:
    """Return the median of each column's finite values."""
    n_rows, n_columns = numbers.shape
    medians = np.zeros(n_columns)
    filled = np.flatnonzero(2 * count_filled(numbers) >= n_rows)  # the others' median is zero
    by_column = numbers[:, filled].tocsc() if sparse.issparse(numbers) else None
    for i, j in enumerate(filled):
        column = numbers[:, j] if by_column is None else by_column[:, [i]].toarray()
        if (finite := np.isfinite(column)).any():
            medians[j] = np.median(column[finite])
    return medians

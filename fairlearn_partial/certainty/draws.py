"""Random-looking numbers that depend on a row's values alone."""

from typing import Any

import numpy as np
from pandas.util import hash_array
from scipy import sparse
from sklearn.utils import _safe_indexing, gen_batches

from fairlearn_partial._inputs import Floats, Ints, as_frame, count_rows

_CHUNK_ROWS = 10_000
_N_SEEDS = 64


def row_draws(X: Any, seed: int) -> Floats:
    """Return a number from 0 to 1 for each row, the same in any batch and any form of table."""
    return _draws(_row_sums(X), seed)


def steadiest_seed(X: Any, chances: Floats, cells: Ints, first: int) -> int:
    """Return a seed whose draws keep each cell's rate of decisions nearest to its mean chance.

    Equal rows share a draw, so where there are many, one seed can move a whole group's rate.
    """
    open_rows = (chances > 0) & (chances < 1)
    sums, sizes = _row_sums(X)[open_rows], np.bincount(cells).clip(min=1)
    chances, cells = chances[open_rows], cells[open_rows]

    def error(seed: int) -> float:
        excess = np.bincount(cells, (chances > _draws(sums, seed)) - chances, len(sizes))
        return (excess**2 / sizes).sum()

    return min(range(first, first + _N_SEEDS), key=error)


def _draws(sums: Any, seed: int) -> Floats:
    return hash_array(sums + np.uint64(seed)) / 2.0**64


def _row_sums(X: Any) -> Any:
    if (n_rows := count_rows(X)) <= _CHUNK_ROWS:
        return _mix(X)
    return np.concatenate([_mix(_safe_indexing(X, r)) for r in gen_batches(n_rows, _CHUNK_ROWS)])


def _mix(X: Any) -> Any:
    """Return the sum of each row's bits, each value's times an odd number of its column."""

    def terms(values: Any, columns: Any) -> Any:
        bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32)  # -0 becomes 0
        return bits * (hash_array(columns.astype(np.int64) + 1) | np.uint64(1))

    if sparse.issparse(X):
        return sparse.csr_array((terms(X.data, X.indices), X.indices, X.indptr), X.shape).sum(1)
    values = _as_numbers(X)
    return terms(values, np.arange(values.shape[1])).sum(axis=1)


def _as_numbers(X: Any) -> Any:
    """Return a matrix in which each text has become a number."""
    if hasattr(X, "shape") and (values := np.asarray(X)).dtype.kind in "biuf":
        return values.reshape(len(values), -1)
    columns = [
        column.to_numpy(np.float32, na_value=np.nan)
        if column.dtype.kind in "biuf"
        else hash_array(column.to_numpy(object, na_value=""), categorize=False).astype(np.float32)
        for _, column in as_frame(X, "X").items()
    ]
    return np.column_stack(columns)

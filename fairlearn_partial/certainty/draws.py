"""Random-looking numbers that depend on a row's values alone."""

from typing import Any

import numpy as np
from pandas.util import hash_array
from scipy import sparse
from sklearn.utils import _safe_indexing, gen_batches

from fairlearn_partial._inputs import Floats, as_frame, count_rows

_CHUNK_ROWS = 10_000


def row_draws(X: Any, seed: int) -> Floats:
    """Return a number from 0 to 1 for each row, the same in any batch and any form of table."""
    n_rows = count_rows(X)
    chunks = (_safe_indexing(X, rows) for rows in gen_batches(n_rows, _CHUNK_ROWS))
    sums = np.concatenate([_mix(chunk) for chunk in (chunks if n_rows > _CHUNK_ROWS else [X])])
    return hash_array(sums + np.uint64(seed)) / 2.0**64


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

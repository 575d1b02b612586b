"""Find rows that are copies of others, as oversampling makes them.

A copy is no further person: it cannot test a model of its original, nor narrow an interval.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from fairlearn_partial._inputs import Floats, Ints, as_frame

_BATCH_ROWS = 2_000
_LEAST_SHARE = 0.05
_ENOUGH_DISTINCT = 300
_MOST_DISCORD = 0.3  # as a share of that between any two rows
_LOWEST = -6e4  # stands in for NaN, and fits in any float


def find_originals(X: Any, y: Ints) -> Ints:
    """Return the row that each row is a copy of; its own position if it is no copy.

    Different people can have equal features too, and then so can new ones. They are told from
    copies by their labels, which often differ, or by the features taking few values.
    """
    rows, first = np.arange(len(y)), first_equal(X)
    n_distinct = (first == rows).sum()
    least, most = min(_LEAST_SHARE * len(y), _ENOUGH_DISTINCT), (1 - _LEAST_SHARE) * len(y)
    return first if least <= n_distinct <= most and copies_agree(first, y) else rows


def copies_agree(originals: Ints, codes: Ints) -> bool:
    """Return whether there are copies, and they nearly always share their originals' codes."""
    differs = (codes != codes[originals])[originals != np.arange(len(codes))]
    by_chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
    return len(differs) > 0 and differs.mean() < _MOST_DISCORD * by_chance


def first_equal(X: Any) -> Ints:
    """Return the position of the first row that equals each row."""
    kinds = pd.factorize(_fingerprints(X), use_na_sentinel=False)[0]  # numbered as they appear
    return np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))[kinds]


def _fingerprints(X: Any) -> Any:
    """Return a number for each row, which only equal rows share."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif len(getattr(X, "shape", ())) > 1 and not hasattr(X, "columns"):
        X = np.asarray(X).reshape(len(X), -1)
    if hasattr(X, "columns") or getattr(X, "ndim", 1) < 2 or X.dtype.kind not in "biuf":
        frame = as_frame(X, "X").apply(lambda c: c.map(str) if c.dtype == object else c)
        return pd.util.hash_pandas_object(frame, index=False)
    mix = np.random.default_rng(0).normal(size=X.shape[1])

    def project(rows: Any) -> Floats:
        if sparse.issparse(rows):
            parts = np.fmax(rows.data, _LOWEST), rows.indices, rows.indptr
            return sparse.csr_array(parts, shape=rows.shape) @ mix
        # BLAS would round equal rows differently, by their place in the batch.
        return np.einsum("ij,j", np.fmax(rows, _LOWEST), mix)

    return np.concatenate([project(X[batch]) for batch in gen_batches(X.shape[0], _BATCH_ROWS)])

"""Find rows that are copies of others, as oversampling makes them.

A row that is held out tells nothing about new rows while its copy is trained on.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from fairlearn_partial._inputs import Floats, Ints, as_frame

_BATCH_ROWS = 2_000
_LEAST_SHARE = 0.05
_MOST_DISCORD = 0.3  # as a share of that between any two rows
_LEAST_DISTINCT = 0.05


def find_originals(X: Any, y: Ints) -> Ints:
    """Return the row that each row is a copy of; its own position if it is no copy.

    Different people can have equal features too, and then so can new ones. They are told from
    copies by their labels, which often differ, or by the features taking few values.
    """
    rows, kinds = np.arange(len(y)), pd.factorize(_fingerprints(X))[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))[kinds]
    repeats = first != rows
    if not _LEAST_SHARE <= repeats.mean() <= 1 - _LEAST_DISTINCT:
        return rows
    by_chance = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
    return first if np.mean((y != y[first])[repeats]) < _MOST_DISCORD * by_chance else rows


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
            return rows @ mix
        # fmax replaces NaN. BLAS would round equal rows differently, by their place in the batch.
        return np.einsum("ij,j", np.fmax(rows, -6e4), mix)

    return np.concatenate([project(X[batch]) for batch in gen_batches(X.shape[0], _BATCH_ROWS)])

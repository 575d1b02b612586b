"""Refuse evidence that is passed in a way that would hide a gap. No check changes a result.

A name tells of the groups only as far as it is news to the prior. If X holds the name, or if the
offset cancels it, the prior already expects every row's evidence, and nothing is learnt.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from fairlearn_partial._parameters import preview
from fairlearn_partial._rows import hash_column
from fairlearn_partial._tables import as_frame, is_table, spread_evenly, take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.data import GroupData

_MAX_ROWS, _MIN_ROWS = 2_000, 100
_LEAST_SLOPE = -0.3  # It is -1 if the probabilities lack all evidence, and else 0 or more.


def check_evidence(X: Any, data: GroupData) -> None:
    """Refuse probabilities that lack the likelihood's evidence, and an X that holds it."""
    if data.likelihood is None or data.known.all():
        return
    rows = np.flatnonzero(data.likelihood.given)
    rows = rows[np.unique(data.clusters[rows], return_index=True)[1]]
    if len(rows := rows[spread_evenly(len(rows), _MAX_ROWS)]) < _MIN_ROWS:
        return
    evidence = likelihood = data.likelihood.mean[rows]
    if data.external is not None:
        _check_included(likelihood, data.external.mean[rows])
        evidence = np.c_[likelihood, data.external.mean[rows]]
    if not is_table(X) or hasattr(X, "tocsr"):
        return
    frame = as_frame(take_rows(X, rows), "X")
    ranks, kinds = _standard_ranks(evidence), pd.factorize(likelihood[:, 0].round(12))[0]
    copies = [name for name, column in frame.items() if _is_copy(column, ranks, kinds)]
    if copies:
        raise ValueError(
            f"X holds the evidence of {data.likelihood.argument}, in the column(s) "
            f"{preview(copies, 20)}. That would hide most of a gap. Drop names, ids and the "
            "probabilities themselves from X."
        )


def _check_included(likelihood: Floats, proba: Floats) -> None:
    """Refuse probabilities whose log, less the log likelihood, falls as that rises."""
    whole = (likelihood > 1e-4).all(axis=1) & (proba > 0).all(axis=1)
    if whole.sum() < _MIN_ROWS:
        return
    logs = np.log([likelihood[whole], proba[whole] / likelihood[whole]])
    logs -= logs.mean(axis=1, keepdims=True)
    own, rest = logs - logs.mean(axis=2, keepdims=True)
    error = np.sqrt((((own * rest).sum(axis=1)) ** 2).sum())
    if (own * rest).sum() < min(_LEAST_SLOPE * (own**2).sum(), -4 * error):
        raise ValueError(
            "group_proba does not include the evidence of group_likelihood, which would hide most "
            "of a gap. Pass the same names to fp.names.bisg as to fp.names.likelihood."
        )


def _is_copy(column: pd.Series, ranks: Floats, kinds: Ints) -> bool:
    """Return whether numbers rank the rows as some evidence does, or a text settles it."""
    if column.dtype.kind in "biuf":
        own = _standard_ranks(np.nan_to_num(column.to_numpy(float, na_value=np.nan))[:, None])
        return bool(abs(own.T @ ranks).max() > 0.999)
    values = pd.factorize(hash_column(column))[0]
    sizes = np.bincount(values)
    n_kinds = pd.Series(kinds).groupby(values).nunique().to_numpy()
    n_repeats, by_chance = (sizes - 1).sum(), np.bincount(kinds).max() / len(kinds)
    return bool(by_chance**n_repeats < 1e-6 and (sizes - n_kinds).sum() > 0.99 * n_repeats)


def _standard_ranks(columns: Floats) -> Floats:
    ranks = rankdata(columns.round(12), axis=0) - (len(columns) + 1) / 2
    return ranks / (np.linalg.norm(ranks, axis=0) + 1e-12)

"""Find a partly recorded group column that was left in X.

A model that reads it treats people who disclosed their group differently from those who did not.
The known rows then say nothing about the unknown ones, and no interval holds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairlearn_partial._clusters import is_clustered
from fairlearn_partial._matrices import count_filled
from fairlearn_partial._parameters import preview
from fairlearn_partial._rows import hash_column, hash_rows
from fairlearn_partial._tables import (
    as_frame,
    column_labels,
    count_rows,
    is_table,
    mix_rows,
    take_columns,
    take_rows,
)
from fairlearn_partial._types import Ints, Mask
from fairlearn_partial.groups.data import GroupData

_FALSE_ALARMS = 1e-4
_VARIES_FROM = 0.1  # the share of rows that differ from the first of their cluster
_MAX_NON_ANSWERS = 10
_SAMPLE_ROWS = 2_000  # known, and as many unknown


@dataclass(frozen=True)
class GroupColumns:
    """The columns of X that copy `sensitive_features`. Usually there are none.

    Attributes
    ----------
    X : object
        The features.
    unknown_row : dict
        For the position of each such column, a row in which it is unknown.
    known_rows : ndarray
        Some rows in which they are known.
    """

    X: Any
    unknown_row: dict[int, int]
    known_rows: Ints

    def refuse(self) -> None:
        """Raise if there are any."""
        if not self.unknown_row:
            return
        labels = column_labels(self.X)
        names = [labels[j] if labels else j for j in sorted(self.unknown_row)]
        raise ValueError(
            f"X holds a copy of sensitive_features, in the column(s) {preview(names, 20)}: they "
            "show the group only where it is on record. A model that reads them treats those who "
            "disclosed their group differently, and its gap cannot be measured. Drop them from X, "
            "and train any model that has read them again."
        )

    def refuse_if_read(self, predict: Callable[[Any], Any]) -> None:
        """Raise if a model's output changes when known rows are made to look unknown."""
        if self.unknown_row:
            rows = np.union1d(self.known_rows, list(self.unknown_row.values()))
            as_given, blanked = take_rows(self.X, rows), self.blanked(rows)
            before, after = np.asarray(predict(as_given)), np.asarray(predict(blanked))
            is_same = np.allclose if before.dtype.kind == "f" else np.array_equal
            if not is_same(before, after):
                self.refuse()

    def blanked(self, rows: Ints | None = None) -> Any:
        """Return X, or some sorted rows that include `unknown_row`, as if no group were known."""
        X = self.X if rows is None else take_rows(self.X, rows)
        for column, row in self.unknown_row.items():
            source = row if rows is None else np.searchsorted(rows, row)
            everybody = np.arange(count_rows(X))
            X = mix_rows(X, everybody, 0 * everybody + source, 0 * everybody + column)
        return X


def find_group_columns(X: Any, data: GroupData) -> GroupColumns:
    """Screen all columns on a sample of the rows, and test the suspects on all rows."""
    unknown_row: dict[int, int] = {}
    known_rows: list[Ints] = [np.arange(0)]
    for codes in data.recorded.codes.T:
        known, unknown = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
        if len(known) and len(unknown) and is_table(X):
            known_rows.append(_evenly(known))
            sample = np.r_[known_rows[-1], _evenly(unknown)]
            for j in _suspects(take_rows(X, sample), codes[sample]):
                if _is_copy(hash_rows(take_columns(X, np.array([j]))), codes, data.clusters):
                    unknown_row[j] = int(unknown[0])
    return GroupColumns(X, unknown_row, np.concatenate(known_rows))


def _suspects(X: Any, codes: Ints) -> list[int]:
    """Return the columns in which all known rows of some group have values of their own."""
    known, counts = codes >= 0, np.bincount(codes[codes >= 0])
    if sparse.issparse(X):
        least = min(counts[counts > 0].min(), (~known).sum())
        X = sparse.csc_array(X)
        positions = np.flatnonzero(count_filled(X) >= least)
        columns = (pd.Series(X[:, [j]].toarray().ravel()) for j in positions)
    else:
        frame = as_frame(X, "X")
        positions, columns = np.arange(frame.shape[1]), (column for _, column in frame.items())
    marks = (_only_where_known(hash_column(column), known) for column in columns)
    return [
        j
        for j, marked in zip(positions.tolist(), marks, strict=True)
        if ((np.bincount(codes[known], marked) == counts) & (counts > 0)).any()
    ]


def _is_copy(values: Any, codes: Ints, clusters: Ints) -> bool:
    """Return whether a column gives away a recorded column, beyond chance.

    Call a known row marked if no unknown row has its value. If the column had nothing to do with
    being known, m rows would be marked with the chance share_known ** m. That also happens to a
    column that only decides who is asked. A copy goes further: it marks every known row, or all n
    of one group where it marks only a share q of the others, which has the chance q ** n.
    """
    known = codes >= 0
    if is_clustered(clusters):  # A column that describes whole clusters counts each of them once.
        _, first, own = np.unique(2 * clusters + known, return_index=True, return_inverse=True)
        n_others = known.sum() - known[first].sum()
        if (values != values[first[own]])[known].sum() <= _VARIES_FROM * n_others:
            values, codes, known = values[first], codes[first], known[first]
    marked, counts = _only_where_known(values, known), np.bincount(codes[known])
    n_repeats = (~known).sum() - len(pd.unique(values[~known]))
    if (len(marked) / (len(marked) + n_repeats)) ** marked.sum() > _FALSE_ALARMS:
        return False
    n_marked = np.bincount(codes[known], marked)
    elsewhere = (marked.sum() - n_marked) / np.maximum(len(marked) - counts, 1)
    return bool(marked.all() or ((n_marked == counts) & (elsewhere**counts < _FALSE_ALARMS)).any())


def _only_where_known(values: Any, known: Mask) -> Mask:
    """Mark the known rows whose value no unknown row has, if those have a few non-answers only."""
    non_answers = pd.unique(values[~known])
    if len(non_answers) > _MAX_NON_ANSWERS:
        return np.zeros(known.sum(), dtype=bool)
    return ~np.isin(values[known], non_answers)


def _evenly(rows: Ints) -> Ints:
    return rows[:: 1 + len(rows) // _SAMPLE_ROWS]

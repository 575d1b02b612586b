"""Find a partly recorded group column that was left in X.

A model that reads it treats people who disclosed their group differently from those who did not.
The known rows then say nothing about the unknown ones, and no interval holds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlearn_partial._clusters import count_distinct
from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._matrices import count_filled, minus_row
from fairlearn_partial._parameters import preview
from fairlearn_partial._tables import count_rows, reorder_column, take_rows
from fairlearn_partial._types import Ints
from fairlearn_partial.groups.data import MIN_KNOWN, GroupData

_FALSE_ALARMS = 1e-4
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
        labels = getattr(self.X, "column_names", None) or list(getattr(self.X, "columns", []))
        names = [labels[j] if labels else j for j in sorted(self.unknown_row)]
        raise ValueError(
            f"X holds a copy of sensitive_features, in the column(s) {preview(names, 20)}: they "
            "vary only where the group is on record. A model that reads them treats those who "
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
            X = reorder_column(X, column, np.full(count_rows(X), source))
        return X


def find_group_columns(X: Any, data: GroupData) -> GroupColumns:
    """Search a sample of the rows, and if that shows any such column, all of them."""
    unknown_row: dict[int, int] = {}
    known_rows: list[Ints] = [np.arange(0)]
    for codes in data.recorded.codes.T:
        known, unknown = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
        if len(known) and len(unknown) and _is_table(X):
            known_rows.append(_evenly(known))
            sample = np.r_[known_rows[-1], _evenly(unknown)]
            n_known, n_unknown = count_distinct(data.clusters, 1 * (codes < 0))
            share = n_known / (n_known + n_unknown)
            lenient = min(share, np.mean(codes[sample] >= 0))
            if len(_search(take_rows(X, sample), codes[sample], data.clusters[sample], lenient)):
                found = _search(X, codes, data.clusters, share).tolist()
                unknown_row |= dict.fromkeys(found, int(unknown[0]))
    return GroupColumns(X, unknown_row, np.concatenate(known_rows))


def _search(X: Any, codes: Ints, clusters: Ints, share_known: float) -> Ints:
    """Return the columns of X that give away one recorded column.

    Once encoded, those are constant among the unknown rows, and differ from that constant in m
    known clusters, where the chance `share_known ** m` is negligible. A column that only decides
    who is asked is like that too, but then each group also has known rows with the constant.
    """
    encoder, known = FeatureEncoder(), codes >= 0
    features = encoder.fit_transform(X, warn=False)
    differs = minus_row(features, features[[known.argmin()]]) != 0
    constant = np.flatnonzero(count_filled(differs[~known]) == 0)
    rows, columns = differs[known][:, constant].nonzero()
    n_clusters = count_distinct(clusters[known][rows], columns, len(constant))
    is_suspect = n_clusters * np.log(share_known) < np.log(_FALSE_ALARMS)

    counts = np.bincount(codes[known])
    n_alike = np.bincount(np.delete(codes[known], rows[is_suspect[columns]]), minlength=len(counts))
    if (n_alike >= MIN_KNOWN).sum() >= 2 and n_alike[counts >= MIN_KNOWN].all():
        return np.arange(0)
    return np.unique(encoder.sources[constant[is_suspect]])


def _is_table(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return isinstance(X[0], list | tuple | np.ndarray) and all(map(np.isscalar, X[0]))
    return len(getattr(X, "shape", ())) == 2


def _evenly(rows: Ints) -> Ints:
    return rows[:: 1 + len(rows) // _SAMPLE_ROWS]

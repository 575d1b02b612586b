"""Influence values of group rates, from which the covariance of any two sets of rates follows.

The error of a rate is about the sum over rows of psi_ik = D_ik m_ik + C_ik, where m are AIPW's
shares. As in `AIPW.covariance`, a variance is the larger of the sandwich estimate and of what the
group model expects it to be. Here that choice is made for each contrast of rates, since the errors
that two sets have in common cancel in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from fairlearn_partial._clusters import cluster_sums
from fairlearn_partial._types import Floats, Ints


@dataclass(frozen=True)
class Influence:
    """How each row that counts moves one statistic's rate in each group.

    Attributes
    ----------
    rows : ndarray of shape (n_counted,)
        The positions of those rows, in ascending order.
    psi, slopes : ndarray of shape (n_counted, n_groups)
        The influence values, and D.
    proba : ndarray of shape (n_counted, n_groups)
        Each row's share in each group. Known rows are one-hot.
    inflation : ndarray of shape (n_counted,)
        sqrt(1 + o) for an unknown row, and zero for a known one.
    clusters : ndarray of shape (n_counted,) or None
        Each row's cluster.
    population : bool
        Whether the draw of the rows counts as error, or only that of the known ones.
    unseen : ndarray of shape (n_groups,)
        For a proportion, the variance that half a row of a kind that did not turn up would add.
    common : ndarray of shape (n_counted, n_groups) or None
        C, by which a row moves a rate whatever its own group.
    """

    rows: Ints
    psi: Floats
    slopes: Floats
    proba: Floats
    inflation: Floats
    clusters: Ints | None
    population: bool
    unseen: Floats
    common: Floats | None = None


@dataclass(frozen=True)
class JointCovariance:
    """The covariances of several sets of group rates, laid end to end.

    `sandwich` and `expected` take the rows as independent, and `clustered` is the sandwich estimate
    from the clusters' sums.
    """

    sandwich: Floats
    expected: Floats
    clustered: Floats

    @classmethod
    def of(cls, parts: Sequence[Influence]) -> JointCovariance:
        """Return the covariances of statistics on the rows of one table."""
        n_groups = parts[0].psi.shape[1]
        blocks = np.zeros((3, len(parts), n_groups, len(parts), n_groups))
        totals = [cluster_sums(p.psi, p.clusters) for p in parts if p.clusters is not None]
        for j, k in combinations_with_replacement(range(len(parts)), 2):
            sandwich, expected = _between(parts[j], parts[k])
            clustered = sandwich
            if totals:
                n_clusters = min(len(totals[j]), len(totals[k]))
                clustered = totals[j][:n_clusters].T @ totals[k][:n_clusters]
            blocks[:, j, :, k] = sandwich, expected, clustered
            blocks[:, k, :, j] = sandwich.T, expected.T, clustered.T
        return cls(*blocks.reshape(3, len(parts) * n_groups, -1))

    def variances(self, contrasts: Floats) -> Floats:
        """Return the variance of each row's weighted sum of the rates."""
        sandwich, expected, clustered = (
            ((contrasts @ matrix) * contrasts).sum(axis=1).clip(0)
            for matrix in (self.sandwich, self.expected, self.clustered)
        )
        return np.maximum(sandwich, expected) * np.maximum(clustered / (sandwich + 1e-100), 1)

    def matrix(self) -> Floats:
        """Return one matrix, with each rate's variance and the expected correlations."""
        total = self.expected + self.clustered - self.sandwich
        scale = np.sqrt(self.variances(np.eye(len(total))) / np.maximum(total.diagonal(), 1e-100))
        matrix = total * np.outer(scale, scale)
        np.fill_diagonal(matrix, self.variances(np.eye(len(total))))
        return matrix


def _between(first: Influence, second: Influence) -> tuple[Floats, Floats]:
    """Return the sandwich and the expected covariances of two sets of rates."""
    a: Ints | slice = slice(None)
    b: Ints | slice = slice(None)
    if not np.array_equal(first.rows, second.rows):
        a = np.flatnonzero(np.isin(first.rows, second.rows, kind="table"))
        b = np.searchsorted(second.rows, first.rows[a])
    means = first.slopes[a] * first.proba[a], second.slopes[b] * second.proba[b]
    inflation = first.inflation[a] * second.inflation[b]
    expected = np.diag((inflation + first.population) @ (means[0] * second.slopes[b]))
    expected -= (means[0].T * inflation) @ means[1]
    if first.common is not None and second.common is not None:
        expected += first.common[a].T @ (means[1] + second.common[b])
        expected += means[0].T @ second.common[b]
    return first.psi[a].T @ second.psi[b], expected

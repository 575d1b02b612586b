"""Test, by the rows' names, whether not answering depends on the group.

Under missing at random, known and unknown rows that are otherwise alike have the same mix of
groups, and so of names. A row's surprise is its posterior less its prior, with its record left
aside. The test is of the covariance between that surprise and being known.
"""

import numpy as np
from scipy import stats

from fairlearn_partial._clusters import cluster_sums, count_distinct
from fairlearn_partial._matrices import normalised
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.marginal import Evidence

LEVEL = 0.02
FINDING = (
    "The rows whose group is on record differ from the others in their group_likelihood, by more "
    "than chance (p = {:.1g}). Not answering seems to depend on the group."
)
_LEAST_CLUSTERS = 20  # that are known, and unknown, in a cell that is tested


def nonresponse_p_value(
    data: GroupData, evidence: Evidence, cells: Ints, propensity: Floats | float = 0
) -> float | None:
    """Return the p-value of missing at random, or None if there are too few rows to test it.

    Each group is tested within each of the `cells`, and in all together, with Bonferroni's bound.
    """
    assert data.likelihood is not None
    rows = data.likelihood.given & (data.weights > 0)
    cells, clusters, known = cells[rows], data.clusters[rows], data.known[rows]
    sizes = count_distinct(clusters, 2 * cells + known, 2 * cells.max(initial=0) + 2)
    tested = np.flatnonzero(sizes.reshape(-1, 2).min(axis=1) >= _LEAST_CLUSTERS)
    if not len(tested):
        return None
    prior, likelihood = evidence.prior[rows], evidence.likelihood[rows]
    surprise, residual = normalised(prior * likelihood) - prior, (data.known - propensity)[rows]
    scores, variances = [], []
    for cell in tested:
        inside = cells == cell
        first, second = (v[inside] - v[inside].mean(axis=0) for v in (residual[:, None], surprise))
        products = cluster_sums(first * second, clusters[inside])
        scores.append(products.sum(axis=0))
        # A few known rows can happen to hold no surprise, so the pooled variance is a floor.
        pooled = (first**2).sum() * (second**2).mean(axis=0)
        variances.append(np.maximum((products**2).sum(axis=0), pooled) + 1e-12)
    by_cell = np.abs(scores) / np.sqrt(variances)
    overall = np.abs(np.sum(scores, axis=0)) / np.sqrt(np.sum(variances, axis=0))
    n_tests = prior.shape[1] if prior.shape[1] > 2 else 1
    tails = stats.norm.sf([overall.max(), by_cell.max()]) * [1, len(tested)]
    return float(np.clip(4 * n_tests * tails.min(), 1e-300, 1))

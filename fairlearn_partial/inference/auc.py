"""Each group's area under the ROC curve, from the rows' shares in the groups.

A row's placement is the share of its group's rows with the other label that it is rightly ranked
against, with ties as halves. The AUC is the mean placement of either label's rows, and a row moves
it by its own placement's distance from that (DeLong, DeLong and Clarke-Pearson, 1988).
"""

import numpy as np

from fairlearn_partial._matrices import one_hot
from fairlearn_partial._types import Floats, Ints, Mask


def auc(ranks: Ints, positive: Mask, masses: Floats) -> tuple[Floats, Floats]:
    """Return each group's AUC, and each row's effect on it for one unit of mass.

    `ranks` number the distinct scores from the lowest, and `masses` are the products of the rows'
    weights and shares.
    """
    n_ranks = ranks.max() + 1
    sums = (one_hot(ranks + n_ranks * positive, 2 * n_ranks).T @ masses).reshape(2, n_ranks, -1)
    totals = np.maximum(sums.sum(axis=1, keepdims=True), 1e-100)
    below = (sums.cumsum(axis=1) - sums / 2) / totals
    value = (sums[1] * below[0]).sum(axis=0) / totals[1, 0]
    effects = (np.array([1 - below[1], below[0]]) - value) / totals
    return value, effects[1 * positive, ranks]
